# SPDX-License-Identifier: GPL-2.0
"""The suites of the PVRDMA device and its drivers."""

import dataclasses
from functools import partial

from suite.boot import Boot
from suite.cases import each

ON_BOTH_DRIVERS = "verbs tools rdma-core nvme"
ON_ESXI = "one-provider provider-aside esxi smoke nvme"
FEWER = "--disable windows,multicast,xrc,reshape,source-gid,uc,quiet-doorbells"
TWO_CPUS = {"cpus": 2}
SANITIZE = {"sanitize": True}

debug = partial(Boot, kernel="debug")
soak = partial(Boot, soak=True, timeout=3600)


def variant(name, emulator, consumer="", groups="smoke"):
    """The Rust driver on a device that `emulator` changes, of which the consumer is told."""
    append = f"rdma_consumer_test.{consumer}" if consumer else ""
    return Boot(name, groups, append=append, options={"emu": emulator})


def and_consumer(boot):
    """Adds a boot for the kernel consumer, which needs the KUnit that Debian's kernel lacks."""
    name = f"{boot.name}-consumer"
    return boot, dataclasses.replace(boot, name=name, groups="consumer", kernel="debug")


@each(
    debug("debug-smp", "kernel-wakeups peer-nfs nvme-teardown", peer="rxe", options=TWO_CPUS),
    debug("leaks", "one-provider smoke consumer failing-allocations unload", append="kmemleak=on"),
    debug(
        "debug",
        "one-provider kunit verbs provider provider-leftovers consumer kernel-loopback "
        "kernel-bench-smoke lifecycle isolation removal short-nvme",
    ),
    debug(
        "addressing",
        "peer-uc peer-addressing peer-statistics consumer-quota",
        peer="rxe",
        judge="test_addressing.py",
    ),
    Boot(
        "wire-rxe",
        "peer-verbs peer-tools peer-ud-server peer-link",
        peer="rxe",
        judge="test_framing.py",
    ),
    Boot("wire-pvrdma", "peer-verbs peer-tools peer-link", peer="pvrdma"),
    Boot("wire-stock", "peer-libfabric peer-ucx", peer="pvrdma", options={"provider": "stock"}),
    Boot("consumers", "peer-iser peer-srp peer-9p peer-rds", kernel="debian", peer="rxe"),
    Boot("storage", "peer-nvme peer-nfs", peer="rxe"),
    Boot("rust", f"{ON_BOTH_DRIVERS} provider ud-server loopback demo link port lifecycle"),
    Boot(
        "stock",
        "one-provider stock-offers verbs rdma-core loopback isolation",
        options={"provider": "stock"},
    ),
    *and_consumer(Boot("c", f"{ON_BOTH_DRIVERS} provider-aside drop-in", "c")),
    *and_consumer(Boot("iommu", "iommu verbs removal churn", options={"iommu": True, **TWO_CPUS})),
    Boot("wakeups", "one-provider vectors wakeups provider-threads", options=TWO_CPUS),
    Boot("bench", "one-provider bench-smoke"),
    *and_consumer(Boot("rxe", "verbs provider", "rxe")),
    *and_consumer(
        variant("esxi-rust", "--profile esxi", "extensions=0", f"{ON_ESXI} no-vlans lifecycle")
    ),
    *and_consumer(Boot("esxi-c", ON_ESXI, "c", options={"emu": "--profile esxi"})),
    *and_consumer(variant("no-extensions", "--disable all", "extensions=0", "smoke size-limits")),
    variant("fewer-extensions", FEWER, groups="one-provider smoke fewer-extensions"),
    *and_consumer(variant("version-17", "--device-version 17", "roce_v1=1")),
    variant("version-18", "--device-version 18"),
    variant("version-19", "--device-version 19"),
    soak(
        "soak-wakeups",
        "kernel-wakeups wakeups",
        kernel="release",
        options=TWO_CPUS,
        busy=True,
        timeout=7200,
    ),
    Boot("soak-sanitized-storage", "peer-nvme peer-nfs", peer="pvrdma", options=SANITIZE),
    Boot(
        "soak-sanitized-rdma-core",
        "rdma-core",
        options=SANITIZE,
        true_findings=("overlap", "no-receive"),
    ),
    soak("soak-cycles", "one-provider cycles", append="slab_debug=Z"),
    soak(
        "soak-iommu",
        "iommu one-provider largest-region disturbances",
        options={"memory": "3G", "iommu": True},
    ),
    soak(
        "soak-allocations",
        "one-provider failing-allocations unload",
        kernel="debug",
        # Each receive of the core's management QP is an allocation in the probe.
        append="kmemleak=on ib_core.recv_queue_size=64",
    ),
    soak("soak-churn", "one-provider churn isolation removal", kernel="debug", options=TWO_CPUS),
)
def test_pvrdma(cases, boot):
    boot.run(cases)
