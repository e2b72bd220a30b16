# SPDX-License-Identifier: GPL-2.0
"""Which kernel messages count as a report, and how one is made legible."""

import pytest

from rdma_vm.provision import root
from rdma_vm.vm import decode, report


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
        "CFI failure at ib_query_port+0x1/0x2 (target: f+0x0/0x9; expected type: 0x12345678)",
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
        "SMP alternatives: CFI: Using standard kCFI",
        "sysrq: Show Blocked State",
    ],
)
def test_ordinary_message_is_no_report(message):
    assert report.find(console(message)) == []


SYMBOL = "_RNvNtCs2lKf6AS60Zg_4core9panicking9panic_fmt"
FRAMES = "{0}+0x20/0x20\n? __pfx_{0}+0x10/0x10\nIB_WR_RDMA_READ _RESET\n"


def test_rusts_names_need_no_program_of_the_host(monkeypatch):
    system = root.guest()
    monkeypatch.setenv("PATH", "")
    spelt = decode.demangled(system, FRAMES.format(SYMBOL))
    assert spelt == FRAMES.format("core::panicking::panic_fmt")


def test_report_outlives_a_root_without_binutils(tmp_path):
    (tmp_path / "usr").mkdir()
    (tmp_path / "usr/lib").symlink_to(root.guest() / "usr/lib")
    assert decode.demangled(tmp_path, FRAMES.format(SYMBOL)) == FRAMES.format(SYMBOL)


def test_files_of_one_name_go_to_their_own_modules(tmp_path):
    own = {name: tmp_path / name for name in ("first", "second-one")}
    for source in own.values():
        source.mkdir()
        (source / "main.c").touch()
    text = """WARNING: {1}main.c:3 at f+0x1/0x2
        g (mm/slub.c:9) ib_core
        f ({2}rust/rdma/qp.rs:1 {3}main.c:3) [second_one]
        h ({0}main.c:4) first"""
    first, second = (f"{source}/" for source in own.values())
    shown = decode.with_paths(own, text.format("/module/", "", "/src/", "/module/"))
    assert shown == text.format(first, second, "", second)
