# SPDX-License-Identifier: GPL-2.0
"""Child processes that cannot outlive us."""

import contextlib
import ctypes
import os
import pickle
import selectors
import signal
import subprocess
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from .errors import SetupError

Child = subprocess.Popen[bytes]

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


def _die_with(parent: int, stop: signal.Signals) -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(stop))
    if os.getppid() != parent:
        os._exit(1)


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
    parent, mask = os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, ())

    def die_with_parent() -> None:
        _LIBC.signal(signal.SIGINT, None)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _die_with(parent, stop)

    def end() -> None:
        if process.poll() is None:
            os.killpg(process.pid, stop)

    with contextlib.ExitStack() as stack:
        try:
            # An exception from a handler would lose the child, which would go on with its work.
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
            # In a session of its own it misses the terminal's signals, so we order the teardown.
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd,
                pass_fds=fds,
                start_new_session=True,
                preexec_fn=die_with_parent,  # noqa: PLW1509 (it takes no lock)
            )
            stack.enter_context(process)
            stack.callback(end)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield process


def _stop_job(_number: int, _frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit


def _fork(job: Callable[[], Any]) -> tuple[int, int]:
    """Returns a process that runs `job`, and a pipe that gives its result or its exception."""
    parent, (reader, writer) = os.getpid(), os.pipe()
    # Python warns if other threads run, but a job uses nothing of theirs.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid:
        os.close(writer)
        return pid, reader
    try:
        # An exception lets the job remove what it has half made.
        signal.signal(signal.SIGTERM, _stop_job)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _die_with(parent, signal.SIGTERM)
        try:
            outcome = job()
        except Exception as error:
            error.add_note(traceback.format_exc())
            outcome = error
        with open(writer, "wb") as pipe:
            pickle.dump(outcome, pipe)
    finally:
        os._exit(0)


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """Returns what `jobs` return. The first to fail stops the others.

    Each has a process, because a thread could not be stopped.
    """
    results: list[Any] = [None] * len(jobs)
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        for index, job in enumerate(jobs):
            pid, reader = _fork(job)
            stack.callback(os.waitpid, pid, 0)
            stack.callback(os.kill, pid, signal.SIGTERM)
            selector.register(stack.enter_context(open(reader, "rb")), selectors.EVENT_READ, index)
        while selector.get_map():
            key, _ = selector.select()[0]
            selector.unregister(key.fd)
            with open(key.fd, "rb", closefd=False) as pipe:
                said = pipe.read()
            if not said:
                raise SetupError("a step of set-up was killed. The host may be short of memory.")
            if isinstance(outcome := pickle.loads(said), Exception):
                raise outcome
            results[key.data] = outcome
    return results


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
