# SPDX-License-Identifier: GPL-2.0
"""Kconfig does not run for external modules, so Kbuild and DKMS must each apply its rules."""

import re

import pytest
from support import call

from rdma_vm import VERSION
from rdma_vm.provision import checkout, kernels, root, sandbox

# How `dkms build` says that it passed a kernel over.
EXCLUDED = 77


def conditions():
    entry = (checkout.TOP / "Kconfig").read_text().partition("\thelp")[0]
    found = re.findall(r"\w+", " ".join(re.findall(r"depends on (.*)", entry)))
    assert found
    return found


@pytest.fixture(params=conditions())
def option(request):
    return f"CONFIG_{request.param}"


@pytest.fixture
def linux():
    return kernels.ensure("release")


@pytest.fixture
def unfit(option, linux, work):
    """The mounts of the release kernel, with the option turned off."""
    mounts = linux.mounts
    for name in (".config", "include/config/auto.conf"):
        text, was_on = re.subn(f"(?m)^{option}=.*\n", "", (linux.build / name).read_text())
        assert was_on
        # The core's user access cannot be on without the core.
        text = re.sub(f"(?m)^{option}_USER_ACCESS=.*\n", "", text)
        changed = work / name.replace("/", "-")
        changed.write_text(text)
        mounts[f"{sandbox.KERNEL_BUILD}/{name}"] = changed
    return mounts


def test_kbuild_names_the_option(option, unfit):
    build = ["make", "-C", sandbox.KERNEL_BUILD, f"M={sandbox.CHECKOUT}", "MO=/tmp/out", "modules"]
    read = {**unfit, sandbox.CHECKOUT: checkout.TOP}
    done = call(*sandbox.command(root.kernel_build(), build, read=read))
    assert done.returncode != 0
    assert re.search(rf"\*\*\* .* {option}\. ", done.err), done.err


def test_dkms_passes_the_kernel_over(unfit, linux, work):
    source = work / f"src/rust-rdma-{VERSION}"
    source.mkdir(parents=True)
    (source / "dkms.conf").write_bytes((checkout.TOP / "dkms.conf").read_bytes())
    (work / "dkms").mkdir()
    build = ["dkms", "build", f"rust-rdma/{VERSION}", "-k", linux.release]
    build.append(f"--kernelsourcedir={sandbox.KERNEL_BUILD}")
    read, write = {**unfit, "/usr/src": work / "src"}, {"/var/lib/dkms": work / "dkms"}
    done = call(*sandbox.command(root.layer(linux.root, ["dkms"]), build, read=read, write=write))
    assert done.returncode == EXCLUDED, done.out + done.err


def test_dkms_has_no_condition_of_its_own():
    listed = re.search('BUILD_EXCLUSIVE_CONFIG="(.*)"', (checkout.TOP / "dkms.conf").read_text())
    assert set(listed[1].split()) <= {f"CONFIG_{name}" for name in conditions()}
