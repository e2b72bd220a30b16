# SPDX-License-Identifier: GPL-2.0
"""Which kernel messages count as a report."""

import pytest

from rdma_vm.vm import report


def console(message):
    return f"[    1.000000] before\n[ 1002.500000] {message}\n[ 1003.000000] after\n"


@pytest.mark.parametrize(
    "message",
    [
        "BUG: KASAN: slab-use-after-free in f+0x1/0x2",
        "BUG: sleeping function called from invalid context at mm/slub.c:1",
        "BUG kmalloc-64 (Not tainted): Poison overwritten",
        "kernel BUG at rust/helpers/bug.c:7!",
        "Oops: general protection fault, probably for non-canonical address 0x1: 0000 [#1]",
        "Kernel panic - not syncing: sysrq triggered crash",
        "------------[ cut here ]------------",
        "WARNING: possible circular locking dependency detected",
        "WARNING: suspicious RCU usage",
        "INFO: trying to register non-static key.",
        "INFO: task rmmod:70 blocked for more than 120 seconds.",
        "rcu: INFO: rcu_sched self-detected stall on CPU",
        "watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [a:1]",
        "rust_kernel: panicked at rust/rdma/qp.rs:1:1:",
        "DMA-API: vmxnet3 0000:00:03.0: device driver tries to free DMA memory it has not",
        "kmemleak: 1 new suspected memory leaks (see /sys/kernel/debug/kmemleak)",
        "unregister_netdevice: waiting for eth0 to become free. Usage count = 2",
    ],
)
def test_report_is_found(message):
    assert report.find(console(message)) == [f"[ 1002.500000] {message}", "[ 1003.000000] after"]
    assert report.find(f"without times\n{message}\n") == [message]


@pytest.mark.parametrize(
    "message",
    [
        "DMA-API: debugging enabled by kernel config",
        "kmemleak: Kernel memory leak detector disabled",
        "rust_rdma: loading out-of-tree module taints kernel.",
        "test: DEBUG: no WARNING: here",
        "sysrq: Show Blocked State",
    ],
)
def test_ordinary_message_is_no_report(message):
    assert report.find(console(message)) == []
