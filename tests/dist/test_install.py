# SPDX-License-Identifier: GPL-2.0
"""Installing, from each form in which the source comes."""

import shutil

import pytest
from support import HAS_EXTENDED_CQ, call, make

from rdma_vm import VERSION
from rdma_vm.provision import checkout, root
from rdma_vm.provision.checkout import TOP


@pytest.fixture
def cloned(work):
    assert call("git", "clone", TOP.as_uri(), work / "my clone").returncode == 0
    return work / "my clone"


def files(top):
    return {str(file.relative_to(top)) for file in top.rglob("*") if not file.is_dir()}


@pytest.mark.parametrize("form", ["unpacked", "cloned"])
def test_installation_outlives_its_source(form, work, request):
    source, prefix = request.getfixturevalue(form), work / "it's $mine"
    make("install", f"PREFIX={prefix}".replace("$", "$$"), cwd=source)
    shutil.rmtree(source)
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin"}
    for program, *device in (["rdma-vm"], ["rdma-emu", "pvrdma"]):
        assert call(program, "--version", env=env).out == f"{program} {VERSION}\n"
        assert "--pcap" in call(program, *device, "--help", env=env).out
        assert ".SH OPTIONS" in (prefix / f"share/man/man1/{program}.1").read_text()

    # As for a user who may not write to it.
    read_only = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", prefix, prefix)
    script = f"{HAS_EXTENDED_CQ} && ibv_devinfo"
    done = call(*read_only, "rdma-vm", "--", "sh", "-c", script, env=env, cwd="/")
    assert "PORT_ACTIVE" in done.out, done.err
    sample = ("--driver", "none", "--module", prefix / "lib/rust-rdma/samples/rdma_sample")
    done = call(*read_only, "rdma-vm", *sample, "--", "rdma", "link", env=env, cwd="/")
    assert "sample0" in done.out, done.err


def test_staged_installation_can_be_repeated_and_removed(work):
    (theirs := work / "opt/bin/theirs").parent.mkdir(parents=True)
    theirs.touch()
    where = (f"DESTDIR={work}", "PREFIX=/opt")
    make("install", *where)
    first = files(work)
    assert {"opt/bin/rdma-vm", "opt/share/doc/rust-rdma/faults.rst"} < first
    assert {"opt/lib/rust-rdma/provider/libpvrdma.so", "opt/share/man/man7/pvrdmadv.7"} < first
    (work / "opt/lib/rust-rdma/rust/outdated.rs").touch()
    make("install", *where)
    assert files(work) == first
    make("uninstall", *where)
    assert files(work) == {"opt/bin/theirs"}


def test_cargo_installs_the_emulator_from_a_git_url(cloned):
    script = """cargo install --locked --git file:///clone --root /tmp/installed \
        --target-dir /tmp/target rdma-emu >&2 && /tmp/installed/bin/rdma-emu --version"""
    done = call(*checkout.command(root.build(), ["sh", "-c", script], read={"/clone": cloned}))
    assert done.out == f"rdma-emu {VERSION}\n", done.err
