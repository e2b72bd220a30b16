# SPDX-License-Identifier: GPL-2.0
"""The guests that are compared. They stay up, idle, while the others take their turns."""

import contextlib
import re
import shutil
import signal
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.guest import Guest
from runner.suite import Context

from rdma_vm import process
from rdma_vm.errors import SetupError
from rdma_vm.provision import checkout

OUTPUT = checkout.BUILD / "bench"

Figures = dict[str, float]


@dataclass(frozen=True)
class Side:
    """A kind of guest. `name` is its directory of logs."""

    name: str
    driver: str = "rust"
    device: str = "pvrdma"
    peer: str | None = None
    options: tuple[str, ...] = ()
    synchronous: bool = False
    counting: bool = False
    without_quiet_doorbells: bool = False

    def command(self) -> list[str]:
        """Returns the command line that boots the guest and has it wait for requests."""
        # The drivers' own KUnit suites would run as they load.
        options = (*self.options, "--append=kunit.filter_glob=bench")
        if self.without_quiet_doorbells:
            options += ("--emu=--disable quiet-doorbells",)
        guest = Guest(
            self.name,
            "bench-server",
            self.driver,
            # The benchmarks in the kernel are KUnit suites.
            kernel="release",
            peer=self.peer,
            options=options,
            device=self.device,
        )
        return [
            "env",
            f"RDMA_VM_POSTED_WRITES={int(not self.synchronous)}",
            f"_RDMA_VM_COUNT_INSTRUCTIONS={'1' if self.counting else ''}",
            *guest.command(Context(OUTPUT / self.name, "")),
        ]


class Running:
    """A guest that runs the functions in tests/guest/groups/bench.sh."""

    def __init__(self, side: Side, child: process.Child, line: socket.socket) -> None:
        self._side, self._child, self._line = side, child, line
        self._answers = line.makefile(errors="replace")

    def run(self, request: str) -> Figures:
        """Returns the figures that `request` prints."""
        said = []
        with contextlib.suppress(ConnectionError):
            self._line.sendall(f"{request}\n".encode())
            for line in self._answers:
                said.append(line)
                if line.startswith("status "):
                    break
        text = "".join(said)
        with (OUTPUT / self._side.name / "log").open("a") as log:
            log.write(f"$ {request}\n{text}")
        if said[-1:] != ["status 0\n"]:
            raise SetupError(f"'{request}' failed in the guest {self._side.name}:\n{text}")
        return {name: float(value) for name, value in re.findall(r"(?m)^= (\S+) (\S+)$", text)}

    def emulator(self) -> int:
        """Returns the ID of the guest's emulator process."""
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                ours = f"\nPPid:\t{self._child.pid}\n" in status.read_text()
                if ours and b"/rdma-emu\0" in status.with_name("cmdline").read_bytes():
                    return int(status.parent.name)
        raise SetupError(f"the guest {self._side.name} has no emulator")

    def power_off(self) -> None:
        """Fails if the guest's kernel has reported anything."""
        self._line.shutdown(socket.SHUT_WR)
        last_words = self._answers.read()
        if self._child.wait():
            raise SetupError(f"the guest {self._side.name} ended badly:\n{last_words}")


@contextlib.contextmanager
def boot(side: Side) -> Iterator[Running]:
    """Starts a guest. The first request waits until it has booted."""
    shutil.rmtree(OUTPUT / side.name, ignore_errors=True)
    (OUTPUT / side.name).mkdir(parents=True)
    ours, theirs = socket.socketpair()
    with contextlib.ExitStack() as stack:
        stack.enter_context(ours)
        with theirs, open(theirs.fileno(), "wb", closefd=False) as output:
            # A child's input is empty, so the shell makes it the socket too.
            argv = ["sh", "-c", 'exec "$@" <&1', "sh", *side.command()]
            child = stack.enter_context(
                process.child(argv, output, cwd=checkout.TOP, stop=signal.SIGTERM)
            )
        guest = Running(side, child, ours)
        yield guest
        guest.power_off()
