# SPDX-License-Identifier: GPL-2.0
"""The host's end of the line to a guest's agent."""

import contextlib
import functools
import itertools
import socket
import threading
import weakref

from . import protocol
from .command import Command, Process, Sink
from .watch import Watch


class Agent:
    """Starts commands in the guest `name`, and passes on what it says of them."""

    def __init__(self, name: str, line: socket.socket, watch: Watch) -> None:
        self._name, self._line, self._watch = name, line, watch
        self._numbers = itertools.count(1)
        self._processes = weakref.WeakValueDictionary[int, Process]()
        # Nobody else may know these, but their functions still want the output.
        self._with_sinks: list[Process] = []
        self._sending = threading.Lock()
        #: The guest has greeted us since it last booted.
        self.ready = False
        #: We asked it to stop, and it has.
        self.stopping = self.stopped = False
        threading.Thread(target=self._listen, name=name, daemon=True).start()

    def _send(self, data: bytes) -> None:
        # If the guest is gone, the thread that listens will tell.
        with self._sending, contextlib.suppress(OSError):
            self._line.sendall(data)

    def _send_about(self, number: int, kind: int, payload: bytes) -> None:
        if number in self._processes:
            self._send(protocol.encode(kind, number, payload))

    def start(
        self,
        command: Command,
        description: bytes,
        timeout: float | None,
        sinks: tuple[Sink | None, Sink | None] = (None, None),
    ) -> Process:
        """Returns the process for `description`, the payload of a START."""
        send = functools.partial(self._send_about, number := next(self._numbers))
        process = self._processes[number] = Process(command, send, self._watch, timeout, sinks)
        self._with_sinks += [process] if any(sinks) else []
        send(protocol.START, description)
        return process

    def expect_reboot(self) -> None:
        """Ignores the guest until it greets us again."""
        self.ready = False
        self.abandon_processes()

    def abandon_processes(self) -> None:
        """Ends every process that is still running, as if it was killed."""
        for process in list(self._processes.values()):
            process._abandon()
        self._processes.clear()
        self._with_sinks.clear()

    def power_off(self) -> None:
        """Asks the guest to. `stopped` tells when it has."""
        self.stopping = True
        self._send(protocol.encode(protocol.POWER_OFF))

    def _hear(self, pending: bytearray) -> None:
        if not self.ready:
            _, greeted, rest = pending.partition(protocol.GREETING)
            pending[:] = rest if greeted else pending[-len(protocol.GREETING) :]
            if not greeted:
                return
            self._send(protocol.GREETING)
            with self._watch.change():
                self.ready = True
        for kind, number, payload in protocol.decode(pending):
            if process := self._processes.get(number):
                process._hear(kind, payload)

    def _listen(self) -> None:
        pending = bytearray()
        try:
            with contextlib.suppress(OSError):
                while data := self._line.recv(2 * protocol.CHUNK):
                    pending += data
                    self._hear(pending)
        except ValueError as error:
            self._watch.lose(self._name, f"its agent made no sense: {error}")
            return
        if not self.stopping:
            self._watch.lose(self._name)
        with self._watch.change():
            self.stopped = True
