# SPDX-License-Identifier: GPL-2.0
"""Taking things away under traffic. The host takes the guest itself, and its emulator."""

import time

from suite.boot import MAIN, Boot
from suite.cases import each

RECOVERY_SECONDS = 15


def comes_back(cases, boot, guest, way):
    """An orderly reboot tells the drivers, and a reset does not."""

    def resets():
        return guest.emulator_log.read_text().count("reset with objects left")

    traffic = guest.start('exec "$PROGRAMS/verbs-stress" traffic', settle=0)
    traffic.wait_for_output("running")
    before, began = (guest.emulator_pid, resets() + 1), time.monotonic()
    assert (traffic.stdout, traffic.returncode) == ("running\n", None)
    guest.reboot(reset=way == "reset")
    took = time.monotonic() - began
    assert (guest.emulator_pid, resets()) == before
    guest.run([MAIN, "--call", "moves_data"], check=True)
    guest.run([MAIN, "--call", "verified_rping", "here", "here", "4"], check=True)
    if boot.soak:
        with (cases.directory / "figures").open("a") as figures:
            print(f"{way}, until the port is active again: {took * 1000:.0f} ms", file=figures)
        assert took <= RECOVERY_SECONDS


def outlives_its_device(guest):
    case = guest.start([MAIN, "--call", "outlive_emulator"], settle=0)
    case.wait_for_output("waiting for its death")
    guest.kill_device()
    case.write("\n")
    case.wait(check=True)


@each(
    Boot("disturbed", "one-provider disturbances cycles", append="slab_debug=Z"),
    Boot("soak-disturbed", "one-provider disturbances", soak=True, timeout=3600),
)
def test_disturbances(cases, boot):
    with boot.booted(cases.directory, cases.only) as guest:
        cases.check("disturbance/reboot", lambda: comes_back(cases, boot, guest, "reboot"))
        cases.check("disturbance/reset", lambda: comes_back(cases, boot, guest, "reset"))
        boot.run_groups(cases, guest)
        cases.check("disturbance/emulator", lambda: outlives_its_device(guest))
    cases.finish()
