# SPDX-License-Identifier: GPL-2.0
"""Process 1 of the guest: runs the command, and carries its streams and status to the host."""

import fcntl
import os
import select
import signal
import sys
import termios
import time

from . import protocol
from .locks import LockHelper

_JOB = "/run/rdma-vm"
_SAMPLE_SECONDS = 0.05
_SAMPLES_TO_SETTLE = 3
_SECONDS_TO_START = 30
_SECONDS_TO_FINISH = 5
_LARGEST_PIPE = 1 << 20


def _strings(name: str) -> list[bytes]:
    with open(f"{_JOB}/{name}", "rb") as file:
        return file.read().split(b"\0")[:-1]


def _become_command(streams: list[int], *, terminal: bool) -> None:
    argv = _strings("argv")
    try:
        os.setsid()
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        if terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.chdir(_strings("cwd")[0])
        settings = (setting.partition(b"=") for setting in _strings("env"))
        os.execvpe(argv[0], argv, {name: value for name, _, value in settings})
    except OSError as error:
        os.write(2, b"rdma-vm: %s: %s\n" % (argv[0], str(error.strerror).encode()))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
    finally:
        os._exit(126)


def _session_is_busy(session: int) -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.getsid(int(pid)) != session:
                continue
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/stat", "rb") as file:
                    if file.read().rpartition(b") ")[2][:1] in (b"R", b"D"):
                        return True
        except OSError:
            return True
    return False


class Agent:
    """Serves the host until it asks for the power to be cut."""

    def __init__(self, port: int, locks: LockHelper | None) -> None:
        self._port, self._locks = port, locks
        self._mode = b""
        self._pid = 0
        self._stdin: int | None = None
        self._input = b""
        self._outputs: dict[int, int] = {}
        self._settle_by: float | None = None
        self._quiet_samples = 0

    def serve(self) -> None:
        """Returns when the host is done with this guest."""
        children, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        decoder = protocol.Decoder()
        self._send(protocol.READY)
        while True:
            readable, writable, _ = select.select(
                [self._port, children, *self._outputs, *([self._locks.fd] if self._locks else [])],
                [self._stdin] if self._input and self._stdin is not None else [],
                [],
                None if self._settle_by is None else _SAMPLE_SECONDS,
            )
            if self._locks and self._locks.fd in readable:
                readable.remove(self._locks.fd)
                self._locks.serve()
            if writable:
                self._pass_input()
            for fd in self._outputs.keys() & readable:
                self._pass_output(fd)
            if children in readable:
                os.read(children, protocol.CHUNK)
                self._reap()
            if self._port in readable:
                for kind, payload in decoder.feed(os.read(self._port, protocol.CHUNK)):
                    if kind == protocol.POWER_OFF:
                        self._drain()
                        return
                    self._obey(kind, payload)
            self._check_settled(idle=not readable)

    def _send(self, kind: int, payload: bytes = b"") -> None:
        data = protocol.encode(kind, payload)
        while data:
            data = data[os.write(self._port, data) :]

    def _obey(self, kind: int, payload: bytes) -> None:
        if kind == protocol.START:
            self._start(payload[:1], payload[1:])
        elif kind == protocol.SETTLE:
            self._await_settling(_SECONDS_TO_FINISH)
        elif self._stdin is None:
            pass
        elif kind == protocol.RESIZE:
            fcntl.ioctl(self._stdin, termios.TIOCSWINSZ, payload)
        elif payload:
            self._input = payload
        else:
            self._close_input()

    def _start(self, mode: bytes, size: bytes) -> None:
        self._mode = mode
        if mode == protocol.ON_TERMINAL:
            master, slave = os.openpty()
            fcntl.ioctl(master, termios.TIOCSWINSZ, size)
            streams = [slave] * 3
            self._stdin, self._outputs = os.dup(master), {master: protocol.STDOUT}
        else:
            stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
            streams = [stdin[0], stdout[1], stderr[1]]
            self._stdin = stdin[1]
            self._outputs = {stdout[0]: protocol.STDOUT, stderr[0]: protocol.STDERR}
        self._pid = os.fork()
        if not self._pid:
            _become_command(streams, terminal=mode == protocol.ON_TERMINAL)
        # A terminal stays open here, so that it survives a command that closes and reopens it.
        if mode != protocol.ON_TERMINAL:
            for fd in streams:
                os.close(fd)
        for fd in (self._stdin, *self._outputs):
            os.set_blocking(fd, False)
        if mode == protocol.AS_SERVER:
            self._close_input()
            self._await_settling(_SECONDS_TO_START)
        else:
            self._send(protocol.WANT_INPUT)

    def _close_input(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
        self._stdin = None

    def _pass_input(self) -> None:
        assert self._stdin is not None
        try:
            self._input = self._input[os.write(self._stdin, self._input) :]
        except BlockingIOError:
            return
        except OSError:
            self._close_input()
            return
        if not self._input:
            self._send(protocol.WANT_INPUT)

    def _pass_output(self, fd: int) -> int:
        try:
            data = os.read(fd, protocol.CHUNK)
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        if data:
            self._send(self._outputs[fd], data)
        else:
            del self._outputs[fd]
            os.close(fd)
        return len(data)

    def _drain(self) -> None:
        """Passes on what was written so far. A process left in the background may write on."""
        for fd in list(self._outputs):
            left = _LARGEST_PIPE
            while left > 0 and (passed := self._pass_output(fd)):
                left -= passed

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid == self._pid:
                self._drain()
                code = os.waitstatus_to_exitcode(status)
                self._send(protocol.EXITED, bytes([code if code >= 0 else 128 - code]))

    def _await_settling(self, seconds: float) -> None:
        self._settle_by = time.monotonic() + seconds
        self._quiet_samples = 0

    def _check_settled(self, *, idle: bool) -> None:
        if self._settle_by is None:
            return
        if idle:
            self._quiet_samples = 0 if _session_is_busy(self._pid) else self._quiet_samples + 1
        if self._quiet_samples >= _SAMPLES_TO_SETTLE or time.monotonic() > self._settle_by:
            self._settle_by = None
            self._send(protocol.SETTLED)


def main() -> None:
    """Serves the ports that the command line names, then has init power off."""
    port = os.open(sys.argv[1], os.O_RDWR)
    locks = LockHelper(sys.argv[2]) if os.path.exists(sys.argv[2]) else None
    Agent(port, locks).serve()
    # Closing the port could discard output that the host has yet to take.
    os.set_inheritable(port, True)
    os.execv(f"{_JOB}/busybox", ["sh", f"{_JOB}/init", "--stage=finish"])
