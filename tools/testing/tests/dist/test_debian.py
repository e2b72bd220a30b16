# SPDX-License-Identifier: GPL-2.0
"""The Debian packages, and the drivers on a machine that runs Debian's kernel."""

import re
from pathlib import Path

import pytest
from rdma_vm import VERSION, debian_kernel, root, sandbox
from support import RDMA_VM, call, make

# Compiling on an emulated CPU takes most of an hour.
HOURS = 3

INSTALL = """
    # From here on the guest has only the modules that Debian's packages hold.
    cd /lib/modules/$(uname -r)
    umount kernel
    rm -r updates
    test -z "$(ls /sys/class/infiniband)"

    apt-get install --yes "$@" >&2
    rdma-vm --version
    basename "$(readlink /sys/class/infiniband/*/device/driver)"
    modinfo -n vmw_pvrdma_rust
    until grep -q c000 /sys/class/infiniband/*/ports/1/gids/1; do sleep 0.1; done
    rping -s -a 192.0.2.1 -C 3 -V &
    until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
    rping -c -a 192.0.2.1 -C 3 -V -v | cut -d: -f2
    udevadm test /sys/class/infiniband/* | grep -o ID_RDMA_ROCE=1

    apt-get purge --yes rust-rdma-dkms rust-rdma-tools >&2
    find . /usr/lib/udev /usr/src /var/lib/dkms -name '*rust[-_]rdma*' -o -name '*_rust.ko*'
"""


@pytest.fixture(scope="module")
def debs():
    return [Path(line) for line in make("deb").out.splitlines()]


def test_lintian_has_no_complaint(debs):
    argv = ["lintian", "--fail-on=error,warning", f"/debs/rust-rdma_{VERSION}_amd64.changes"]
    tree = root.layer(root.base(), ["lintian"])
    done = call(*sandbox.command(tree, argv, read={"/debs": debs[0].parent}))
    assert (done.returncode, done.out) == (0, ""), done.out + done.err


def test_apt_builds_and_loads_the_driver(debs):
    linux = debian_kernel.ensure()
    # Guests have no network, so they start with what the packages depend on, and nothing more.
    depends = ",".join(call("dpkg-deb", "--field", deb, "Depends").out for deb in debs)
    packages = re.findall(r"(?:^|,)\s*([\w+.-]+)", depends)
    packages += [f"linux-{part}-{linux.release}" for part in ("headers", "modules")]
    options = ["--driver=none", "--cpus=2", "--memory=4G", f"--share={debs[0].parent}"]
    options += [f"--package={name}" for name in packages]
    done = call(RDMA_VM, *options, "--", "sh", "-exc", INSTALL, "sh", *debs, timeout=HOURS * 3600)
    assert done.returncode == 0, done.err
    assert done.out.split() == [
        *("rdma-vm", VERSION, "vmw_pvrdma_rust"),
        f"/lib/modules/{linux.release}/updates/dkms/vmw_pvrdma_rust.ko.xz",
        *("rdma-ping-0", "rdma-ping-1", "rdma-ping-2", "ID_RDMA_ROCE=1"),
    ]
