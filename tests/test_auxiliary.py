# SPDX-License-Identifier: GPL-2.0
"""A driver on the auxiliary bus, whose tasks must end with its binding even if it leaks them."""

import functools
import re

import pytest

from rdma_vm import Cluster
from rdma_vm.provision.checkout import TOP

PARENT = "0000:00:03.1"
DEVICES = {"leaky0": "rdma_aux_parent.leaky.0", "tidy0": "rdma_aux_parent.tidy.0"}
TASKS = [f"{device}: {task}" for device in DEVICES.values() for task in ("work", "timer")]
CALLS = 4


def for_each_device(action):
    driver = "/sys/bus/auxiliary/drivers/rdma_auxiliary.rdma_auxiliary"
    return " && ".join(f"echo {device} >{driver}/{action}" for device in DEVICES.values())


# How to end the bindings, and how to have new ones.
ENDINGS = {
    "unbind": (for_each_device("unbind"), for_each_device("bind")),
    "rmmod": ("rmmod rdma_auxiliary", "modprobe rdma_auxiliary"),
    "rmmod-parent": ("rmmod rdma_aux_parent", "modprobe rdma_aux_parent"),
    "remove-parent": (
        f"echo 1 >/sys/bus/pci/devices/{PARENT}/remove",
        "echo 1 >/sys/bus/pci/rescan",
    ),
}


def sh(guest, line):
    return guest.run(line, check=True).stdout


def devices_have_their_parents(guest):
    assert sh(guest, "ls /sys/class/infiniband").split() == list(DEVICES)
    for name, device in DEVICES.items():
        parent = sh(guest, f"realpath /sys/class/infiniband/{name}/device")
        assert parent.endswith(f"/{PARENT}/{device}\n")


def each_task_runs_and_no_other(guest):
    """The new tasks are the clock: one left from an earlier binding would break their count."""
    for task in TASKS:
        sh(guest, f"until dmesg | grep -q '{task} call {CALLS}$'; do sleep 0.1; done")
    log = sh(guest, "dmesg")
    for task in TASKS:
        counts = [int(count) for count in re.findall(rf"{task} call (\d+)", log)]
        assert counts == list(range(1, len(counts) + 1)), task


def tasks_stop(guest, end, begin):
    assert sh(guest, f"{end} && dmesg -c >/dev/null && ls /sys/class/infiniband") == ""
    sh(guest, begin)
    devices_have_their_parents(guest)
    each_task_runs_and_no_other(guest)


@pytest.mark.suite("auxiliary")
def test_auxiliary(cases):
    module = TOP / "tests/drivers/rdma_auxiliary"
    options = {"kernel": "debian", "driver": "none", "logs": cases.directory, "timeout": 300}
    with Cluster(module=module, **options) as (guest,):
        cases.check("parents", lambda: devices_have_their_parents(guest))
        cases.check("tasks-run", lambda: each_task_runs_and_no_other(guest))
        for name, lines in ENDINGS.items():
            cases.check(f"tasks-stop/{name}", functools.partial(tasks_stop, guest, *lines))
    cases.finish()
