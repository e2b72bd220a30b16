# SPDX-License-Identifier: GPL-2.0
"""`make modules`, and what it says of a kernel or a machine that will not do."""

import tarfile

import pytest
from support import call

from rdma_vm.provision import debian_kernel, sandbox, source
from rdma_vm.provision.checkout import TOP


@pytest.mark.parametrize(
    ("release", "options", "message"),
    [
        (None, "", "is not a built kernel"),
        ("6.12.1", "MODULES RUST", "holds Linux 6.12.1"),
        (f"{source.SERIES}0.1", "MODULES RUST", f"holds Linux {source.SERIES}0.1"),
        (f"{source.SERIES}.1", "MODULES RUST_IS_AVAILABLE", "lacks CONFIG_RUST. Enable it"),
        (f"{source.SERIES}.1", "MODULES RUST", "lacks CONFIG_INFINIBAND."),
        (f"{source.SERIES}.1", "MODULES RUST INFINIBAND INFINIBAND_USER_ACCESS", "CONFIG_SMP."),
        (f"{source.SERIES}.1", "MODULES RUST INFINIBAND INFINIBAND_USER_ACCESS SMP", ".symvers"),
    ],
)
def test_unfit_kdir_is_explained(tmp_path, release, options, message):
    config = tmp_path / "include/config"
    config.mkdir(parents=True)
    if release:
        (config / "kernel.release").write_text(release + "\n")
        (config / "auto.conf").write_text("".join(f"CONFIG_{o}=y\n" for o in options.split()))
    done = call(TOP / "scripts/check-kdir", tmp_path, "/src")
    assert done.returncode != 0
    assert message in done.err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("RUSTC=/mine/rustc", "and its crates work with no other. This is rustc 1.99.1."),
        ("RUSTC=/mine/none", "This is a machine without rustc."),
        ("BINDGEN=/mine/none", "there is no bindgen"),
        ("RUST_LIB_SRC=/mine/none", "apt-get install rust-src"),
        ("KSRC=/mine/none", f"Install {source.PACKAGE}, or name the kernel's tarball in KSRC"),
        ("KSRC=/mine/newer.tar", f"/mine/newer.tar holds Linux {source.SERIES}.999, and"),
        ("KSRC=/mine/rustc", "/mine/rustc is not a whole tarball of Linux"),
    ],
)
def test_unfit_debian_machine_gives_one_message(tmp_path, setting, message):
    (tmp_path / "rustc").write_text("#!/bin/sh\necho rustc 1.99.1\n")
    (tmp_path / "rustc").chmod(0o755)
    makefile = "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = 999\n".format(*source.SERIES.split("."))
    (tmp_path / "Makefile").write_text(makefile)
    with tarfile.open(tmp_path / "newer.tar", "w") as tarball:
        tarball.add(tmp_path / "Makefile", "linux/Makefile")
    (tmp_path / "build").mkdir()

    linux = debian_kernel.ensure()
    make = ["make", "modules", f"KDIR=/lib/modules/{linux.release}/build", setting]
    read, write = {"/src": TOP, "/mine": tmp_path}, {"/src/build": tmp_path / "build"}
    done = call(*sandbox.command(linux.root, make, read=read, write=write, cwd="/src"))
    ours, _from_make = done.err.splitlines()
    assert (done.returncode, message in ours) == (2, True), ours


def test_make_modules_install_builds_with_plain_kbuild():
    script = """make -j2 modules_install KDIR=/kbuild INSTALL_MOD_PATH='/tmp/staged' >&2 &&
        modinfo -F name /tmp/staged/lib/modules/*/updates/*.ko* &&
        grep -q ' vmw_pvrdma_rust$' /tmp/staged/lib/modules/*/modules.alias &&
        cmp scripts/75-rust-rdma.rules /tmp/staged/lib/udev/rules.d/75-rust-rdma.rules"""
    done = call(TOP / "scripts/in-root", "--kernel", "debian", "sh", "-c", script, cwd=TOP)
    assert done.returncode == 0, done.err
    assert sorted(done.out.split()) == ["efa_rust", "rust_rdma", "vmw_pvrdma_rust"]
