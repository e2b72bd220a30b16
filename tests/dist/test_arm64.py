# SPDX-License-Identifier: GPL-2.0
"""Our modules and the samples compile for arm64. No whole kernel is built, so none is run."""

import re
import shutil
from pathlib import Path

import pytest
from support import call

from rdma_vm import kconfig
from rdma_vm.provision import cache, kbuild, modules, root, sandbox, source
from rdma_vm.provision.checkout import TOP
from rdma_vm.provision.kernel import Kernel
from rdma_vm.provision.step import Step

FRAGMENT = Path(__file__).with_name("arm64.config")
SAMPLES = sorted(file.parent for file in TOP.glob("samples/**/Kbuild"))
ARGUMENTS = ("ARCH=arm64", "KBUILD_MODPOST_WARN=1")
# Without a kernel, modpost knows none of its symbols. bindgen can do without rustfmt.
EXPECTED = re.compile(
    r"^WARNING: (\S*Module.symvers is missing\.(\n {9}.*)*"
    r"|modpost: (.* undefined!|suppressed \d+ unresolved symbol.*))\n"
    r"|^Failed to run rustfmt: .*\n",
    re.MULTILINE,
)


def make_in_kernel(linux, step, *arguments):
    make = ["make", "-C", sandbox.KERNEL_SOURCE, f"O={sandbox.KERNEL_BUILD}", sandbox.jobs()]
    read = {sandbox.KERNEL_SOURCE: linux.source, "/fragment": FRAGMENT}
    argv = [*make, "LLVM=1", "ARCH=arm64", *arguments]
    step.run(
        sandbox.command(linux.root, argv, read=read, write={sandbox.KERNEL_BUILD: linux.build})
    )


def configure(linux, step):
    make_in_kernel(linux, step, "KCONFIG_ALLCONFIG=/fragment", "allnoconfig")
    assert not kconfig.read(FRAGMENT).items() - kconfig.read(linux.build / ".config").items()


@pytest.fixture(scope="module")
def linux():
    tools, pristine = root.llvm(), source.ensure()

    def prepare(path):
        linux = Kernel("arm64", tools, pristine.tree, path)
        configure(linux, step := Step("preparing a kernel for arm64", path / "log"))
        make_in_kernel(linux, step, "modules_prepare")

    key = cache.key(pristine.identity, tools.parent.name, FRAGMENT.read_text())
    build = cache.entry(f"kernel-arm64-{key}", prepare, pristine.revision)
    return Kernel("arm64", tools, pristine.tree, build)


@pytest.fixture(scope="module")
def ours(linux):
    """Builds them afresh, as only then do the compilers repeat their warnings."""
    shutil.rmtree(output := modules.directory(linux), ignore_errors=True)
    output.mkdir(parents=True)
    done = call(*modules.ours(linux, output, *ARGUMENTS, "CONFIG_RUST_RDMA_TEST_MODULES="))
    assert done.returncode == 0, done.err
    return done


def judge(linux, done, output):
    """Returns the names of the modules that the build `done` left in `output`."""
    assert (done.returncode, EXPECTED.sub("", done.err)) == (0, "")
    for file in (files := kbuild.built(output)):
        argv = ["llvm-readelf", "--file-header", "--symbols", "--wide", "/module.ko"]
        elf = call(*sandbox.command(linux.root, argv, read={"/module.ko": file})).out
        assert re.search(r"Machine: +AArch64\n", elf), file
        # A build_assert! that fails is only one more unresolved symbol.
        assert not re.search(r"UND rust_build_error\n", elf), file
    return {file.stem for file in files}


def test_abstractions_and_drivers_compile(linux, ours):
    names = judge(linux, ours, modules.directory(linux))
    assert names >= {"rust_rdma", "efa_rust", "vmw_pvrdma_rust"}


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_sample_compiles(linux, sample, tmp_path):
    assert judge(linux, call(*modules.theirs(linux, sample, tmp_path, *ARGUMENTS)), tmp_path)
