# SPDX-License-Identifier: GPL-2.0
"""Child processes that cannot outlive us."""

import contextlib
import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

Child = subprocess.Popen[bytes]

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


@contextlib.contextmanager
def child(
    argv: Sequence[str],
    log: IO[bytes],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    fds: Sequence[int] = (),
    stop: signal.Signals = signal.SIGKILL,
) -> Iterator[Child]:
    """Runs `argv` with its output in `log`. It gets `stop` when the block ends or we are killed."""
    parent = os.getpid()

    def die_with_parent() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(stop))
        if os.getppid() != parent:
            os._exit(1)

    # In a session of its own it misses the terminal's signals, so we choose the order of teardown.
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        env=env,
        cwd=cwd,
        pass_fds=fds,
        start_new_session=True,
        preexec_fn=die_with_parent,  # noqa: PLW1509 (no other thread runs yet)
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, stop)


def ended_within(process: Child, seconds: float) -> bool:
    """Waits a limited time for `process` to end."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def describe_end(status: int) -> str:
    """Puts a child's return code into words."""
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
