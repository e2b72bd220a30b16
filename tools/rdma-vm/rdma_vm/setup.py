# SPDX-License-Identifier: GPL-2.0
"""scripts/setup: builds ahead of time what rdma-vm would build on first use."""

import argparse

from . import checkout, kernel, modules, root

_PARTS = ("root", "emulator", *kernel.FLAVOURS, *(f"{name}-modules" for name in kernel.FLAVOURS))


def main(argv: list[str]) -> int:
    """Builds the parts that `argv` names, or all."""
    parser = argparse.ArgumentParser(prog="setup", description="Build what is missing or stale.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}")
    parts = parser.parse_args(argv).parts or _PARTS
    if unknown := [part for part in parts if part not in _PARTS]:
        parser.error(f"no part '{unknown[0]}': choose from {', '.join(_PARTS)}")
    tree = root.ensure()
    for part in parts:
        if part == "emulator":
            checkout.emulator(tree)
            checkout.share_server(tree)
        elif part != "root":
            linux = kernel.ensure(tree, part.removesuffix("-modules"))
            if part.endswith("-modules"):
                modules.ensure(tree, linux)
    return 0
