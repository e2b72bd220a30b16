# SPDX-License-Identifier: GPL-2.0
"""scripts/setup: builds ahead of time what rdma-vm would build on first use."""

import argparse
from collections.abc import Callable
from functools import partial

from rdma_vm.options import KERNELS
from rdma_vm.process import side_by_side
from rdma_vm.provision import kernels, modules, programs, provider, root

from . import host_pytest


def _modules(name: str) -> None:
    modules.ensure(kernels.ensure(name))


_PARTS: dict[str, Callable[[], object]] = {
    "root": lambda: side_by_side(root.guest, root.build),
    "tools": lambda: side_by_side(root.tools, host_pytest.libraries),
    "emulator": programs.ensure,
    "provider": provider.ensure,
    **{name: partial(kernels.ensure, name) for name in KERNELS},
    **{f"{name}-modules": partial(_modules, name) for name in KERNELS},
}


def main(argv: list[str]) -> int:
    """Builds the parts that `argv` names, or all that the tests need."""
    parser = argparse.ArgumentParser(prog="setup", description="Build what is missing or stale.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}")
    for_tests = ["root", "tools", "emulator", "provider"]
    for_tests += [f"{kernels.default()}-modules", "debug-modules"]
    parts = parser.parse_args(argv).parts or for_tests
    if unknown := [part for part in parts if part not in _PARTS]:
        parser.error(f"no part '{unknown[0]}': choose from {', '.join(_PARTS)}")
    root.base()
    side_by_side(*(_PARTS[part] for part in parts))
    return 0
