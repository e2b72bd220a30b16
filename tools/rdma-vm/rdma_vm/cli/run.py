# SPDX-License-Identifier: GPL-2.0
"""The command of the command line, with the caller's streams, and the peer's line beside it."""

import contextlib
import functools
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from rdma_vm.errors import GuestError, OutputError
from rdma_vm.messages import say
from rdma_vm.options import PEER_WAIT_SECONDS, Options
from rdma_vm.provision import step
from rdma_vm.vm.cluster import Cluster
from rdma_vm.vm.command import Process
from rdma_vm.vm.role import roles

from . import streams
from .entry import FAILED

TIMED_OUT = 124

_POLL_SECONDS = 0.2
_SECONDS_TO_START = 30
_SECONDS_TO_FINISH = 5
_LINES_QUOTED = 10
# As a line for the shell, it names that shell.
_SHELL = "exec $0"


def _exit_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode


def _pass_input(process: Process) -> None:
    with contextlib.suppress(GuestError, OSError, OutputError, subprocess.TimeoutExpired):
        while process.returncode is None and (data := streams.read_input()):
            process.write(data)
        process.close_input()


class Run:
    """One command on `cluster`."""

    def __init__(self, cluster: Cluster, options: Options) -> None:
        self._cluster, self._options = cluster, options
        self._peer: Process | None = None
        self._peer_status: int | None = None
        self._size: tuple[int, int] | None = None
        self._traced = dict.fromkeys(roles(options), 0)

    def _log(self, name: str) -> Path:
        assert self._cluster.logs
        return self._cluster.logs / name

    def command(self) -> int:
        """Returns the command's exit status, or ours if it did not end by itself."""
        try:
            if self._options.peer_run is not None:
                self._start_peer(self._options.peer_run)
            status = self._run_with_streams()
            if self._peer:
                self._finish_peer(self._peer, status)
        except BrokenPipeError:
            return 128 + signal.SIGPIPE
        except OutputError as error:
            say(str(error))
            return FAILED
        except subprocess.TimeoutExpired:
            say(f"the command timed out after {self._options.timeout:g} s")
            for line in self._cluster.halt():
                say(line)
            return TIMED_OUT
        finally:
            self._peer_status = self._peer.returncode if self._peer else None
        return status

    def _start_peer(self, line: str) -> None:
        (output := self._log("peer-output.log")).write_bytes(b"")
        say(f"the peer's output is kept in {output}")

        def keep(data: bytes) -> None:
            with output.open("ab") as file:
                file.write(data)

        self._peer = self._cluster[1].start(line, stdout=keep, stderr=keep, settle=0)
        self._peer.close_input()
        self._peer.settle(_SECONDS_TO_START)

    def _finish_peer(self, peer: Process, status: int) -> None:
        # After a failure, the server is likely to be waiting for a client that never came.
        if status == 0:
            asked = self._options.peer_wait
            with contextlib.suppress(subprocess.TimeoutExpired):
                peer.wait(PEER_WAIT_SECONDS if asked is None else asked)
        # A server often prints its results, or writes them to a share, as its client leaves.
        peer.settle(_SECONDS_TO_FINISH)
        if peer.returncode is None:
            say("the peer's line was still running, and was stopped")

    def judge_peer(self) -> int:
        """Returns the status of the peer's line, and says how it failed if it did."""
        if status := _exit_status(self._peer_status or 0):
            lines = step.tail(self._log("peer-output.log"), _LINES_QUOTED)
            say("\n  ".join([f"the peer's line exited with status {status}", *lines]))
        return status

    def _run_with_streams(self) -> int:
        options = self._options
        process: Process | None = None

        def show(fd: int, data: bytes) -> None:
            # What the command left in the background has no say once it has ended.
            if not process or process.returncode is None:
                streams.write(fd, data)

        with streams.lent(pass_interrupt=not options.command) as size:
            self._size = size
            process = self._cluster[0].start(
                options.command or _SHELL,
                stdout=functools.partial(show, 1),
                stderr=functools.partial(show, 2),
                terminal=self._size,
                settle=0,
            )
            threading.Thread(target=_pass_input, args=[process], daemon=True).start()
            try:
                return self._follow(process)
            finally:
                self._size = None

    def _follow(self, process: Process) -> int:
        began, limit = time.monotonic(), self._options.timeout
        while True:
            try:
                return _exit_status(process.wait(_POLL_SECONDS).returncode)
            except subprocess.TimeoutExpired:
                if limit and time.monotonic() - began > limit:
                    raise
            if self._size and self._size != (size := streams.terminal_size()):
                self._size = size
                process.resize(*size)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """Shows the trace meanwhile, if that was asked for."""
        done = threading.Event()

        def follow() -> None:
            with contextlib.suppress(BrokenPipeError, OutputError):
                while not done.wait(_POLL_SECONDS):
                    self._show_trace()
                self._show_trace()

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            # After a signal, a reader that has stalled must not hold us.
            if sys.exception() is None or isinstance(sys.exception(), Exception):
                thread.join()

    def _show_trace(self) -> None:
        """Copies what the emulators have logged since the last call to standard error."""
        for role, shown in self._traced.items() if self._options.trace else ():
            if not (
                self._cluster.logs and (log := self._log(f"{role.label}-emulator.log")).exists()
            ):
                continue
            with log.open("rb") as file:
                file.seek(shown)
                *lines, _unfinished = file.read().split(b"\n")
            self._traced[role] += sum(len(line) + 1 for line in lines)
            prefix = b"" if role.label == "guest" else f"{role.label}: ".encode()
            end = b"\r\n" if self._size else b"\n"
            streams.write(2, b"".join(prefix + line + end for line in lines))
