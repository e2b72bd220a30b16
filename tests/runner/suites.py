# SPDX-License-Identifier: GPL-2.0
"""Every suite. The longest come first, so that the last jobs end together."""

import dataclasses

from . import consumers, efa, faults, host
from .guest import Guest, canary, reported
from .suite import Suite

_ON_BOTH_DRIVERS = "verbs tools rdma-core nvme"
_ON_ESXI = "one-provider esxi smoke nvme"


def _variant(name: str, emulator: str, consumer: str = "", groups: str = "smoke") -> Guest:
    """The Rust driver on a device that `emulator` changes, of which the consumer is told."""
    append = f"rdma_consumer_test.{consumer}" if consumer else ""
    return Guest(name, groups, append=append, options=(f"--emu={emulator}",))


def _and_consumer(guest: Guest) -> tuple[Guest, Guest]:
    """Adds a boot for the kernel consumer, which needs the KUnit that Debian's kernel lacks."""
    name = f"{guest.name}-consumer"
    return guest, dataclasses.replace(guest, name=name, groups="consumer", kernel="debug")


_GUESTS = [
    Guest(
        "debug-smp",
        "kernel-wakeups peer-nfs nvme-teardown",
        kernel="debug",
        peer="rxe",
        options=("--cpus=2",),
    ),
    Guest(
        "leaks",
        "one-provider smoke consumer failing-allocations unload",
        kernel="debug",
        append="kmemleak=on",
    ),
    Guest(
        "debug",
        "one-provider kunit verbs consumer kernel-loopback kernel-bench-smoke lifecycle isolation "
        "removal short-nvme",
        kernel="debug",
    ),
    Guest(
        "disturbed",
        "reboot one-provider disturbances cycles emulator-killed",
        append="slab_debug=Z",
        rig=True,
    ),
    Guest("scale", "one-provider scale fairness limits", options=("--memory=3G",), rig=True),
    *_and_consumer(Guest("iommu", "iommu verbs removal churn", options=("--iommu", "--cpus=2"))),
    Guest("storage", "peer-nvme peer-nfs", peer="rxe"),
    Guest("rust", f"{_ON_BOTH_DRIVERS} loopback demo link port lifecycle"),
    *_and_consumer(Guest("c", f"{_ON_BOTH_DRIVERS} drop-in", driver="c")),
    Guest("wire-rxe", "peer-verbs peer-tools peer-link", peer="rxe", judge="test_framing.py"),
    Guest("wire-pvrdma", "peer-verbs peer-tools peer-libfabric peer-ucx peer-link", peer="pvrdma"),
    Guest(
        "addressing",
        "peer-uc peer-addressing peer-statistics consumer-quota",
        kernel="debug",
        peer="rxe",
        judge="test_addressing.py",
    ),
    Guest("wakeups", "one-provider vectors wakeups", options=("--cpus=2",)),
    Guest("bench", "one-provider bench-smoke"),
    *_and_consumer(Guest("rxe", "verbs", driver="rxe")),
    *_and_consumer(
        _variant("esxi-rust", "--profile esxi", "extensions=0", f"{_ON_ESXI} no-vlans lifecycle")
    ),
    *_and_consumer(Guest("esxi-c", _ON_ESXI, driver="c", options=("--emu=--profile esxi",))),
    *_and_consumer(_variant("no-extensions", "--disable all", "extensions=0", "smoke size-limits")),
    *_and_consumer(_variant("version-17", "--device-version 17", "roce_v1=1")),
    _variant("version-18", "--device-version 18"),
    _variant("version-19", "--device-version 19"),
]

SUITES = [
    Suite("rdma-vm", host.pytest_on_host("tests/launcher")),
    *efa.QUICK,
    *faults.QUICK,
    *consumers.SUITES,
    *(guest.suite() for guest in _GUESTS),
    Suite("lint", host.tap("scripts/lint")),
    Suite("rust-api", host.tap("tests/rust-api/run")),
    Suite("emulator", host.cargo),
    canary("use-after-free", "BUG: KASAN: slab-use-after-free in canary_use_after_free"),
    canary("leak", "unreferenced object"),
    canary("sleep-in-atomic", "BUG: sleeping function called from invalid context"),
    reported(
        Guest("canary-unmapped-dma", "unmapped-dma", kernel="debug", options=("--iommu",)),
        "DMA fault 1: ",
    ),
    Suite("harness", lambda context: host.pytest_in_root(context, "harness")),
]
