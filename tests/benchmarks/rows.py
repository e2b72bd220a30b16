# SPDX-License-Identifier: GPL-2.0
"""What is measured, beside what, and the targets."""

from dataclasses import replace

from . import host
from .sides import Side
from .work import OnHost, Row, Target, Unit, Work


def _at_least(bound: float) -> Target:
    return Target(bound, is_minimum=True)


def _at_most(bound: float) -> Target:
    return Target(bound, is_minimum=False)


_QUIET, _PROMPT = "quiet-doorbells", "prompt-responses"

_RUST = Side("rust")
_RUST_SYNCHRONOUS = Side("rust-synchronous", synchronous=True)
_RUST_RINGING = Side("rust-ringing", disabled=(_QUIET,))
_RUST_LIKE_C = Side("rust-like-c", synchronous=True, disabled=(_QUIET, _PROMPT))
_C = Side("c", "c", synchronous=True)
_RXE = Side("rxe", "rxe")
# QEMU posts no writes to EFA, even if it is allowed to.
_EFA_RUST = Side("efa-rust", device="efa", synchronous=True)
_EFA_C = replace(_EFA_RUST, name="efa-c", driver="c")
_SIW = Side("siw", "siw")
_OURS = Side("rust-provider", provider="rust")
_MEMCPY = OnHost("memcpy", host.memcpy, "a guest and a device around the copy")
_SOCKET = OnHost("socket", host.unix_socket, "two guests and devices around the socket")


def _process_beside_c(request: str) -> Work:
    return Work(request, (_RUST, _RUST_LIKE_C), _C, extension=_PROMPT)


def _kernel_beside_c(request: str) -> Work:
    ours = (_RUST, _RUST_SYNCHRONOUS, _RUST_RINGING, _RUST_LIKE_C)
    return Work(request, ours, _C, extension=_QUIET)


def _counting(side: Side) -> Side:
    return replace(side, name=f"{side.name}-counting", counting=True)


def _pair(side: Side) -> Side:
    peer = "pvrdma" if side.driver == "rust" else "rxe"
    return replace(side, name=f"{side.name}-pair", peer=peer)


def _mpi(side: Side) -> Side:
    return replace(side, name=f"{side.name}-mpi", mpi=True)


def _crowd(side: Side, copies: int = 4) -> Side:
    return replace(side, name=f"{side.name}-{copies}-on-2-cores", copies=copies, cores=2)


def _perftest(operation: str, size: int, ours: tuple[Side, ...], peer: Side | OnHost) -> Work:
    """perftest looks at no data, so the verbs test then does, with the same operation."""
    server = "peer" if ours[0].peer else "here"
    return Work(
        f"connected_figure {server} {operation} {size}",
        ours,
        peer,
        finish=f"intact {server} rc/{operation}/{1 if size < 4096 else 8 << 20} rc/pipeline",
    )


# A write to a register is one instruction, posted or not.
_COUNTS = Work(
    "kernel_figures instructions",
    (_counting(_RUST_SYNCHRONOUS), _counting(_RUST_LIKE_C)),
    _counting(_C),
    extension=_QUIET,
)
_SENDS = _kernel_beside_c("kernel_figures sends")
_NVME = Work(
    "nvme_figure",
    (*_SENDS.ours, _SIW),
    _C,
    start="open_nvme",
    finish="close_nvme",
    extension=_QUIET,
)
_QPS = _process_beside_c("workload qps")
_REGISTER = _process_beside_c("workload register")
_QPS_BESIDE_RXE = Work("workload qps", (_OURS, _RUST), _RXE)
_WRITE = _perftest("write", 1 << 20, (_OURS, _RUST, _SIW), _MEMCPY)
_READ = _perftest("read", 1 << 20, (_OURS, _RUST, _SIW), _MEMCPY)
_SMALL_WRITE = _perftest("write", 64, (_OURS, _RUST, _SIW), _RXE)
_ROUND_TRIP = Work("workload round-trip", (_OURS, _RUST), _RXE)
_MANY_QPS = Work("workload sends {side.qps}", (replace(_OURS, name="many-qps", qps=1000),), _OURS)
_CROWD_SENDS = Work("workload sends 1", (_crowd(_OURS),), _crowd(_OURS, 1))
_CROWD_ROUND_TRIP = Work("workload round-trip", (_crowd(_OURS),), _crowd(_RXE))
_WIRE = _perftest("write", 64 << 10, (_pair(_OURS), _pair(_RUST), _pair(_SIW)), _pair(_RXE))
_WIRE_BESIDE_SOCKET = _perftest("write", 64 << 10, (_pair(_OURS),), _SOCKET)
_ALLREDUCE = Work("allreduce_figures", (_mpi(_OURS),), _mpi(_RXE))
_IDLE = Work(host.idle_cost, (_RUST,), None, start="hold_qps", finish="release_qps")
_EFA_QPS = Work("workload qps", (_EFA_RUST,), _EFA_C)
_EFA_REGISTER = Work("workload register", (_EFA_RUST,), _EFA_C)
_EFA_READ = Work(
    f"perftest_figure here ib_read_bw {1 << 20} -c SRD -x 0",
    (_EFA_RUST,),
    _MEMCPY,
    finish="workload srd-read",
)

_INSTRUCTIONS = Unit("instructions")
_MILLISECONDS = Unit("ms", 1e-3)
_MICROSECONDS = Unit("µs", 1e-6)
_THOUSANDS_A_SECOND = Unit("k/s", 1e3)
_MEBIBYTES_A_SECOND = Unit("MiB/s", 1 << 20)

_PLAIN_ROWS = [
    *(
        Row(f"instructions-{call}", _COUNTS, call, _INSTRUCTIONS, _at_most(1.3))
        for call in ("post-send", "post-recv", "poll-one", "poll-batch")
    ),
    Row("kernel-sends", _SENDS, "rate", _THOUSANDS_A_SECOND, _at_least(5)),
    Row("nvme-reads", _NVME, "reads", _THOUSANDS_A_SECOND, _at_least(1.2)),
    Row("control-qps", _QPS, "seconds", _MILLISECONDS, _at_most(1)),
    Row("control-qps-rxe", _QPS_BESIDE_RXE, "seconds", _MILLISECONDS, _at_most(1)),
    Row("control-register", _REGISTER, "seconds", _MILLISECONDS, _at_most(1)),
    Row("write-1m", _WRITE, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.8)),
    Row("read-1m", _READ, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.8)),
    Row("write-64", _SMALL_WRITE, "bandwidth", Unit("k/s", 64e3), _at_least(100)),
    Row("round-trip", _ROUND_TRIP, "seconds", _MICROSECONDS, _at_most(0.02)),
    Row("busy-qps", _MANY_QPS, "rate", _THOUSANDS_A_SECOND, _at_least(0.7)),
    # Each of the four gets at least half of its share.
    Row("crowd-sends", _CROWD_SENDS, "rate", _THOUSANDS_A_SECOND, _at_least(1 / 8)),
    Row("crowd-round-trip", _CROWD_ROUND_TRIP, "seconds", _MICROSECONDS, _at_most(0.25)),
    Row("idle-cpu", _IDLE, "cpu", Unit("%", 0.01), _at_most(1)),
    Row("idle-memory", _IDLE, "memory", Unit("MiB", 1 << 20), _at_most(64)),
    Row("wire-write-64k", _WIRE, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(50)),
    Row("wire-socket-64k", _WIRE_BESIDE_SOCKET, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.7)),
    Row("allreduce-8", _ALLREDUCE, "small", Unit("/s"), _at_least(10)),
    Row("allreduce-1m", _ALLREDUCE, "large", Unit("/s"), _at_least(30)),
    Row("efa-control-qps", _EFA_QPS, "seconds", _MILLISECONDS, _at_most(1)),
    Row("efa-control-register", _EFA_REGISTER, "seconds", _MILLISECONDS, _at_most(1)),
    Row("efa-read-1m", _EFA_READ, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.7)),
]


def _sanitized(row: Row) -> Row:
    """Returns the row's first side under the sanitizer, beside that side without it."""
    plain = row.work.ours[0]
    ours = replace(plain, name=f"{plain.name}-sanitized", sanitized=True)
    target = _at_least(1 / _SLOWDOWN) if row.target.is_minimum else _at_most(_SLOWDOWN)
    return Row(
        f"sanitized-{row.name}",
        replace(row.work, ours=(ours,), peer=plain),
        row.figure,
        row.unit,
        target,
    )


_SLOWDOWN = 3
_MOVE_DATA = (
    "kernel-sends",
    "nvme-reads",
    "write-1m",
    "write-64",
    "round-trip",
    "wire-write-64k",
    "efa-read-1m",
)
ROWS = [*_PLAIN_ROWS, *(_sanitized(row) for row in _PLAIN_ROWS if row.name in _MOVE_DATA)]
