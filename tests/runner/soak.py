# SPDX-License-Identifier: GPL-2.0
"""The long runs of `make soak`. Their names differ from those in suites.py, as logs go by name."""

from typing import Any

from . import efa, faults
from .guest import Guest
from .load import on_busy_host

_LARGE_AND_IOMMU = ("--memory=3G", "--iommu")


def _long(name: str, groups: str, **settings: Any) -> Guest:
    return Guest(f"soak-{name}", groups, soak=True, timeout=3600, **settings)


_GUESTS = [
    _long("disturbed", "reboot one-provider disturbances emulator-killed", rig=True),
    _long("cycles", "one-provider cycles", append="slab_debug=Z"),
    _long("scale", "one-provider scale fairness limits", options=("--memory=3G",), rig=True),
    _long("iommu", "iommu one-provider largest-region disturbances", options=_LARGE_AND_IOMMU),
    _long(
        "allocations",
        "one-provider failing-allocations unload",
        kernel="debug",
        # Each receive of the core's management QP is an allocation in the probe.
        append="kmemleak=on ib_core.recv_queue_size=64",
    ),
    _long("churn", "one-provider churn isolation removal", kernel="debug", options=("--cpus=2",)),
]

_WAKEUPS = Guest(
    "soak-wakeups",
    "kernel-wakeups wakeups",
    kernel="release",
    options=("--cpus=2",),
    soak=True,
    timeout=7200,
)

SUITES = [
    on_busy_host(_WAKEUPS.suite()),
    *(guest.suite() for guest in _GUESTS),
    *faults.SOAK,
    *efa.SOAK,
]
