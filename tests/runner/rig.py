# SPDX-License-Identifier: GPL-2.0
"""One guest, with rdma-vm's options, for what rdma-vm rightly takes for a failure.

The guest may reboot, and its command then starts again. Each line of the command's standard error
that begins with "host:" is a request, and is answered by a line of its standard input.
"""

import contextlib
import dataclasses
import os
import resource
import signal
import time
from pathlib import Path

from rdma_vm.cli import main as vm
from rdma_vm.cli import streams
from rdma_vm.cli.entry import FAILED
from rdma_vm.cli.session import TimedOutError, time_limit
from rdma_vm.errors import SetupError
from rdma_vm.guest import protocol
from rdma_vm.messages import say
from rdma_vm.options import parse
from rdma_vm.provision.parts import ensure_parts
from rdma_vm.vm import backlog, report, workspace
from rdma_vm.vm.machine import Machine

_REQUEST = b"host:"
_POLL_SECONDS = 0.001


class _Rig:
    def __init__(self, machine: Machine) -> None:
        if not machine.emulator:
            raise SetupError("the rig needs an emulated device")
        self._machine, self._emulator = machine, machine.emulator
        self._boots_expected = 1
        self._stderr = b""
        self._status: int | None = None
        self.killed_emulator = False

    def run(self) -> int | None:
        """Returns the command's exit status once QEMU has ended, if the command had by then."""
        while (messages := self._machine.receive()) is not None:
            for kind, payload in messages:
                self._hear(kind, payload)
        return self._status

    def _hear(self, kind: int, payload: bytes) -> None:
        if kind == protocol.READY:
            if not self._boots_expected:
                raise SetupError(f"the guest rebooted; the log is {self._machine.console_log}")
            self._boots_expected -= 1
            self._machine.send(protocol.START, protocol.ON_PIPES)
        elif kind == protocol.STDOUT:
            streams.write(1, payload)
        elif kind == protocol.STDERR:
            *lines, self._stderr = (self._stderr + payload).split(b"\n")
            for line in lines:
                if line.startswith(_REQUEST):
                    answer = self._answer(line.removeprefix(_REQUEST).decode().split())
                    self._machine.send(protocol.INPUT, f"{answer}\n".encode())
                else:
                    streams.write(2, line + b"\n")
        elif kind == protocol.EXITED:
            self._status = payload[0]
            self._machine.send(protocol.POWER_OFF)

    def _emulator_status(self, field: str) -> str:
        status = Path(f"/proc/{self._emulator.pid}/status").read_text()
        return status.partition(f"\n{field}:")[2].split()[0]

    def _kill_emulator(self) -> int:
        """QEMU 11.1 aborts if the emulator dies with a request unread, so it is held meanwhile."""
        qemu = self._machine.qemu
        qemu.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, qemu.pid, os.WSTOPPED)
        while self._emulator_status("State") == "R":
            time.sleep(_POLL_SECONDS)
        self._emulator.kill()
        self.killed_emulator = True
        status = self._emulator.wait()
        qemu.send_signal(signal.SIGCONT)
        return status

    def _answer(self, request: list[str]) -> int:
        match request:
            case ["milliseconds"]:
                return time.monotonic_ns() // 10**6
            case ["expect-reboot"]:
                self._boots_expected += 1
                return self._emulator.pid
            case ["emulator-pid"]:
                return self._emulator.pid if self._emulator.poll() is None else 0
            case ["kill-emulator"]:
                return self._kill_emulator()
            case ["cap-emulator", mebibytes]:
                # This counts the heap and the stacks, and not the guest's memory, which is shared.
                cap = int(mebibytes) << 20
                resource.prlimit(self._emulator.pid, resource.RLIMIT_DATA, (cap, cap))
                return resource.prlimit(self._emulator.pid, resource.RLIMIT_DATA)[0] >> 20
            case ["emulator-kibibytes"]:
                return int(self._emulator_status("RssAnon"))
        raise SetupError(f"the guest made an unknown request: {request}")


def main(argv: list[str]) -> int:
    """Returns the exit status, as rdma-vm would."""
    options = parse(argv)
    parts = ensure_parts(options)
    with workspace.create() as space, contextlib.ExitStack() as stack:
        (role,) = vm.roles(options, space)
        machine = Machine(stack, space, parts, options, dataclasses.replace(role, may_reboot=True))
        rig = _Rig(machine)
        try:
            with backlog.bounded([machine]), time_limit(options.timeout, "the run"):
                status = rig.run()
        except TimedOutError as timeout:
            say(f"{timeout}; the guest's blocked tasks are in {machine.console_log}")
            machine.log_tasks()
            status = vm.TIMED_OUT
        problems = [None if rig.killed_emulator else machine.crash()]
        stack.close()
        problems.append(report.describe(parts, role.name, machine.console_log))
        if status is None:
            problems.append(f"the guest stopped early; the log is {machine.console_log}")
        for problem in filter(None, problems):
            say(problem)
        return FAILED if status is None or any(problems) else status
