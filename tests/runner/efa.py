# SPDX-License-Identifier: GPL-2.0
"""The suites of the EFA device and its drivers."""

from functools import partial

from .guest import Guest
from .load import on_busy_host

_efa = partial(Guest, device="efa")
_ON_BOTH_DRIVERS = "one-provider efa-verbs rdma-core efa-tools"


def _version(number: str, groups: str, *options: str) -> Guest:
    """Both drivers on a newer admin interface, which also delivers out of order."""
    options += (f"--emu=--device-version {number} --out-of-order",)
    groups = f"one-provider efa-out-of-order {groups}"
    return _efa(f"efa-version-{number}", groups, driver="c", options=options)


def _debug(name: str, groups: str, *, soak: bool = False) -> Guest:
    groups = f"one-provider {groups} unload"
    return _efa(name, groups, kernel="debug", append="kmemleak=on", soak=soak, timeout=3600)


_GUESTS = [
    _debug("efa-debug", "efa-kunit efa-short-verbs efa-some-lies efa-removal"),
    _efa("efa-rust", f"{_ON_BOTH_DRIVERS} efa-lies removal"),
    _efa("efa-c", f"{_ON_BOTH_DRIVERS} efa-drop-in", driver="c"),
    _efa("efa-wire-rust", "peer-efa", peer="efa"),
    _efa("efa-wire-c", "peer-efa", driver="c", peer="efa"),
    _efa(
        "efa-hardware",
        "one-provider efa-hardware-profile",
        driver="c",
        options=("--emu=--profile hardware", "--cpus=8"),
    ),
    _version("0.2", "efa-removal", "--iommu"),
    _version("0.3", "efa-rdm efa-checksum"),
]

QUICK = [guest.suite() for guest in _GUESTS]

SOAK = [
    # With "c", rdma-vm would itself forbid posted writes.
    on_busy_host(_efa("soak-efa-deadline", "efa-deadline", driver="none", soak=True).suite()),
    _efa("soak-efa-region", "efa-large-region", options=("--memory=3G",)).suite(),
    _debug("soak-efa-debug", "efa-verbs efa-lies removal").suite(),
    _debug("soak-efa-allocations", "failing-user-allocations", soak=True).suite(),
]
