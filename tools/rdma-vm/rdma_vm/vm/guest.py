# SPDX-License-Identifier: GPL-2.0
"""One guest of a cluster, as a script sees it."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rdma_vm.errors import GuestError
from rdma_vm.options import Options

from . import account, protocol, transfer
from .agent import Agent
from .command import Command, Process, Sink, terminal_size
from .initramfs import JOB
from .machine import Machine
from .role import Role

Name = str | os.PathLike[str]

_BUSYBOX = f"{JOB}/busybox"
_FLUSH_SECONDS = 10
_POLL_SECONDS = 0.01
_TOOL_SECONDS = 120
_AWAIT_PORT = """
    tcp=":$(printf %04X "$1") 0*:0000 0A"
    until grep -qs "$tcp" /proc/net/tcp /proc/net/tcp6 ||
        rdma resource show cm_id | grep -Eq "LISTEN.* src-addr [^ ]*:$1( |$)"
    do usleep 50000; done
"""


@dataclass(frozen=True)
class Booted:
    """What a guest has while its cluster runs."""

    machine: Machine
    agent: Agent
    shell: str
    directory: str
    await_boot: Callable[[], None]


class Guest:
    """Iterate over a `Cluster` to get these. A `timeout` of None is that of the cluster."""

    def __init__(self, role: Role, options: Options) -> None:
        #: Its host name, such as "guest2".
        self.name = role.name
        #: Its IPv4 address, which is GID 1.
        self.address = f"192.0.2.{role.node}"
        #: Its IPv6 address, which is GID 2.
        self.address6 = f"2001:db8::{role.node}"
        self._role, self._options = role, options
        self._state: Booted | None = None

    def __repr__(self) -> str:
        return f"<Guest {self.name}>"

    @property
    def _booted(self) -> Booted:
        if not self._state:
            raise GuestError(f"{self.name} is not running. Use its cluster in a 'with' statement.")
        return self._state

    def start(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Name | None = None,
        stdout: Sink | None = None,
        stderr: Sink | None = None,
        terminal: tuple[int, int] | None = None,
        settle: float = 5,
    ) -> Process:
        """Starts `command`: a line for the shell, or a list of arguments.

        It returns once the command has gone to sleep, as a server does when it listens, or has
        ended, or after `settle` seconds. `stdout` and `stderr` are functions that take the bytes
        of a stream, on another thread. `terminal` is the rows and columns of one to run it on.
        """
        booted, options = self._booted, self._options
        argv = [booted.shell, "-c", "--", command] if isinstance(command, str) else command
        variables = {**account.environment(options), **account.home(options), **options.variables}
        variables |= env or {}
        if not argv or any(not name or "=" in name for name in variables):
            raise ValueError("a command needs a program, and a variable a name without '='")
        description = protocol.fields(
            [
                terminal_size(*terminal) if terminal else "",
                *(f"{name}={value}" for name, value in variables.items()),
                "",
                " ".join(map(str, account.ids(options))),
                PurePosixPath(booted.directory, cwd or ""),
                *argv,
            ]
        )
        process = booted.agent.start(command, description, options.timeout, (stdout, stderr))
        if settle:
            process.settle(settle)
        return process

    def run(
        self,
        command: Command,
        *,
        input: str | bytes = b"",
        check: bool = False,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Name | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs `command` to its end, as `subprocess.run` does. A timeout kills it."""
        process = self.start(command, env=env, cwd=cwd, settle=0)
        return self._finish(process, input, timeout, check=check)

    def _finish(
        self, process: Process, data: str | bytes, timeout: float | None, *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        limit = self._options.timeout if timeout is None else timeout
        began = time.monotonic()

        def left() -> float | None:
            return None if limit is None else max(0, began + limit - time.monotonic())

        try:
            data = data.encode() if isinstance(data, str) else data
            for start in range(0, len(data), protocol.CHUNK):
                process.write(data[start : start + protocol.CHUNK], left())
            process.close_input(left())
            return process.wait(left(), check=check)
        except subprocess.TimeoutExpired as expired:
            process.kill()
            expired.timeout = limit or 0
            raise

    def _start_as_root(self, title: str, argv: Sequence[str]) -> Process:
        description = protocol.fields(["", f"PATH={account.PATH}", "", "", "/", *argv])
        return self._booted.agent.start(title, description, self._options.timeout)

    def _output_of(self, argv: Sequence[str]) -> str:
        """Runs a tool whose help can be done without."""
        with contextlib.suppress(GuestError, subprocess.TimeoutExpired):
            return self._finish(
                self._start_as_root(argv[0], argv), b"", _TOOL_SECONDS, check=False
            ).stdout
        return ""

    def _flush_console(self) -> None:
        """Waits a little for the kernel's messages so far, which a thread of its own writes."""
        mark, deadline = f"checked at {time.monotonic_ns()}", time.monotonic() + _FLUSH_SECONDS
        with self.console_log.open("rb") as log:
            log.seek(0, os.SEEK_END)
            script = f"echo '<7>{mark}' >/dev/kmsg"
            self._start_as_root(script, [_BUSYBOX, "sh", "-c", script])
            news = b""
            while mark.encode() not in news and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                news += log.read()

    def wait_for_port(self, port: int, timeout: float | None = None) -> None:
        """Waits until something listens on `port`, for TCP or for rdma_cm."""
        if not 0 < port <= 0xFFFF:
            raise ValueError(f"{port} is not a port")
        argv = [_BUSYBOX, "sh", "-c", _AWAIT_PORT, "sh", f"{port:d}"]
        self._finish(self._start_as_root(f"waiting for port {port}", argv), b"", timeout)

    def put(self, source: Name, target: Name) -> None:
        """Copies the host's file or directory `source`, so that it is `target` in the guest."""
        path = PurePosixPath(self._booted.directory, target)
        with tempfile.TemporaryFile() as archive:
            transfer.pack(Path(source), path.name, archive)
            archive.seek(0)
            tar = self.start([_BUSYBOX, "tar", "-xo"], cwd=path.parent, settle=0)
            while data := archive.read(protocol.CHUNK):
                tar.write(data)
        self._finish(tar, b"", None)

    def get(self, source: Name, target: Name) -> None:
        """Copies the guest's file or directory `source` to `target`, following symbolic links."""
        path = PurePosixPath(self._booted.directory, source)
        with tempfile.TemporaryFile() as archive:
            argv = [_BUSYBOX, "tar", "-ch", "--", path.name]
            tar = self.start(argv, cwd=path.parent, stdout=archive.write, settle=0)
            self._finish(tar, b"", None)
            archive.seek(0)
            transfer.unpack(archive, Path(target))

    def counters(self) -> dict[str, int]:
        """Returns the RDMA device's counters, by the names that its driver gives them."""
        process = self._start_as_root("rdma-counters", [f"{JOB}/rdma-counters"])
        words = self._finish(process, b"", None).stdout.split()
        return dict(zip(words[::2], map(int, words[1::2]), strict=True))

    def _with_device(self) -> Machine:
        if self._role.device == "rxe" or not self._booted.machine.emulator:
            raise ValueError(f"{self.name} has no emulated device")
        return self._booted.machine

    def fault(self, *rules: str) -> None:
        """Adds rules such as "loss,chance=0.01". If one is bad, raises ValueError and adds none."""
        self._with_device().ask_emulator("add", *rules)

    def clear_faults(self, *names: str) -> None:
        """Removes the rules for the faults `names`, or all rules."""
        self._with_device().ask_emulator("clear", *names)

    def _set_link(self, request: str) -> None:
        # Without an emulator the guest has no link to any other.
        if self._booted.machine.emulator:
            self._booted.machine.ask_emulator(request)

    def cut_link(self) -> None:
        """Drops every frame to and from the guest. Nothing tells it: its port stays active."""
        self._set_link("cut")

    def mend_link(self) -> None:
        """Undoes `cut_link`."""
        self._set_link("mend")

    def kill_device(self) -> None:
        """Kills the guest's emulator, and with it the device and the link, for good."""
        self._with_device().kill_emulator()

    def reboot(self, *, reset: bool = False) -> None:
        """Boots the guest afresh, and waits for that. With `reset`, its drivers get no warning."""
        booted = self._booted
        booted.machine.ask_qemu("set-action", reboot="reset")
        booted.agent.expect_reboot()
        if reset:
            booted.machine.ask_qemu("system_reset")
        else:
            self._start_as_root("reboot", [_BUSYBOX, "reboot", "-f"])
        booted.await_boot()
        booted.machine.ask_qemu("set-action", reboot="shutdown")

    @property
    def console_log(self) -> Path:
        """The file with the kernel's messages."""
        return self._booted.machine.console_log

    @property
    def emulator_log(self) -> Path:
        """The file with the emulator's messages, and its trace."""
        return self._booted.machine.emulator_log

    @property
    def emulator_pid(self) -> int | None:
        """The host's ID of the guest's emulator, to measure or to limit it."""
        emulator = self._booted.machine.emulator
        return emulator.pid if emulator else None
