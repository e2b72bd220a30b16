# SPDX-License-Identifier: GPL-2.0
"""The make targets that are quick to try. `make distcheck` has the others."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support import call, make

from rdma_vm import VERSION
from rdma_vm.provision import programs, source
from rdma_vm.provision.checkout import BUILD, TOP


def test_help_is_the_default_and_names_every_target():
    targets = re.findall(r"^([\w-]+):(?!=)", (TOP / "Makefile").read_text(), re.MULTILINE)
    assert ["help", *re.findall(r"^  (\S+)", make().out, re.MULTILINE)] == targets


def test_single_case_can_be_run(tmp_path):
    shutil.copy(TOP / "Makefile", tmp_path)
    (runner := tmp_path / "scripts/pytest").parent.mkdir(parents=True)
    runner.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    runner.chmod(0o755)
    done = make("test", "SUITE=wire-*", "CASE=it's; `id`", cwd=tmp_path)
    assert {"--suite=wire-*", "--case=it's; `id`"} < set(done.out.splitlines())


def test_docs_have_the_manual_the_reference_and_every_option():
    assert "writing-a-driver.html" in Path(make("docs").out.strip()).read_text()
    assert "Provider" in (BUILD / "docs/api/rdma/device/index.html").read_text()
    emulator = programs.ensure() / programs.EMULATOR
    helps = {
        "rdma-vm": call(TOP / "scripts/rdma-vm", "--help").out,
        "rdma-emu": "".join(call(emulator, device, "--help").out for device in ("pvrdma", "efa")),
    }
    for program, text in helps.items():
        page = (BUILD / f"man/{program}.1").read_text().replace("\\-", "-")
        options = set(re.findall(r"--[a-z][\w-]*", text))
        assert len(options) > 5
        assert options - set(re.findall(r"--[a-z][\w-]*", page)) == set()


def test_rust_analyzer_is_told_of_files_and_a_macro_server_on_the_host():
    project = json.loads(Path(make("rust-analyzer").out.strip()).read_text())
    crates = {crate["display_name"]: crate for crate in project["crates"]}
    for name in ("efa_rust", "vmw_pvrdma_rust", "rdma_sample"):
        used = [project["crates"][dep["crate"]]["display_name"] for dep in crates[name]["deps"]]
        assert {"kernel", "rdma"} <= set(used)
    files = [crate["root_module"] for crate in crates.values()]
    files += [crates["macros"]["proc_macro_dylib_path"], crates["rdma"]["env"]["RDMA_BINDINGS"]]
    files += [f"{project['sysroot_src']}/core/src/lib.rs"]
    assert [file for file in files if not Path(file).is_file()] == []

    request = {"ListMacros": {"dylib_path": crates["macros"]["proc_macro_dylib_path"]}}
    done = call(
        f"{project['sysroot']}/libexec/rust-analyzer-proc-macro-srv",
        env={"RUST_ANALYZER_INTERNALS_DO_NOT_USE": "this is unstable"},
        stdin=json.dumps(request).encode() + b"\n",
    )
    assert '"vtable"' in done.out, done.err


def test_version_is_the_same_everywhere():
    for workspace in ("tools/rdma-emu", "providers/pvrdma"):
        assert f'\nversion = "{VERSION}"\n' in (TOP / workspace / "Cargo.toml").read_text()
    assert f'\nPACKAGE_VERSION="{VERSION}"\n' in (TOP / "dkms.conf").read_text()
    assert (TOP / "debian/changelog").read_text().startswith(f"rust-rdma ({VERSION}) ")


def test_series_is_the_same_everywhere():
    assert f"\nSERIES={source.SERIES}\n" in (TOP / "scripts/kdir.sh").read_text()
    assert f" {source.PACKAGE}," in (TOP / "debian/control").read_text()


def test_dkms_passes_over_other_series():
    releases = [f"{source.SERIES}.8+deb13", f"{source.SERIES}0.1", f"1{source.SERIES}.1"]
    pattern = call("bash", "-c", '. ./dkms.conf; echo "$BUILD_EXCLUSIVE_KERNEL"', cwd=TOP).out
    assert [release for release in releases if re.search(pattern.strip(), release)] == releases[:1]


@pytest.mark.parametrize("target", ["install", "uninstall"])
def test_foreign_directory_in_the_prefix_is_kept(tmp_path, target):
    (theirs := tmp_path / "lib/rust-rdma/notes").mkdir(parents=True)
    done = make(target, f"PREFIX={tmp_path}", check=False)
    assert "is not an installation of rdma-vm" in done.err
    assert done.returncode
    assert theirs.exists()


def test_uninstall_leaves_an_emulator_that_cargo_installed(tmp_path):
    (theirs := tmp_path / "bin/rdma-emu").parent.mkdir()
    theirs.touch()
    assert "is not installed" in make("uninstall", f"PREFIX={tmp_path}").err
    assert theirs.exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as the checkout's owner")
def test_install_under_sudo_builds_as_the_owner_of_the_checkout():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        top = Path(name)
        shutil.copy(TOP / "Makefile", top)
        shutil.copytree(TOP / "tools", top / "tools")
        call("chown", "-R", "nobody", top)
        # The build stops at once, having made its place in the cache.
        nowhere = (f"RDMA_VM_CACHE={top}/cache", "RDMA_VM_MIRROR=file:///nonexistent")
        done = make("install", f"PREFIX={top}/prefix", *nowhere, cwd=top, check=False)
        assert "It ran as nobody" in done.err
        assert (top / "cache").is_dir()
        assert {path.owner() for path in top.rglob("*")} == {"nobody"}
