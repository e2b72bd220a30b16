# SPDX-License-Identifier: GPL-2.0
"""The most that the device offers, with the emulator's memory capped and measured."""

import re
import resource
from pathlib import Path

from suite.boot import Boot
from suite.cases import each

# This counts the heap and the stacks, and not the guest's memory, which is shared.
EMULATOR_BYTES = 192 << 20
COSTS = ("ns", "bytes of the guest", "bytes of the emulator")
GROUPS = "one-provider largest-region fairness limits"


def cap_emulator(guest):
    cap = (EMULATOR_BYTES, EMULATOR_BYTES)
    resource.prlimit(guest.emulator_pid, resource.RLIMIT_DATA, cap)
    assert resource.prlimit(guest.emulator_pid, resource.RLIMIT_DATA) == cap


def emulator_bytes(guest):
    status = Path(f"/proc/{guest.emulator_pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10


def make_qps(guest, count):
    """Returns the first two COSTS of one, and the emulator's size before and with them all."""
    trial, sizes = guest.start(f'"$PROGRAMS/verbs-stress" many-qps {count}', settle=0), []
    for moment in ("before", "peak"):
        trial.wait_for_output(moment)
        sizes.append(emulator_bytes(guest))
        trial.write("\n")
    return (*map(int, trial.wait(check=True).stdout.split()[-2:]), *sizes)


def cost_is_linear(cases, boot, guest):
    counts = (400, 4000 if boot.soak else 4096)
    runs = [[make_qps(guest, count) for _ in range(5 if boot.soak else 1)] for count in counts]
    # The emulator keeps memory that it has freed, so its baseline is from before any run.
    baseline = runs[0][0][2]
    few, many = (
        (min(run[0] for run in its), its[0][1], (its[0][3] - baseline) // count)
        for its, count in zip(runs, counts, strict=True)
    )
    for what, of_few, of_many in list(zip(COSTS, few, many, strict=True))[not boot.soak :]:
        if boot.soak:
            with (cases.directory / "figures").open("a") as figures:
                print(
                    f"a QP among 400 and among 4,000: {of_few} and {of_many} {what}", file=figures
                )
        assert 0 < of_many <= 1.5 * of_few, what


@each(
    Boot("scale", GROUPS, options={"memory": "3G"}),
    Boot("soak-scale", GROUPS, options={"memory": "3G"}, soak=True, timeout=3600),
)
def test_scale(cases, boot):
    with boot.booted(cases.directory, cases.only) as guest:
        cases.check("scale/cap-emulator", lambda: cap_emulator(guest))
        cases.check("scale/cost-of-a-qp", lambda: cost_is_linear(cases, boot, guest))
        # The quick run has just used that many.
        if boot.soak:
            cases.check("scale/4096-qps", lambda: make_qps(guest, 4096))
        boot.run_groups(cases, guest)
    cases.finish()
