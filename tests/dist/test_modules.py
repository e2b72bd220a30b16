# SPDX-License-Identifier: GPL-2.0
"""The modules, built for a kernel by other means than ours."""

import shlex
import shutil

import pytest
from support import RDMA_VM, call, make

from rdma_vm import VERSION
from rdma_vm.provision import checkout, kernels, root, sandbox

MODULE = f"rust-rdma/{VERSION}"

# The steps of Documentation/your-kernel.rst, in a guest that has forgotten rdma-vm's modules.
SWAP = f"""
    report() {{
        until ibv_devinfo | grep -q PORT_ACTIVE && grep -q c000 $device/infiniband/*/ports/1/gids/1
        do sleep 0.1; done
        ibv_rc_pingpong -g 1 -e -n 20 >&2 &
        until ibv_rc_pingpong -g 1 -e -n 20 192.0.2.1 >&2; do sleep 1; done
        wait $!
        modinfo -n "$(basename "$(readlink $device/driver/module)")"
    }}
    as_at_boot() {{ modprobe -b "$(cat $device/modalias)"; }}
    device=/sys/bus/pci/devices/0000:00:03.1
    cd /lib/modules/$(uname -r)
    rm -rf updates; ln -s kernel build; depmod
    cp -a "$1"/dkms/. /var/lib/dkms; cp -a "$1"/src/. /usr/src
    report

    dkms install {MODULE} >&2
    echo 'blacklist vmw_pvrdma' >/etc/modprobe.d/rust-rdma.conf
    modprobe -r vmw_pvrdma
    as_at_boot
    report
    udevadm test $device/infiniband/* | grep ID_RDMA_ROCE=1 >&2

    modprobe -r vmw_pvrdma_rust
    rm /etc/modprobe.d/rust-rdma.conf
    dkms remove {MODULE} --all >&2
    as_at_boot
    report
    find . /lib/udev -name '*rust*.ko' -o -name '*rust*.rules'
"""


@pytest.fixture
def linux():
    return kernels.ensure("release")


def test_dkms_installs_the_driver_and_removes_it_again(unpacked, work, linux):
    for name in ("dkms", "src"):
        (work / name).mkdir()
    unpacked.rename(work / "src" / unpacked.name)
    # Compiling on an emulated CPU would take half an hour, so the guest is left to install.
    build = ["dkms", "build", MODULE, "-k", linux.release, "--kernelsourcedir=/kbuild"]
    read, write = {**linux.mounts, "/usr/src": work / "src"}, {"/var/lib/dkms": work / "dkms"}
    done = call(*sandbox.command(root.layer(linux.root, ["dkms"]), build, read=read, write=write))
    assert done.returncode == 0, done.out + done.err

    options = ("--kernel=release", "--driver=c", "--package=dkms", f"--share={work}")
    done = call(RDMA_VM, *options, "--timeout=600", "--", "sh", "-exc", SWAP, "sh", work)
    assert done.returncode == 0, done.err
    stock = "kernel/drivers/infiniband/hw/vmw_pvrdma/vmw_pvrdma.ko"
    used = [line.partition(f"{linux.release}/")[2] for line in done.out.splitlines()]
    assert used == [stock, "updates/dkms/vmw_pvrdma_rust.ko", stock]


@pytest.fixture
def boot(work, linux):
    """Runs an installed rdma-vm. The host may lack the compilers, so it is given the root's."""
    make("install", f"PREFIX={work}/installed")
    outputs = checkout.installed_build(work / "installed/lib/rust-rdma")
    outputs.mkdir()
    read = {**linux.mounts, str(linux.build): linux.build, str(work.parent): work.parent}
    for tool in ("bindgen", "make", "rustc"):
        line = sandbox.command(linux.root, [tool], read=read, write={str(outputs): outputs})
        script = f'#!/bin/sh\necho >>{work}/{tool}-calls\nexec {shlex.join(line)} "$@"\n'
        (work / tool).write_text(script)
        (work / tool).chmod(0o755)

    def run(*options, script):
        argv = (work / "installed/bin/rdma-vm", *options, "--", "sh", "-ec", script)
        done = call(*argv, env={"PATH": f"{work}:/usr/bin:/bin"})
        assert done.returncode == 0, done.err
        return done.out.splitlines()

    return run


def test_modules_for_a_built_kernel_are_made_by_the_hosts_tools(boot, work, linux):
    sample = work / "installed/lib/rust-rdma/samples/rdma_sample"
    script = "rdma link; rmmod rdma_sample; modprobe vmw_pvrdma_rust; rdma link"
    links = boot("--linux", linux.build, "--driver=none", "--module", sample, script=script)
    assert [link.split()[1] for link in links] == ["sample0/1", "vmw_pvrdma0/1"]
    assert (work / "make-calls").read_text() == "\n" * 2


def test_c_module_needs_no_rust_in_the_kernel(boot, work, linux):
    build = shutil.copytree(linux.build, work / "kernel", symlinks=True)
    shutil.rmtree(build / "rust")
    (build / ".config").write_text((build / ".config").read_text().replace("CONFIG_RUST=y", ""))
    (mine := work / "mine").mkdir()
    (mine / "Kbuild").write_text("obj-m += mine.o\n")
    (mine / "mine.c").write_text("""#include <linux/module.h>
        static int level; module_param(level, int, 0444);
        MODULE_DESCRIPTION("mine"); MODULE_LICENSE("GPL");\n""")
    options = ("--linux", build, "--driver=c", "--module", mine, "--append=mine.level=7")
    assert boot(*options, script="cat /sys/module/mine/parameters/level") == ["7"]
