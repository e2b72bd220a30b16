# SPDX-License-Identifier: GPL-2.0
"""The Debian packages, and the drivers on a machine that runs Debian's kernel."""

import re
from pathlib import Path

import pytest
from support import RDMA_VM, call, make

from rdma_vm import VERSION
from rdma_vm.provision import debian_kernel, root, sandbox
from rdma_vm.provision.checkout import TOP

# Compiling on an emulated CPU takes about an hour.
HOURS = 4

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
    find . /usr/lib/udev /usr/src /var/lib/dkms -name '*rust[-_]rdma*' -o -path '*/dkms/*.ko*'
"""


@pytest.fixture(scope="module")
def debs():
    return [Path(line) for line in make("deb").out.splitlines()]


def test_lintian_has_no_complaint(debs):
    argv = ["lintian", "--fail-on=error,warning", f"/debs/rust-rdma_{VERSION}_amd64.changes"]
    tree = root.layer(root.base(), ["lintian"])
    done = call(*sandbox.command(tree, argv, read={"/debs": debs[0].parent}))
    assert (done.returncode, done.out) == (0, ""), done.out + done.err


def test_make_installs_modules_for_the_headers_alone(unpacked):
    linux = debian_kernel.ensure()
    script = f"""make {sandbox.jobs()} modules_install INSTALL_MOD_PATH=/tmp/staged \\
            KDIR=/lib/modules/{linux.release}/build >&2
        modinfo -F vermagic /tmp/staged/lib/modules/*/updates/*.ko.xz | cut -d' ' -f1"""
    write = {sandbox.CHECKOUT: unpacked}
    done = call(*sandbox.command(linux.root, ["sh", "-ec", script], write=write, cwd="/src"))
    assert done.out.split() == [linux.release] * 3, done.err
    assert re.search(r"All \d{4} Rust symbols equal the kernel's", done.err)


def test_other_symbols_than_the_kernels_are_refused(work):
    linux = debian_kernel.ensure()
    headers = f"/usr/src/linux-headers-{linux.release}"
    symbols = (linux.build / "Module.symvers").read_text()
    (work / "symvers").write_text(symbols.replace("_6kernel", "x6kernel", 1))
    read = {sandbox.CHECKOUT: TOP, f"{headers}/Module.symvers": work / "symvers"}
    argv = ["/src/scripts/prepare-kdir", headers, "/tmp/kdir"]
    done = call(*sandbox.command(linux.root, argv, read=read, env={"MAKEFLAGS": sandbox.jobs()}))
    assert done.returncode == 1
    assert "do not export the Rust symbols of the kernel" in done.err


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
