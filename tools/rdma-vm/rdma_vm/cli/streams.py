# SPDX-License-Identifier: GPL-2.0
"""The caller's standard streams, lent to the command."""

import contextlib
import os
import select
import signal
import termios
import tty
from collections.abc import Iterator

from rdma_vm.errors import OutputError
from rdma_vm.vm import protocol

_DISABLED = b"\0"


def _on_terminal() -> bool:
    """Tells whether all three streams are a terminal that we are in the foreground of."""
    try:
        return all(os.tcgetpgrp(fd) == os.getpgrp() for fd in range(3))
    except OSError:
        return False


def terminal_size() -> tuple[int, int]:
    """Returns the terminal's rows and columns."""
    return termios.tcgetwinsize(0)


@contextlib.contextmanager
def lent(*, pass_interrupt: bool) -> Iterator[tuple[int, int] | None]:
    """Yields the size of the terminal, if the streams are one.

    Line editing and echo are then left to the guest. The quit key always ends the run.
    """
    # Reading a terminal that we are in the background of then fails, and does not stop us.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    if not _on_terminal():
        yield None
        return
    saved = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSANOW)
        mode = termios.tcgetattr(0)
        mode[tty.LFLAG] |= termios.ISIG
        mode[tty.CC][termios.VSUSP] = _DISABLED
        if pass_interrupt:
            mode[tty.CC][termios.VINTR] = _DISABLED
        termios.tcsetattr(0, termios.TCSANOW, mode)
        yield terminal_size()
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)


def read_input() -> bytes:
    """Returns some input, or none at its end."""
    try:
        select.select([0], [], [])
        return os.read(0, protocol.CHUNK)
    except OSError:
        return b""


def write(fd: int, data: bytes) -> None:
    """Writes all of `data`, even if the caller made `fd` non-blocking."""
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            name = "output" if fd == 1 else "error"
            raise OutputError(f"cannot write to standard {name}: {error.strerror}") from error
