# SPDX-License-Identifier: GPL-2.0
"""The command lines. Run as a program, this prints the manual's table of them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

# Each case moves at least this many packets one way, which is more than any takes to connect.
PACKETS = 100

# With -R, perftest's client connects a second time without waiting for the server to listen.
LOST_RACE = "RDMA_CM_EVENT_REJECTED; error: 8."

# The sanitizer's rules that cases are known to break. Documentation/sanitizer.rst says how.
_TRUE_FINDINGS = {
    "ucx/ud|ucx/defaults|mpi/": "region-in-use",
    "ucx/rc-zcopy/put_bw": "buffer-changed",
    "ucx/rc-zcopy/get|ucx/defaults|libfabric/datagrams|qperf|mckey|perftest/": "overlap",
    "mckey": "ah-in-use",
}

PACKAGES = ("libopenmpi-dev", "openmpi-bin", "qperf", "ucx-utils")

_CHOICE = re.compile(r"\{(.*?)\}")


@dataclass(frozen=True)
class Gap:
    """Commands with `words` in them fail on Soft-RoCE, for `cause`.

    Either they pass there after `prefix`, or nothing helps and they print `symptom`.
    """

    words: str
    cause: str
    prefix: str = ""
    symptom: str = ""


RXE_GAPS = (
    Gap("-c XRC", "Soft-RoCE has no XRC.", symptom="Error opening XRC domain"),
    Gap(
        "-e rdm",
        "libfabric asks for a larger CQ than Soft-RoCE's limit of 32,767 entries.",
        prefix="FI_UNIVERSE_SIZE=16",
    ),
    Gap(
        "mckey -s",
        "The sender does not wait for its sends, and destroys its QP before Soft-RoCE is done.",
        prefix="strace -o /dev/null -e inject=write:delay_exit=300ms",
    ),
)


@dataclass(frozen=True)
class Row:
    """`client` runs in guest1 once `server` in guest2 has printed `ready`, and listens on `port`.

    Between them they print a match of `success`. Braces hold choices, each of which makes a case.
    """

    name: str
    server: str
    client: str
    success: str
    ready: str = ""
    port: int = 0
    compares_data: bool = False

    def cases(self) -> Iterator["Row"]:
        """Yields a row for each combination. The server takes the client's choices."""
        choices = _CHOICE.findall(self.client)
        for words in itertools.product(*(choice.split(",") for choice in choices)):
            server, client = self.server, self.client
            for choice, word in zip(choices, words, strict=True):
                server, client = (it.replace(f"{{{choice}}}", word) for it in (server, client))
            name = "/".join([self.name, "-".join(words)]).removesuffix("/")
            yield replace(self, name=name, server=server, client=client)

    def for_rxe(self) -> "Row":
        """Returns the case with the prefixes that it needs there."""

        def helped(command: str) -> str:
            prefixes = (gap.prefix for gap in RXE_GAPS if gap.prefix and gap.words in command)
            return " ".join([*prefixes, command])

        return replace(self, server=helped(self.server), client=helped(self.client))

    @property
    def true_findings(self) -> list[str]:
        """The sanitizer's rules that this case is known to break."""
        return [rule for names, rule in _TRUE_FINDINGS.items() if re.match(names, self.name)]

    @property
    def gap_on_rxe(self) -> Gap | None:
        """Why this case fails there, if it does."""
        return next((gap for gap in RXE_GAPS if gap.words in self.client), None)


def _ucx(name: str, options: str) -> Row:
    tool = f"ucx_perftest {options} -n 100 -w 2"
    return Row(f"ucx/{name}", tool, f"{tool} guest2", r"^Final: +100 ", "Waiting for connection")


def _mpi(name: str, arguments: str) -> Row:
    success = r"(?s)(rank . on guest.: 0 wrong words.*){2}"
    command = f"mpirun -H guest1,guest2 {arguments}"
    return Row(f"mpi/{name}", "", command, success, compares_data=True)


def _libfabric(name: str, options: str) -> Row:
    tool = f"fi_pingpong -p verbs -c -I 100 {options}"
    success = r"^\w+ +100 +=100 "
    return Row(f"libfabric/{name}", tool, f"{tool} guest2", success, "", 47592, compares_data=True)


def _fio(name: str, server: str, client: str) -> Row:
    tool = "fio --name=a --ioengine=rdma --port=8765 --bs=64k --size=1m"
    return Row(
        f"fio/{name}",
        f"{tool} --rw=read --iodepth=16 {server}".strip(),
        f"{tool} --rw=write --hostname=guest2 {client}",
        r"WRITE: .* io=1024KiB",
        "waiting for connection",
        compares_data="--verify" in server,
    )


def _perftest(name: str, tool: str, says: str = "") -> Row:
    command, success = f"{tool} -n 100 -F", rf"(?s){says}.*^ *\d+ +100 "
    return Row(f"perftest/{name}", command, f"{command} guest2", success, "for client", 18515)


def _disguised(tool: str) -> Row:
    command = f"LD_PRELOAD=./known_device.so {tool} --no_ddp -s 400 -I 400"
    return _perftest("disguised", command, r"ibv_wr\* API +: ON.*Max inline data : 400")


_QPERF_TESTS = (
    "rc_bw rc_bi_bw rc_lat rc_rdma_read_bw rc_rdma_read_lat rc_rdma_write_bw rc_rdma_write_lat "
    "rc_rdma_write_poll_lat ver_rc_compare_swap ver_rc_fetch_add"
)
_MCKEY = "-m 239.1.2.3 -C 100"
_IGNORES_INLINE = "Device not recognized to implement inline"

ROWS = (
    _ucx("rc-short", "-x rc_verbs -d $PORT -t {am_lat,fadd}"),
    _ucx("rc-zcopy", "-x rc_verbs -d $PORT -D zcopy -s 8000 -t {put_bw,get}"),
    _ucx("ud", "-x ud_verbs -d $PORT -D {short,zcopy} -s 64 -t am_lat"),
    _ucx("defaults", "-s 65536 -t tag_bw"),
    _mpi("plain", "./allreduce"),
    _mpi("ud", "-x UCX_TLS=ud_verbs,self ./allreduce"),
    _mpi("one-sided", "--mca osc ucx ./window"),
    _libfabric("reliable", "-S 32768 -e {msg,rdm}"),
    _libfabric("datagrams", "-S 1024 -e dgram"),
    Row(
        "qperf",
        "qperf",
        f"qperf guest2 -cm1 -t 1 -to 60 {_QPERF_TESTS} quit",
        "".join(rf"^{test}:\s+\w+ += +[1-9].*\s+" for test in _QPERF_TESTS.split()),
        port=19765,
        compares_data=True,
    ),
    _fio("send", "--verify=crc32c", "--verb=send --verify=crc32c --do_verify=0"),
    _fio("rdma", "", "--verb={write,read}"),
    Row(
        "mckey",
        f"mckey {_MCKEY} -b 192.0.2.2",
        f"mckey -s {_MCKEY} -b 192.0.2.1",
        r"receiving data transfers\s+data transfers complete",
        "joined",
    ),
    _perftest("send", "ib_send_{bw,lat} -c {RC,UC,UD,XRC} -s 4096"),
    _perftest("write", "ib_write_{bw,lat} -c {RC,UC,XRC} -s 8192"),
    _perftest("read", "ib_read_{bw,lat} -c {RC,XRC} -s 8192"),
    _perftest("atomic", "ib_atomic_{bw,lat} -c {RC,XRC}"),
    _perftest("cm-send", "ib_send_{bw,lat} -c {RC,UD} -R -s 8"),
    _perftest("cm", "ib_{write,read,atomic}_{bw,lat} -R -s 8"),
    _perftest("inline-send", "ib_send_{bw,lat} -c {RC,UC,UD,XRC} -s 64 -I 64", _IGNORES_INLINE),
    _perftest("inline-write", "ib_write_{bw,lat} -c {RC,UC,XRC} -s 64 -I 64", _IGNORES_INLINE),
    _disguised("ib_send_lat -c {RC,UD}"),
    _disguised("ib_write_bw -c {UC,XRC}"),
)
CASES = tuple(case for row in ROWS for case in row.cases())


def _commands(row: Row) -> list[str]:
    if row.client == f"{row.server} guest2":
        return [f"``{row.server} [guest2]``"]
    return [f"| ``{command}``" for command in (row.server, row.client) if command]


def _result_on_rxe(row: Row) -> str:
    gaps = [case.gap_on_rxe for case in row.cases()]
    if not (gap := next(filter(None, gaps), None)):
        return "Passes"
    return f"``{gap.words}`` fails" if None in gaps else "Fails"


def for_manual() -> str:
    """Returns the table and Soft-RoCE's gaps, in reStructuredText."""
    table = [[["Server, then client"], ["Compares data"], ["Ours"], ["Soft-RoCE"]]]
    for row in ROWS:
        compares = "Yes" if row.compares_data else "No"
        table.append([_commands(row), [compares], ["Passes"], [_result_on_rxe(row)]])
    lines = [".. list-table::", "   :header-rows: 1", "   :widths: 64 11 10 15", ""]
    for cells in table:
        for column, (first, *rest) in enumerate(cells):
            lines += [f"   {' ' if column else '*'} - {first}", *(f"       {it}" for it in rest)]
    lines += ["", "What fails on Soft-RoCE:", ""]
    for gap in RXE_GAPS:
        lines += [f"``{gap.words}``", f"    {gap.cause}"]
        lines += [f"    It passes with ``{gap.prefix}`` before it."] if gap.prefix else []
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    print(for_manual(), end="")
