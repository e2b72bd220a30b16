# SPDX-License-Identifier: GPL-2.0
"""The suites that inject faults, and those that fuzz the emulator."""

import re

from rdma_vm.provision import kernels
from rdma_vm.vm import report

from . import host, results
from .guest import Guest
from .results import Case, Status
from .suite import Context, Steps, Suite

_FUZZ_TARGETS = ("registers", "commands", "rings", "packets", "efa")
_FUZZ_SECONDS = 600
_BAD_WIRE = " ".join(
    f"--fault {fault},chance=0.003,seed=1"
    for fault in ("loss", "corrupt", "duplicate", "reorder", "delay")
)


def _on_debug_kernel(name: str, group: str) -> Suite:
    groups = f"one-provider {group} unload"
    return Guest(name, groups, kernel="debug", append="kmemleak=on", timeout=3600).suite()


def _observe_c_driver(context: Context) -> Steps:
    """Tabulates what each fault does to the C driver. Only a fault that never fired is a failure.

    The guest notes each fault before it tries it, and stops at a hang or a kernel report.
    """
    guest = Guest("soak-faults-c", "one-provider observe-faults", driver="c")
    tried, observed = context.directory / "tried", context.directory / "observed"
    tried.touch()
    observed.touch()
    reports: dict[str, str] = {}
    while not (context.directory / "finished").exists():
        before = tried.read_text()
        ended = yield guest.command(context)
        if tried.read_text() == before:
            break
        console = (context.directory / "guest-console.log").read_text(errors="replace")
        if lines := [line for line in report.find(console) if "cut here" not in line]:
            reports[tried.read_text().splitlines()[-1]] = lines[0].partition("] ")[2]

    rows = dict(line.split(" | ", 1) for line in observed.read_text().splitlines())
    cases, table = [], []
    for fault in tried.read_text().splitlines():
        outcome, fired, messages = rows.get(fault, "guest stopped | ? | ?").split(" | ")
        table.append(f"{fault} | {outcome} | {messages} messages | {reports.get(fault, '')}\n")
        if fault in reports or fired not in ("0", "?"):
            cases.append(Case(fault, Status.PASSED))
        else:
            cases.append(results.failure(fault, f"the fault did not fire: {outcome}"))
    (context.directory / "figures").write_text("".join(table))
    if not (context.directory / "finished").exists():
        cases.append(results.failure("(incomplete)", ended.output))
    return cases


def _fuzz(target: str) -> Suite:
    def steps(context: Context) -> Steps:
        if context.only not in "survives":
            return []
        ended = yield [host.IN_ROOT, "tools/rdma-emu/fuzz/run", target, str(_FUZZ_SECONDS)]
        wanted = r"^(?:stat::)?((?:number_of_executed_units|peak_rss_mb|lines covered):) +(.*)"
        figures = re.findall(wanted, ended.output, re.MULTILINE)
        (context.directory / "figures").write_text("".join(f"{a} {b}\n" for a, b in figures))
        return ended.explain([Case("survives", Status.PASSED)] if ended.status == 0 else [])

    return Suite(f"soak-fuzz-{target}", steps)


QUICK = [
    Guest("device-faults", "one-provider device-faults").suite(),
    Guest("wire-faults", "wire-faults", peer="pvrdma", options=(f"--emu={_BAD_WIRE}",)).suite(),
]

SOAK = [
    _on_debug_kernel("soak-faults-rust", "device-faults"),
    Guest("soak-dead-device", "one-provider dead-device", soak=True).suite(),
    Suite("soak-faults-c", _observe_c_driver, kernels.default()),
    _on_debug_kernel("soak-random-lies", "random-lies"),
    *map(_fuzz, _FUZZ_TARGETS),
]
