# SPDX-License-Identifier: GPL-2.0
"""The programs on the host that make up one guest."""

import contextlib
import json
import os
import signal
import socket
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rdma_vm import process
from rdma_vm.errors import GuestError, SetupError
from rdma_vm.options import Options
from rdma_vm.provision import programs, step
from rdma_vm.provision.parts import Parts

from . import backlog, debugger, initramfs, loader, qemu, workspace
from .role import Role, link_arguments

_POLL_SECONDS = 0.005
# Only a program that hangs takes this long to answer.
_ANSWER_SECONDS = 60
_EXIT_SECONDS = 10
_SYSRQ_SECONDS = 10
_SERIAL_BREAK = b"\x01b"
_SYSRQ_REPLIES = {b"w": b"Show Blocked State", b"t": b"Show State", b"o": b"Power Off"}
_LINES_QUOTED = 10

# A finding, or a mishap, as the emulator words it.
Entry = dict[str, Any]


@dataclass(frozen=True)
class _Program:
    title: str
    child: process.Child
    log: Path

    def obituary(self) -> str:
        last_words = "".join(f"\n  {line}" for line in step.tail(self.log, _LINES_QUOTED))
        end = process.describe_end(self.child.returncode)
        return f"{self.title} {end}; the log is {self.log}{last_words}"

    def await_socket(self, path: str) -> None:
        for _ in range(int(_ANSWER_SECONDS / _POLL_SECONDS)):
            if Path(path).exists():
                return
            if process.ended_within(self.child, _POLL_SECONDS):
                raise SetupError(self.obituary())
        raise SetupError(f"{self.title} opened no socket; the log is {self.log}")


class Machine:
    """A running guest. Its processes end when `stack` unwinds, or the thread that made it ends."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        space: workspace.Workspace,
        parts: Parts,
        options: Options,
        role: Role,
    ) -> None:
        self.role = role
        self.console_log = space.logs / f"{role.label}-console.log"
        self.emulator_log = space.logs / f"{role.label}-emulator.log"
        self._stack, self._space, self._parts = stack, space, parts
        self._programs: list[_Program] = []
        self._aborted_for: str | None = None
        self._unread: list[Entry] = []
        self.console_log.write_bytes(b"")
        self.emulator_log.write_bytes(b"")

        Path(image := self._scratch("cpio")).write_bytes(initramfs.build(parts, options, role))
        argv = qemu.machine(parts.system, parts.kernel, image, options) + qemu.nic(role.mac)
        argv += qemu.export("root", parts.root) + qemu.export("kernel", parts.kernel.build)
        argv += qemu.export("system", parts.system) if options.root else []
        disks = [self._empty_disk(options.disk)] if options.disk else []
        argv += qemu.disk(disks[0]) if disks else []
        gdb_socket = space.scratch(debugger.SOCKET)
        debugged = options.gdb and role.node == options.node
        argv += qemu.debugger_port(gdb_socket) if debugged else []

        with contextlib.ExitStack() as theirs:
            self.line, agent = self._socket_pair(theirs)
            self._monitor, monitor = self._socket_pair(theirs)
            keyboard, self._keyboard = os.pipe()
            theirs.callback(os.close, keyboard)
            stack.callback(os.close, self._keyboard)
            argv += qemu.agent_port(agent) + qemu.monitor(monitor)
            argv += qemu.console(self.console_log, keyboard)
            self.emulator: process.Child | None = None
            argv += self._start_emulator(options)
            argv += self._start_share_server(options.served) if options.served else []
            started = self._start_qemu(argv, [agent, monitor, keyboard, *disks])
        self.qemu = started.child
        self._backlog = backlog.Gauge(self.qemu.pid)
        if debugged:
            started.await_socket(gdb_socket)
            debugger.invite(Path(gdb_socket).parent.resolve(), parts, options.module)

    def _scratch(self, suffix: str) -> str:
        return self._space.scratch(f"{self.role.label}.{suffix}")

    def _socket_pair(self, until_started: contextlib.ExitStack) -> tuple[socket.socket, int]:
        ours, theirs = socket.socketpair()
        return self._stack.enter_context(ours), until_started.enter_context(theirs).fileno()

    def _empty_disk(self, mebibytes: int) -> int:
        """Returns a file that has no name, so that not even SIGKILL leaves it behind."""
        file = self._stack.enter_context(tempfile.TemporaryFile(dir=self._space.logs))  # noqa: SIM115
        file.truncate(mebibytes << 20)
        return file.fileno()

    def _start(self, title: str, argv: list[str], env: dict[str, str], fds: list[int]) -> _Program:
        log = self._space.logs / f"{self.role.label}-{title.lower().replace(' ', '-')}.log"
        with log.open("wb") as file:
            child = process.child(argv, file, env=env, fds=[*fds, self._space.scratch_fd])
            started = self._stack.enter_context(child)
        self._programs.append(_Program(f"{self.role.title}'s {title}", started, log))
        return self._programs[-1]

    def _start_qemu(self, argv: list[str], fds: list[int]) -> _Program:
        with loader.of(self._parts.system) as system:
            env = {"QEMU_MODULE_DIR": f"{system.libraries}/qemu"}
            line = system.command("qemu-system-x86_64", *argv)
            return self._start("QEMU", line, env, [*fds, system.fd])

    def _start_emulator(self, options: Options) -> list[str]:
        """Returns QEMU's arguments for the device and the link behind it."""
        control, device = self._scratch("control"), self._scratch("device")
        link = link_arguments(self.role, options, self._space)
        nic = self._scratch("nic") if link else None
        link += ["--control", control, *(["--nic", nic] if nic else [])]
        if self.role.device != "rxe":
            argv = [self.role.device, "--socket", device, "--mac", self.role.mac, *link]
            argv += ["--trace"] * options.trace + options.emu
            argv += [f"--sanitize={options.sanitize_seed}"] * options.sanitize
            argv += [f"--sanitize-off={name}" for name in options.sanitize_off]
            # The C driver's probe assumes that a write has reached the device when it returns.
            posted = options.driver != "c" and os.environ.get("RDMA_VM_POSTED_WRITES") != "0"
            attach = qemu.rdma_device(device, posted_writes=posted) + qemu.fault_port(control)
        elif nic:
            argv, attach = ["none", *link], []
        else:
            return qemu.netdev(None)
        program = str(self._parts.programs / programs.EMULATOR)
        env = {"RUST_BACKTRACE": "1", "NO_COLOR": "1"}
        emulator = self._start("emulator", [program, *argv], env, [])
        emulator.await_socket(device if attach else control)
        self.emulator = emulator.child
        return qemu.netdev(nic) + attach

    def _start_share_server(self, directories: list[Path]) -> list[str]:
        """Returns QEMU's arguments for the file system."""
        device, agent = self._scratch("shares"), self._scratch("locks")
        argv = [str(self._parts.programs / programs.SHARE_SERVER), device, agent]
        self._start("share server", [*argv, *map(str, directories)], {}, []).await_socket(device)
        return qemu.shares(device, agent)

    def ask_emulator(self, *words: str) -> list[str]:
        """Returns the lines of its reply. Raises ValueError with its reason for a refusal."""
        reply: list[str] = []
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as control:
            control.settimeout(_ANSWER_SECONDS)
            control.connect(self._scratch("control"))
            control.sendall(" ".join(" ".join(words).split()).encode() + b"\n")
            with control.makefile(errors="replace") as lines:
                for line in map(str.strip, lines):
                    if line == "ok":
                        return reply
                    if line.startswith("error: "):
                        raise ValueError(line.removeprefix("error: "))
                    reply.append(line)
        raise GuestError(f"{self.role.title}'s emulator does not answer")

    def take_journal(self) -> list[Entry]:
        """Returns what the device has found and failed since the last call."""
        taken, self._unread = self._unread, []
        if self.emulator and self.role.device != "rxe":
            taken += map(json.loads, self.ask_emulator("report"))
        return taken

    def ask_qemu(self, command: str, **arguments: str) -> None:
        """Has QEMU's monitor carry out `command`."""
        # The first of these must begin the talk, and is refused from then on.
        requests = [{"execute": "qmp_capabilities"}]
        last = {"execute": command, "arguments": arguments, "id": "last"}
        with contextlib.suppress(OSError), self._monitor.makefile("rb") as replies:
            self._monitor.settimeout(_ANSWER_SECONDS)
            self._monitor.sendall("".join(map(json.dumps, [*requests, last])).encode())
            if any(b'"id": "last"' in reply for reply in replies):
                return
        raise GuestError(f"{self.role.title}'s QEMU does not answer")

    def kill_emulator(self) -> None:
        """QEMU 11.1 aborts if the emulator dies with a request unread, so it is held meanwhile."""
        assert self.emulator
        self._unread = self.take_journal()
        self._programs = [each for each in self._programs if each.child is not self.emulator]
        self.qemu.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.qemu.pid, os.WSTOPPED)
        while "\nState:\tR" in Path(f"/proc/{self.emulator.pid}/status").read_text():
            time.sleep(_POLL_SECONDS)
        self.emulator.kill()
        self.emulator.wait()
        self.emulator = None
        self.qemu.send_signal(signal.SIGCONT)

    def crash(self) -> str | None:
        """Describes how one of the guest's programs failed, if one did."""
        if self.qemu.poll() is None and self._backlog.is_over_limit():
            self._aborted_for = (
                f"{self.role.title}'s emulator is not taking the device's register writes, and "
                f"QEMU has grown past {backlog.LIMIT_MEBIBYTES} MiB to queue them; the log is "
                f"{self.emulator_log}"
            )
            self.qemu.kill()
        failed = (program.obituary() for program in self._programs if program.child.poll())
        return self._aborted_for or next(failed, None)

    def await_end(self) -> None:
        """Gives QEMU, and a device that leaves with it, the time to show their statuses."""
        leaving = [self.qemu, self.emulator if self.role.device != "rxe" else None]
        for child in filter(None, leaving):
            process.ended_within(child, _EXIT_SECONDS)

    def log_tasks(self) -> None:
        """Has the kernel log its blocked tasks, then all of them, and power off.

        A magic SysRq on the serial port works even when no process can be scheduled.
        """
        for key, reply in _SYSRQ_REPLIES.items():
            with contextlib.suppress(BrokenPipeError):
                os.write(self._keyboard, _SERIAL_BREAK + key)
            deadline = time.monotonic() + _SYSRQ_SECONDS
            while b"sysrq: " + reply not in self.console_log.read_bytes():
                if process.ended_within(self.qemu, _POLL_SECONDS) or time.monotonic() > deadline:
                    return
        process.ended_within(self.qemu, _SYSRQ_SECONDS)
