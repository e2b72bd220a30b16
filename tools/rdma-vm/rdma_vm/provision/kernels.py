# SPDX-License-Identifier: GPL-2.0
"""The kernels that have names."""

from pathlib import Path

from rdma_vm.kconfig import Settings
from rdma_vm.options import Options

from . import built_kernel, debian_kernel, source
from .kernel import Kernel


def default() -> str:
    """Returns the name of Debian's kernel, unless the environment names a source to build."""
    return "release" if source.chosen() else debian_kernel.NAME


def chosen(options: Options) -> str:
    """Returns the name of the kernel that was asked for, or else the first that will do."""
    return options.kernel or ("release" if options.needs_built_kernel else default())


def ensure(name: str = "", own_source: Path | None = None, added: Settings | None = None) -> Kernel:
    """Returns the kernel `name`, or the default one, making it if need be."""
    name = name or default()
    if name == debian_kernel.NAME:
        return debian_kernel.ensure()
    return built_kernel.ensure(name, own_source, added)
