# SPDX-License-Identifier: GPL-2.0
"""What all the commands in scripts/ share: messages, signals and failure."""

import errno
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from rdma_vm.errors import GuestError, SetupError, disk_full
from rdma_vm.messages import say

FAILED = 125
_FATAL_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _unwind(number: int, _frame: object) -> None:
    # A second signal must not cut the cleaning up short.
    for fatal in _FATAL_SIGNALS:
        signal.signal(fatal, signal.SIG_IGN)
    raise _Signalled(number)


def _open_standard_streams() -> None:
    """Keeps our own files off descriptors 0 to 2 if the caller closed those."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)


def run(main: Callable[[list[str]], int]) -> NoReturn:
    """Calls `main` with the arguments, and exits with its status."""
    _open_standard_streams()
    for number in _FATAL_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    try:
        sys.exit(main(sys.argv[1:]))
    except (GuestError, SetupError) as error:
        say(str(error))
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        say(str(disk_full(error.filename or "the cache or build/") if full else error))
    except _Signalled as signalled:
        signal.signal(signalled.number, signal.SIG_DFL)
        signal.raise_signal(signalled.number)
    sys.exit(FAILED)
