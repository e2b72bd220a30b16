# SPDX-License-Identifier: GPL-2.0
"""A command that runs in a guest."""

import os
import signal
import subprocess
from collections.abc import Callable, Sequence

from rdma_vm.errors import GuestError

from . import protocol
from .watch import Watch

Command = str | Sequence[str | os.PathLike[str]]
Sink = Callable[[bytes], object]

_LINES_QUOTED = 20


def _text(data: bytes | bytearray) -> str:
    return data.decode(errors="replace")


class _Failed(subprocess.CalledProcessError):
    def __str__(self) -> str:
        return "\n  ".join([super().__str__(), *self.stderr.splitlines()[-_LINES_QUOTED:]])


class Process:
    """What `Guest.start` returns. A `timeout` of None is that of the cluster."""

    def __init__(
        self,
        args: Command,
        send: Callable[[int, bytes], None],
        watch: Watch,
        timeout: float | None,
        sinks: tuple[Sink | None, Sink | None],
    ) -> None:
        self.args = args
        #: None while it runs. A signal's number, negated, if that ended it.
        self.returncode: int | None = None
        self._send, self._watch, self._timeout = send, watch, timeout
        kinds = (protocol.STDOUT, protocol.STDERR)
        self._sinks = dict(zip(kinds, sinks, strict=True))
        self._kept = {kind: bytearray() for kind in kinds}
        self._sink_error: Exception | None = None
        self._wants_input = self._settled = self._gone = False

    @property
    def stdout(self) -> str:
        """Its standard output so far, unless that goes to a function."""
        return _text(self._kept[protocol.STDOUT])

    @property
    def stderr(self) -> str:
        """Its standard error so far, likewise."""
        return _text(self._kept[protocol.STDERR])

    def _hear(self, kind: int, payload: bytes) -> None:
        """Takes in a message, on the thread that reads the agent's."""
        if (sink := self._sinks.get(kind)) and not self._sink_error:
            try:
                sink(payload)
                return
            except Exception as error:
                self._sink_error = error
        with self._watch.change():
            if kind in self._kept and not sink:
                self._kept[kind] += payload
            self._wants_input |= kind == protocol.WANT_INPUT
            self._settled |= kind == protocol.SETTLED
            if kind == protocol.EXITED:
                self.returncode = int(payload)

    def _abandon(self) -> None:
        """Notes that the guest's boot is over."""
        with self._watch.change():
            self._gone = True
            self.returncode = -signal.SIGKILL if self.returncode is None else self.returncode

    def _await(self, done: Callable[[], object], timeout: float | None) -> None:
        """Waits until `done` is true, or the process has ended."""
        seconds = self._timeout if timeout is None else timeout
        if not self._watch.wait(
            lambda: self._sink_error or self.returncode is not None or done(), seconds
        ):
            raise subprocess.TimeoutExpired(str(self.args), seconds or 0, self.stdout, self.stderr)
        if self._sink_error:
            raise self._sink_error

    def wait(
        self, timeout: float | None = None, *, check: bool = False
    ) -> subprocess.CompletedProcess[str]:
        """Waits for its end. With `check`, a status other than 0 raises CalledProcessError."""
        self._await(lambda: False, timeout)
        assert self.returncode is not None
        if check and self.returncode:
            raise _Failed(self.returncode, self.args, self.stdout, self.stderr)
        return subprocess.CompletedProcess(self.args, self.returncode, self.stdout, self.stderr)

    def wait_for_output(self, text: str, timeout: float | None = None) -> None:
        """Waits until a kept stream has `text`. Raises GuestError if the end comes first."""
        if all(self._sinks.values()):
            raise ValueError("both streams go to functions, so none is kept to search")

        def printed() -> bool:
            return any(text.encode() in data for data in self._kept.values())

        self._await(printed, timeout)
        if not printed():
            lines = (self.stdout + self.stderr).splitlines()[-_LINES_QUOTED:]
            end = f"{self.args!r} ended with status {self.returncode}, and never printed {text!r}"
            raise GuestError("\n  ".join([end, *lines]))

    def settle(self, seconds: float) -> None:
        """Waits at most `seconds` until it, and what it started, have gone to sleep or ended."""
        self._settled, seconds = False, max(seconds, 0)
        self._send(protocol.SETTLE, b"%d" % (seconds * 1000))
        self._watch.wait(lambda: self._settled or self._gone, seconds)

    def write(self, data: str | bytes, timeout: float | None = None) -> None:
        """Adds to its standard input. What it has not taken when it ends is dropped."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data), protocol.CHUNK):
            self._await(lambda: self._wants_input, timeout)
            if self.returncode is not None:
                return
            self._wants_input = False
            self._send(protocol.INPUT, data[start : start + protocol.CHUNK])

    def close_input(self, timeout: float | None = None) -> None:
        """Ends its standard input. A terminal has no end: write Ctrl-D to that."""
        self._await(lambda: self._wants_input, timeout)
        self._send(protocol.INPUT, b"")

    def resize(self, rows: int, columns: int) -> None:
        """Changes the size of its terminal, if it has one."""
        self._send(protocol.RESIZE, terminal_size(rows, columns).encode())

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Sends its process group a signal, of those that have a name."""
        if not 0 < number <= signal.SIGSYS:
            raise ValueError(f"{number} is not a signal from 1 to {signal.SIGSYS:d}")
        self._send(protocol.SIGNAL, b"%d" % number)


def terminal_size(rows: int, columns: int) -> str:
    """Returns it as the agent wants it."""
    if not (0 <= rows <= 0xFFFF and 0 <= columns <= 0xFFFF):
        raise ValueError(f"no terminal has {rows} rows of {columns} columns")
    return f"{rows:d} {columns:d}"
