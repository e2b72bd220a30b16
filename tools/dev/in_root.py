# SPDX-License-Identifier: GPL-2.0
"""scripts/in-root: runs a tool of the Debian root on the checkout."""

import argparse
import os
import signal
from pathlib import Path

from rdma_vm.options import KERNELS
from rdma_vm.provision import checkout, kernels, root, sandbox, source


def main(argv: list[str]) -> int:
    """Becomes the command that `argv` names."""
    parser = argparse.ArgumentParser(
        prog="in-root",
        description=f"Run a tool of the Debian root, with the checkout at {sandbox.CHECKOUT}.",
    )
    parser.add_argument(
        "--linux", action="store_true", help=f"show the kernel's source at {sandbox.KERNEL_SOURCE}"
    )
    parser.add_argument(
        "--kernel", choices=KERNELS, help=f"and this build of it at {sandbox.KERNEL_BUILD}"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND [ARG...]")
    options = parser.parse_args(argv)
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("no command given")

    tree = root.tools()
    read = {}
    if options.kernel:
        read = kernels.ensure(options.kernel).mounts
    elif options.linux:
        read = {sandbox.KERNEL_SOURCE: source.ensure().tree}
    here = Path.cwd()
    cwd = str(here.relative_to(checkout.TOP)) if here.is_relative_to(checkout.TOP) else ""
    line = checkout.command(tree, command, read=read, cwd=cwd)
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(line[0], line)
