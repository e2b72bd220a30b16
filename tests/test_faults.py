# SPDX-License-Identifier: GPL-2.0
"""The suites that inject faults."""

import contextlib
import subprocess

import pytest
from suite import results
from suite.boot import MAIN, Boot
from suite.cases import each
from suite.results import Case, Status
from support import PATIENCE

from rdma_vm import Cluster, GuestError
from rdma_vm.vm import report

BAD_WIRE = [
    f"--fault {fault},chance=0.003,seed=1"
    for fault in ("loss", "corrupt", "duplicate", "reorder", "delay")
]


def on_debug_kernel(name, group):
    groups = f"one-provider {group} unload"
    return Boot(name, groups, kernel="debug", append="kmemleak=on", timeout=3600)


@each(
    Boot("device-faults", "one-provider device-faults"),
    Boot("wire-faults", "wire-faults", peer="pvrdma", options={"emu": BAD_WIRE}),
    on_debug_kernel("soak-faults-rust", "device-faults"),
    on_debug_kernel("soak-random-lies", "random-lies"),
    Boot("soak-dead-device", "one-provider dead-device", soak=True),
)
def test_faults(cases, boot):
    boot.run(cases)


@each(Boot("soak-faults-c", "one-provider observe-faults", "c"))
def test_observe_c_driver(cases, boot):
    """Tabulates what each fault does to the C driver. Only a fault that never fired is a failure.

    The guest notes each fault before it tries it, and stops at a hang or a kernel report.
    """
    names = ("tried", "observed", "finished", "guest-console.log")
    tried, observed, finished, console = (cases.directory / name for name in names)
    tried.touch()
    observed.touch()
    reports = {}
    while not finished.exists():
        before = tried.read_text()
        harmed = contextlib.suppress(GuestError, subprocess.TimeoutExpired)
        with harmed, boot.booted(cases.directory, cases.only) as guest:
            guest.run([MAIN, *boot.groups.split()])
        if tried.read_text() == before:
            break
        lines = report.find(console.read_text(errors="replace"))
        if lines := [line for line in lines if "cut here" not in line]:
            reports[tried.read_text().splitlines()[-1]] = lines[0].partition("] ")[2]

    rows, table = dict(line.split(" | ", 1) for line in observed.read_text().splitlines()), []
    for fault in tried.read_text().splitlines():
        outcome, fired, messages = rows.get(fault, "guest stopped | ? | ?").split(" | ")
        table.append(f"{fault} | {outcome} | {messages} messages | {reports.get(fault, '')}\n")
        if fault in reports or fired not in ("0", "?"):
            cases.report([Case(fault, Status.PASSED)])
        else:
            cases.report([results.failure(fault, f"the fault did not fire: {outcome}")])
    (cases.directory / "figures").write_text("".join(table))
    assert finished.exists()
    cases.finish()


@pytest.mark.suite("device-faults")
def test_lost_interrupt_of_a_response():
    """With prompt responses there is no such interrupt, so device-faults.list cannot lose it."""
    with Cluster(cpus=1, emu="--disable prompt-responses", timeout=PATIENCE) as (guest,):
        guest.fault("lost-interrupt,on=0,count=1")
        assert guest.run("ibv_devinfo").returncode != 0
        assert "no valid response" in guest.run("dmesg").stdout
