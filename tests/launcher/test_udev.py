# SPDX-License-Identifier: GPL-2.0
"""The udev rule, beside those of the stock rdma-core."""

import pytest
from support import RDMA_VM, call

from rdma_vm.provision.checkout import TOP

INSTALLER = TOP / "scripts/udev-rule"
SWAP = """
    show() {
        udevadm test /sys/class/infiniband/* | grep -E 'ID_RDMA|SYSTEMD_WANTS' | sort | xargs
    }
    show
    rmmod "$1"
    modprobe "$1_rust"
    "$2" install
    show
"""


@pytest.mark.parametrize(("device", "driver"), [("pvrdma", "vmw_pvrdma"), ("efa", "efa")])
def test_udev_treats_the_rust_driver_as_it_does_the_c_one(device, driver):
    options = ("--device", device, "--driver=c", "--share", TOP, "--timeout=600")
    # The Rust drivers are built only for a run that asks for them.
    assert call(TOP / "scripts/setup", "debian-modules").returncode == 0
    done = call(RDMA_VM, *options, "--", "sh", "-ec", SWAP, "sh", driver, INSTALLER)
    assert done.returncode == 0, done.err
    with_c, with_rust = done.out.splitlines()
    assert "rdma-hw.target" in with_c
    assert ("rdma-load-modules@roce.service" in with_c) == (device == "pvrdma")
    assert with_rust == with_c


def test_rule_stays_until_no_kernel_has_the_driver(tmp_path):
    (updates := tmp_path / "lib/modules/7.3.1/updates").mkdir(parents=True)
    (updates / "vmw_pvrdma_rust.ko.xz").touch()

    def rules_after(action):
        assert call(INSTALLER, action, tmp_path).returncode == 0
        return len(list(tmp_path.glob("lib/udev/rules.d/*")))

    assert (rules_after("install"), rules_after("remove")) == (1, 1)
    (updates / "vmw_pvrdma_rust.ko.xz").unlink()
    assert rules_after("remove") == 0
