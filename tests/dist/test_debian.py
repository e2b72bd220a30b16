# SPDX-License-Identifier: GPL-2.0
"""The Debian packages, and the drivers on a machine that runs Debian's kernel."""

import re
from pathlib import Path

import pytest
from support import BUILD_WHICH, HAS_EXTENDED_CQ, RDMA_VM, call, make

from rdma_vm import VERSION
from rdma_vm.provision import debian_kernel, root, sandbox
from rdma_vm.provision.checkout import TOP

# Compiling on an emulated CPU takes nearly two hours.
HOURS = 4

# From here on the guest has only the provider that packages give it.
FORGET_PROVIDER = """
    rm /usr/lib/x86_64-linux-gnu/libpvrdma.so* /usr/include/infiniband/pvrdmadv.h
"""

SWAP_PROVIDER = f"""
    show() {{
        if {HAS_EXTENDED_CQ} 2>/dev/null; then echo rust; else echo stock; fi
        ibv_devinfo 2>&1 | grep -Eo 'Warning|PORT_ACTIVE'
    }}
    dpkg --install "$1" >&2
    {BUILD_WHICH}; /tmp/which
    cd /etc/libibverbs.d
    # Each file in turn is the only one, as it is then read last.
    for file in pvrdma.driver vmw_pvrdma.driver; do mv $file /tmp; show; mv /tmp/$file .; done
    rmmod vmw_pvrdma_rust
    modprobe vmw_pvrdma
    show
    rmmod vmw_pvrdma
    modprobe vmw_pvrdma_rust
    dpkg --remove rust-rdma-provider >&2
    show
    dpkg --verify ibverbs-providers
"""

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

    apt-get purge --yes rust-rdma-dkms rust-rdma-provider rust-rdma-tools >&2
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


def test_provider_package_wins_steps_aside_and_leaves_no_trace(debs):
    (deb,) = (it for it in debs if "provider" in it.name)
    script = FORGET_PROVIDER + SWAP_PROVIDER
    options = ("--provider=stock", "--cpus=1", f"--share={deb.parent}")
    # The C driver cannot probe with posted writes.
    env = {"RDMA_VM_POSTED_WRITES": 0}
    done = call(RDMA_VM, *options, "--", "sh", "-ec", script, "sh", deb, env=env)
    assert done.returncode == 0, done.err
    linked, *shown = done.out.split()
    assert (linked, shown[::2]) == ("rust", ["rust", "rust", "stock", "stock"])
    assert shown[1::2] == ["PORT_ACTIVE"] * 4
    assert "/man7/pvrdmadv.7.gz" in call("dpkg-deb", "--contents", deb).out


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
    options = ["--driver=none", "--provider=stock", "--cpus=2", "--memory=4G"]
    options += [f"--share={debs[0].parent}", *(f"--package={name}" for name in packages)]
    script = FORGET_PROVIDER + INSTALL
    done = call(RDMA_VM, *options, "--", "sh", "-exc", script, "sh", *debs, timeout=HOURS * 3600)
    assert done.returncode == 0, done.err
    assert done.out.split() == [
        *("rdma-vm", VERSION, "vmw_pvrdma_rust"),
        f"/lib/modules/{linux.release}/updates/dkms/vmw_pvrdma_rust.ko.xz",
        *("rdma-ping-0", "rdma-ping-1", "rdma-ping-2", "ID_RDMA_ROCE=1"),
    ]
