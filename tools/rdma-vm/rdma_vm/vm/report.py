# SPDX-License-Identifier: GPL-2.0
"""Finds what the kernel reported in a console log."""

import re
from pathlib import Path

from rdma_vm.provision.parts import Parts

from . import decode

_LINES_DECODED = 200
_LINES_SHOWN = 40

_REPORT = re.compile(
    r"""^(?:.*?\[\ *\d+\.\d+\]\ )?(?:
        BUG: | kernel\ BUG\ at | Oops: | Kernel\ panic | WARNING: | UBSAN: | BUG\ \S+\ \(.*\):
        | -+\[\ cut\ here\ \]-+
        | CFI\ failure\ at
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
# An address that lay on the stack, and that the unwinder does not take for a caller.
_STALE_FRAME = re.compile(r"(?:\[.*?\])? +\? ")


def find(console: str) -> list[str]:
    """Returns the lines from the kernel's first report on, or none."""
    found = _REPORT.search(console)
    return console[found.start() :].splitlines()[:_LINES_DECODED] if found else []


def describe(parts: Parts, lines: list[str], console: Path) -> str:
    """Returns the start of a report that is in the log `console`, to show under a message."""
    # Disassembled, the "Code:" lines would push the stack trace out of what is shown.
    text = "\n".join(line for line in lines if "] Code: " not in line)
    if parts.kernel.has("DEBUG_INFO"):
        text = decode.with_lines(parts, text)
    text = decode.legible(parts, text)
    with console.open("a", errors="surrogateescape") as log:
        log.write(f"\nThe first report again, decoded:\n{text}\n")
    shown = [line for line in text.splitlines() if not _STALE_FRAME.match(line)]
    return "".join(f"\n  {line}" for line in shown[:_LINES_SHOWN])
