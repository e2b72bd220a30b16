# SPDX-License-Identifier: GPL-2.0
"""Building and linting, in a checkout that has our scripts and the test's own sources."""

import re
import shutil
import tarfile

import pytest
from support import call, named_log

from rdma_vm.provision import programs, provider
from rdma_vm.provision.checkout import TOP, installed_build

MODULE = """\
// SPDX-License-Identifier: GPL-2.0

//! Panics as it loads.

use kernel::prelude::*;

module! {
    type: Sample,
    name: "sample",
    description: "first edition",
    license: "GPL",
}

struct Sample;

impl kernel::Module for Sample {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        panic!("on purpose")
    }
}
"""


@pytest.fixture
def checkout(tmp_path):
    top = tmp_path / "my checkout, copied"
    for name in ("scripts", "tools/dev", "tools/rdma-vm"):
        shutil.copytree(TOP / name, top / name)
    shutil.copy(TOP / "ruff.toml", top)
    (top / "drivers").mkdir()
    (top / "drivers/sample.rs").write_text(MODULE)
    (top / "Kbuild").write_text("obj-m := drivers/sample.o\n")
    # With these it counts as installed, and does not build them again.
    for name in programs.NAMES:
        (top / name).symlink_to(programs.ensure() / name)
    (top / provider.INSTALLED).symlink_to(provider.ensure().directory)
    yield top
    shutil.rmtree(installed_build(top), ignore_errors=True)


def test_edit_is_built_and_a_broken_one_is_never_booted(checkout):
    def build(source):
        (checkout / "drivers/sample.rs").write_text(source)
        return call(checkout / "scripts/setup", "debian-modules")

    for edition in ("first edition", "second edition"):
        assert build(MODULE.replace("first edition", edition)).returncode == 0
        with tarfile.open(installed_build(checkout) / "modules-debian/modules.tar") as packed:
            assert edition.encode() in packed.extractfile("updates/sample.ko").read()

    broken = build(MODULE + "nonsense")
    assert broken.returncode == 125
    assert "drivers/sample.rs:21" in broken.err
    script = "ibv_devices && ! modinfo sample"
    done = call(checkout / "scripts/rdma-vm", "--device", "rxe", "--", "sh", "-c", script)
    assert done.returncode == 0
    assert "rxe0" in done.out
    assert "going on without the Rust drivers" in done.err


def test_debug_kernel_gives_rust_files_and_lines(checkout):
    assert call(checkout / "scripts/setup", "debug-modules").returncode == 0
    options = ("--device", "rxe", "--driver", "none", "--kernel", "debug")
    done = call(checkout / "scripts/rdma-vm", *options, "--", "modprobe", "sample")
    assert done.returncode == 125
    assert re.search(r"init.*\(.*drivers/sample\.rs:18\b", named_log(done.err))
    assert "/library/core/src/" in named_log(done.err)


FAULTS = {
    "spdx": ("drivers/bare.txt", "text\n"),
    "rustfmt-kernel": ("drivers/crooked.rs", "fn  crooked( ) {}\n"),
    "checkpatch": ("drivers/crooked.c", "int crooked=1;\n"),
    "shellcheck": ("scripts/unquoted", "#!/bin/sh\nls $1\n"),
    "ruff": ("drivers/unused.py", "import os\n"),
}


def test_linters_find_what_is_planted(checkout):
    # The linters' sandbox cannot follow this link.
    (checkout / provider.INSTALLED).unlink()
    for name, text in FAULTS.values():
        (checkout / name).write_text(text)
    done = call(checkout / "scripts/lint", *FAULTS)
    assert done.returncode == 1
    *sections, _ = re.split(r"^not ok \d+ .*", done.out, flags=re.MULTILINE)
    for (name, _), section in zip(FAULTS.values(), sections, strict=True):
        assert name in section
