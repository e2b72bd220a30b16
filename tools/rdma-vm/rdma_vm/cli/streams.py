# SPDX-License-Identifier: GPL-2.0
"""The caller's standard streams, lent to the command."""

import contextlib
import fcntl
import os
import select
import signal
import termios
import tty
from collections.abc import Iterator

from rdma_vm.errors import OutputError
from rdma_vm.guest import protocol

_WINSIZE_BYTES = 8
_DISABLED = b"\0"


def on_terminal() -> bool:
    """Tells whether all three streams are a terminal that we are in the foreground of."""
    try:
        return all(os.tcgetpgrp(fd) == os.getpgrp() for fd in range(3))
    except OSError:
        return False


def terminal_size() -> bytes:
    """Returns the terminal's `struct winsize`."""
    return fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(_WINSIZE_BYTES))


@contextlib.contextmanager
def raw_terminal(*, pass_interrupt: bool) -> Iterator[None]:
    """Leaves line editing and echo to the guest. The quit key always ends the run."""
    saved = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSANOW)
        mode = termios.tcgetattr(0)
        mode[tty.LFLAG] |= termios.ISIG
        mode[tty.CC][termios.VSUSP] = _DISABLED
        if pass_interrupt:
            mode[tty.CC][termios.VINTR] = _DISABLED
        termios.tcsetattr(0, termios.TCSANOW, mode)
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)


def read_input() -> bytes:
    """Returns some input. A terminal that we are in the background of has none."""
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    try:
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
