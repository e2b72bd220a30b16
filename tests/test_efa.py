# SPDX-License-Identifier: GPL-2.0
"""The suites of the EFA device and its drivers."""

from functools import partial

from suite.boot import Boot
from suite.cases import each

ON_BOTH_DRIVERS = "one-provider efa-verbs rdma-core efa-tools"

efa = partial(Boot, device="efa")


def version(number, groups, **options):
    """Both drivers on a newer admin interface, which also delivers out of order."""
    options["emu"] = f"--device-version {number} --out-of-order"
    groups = f"one-provider efa-out-of-order {groups}"
    return efa(f"efa-version-{number}", groups, "c", options=options)


def debug(name, groups, *, soak=False):
    groups = f"one-provider {groups} unload"
    return efa(name, groups, kernel="debug", append="kmemleak=on", soak=soak, timeout=3600)


@each(
    debug("efa-debug", "efa-kunit efa-short-verbs efa-some-lies efa-removal"),
    efa("efa-rust", f"{ON_BOTH_DRIVERS} efa-lies removal"),
    efa("efa-c", f"{ON_BOTH_DRIVERS} efa-drop-in", "c"),
    efa("efa-wire-rust", "peer-efa", peer="efa"),
    efa("efa-wire-c", "peer-efa", "c", peer="efa"),
    efa(
        "efa-hardware",
        "one-provider efa-hardware-profile",
        "c",
        options={"emu": "--profile hardware", "cpus": 8},
    ),
    version("0.2", "efa-removal", iommu=True),
    version("0.3", "efa-rdm efa-checksum"),
    # With "c", rdma-vm would itself forbid posted writes.
    efa("soak-efa-deadline", "efa-deadline", "none", soak=True, busy=True),
    efa("soak-efa-region", "efa-large-region", options={"memory": "3G"}),
    debug("soak-efa-debug", "efa-verbs efa-lies removal"),
    debug("soak-efa-allocations", "failing-user-allocations", soak=True),
)
def test_efa(cases, boot):
    boot.run(cases)
