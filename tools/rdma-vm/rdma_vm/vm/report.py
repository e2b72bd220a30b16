# SPDX-License-Identifier: GPL-2.0
"""Finds what the kernel reported in a console log, and gives it source files and lines."""

import re
import subprocess
from pathlib import Path

from rdma_vm.provision import sandbox
from rdma_vm.provision.parts import Parts

_LINES_DECODED = 200
_LINES_SHOWN = 40

_REPORT = re.compile(
    r"""^(?:.*?\[\ *\d+\.\d+\]\ )?(?:
        BUG: | kernel\ BUG\ at | Oops: | Kernel\ panic | WARNING: | UBSAN: | BUG\ \S+\ \(.*\):
        | -+\[\ cut\ here\ \]-+
        | rust_kernel:\ panicked
        | watchdog:\ BUG:
        | INFO:\ (?:task\ .*\ blocked | trying\ to\ register\ non-static\ key)
        | rcu:\ INFO:\ .*\ stall
        | (?:.*:\ )?DMA-API:\ .*(?:device\ driver | cacheline\ tracking | mapping\ sg\ segment)
        | kmemleak:\ (?:\d+\ new\ suspected | unreferenced\ object)
        | unregister_netdevice:\ waiting
    )""",
    re.MULTILINE | re.VERBOSE,
)


def find(console: str) -> list[str]:
    """Returns the lines from the kernel's first report on, or none."""
    found = _REPORT.search(console)
    return console[found.start() :].splitlines()[:_LINES_DECODED] if found else []


def _decode(parts: Parts, lines: list[str]) -> list[str]:
    kernel = parts.kernel
    builds = (kernel.build, *parts.modules.builds)
    read = kernel.mounts | {f"/modules/{i}": build for i, build in enumerate(builds)}
    script = f"{sandbox.KERNEL_SOURCE}/scripts/decode_stacktrace.sh"
    argv = ["env", *kernel.make_args, script, f"{sandbox.KERNEL_BUILD}/vmlinux"]
    decoded = subprocess.run(
        sandbox.command(kernel.root, [*argv, sandbox.KERNEL_SOURCE, "/modules"], read=read),
        input="\n".join(lines) + "\n",
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    ).stdout
    return (
        re.sub(rf"(?<=[ (])({sandbox.CHECKOUT}|{sandbox.MODULE})/", "", decoded).splitlines()
        or lines
    )


def describe(parts: Parts, lines: list[str], console: Path) -> str:
    """Returns the start of a report that is in the log `console`, to show under a message."""
    if parts.kernel.has("DEBUG_INFO"):
        # Disassembled, the "Code:" lines would push the stack trace out of what is shown.
        lines = _decode(parts, [line for line in lines if "] Code: " not in line])
        with console.open("a") as log:
            log.write("\n".join(["", "The first report again, with files and lines:", *lines, ""]))
    return "".join(f"\n  {line}" for line in lines[:_LINES_SHOWN])
