# SPDX-License-Identifier: GPL-2.0
"""One guest as the host sees it: its programs, their logs and the line to the agent."""

import contextlib
import os
import re
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rdma_vm import process
from rdma_vm.errors import SetupError
from rdma_vm.guest import protocol
from rdma_vm.options import Options
from rdma_vm.provision import step
from rdma_vm.provision.kernel import Kernel
from rdma_vm.provision.parts import Parts

from . import debugger, initramfs, qemu, workspace

_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_POLL_SECONDS = 0.01
_LISTEN_SECONDS = 60
_EXIT_SECONDS = 10
_SYSRQ_SECONDS = 10
_SERIAL_BREAK = b"\x01b"
_LINES_QUOTED = 10


@dataclass(frozen=True)
class Role:
    """What sets one guest of a run apart."""

    name: str
    device: str
    node: int
    job: initramfs.Job
    uplink: str | None = None
    pcap: Path | None = None
    may_reboot: bool = False
    debugged: bool = False

    @property
    def mac(self) -> str:
        """The address of the guest's NIC."""
        return f"52:54:00:00:00:{self.node:02x}"


@dataclass(frozen=True)
class _Program:
    title: str
    child: process.Child
    log: Path

    def obituary(self) -> str:
        last_words = "".join(f"\n  {line}" for line in step.tail(self.log, _LINES_QUOTED))
        end = process.describe_end(self.child.returncode)
        return f"{self.title} {end}; the log is {self.log}{last_words}"


def _basic_modules(kernel: Kernel, options: Options) -> list[str]:
    names = ["configfs", "vmxnet3", "ib_uverbs", "rdma_ucm"]
    names += ["ib_umad"] if kernel.has("INFINIBAND_USER_MAD") else []
    return names + (["virtio_blk"] if options.disk else [])


class Machine:
    """A running guest. Its processes end when `stack` unwinds."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        space: workspace.Workspace,
        parts: Parts,
        options: Options,
        role: Role,
    ) -> None:
        self.name = role.name
        self.console_log = space.logs / f"{role.name}-console.log"
        self.emulator_log = space.logs / f"{role.name}-emulator.log"
        self._stack, self._space, self._parts = stack, space, parts
        self._decoder = protocol.Decoder()
        self._emulator: _Program | None = None
        self._share_server: _Program | None = None
        self._aborted_for: str | None = None
        self._control_socket = space.scratch(f"{role.name}.control")
        self.console_log.write_bytes(b"")

        driver = options.driver_for(role.device)
        settings = {"device": role.device, "driver": driver, "node": str(role.node)}
        settings["own_modules"] = " ".join(parts.modules.own)
        settings["basic_modules"] = " ".join(_basic_modules(parts.kernel, options))
        image = space.scratch(f"{role.name}.cpio")
        Path(image).write_bytes(
            initramfs.build(parts.root, parts.modules.archive, settings, options, role.job)
        )

        argv = qemu.machine(parts.root, parts.kernel, image, options) + qemu.nic(role.mac)
        argv += qemu.on_reboot(restart=role.may_reboot)
        if role.device == "rxe":
            argv += qemu.netdev(role.uplink) + (qemu.capture(role.pcap) if role.pcap else [])
        else:
            argv += self._start_emulator(options, role)
        argv += qemu.export("root", parts.root) + qemu.export("kernel", parts.kernel.build)
        disks = [self._empty_disk(options.disk)] if options.disk else []
        argv += qemu.disk(disks[0]) if disks else []
        gdb_socket = space.scratch(debugger.SOCKET)
        argv += qemu.debugger_port(gdb_socket) if role.debugged else []

        self._agent, their_agent = socket.socketpair()
        their_keyboard, self._keyboard = os.pipe()
        stack.enter_context(self._agent)
        stack.callback(os.close, self._keyboard)
        argv += qemu.agent_port(their_agent.fileno())
        argv += qemu.fault_port(self._control_socket) if self._emulator else []
        argv += self._start_share_server(options.served) if options.served else []
        argv += qemu.console(self.console_log, their_keyboard)
        with their_agent, open(their_keyboard, "rb"):
            self._qemu = self._start_qemu(argv, [their_agent.fileno(), their_keyboard, *disks])
        if role.uplink and role.uplink.startswith("listen:"):
            self._await_socket(self._qemu, role.uplink.partition(":")[2])
        if role.debugged:
            self._await_socket(self._qemu, gdb_socket)
            debugger.invite(Path(gdb_socket).parent.resolve(), parts, options.module)

    def _empty_disk(self, mebibytes: int) -> int:
        """Returns a file that has no name, so that not even SIGKILL leaves it behind."""
        with tempfile.TemporaryFile(dir=self._space.logs) as file:
            file.truncate(mebibytes << 20)
            fd = os.dup(file.fileno())
        self._stack.callback(os.close, fd)
        return fd

    def _start_qemu(self, argv: list[str], fds: list[int]) -> _Program:
        """Runs the root's QEMU on the root's libraries, which needs no namespace."""
        with workspace.opened(self._parts.root / _LIBRARIES) as directory:
            # The loader would split the real path at any colon in it.
            libraries = f"/proc/self/fd/{directory}"
            loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries]
            return self._start(
                "QEMU",
                [*loader, str(self._parts.root / "usr/bin/qemu-system-x86_64"), *argv],
                {"QEMU_MODULE_DIR": f"{libraries}/qemu"},
                [*fds, directory],
            )

    def _start(self, title: str, argv: list[str], env: dict[str, str], fds: list[int]) -> _Program:
        log = self._space.logs / f"{self.name}-{title.lower().replace(' ', '-')}.log"
        with log.open("wb") as file:
            child = process.child(argv, file, env=env, fds=[*fds, self._space.scratch_fd])
            return _Program(f"the {self.name}'s {title}", self._stack.enter_context(child), log)

    def _start_emulator(self, options: Options, role: Role) -> list[str]:
        """Returns QEMU's arguments for the device and the link behind it."""
        device = self._space.scratch(f"{role.name}.device")
        argv = [str(self._parts.emulator), role.device, "--socket", device, "--mac", role.mac]
        argv += ["--control", self._control_socket]
        argv += ["--trace"] if options.trace else []
        argv += ["--uplink", role.uplink] if role.uplink else []
        argv += ["--pcap", str(role.pcap)] if role.pcap else []
        link = None
        if role.uplink or role.pcap:
            nic = self._space.scratch(f"{role.name}.nic")
            argv += ["--nic", nic]
            link = f"connect:{nic}"
        env = {"RUST_BACKTRACE": "1", "NO_COLOR": "1"}
        self._emulator = self._start("emulator", argv + options.emu, env, [])
        self._await_socket(self._emulator, device)
        # The C driver's probe assumes that a write has reached the device when it returns.
        posted = options.driver != "c" and os.environ.get("RDMA_VM_POSTED_WRITES") != "0"
        return qemu.netdev(link) + qemu.rdma_device(device, posted_writes=posted)

    def _start_share_server(self, directories: list[Path]) -> list[str]:
        """Returns QEMU's arguments for the file system."""
        device, agent = (self._space.scratch(f"{self.name}.{end}") for end in ("shares", "locks"))
        argv = [str(self._parts.share_server), device, agent, *map(str, directories)]
        self._share_server = self._start("share server", argv, {}, [])
        self._await_socket(self._share_server, device)
        return qemu.shares(device, agent)

    @staticmethod
    def _await_socket(program: _Program, path: str) -> None:
        for _ in range(int(_LISTEN_SECONDS / _POLL_SECONDS)):
            if Path(path).exists():
                return
            if process.ended_within(program.child, _POLL_SECONDS):
                raise SetupError(program.obituary())
        raise SetupError(f"{program.title} opened no socket; the log is {program.log}")

    @property
    def qemu(self) -> process.Child:
        """The process of the guest."""
        return self._qemu.child

    @property
    def emulator(self) -> process.Child | None:
        """The process of the guest's device, if that is emulated."""
        return self._emulator.child if self._emulator else None

    def fileno(self) -> int:
        """Returns the descriptor that is readable when `receive` would not block."""
        return self._agent.fileno()

    def send(self, kind: int, payload: bytes = b"") -> None:
        """Sends the agent a message. If the guest is gone, `receive` will tell."""
        with contextlib.suppress(ConnectionError):
            self._agent.sendall(protocol.encode(kind, payload))

    def receive(self) -> list[tuple[int, bytes]] | None:
        """Returns the agent's messages, or None once QEMU has exited."""
        with contextlib.suppress(ConnectionError):
            if data := self._agent.recv(2 * protocol.CHUNK):
                return self._decoder.feed(data)
        for program in (self._qemu, self._emulator):
            if program:
                process.ended_within(program.child, _EXIT_SECONDS)
        return None

    def abort(self, cause: str) -> None:
        """Kills the guest's programs, and has `crash` give `cause`."""
        self._aborted_for = cause
        for child in filter(None, (self.qemu, self.emulator)):
            child.kill()

    def crash(self) -> str | None:
        """Describes how one of the guest's programs failed, if one did."""
        for program in (self._emulator, self._share_server, self._qemu):
            if program and program.child.poll():
                return self._aborted_for or program.obituary()
        return None

    def dma_fault(self) -> str | None:
        """Describes the first access that the device was denied, if there was one."""
        found = re.search(r"\] (DMA fault .*)", self._emulator_output())
        return found and f"the {self.name}'s device had {found[1]}; the log is {self.emulator_log}"

    def unsupported_requests(self) -> list[str]:
        """Describes the requests that failed for want of a feature, which no status can say."""
        found = re.findall(r"\] (failed a request .*)", self._emulator_output())
        return [f"the {self.name}'s device {line}" for line in found]

    def _emulator_output(self) -> str:
        return self.emulator_log.read_text(errors="replace") if self._emulator else ""

    def log_tasks(self) -> None:
        """Has the kernel log its blocked tasks, then all of them, and reset.

        A magic SysRq on the serial port works even when no process can be scheduled.
        """
        for key, reply in (
            (b"w", b"Show Blocked State"),
            (b"t", b"Show State"),
            (b"o", b"Power Off"),
        ):
            with contextlib.suppress(BrokenPipeError):
                os.write(self._keyboard, _SERIAL_BREAK + key)
            for _ in range(int(_SYSRQ_SECONDS / _POLL_SECONDS)):
                if b"sysrq: " + reply in self.console_log.read_bytes():
                    break
                if process.ended_within(self._qemu.child, _POLL_SECONDS):
                    return
            else:
                return
        process.ended_within(self._qemu.child, _SYSRQ_SECONDS)
