# SPDX-License-Identifier: GPL-2.0
"""Takes booted guests through one command: ready, run, power off."""

import contextlib
import select
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rdma_vm.guest import protocol
from rdma_vm.messages import say
from rdma_vm.options import PEER_WAIT_SECONDS, Options
from rdma_vm.provision import step
from rdma_vm.provision.kernel import Kernel
from rdma_vm.vm.machine import Machine

from . import streams

_POLL_SECONDS = 0.2
# Far above what booting or powering off takes on a busy host: only a hang gets there.
_HANG_SECONDS = 120
_HANG_SECONDS_UNDER_KASAN = 600
_LINES_QUOTED = 10


class TimedOutError(Exception):
    """Time ran out. The message says for what."""


class GuestLostError(Exception):
    """A guest, its QEMU or its emulator stopped before we asked it to."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine


@contextlib.contextmanager
def time_limit(seconds: float | None, what: str) -> Iterator[None]:
    """Uses a signal, which also ends a write to a reader that has stalled."""

    def expire(_number: int, _frame: object) -> None:
        raise TimedOutError(f"{what} timed out after {seconds:g} s")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Session:
    """The host's side of the talk with the agents."""

    def __init__(self, options: Options, guest: Machine, peer: Machine | None, logs: Path) -> None:
        self.machines = [guest, peer] if peer else [guest]
        self._options = options
        self._guest, self._peer = guest, peer
        self._peer_output = logs / "peer-output.log"
        self._heard: dict[tuple[Machine, int], bytes] = {}
        self._running = list(self.machines)
        self._powering_off: list[Machine] = []
        self._input_wanted = False
        self._size: bytes | None = None
        self._traced = dict.fromkeys(self.machines, 0)

    def run(self, kernel: Kernel) -> int:
        """Returns the command's exit status, or else the peer's, with the guests powered off."""
        least = _HANG_SECONDS_UNDER_KASAN if kernel.has("KASAN") else _HANG_SECONDS
        hang = None if self._options.gdb else max(least, self._options.timeout or 0)
        server = self._peer if self._options.peer_run is not None else None
        with time_limit(hang, "booting"):
            self._serve_until(
                lambda: all((m, protocol.READY) in self._heard for m in self.machines)
            )
            if server:
                self._start_peer(server)
        with self._lend_streams(), time_limit(self._options.timeout, "the command"):
            self._serve_until(lambda: (self._guest, protocol.EXITED) in self._heard)
        status = self._heard[self._guest, protocol.EXITED][0]
        # After a failure, the server is likely to be waiting for a client that never came.
        if server and status == 0:
            self._await_exit(server)
        with time_limit(hang, "powering off"):
            if server:
                self._let_peer_settle(server)
            self._powering_off = self.machines
            for machine in self.machines:
                machine.send(protocol.POWER_OFF)
            self._serve_until(lambda: not self._running)
        if server and (server, protocol.EXITED) not in self._heard:
            say("the peer's line was still running, and was stopped")
        return status or self._peer_status()

    def _peer_status(self) -> int:
        return self._heard.get((self._peer, protocol.EXITED), b"\0")[0] if self._peer else 0

    def peer_failure(self) -> str | None:
        """Describes how the peer's line failed, if it did."""
        if not (status := self._peer_status()):
            return None
        last_words = "".join(f"\n  {line}" for line in step.tail(self._peer_output, _LINES_QUOTED))
        return f"the peer's line exited with status {status}{last_words}"

    def _start_peer(self, peer: Machine) -> None:
        self._peer_output.write_bytes(b"")
        say(f"the peer's output is kept in {self._peer_output}")
        peer.send(protocol.START, protocol.AS_SERVER)
        self._serve_until(lambda: (peer, protocol.SETTLED) in self._heard)

    def _await_exit(self, peer: Machine) -> None:
        asked = self._options.peer_wait
        end = time.monotonic() + (PEER_WAIT_SECONDS if asked is None else asked)
        self._serve_until(lambda: (peer, protocol.EXITED) in self._heard or time.monotonic() >= end)

    def _let_peer_settle(self, peer: Machine) -> None:
        """A server often prints its results, or writes them to a share, as its client leaves."""
        del self._heard[peer, protocol.SETTLED]
        peer.send(protocol.SETTLE)
        self._serve_until(lambda: (peer, protocol.SETTLED) in self._heard)

    @contextlib.contextmanager
    def _lend_streams(self) -> Iterator[None]:
        if not streams.on_terminal():
            self._guest.send(protocol.START, protocol.ON_PIPES)
            yield
            return
        with streams.raw_terminal(pass_interrupt=not self._options.command):
            self._size = streams.terminal_size()
            self._guest.send(protocol.START, protocol.ON_TERMINAL + self._size)
            try:
                yield
            finally:
                self._size = None

    def _serve_until(self, done: Callable[[], bool]) -> None:
        while not done():
            stdin = [0] if self._input_wanted else []
            watched = stdin + [machine.fileno() for machine in self._running]
            readable = select.select(watched, [], [], _POLL_SECONDS)[0]
            if 0 in readable:
                self._input_wanted = False
                self._guest.send(protocol.INPUT, streams.read_input())
            for machine in list(self._running):
                if machine.fileno() in readable:
                    self._listen_to(machine)
                if machine.crash():
                    raise GuestLostError(machine)
            if self._size and self._size != (size := streams.terminal_size()):
                self._size = size
                self._guest.send(protocol.RESIZE, size)
            self.show_trace()

    def _listen_to(self, machine: Machine) -> None:
        messages = machine.receive()
        if messages is None:
            self._running.remove(machine)
            if machine not in self._powering_off:
                raise GuestLostError(machine)
        for kind, payload in messages or []:
            if kind not in (protocol.STDOUT, protocol.STDERR):
                self._heard[machine, kind] = payload
                if machine is self._guest:
                    self._input_wanted = kind == protocol.WANT_INPUT
            elif machine is self._peer:
                with self._peer_output.open("ab") as output:
                    output.write(payload)
            elif (machine, protocol.EXITED) not in self._heard:
                streams.write(1 if kind == protocol.STDOUT else 2, payload)

    def show_trace(self) -> None:
        """Copies what the emulators have logged since the last call to standard error."""
        for machine, shown in self._traced.items():
            if not (self._options.trace and machine.emulator_log.exists()):
                continue
            with machine.emulator_log.open("rb") as log:
                log.seek(shown)
                *lines, _unfinished = log.read().split(b"\n")
            self._traced[machine] += sum(len(line) + 1 for line in lines)
            prefix = b"peer: " if machine is self._peer else b""
            end = b"\r\n" if self._size else b"\n"
            streams.write(2, b"".join(prefix + line + end for line in lines))
