# SPDX-License-Identifier: GPL-2.0
"""What we tell the user, on standard error."""

import contextlib
import sys

_program = "rdma-vm"


def call_myself(name: str) -> None:
    """Has later messages begin with `name`."""
    global _program  # noqa: PLW0603 (a process has one name)
    _program = name


def say(message: str) -> None:
    """Tells the user something, leaving standard output alone."""
    with contextlib.suppress(OSError):
        print(f"{_program}: {message}", file=sys.stderr, flush=True)
