# SPDX-License-Identifier: GPL-2.0
"""What is measured, beside what, and the targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from . import host
from .sides import Figures, Running, Side


@dataclass(frozen=True)
class OnHost:
    """A peer that needs no guest."""

    name: str
    measure: Callable[[], Figures]


@dataclass(frozen=True)
class Work:
    """One measurement, which `ours` and `peer` make in turn. It may serve several rows.

    `measure` is a request for the guest, or a function that watches it. Each guest is asked for
    `start` before the first round and for `finish` after the last. The first of `ours` is judged.
    `in_kernel` says that the queues are a kernel consumer's, and so have quiet doorbells.
    """

    measure: str | Callable[[Running], Figures]
    ours: tuple[Side, ...]
    peer: Side | OnHost | None
    start: str = "true"
    finish: str = "true"
    in_kernel: bool = False

    @property
    def sides(self) -> list[Side | OnHost]:
        """All who take turns."""
        return [*self.ours, self.peer] if self.peer else [*self.ours]

    def label(self, side: Side | OnHost) -> str:
        """Names what `side` puts to the test. That is our driver only beside the C one."""
        if isinstance(side, OnHost):
            return side.name
        if self.ours[0].sanitized:
            return "sanitized" if side.sanitized else "plain"
        if side == self.peer:
            return "C" if side.driver == "c" else side.driver
        return "Rust" if isinstance(self.peer, Side) and self.peer.driver == "c" else "rdma-emu"

    def differences(self, side: Side | OnHost) -> str:
        """Says all that sets `side` apart from the peer."""
        if self.peer in (side, None) or isinstance(side, OnHost):
            return ""
        if side.sanitized:
            return "the sanitizer"
        provider = ", our provider" * (side.provider == "rust")
        if not isinstance(self.peer, Side):
            return f"a guest and a device around the copy{provider}"
        if self.peer.driver == "rxe":
            return f"device on the host, not in the guest{provider}"
        advantages = {
            "posted writes": self.peer.synchronous and not side.synchronous,
            "quiet doorbells": self.in_kernel and not side.without_quiet_doorbells,
        }
        found = [name for name, has in advantages.items() if has]
        return ", ".join(["driver", *found]) if found else "driver only"


@dataclass(frozen=True)
class Target:
    """A bound on our figure divided by the peer's, or on the figure itself if there is no peer."""

    bound: float
    is_minimum: bool

    def met_by(self, value: float) -> bool:
        """Tells whether `value` is within the bound."""
        return value >= self.bound if self.is_minimum else value <= self.bound


@dataclass(frozen=True)
class Unit:
    """A unit, and how many of what a measurement prints make one."""

    name: str
    size: float = 1


@dataclass(frozen=True)
class Row:
    """One figure of a measurement."""

    name: str
    work: Work
    figure: str
    unit: Unit
    target: Target


def _at_least(bound: float) -> Target:
    return Target(bound, is_minimum=True)


def _at_most(bound: float) -> Target:
    return Target(bound, is_minimum=False)


_RUST = Side("rust")
_RUST_SYNCHRONOUS = Side("rust-synchronous", synchronous=True)
_RUST_RINGING = Side("rust-ringing", without_quiet_doorbells=True)
_RUST_LIKE_C = Side("rust-like-c", synchronous=True, without_quiet_doorbells=True)
_C = Side("c", "c", synchronous=True)
_RXE = Side("rxe", "rxe")
# QEMU posts no writes to EFA, even if it is allowed to.
_EFA_RUST = Side("efa-rust", device="efa", synchronous=True)
_EFA_C = replace(_EFA_RUST, name="efa-c", driver="c")
_MEMCPY = OnHost("memcpy", host.memcpy)


def _process_beside_c(request: str) -> Work:
    return Work(request, (_RUST, _RUST_SYNCHRONOUS), _C)


def _kernel_beside_c(request: str) -> Work:
    ours = (_RUST, _RUST_SYNCHRONOUS, _RUST_RINGING, _RUST_LIKE_C)
    return Work(request, ours, _C, in_kernel=True)


def _counting(side: Side) -> Side:
    return replace(side, name=f"{side.name}-counting", counting=True)


def _with_each_provider(side: Side) -> tuple[Side, Side]:
    return replace(side, name=f"{side.name}-provider", provider="rust"), side


def _perftest(server: str, operation: str, size: int, ours: Side, peer: Side | OnHost) -> Work:
    """perftest looks at no data, so the verbs test then does, with the same operation."""
    return Work(
        f"perftest_figure {server} ib_{operation}_bw {size} -x 1 -u 18",
        _with_each_provider(ours),
        peer,
        finish=f"intact {server} rc/{operation}/{1 if size < 4096 else 8 << 20} rc/pipeline",
    )


# A write to a register is one instruction, posted or not.
_COUNTS = Work(
    "kernel_figures instructions",
    (_counting(_RUST_SYNCHRONOUS), _counting(_RUST_LIKE_C)),
    _counting(_C),
    in_kernel=True,
)
_SENDS = _kernel_beside_c("kernel_figures sends")
_NVME = replace(_kernel_beside_c("nvme_figure"), start="open_nvme", finish="close_nvme")
_QPS = _process_beside_c("workload qps")
_REGISTER = _process_beside_c("workload register")
_WRITE = _perftest("here", "write", 1 << 20, _RUST, _MEMCPY)
_READ = _perftest("here", "read", 1 << 20, _RUST, _MEMCPY)
_SMALL_WRITE = _perftest("here", "write", 64, _RUST, _RXE)
_ROUND_TRIP = Work("workload round-trip", _with_each_provider(_RUST), _RXE)
_WIRE = _perftest(
    "peer",
    "write",
    64 << 10,
    replace(_RUST, name="rust-pair", peer="pvrdma"),
    replace(_RXE, name="rxe-pair", peer="rxe"),
)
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
_MEBIBYTES_A_SECOND = Unit("MiB/s", 1 << 20)

_PLAIN_ROWS = [
    *(
        Row(f"instructions-{call}", _COUNTS, call, _INSTRUCTIONS, _at_most(1.3))
        for call in ("post-send", "post-recv", "poll-one", "poll-batch")
    ),
    Row("kernel-sends", _SENDS, "rate", Unit("k/s", 1e3), _at_least(5)),
    Row("nvme-reads", _NVME, "reads", Unit("k/s", 1e3), _at_least(1.2)),
    Row("control-qps", _QPS, "seconds", _MILLISECONDS, _at_most(1)),
    Row("control-register", _REGISTER, "seconds", _MILLISECONDS, _at_most(1)),
    Row("write-1m", _WRITE, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.5)),
    Row("read-1m", _READ, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.5)),
    Row("write-64", _SMALL_WRITE, "bandwidth", Unit("k/s", 64e3), _at_least(8)),
    Row("round-trip", _ROUND_TRIP, "seconds", Unit("µs", 1e-6), _at_most(0.25)),
    Row("idle-cpu", _IDLE, "cpu", Unit("%", 0.01), _at_most(1)),
    Row("idle-memory", _IDLE, "memory", Unit("MiB", 1 << 20), _at_most(64)),
    Row("wire-write-64k", _WIRE, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(50)),
    Row("efa-control-qps", _EFA_QPS, "seconds", _MILLISECONDS, _at_most(1)),
    Row("efa-control-register", _EFA_REGISTER, "seconds", _MILLISECONDS, _at_most(1)),
    Row("efa-read-1m", _EFA_READ, "bandwidth", _MEBIBYTES_A_SECOND, _at_least(0.5)),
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
