# SPDX-License-Identifier: GPL-2.0
"""rdma-vm: builds what a run needs, boots its guests and judges how it ended."""

import contextlib
import os
import signal
from pathlib import Path

from rdma_vm.errors import OutputError
from rdma_vm.messages import say
from rdma_vm.options import Options, parse
from rdma_vm.provision.kernel import Kernel
from rdma_vm.provision.parts import ensure_parts
from rdma_vm.vm import backlog, report, workspace
from rdma_vm.vm.initramfs import Job
from rdma_vm.vm.machine import Machine, Role

from .entry import FAILED
from .session import GuestLostError, Session, TimedOutError

TIMED_OUT = 124

_ENVIRONMENT = ("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "USER=root")
_INIT_SAYS = "rdma-vm: "


def _job(options: Options, argv: list[str]) -> Job:
    cwd = Path("/root")
    with contextlib.suppress(FileNotFoundError):
        if any(Path.cwd().is_relative_to(share.path) for share in options.shares):
            cwd = Path.cwd()
    env = [*_ENVIRONMENT, "LANG=C.UTF-8", f"TERM={os.environ.get('TERM', 'dumb')}", *options.env]
    return Job(argv, env, cwd)


def roles(options: Options, space: workspace.Workspace) -> list[Role]:
    """Returns the role of the guest, and that of its peer if it has one."""
    job = _job(options, options.command or ["bash"])
    tap = options.tap and f"tap:{options.tap}"
    link = space.scratch("link")
    uplink = f"listen:{link}" if options.peer else tap
    guest = Role(
        "guest", options.device, options.node, job, uplink, options.pcap, debugged=options.gdb
    )
    if not options.peer:
        return [guest]
    peer_job = _job(options, ["bash", "-c", "--", options.peer_run or ""])
    return [guest, Role("peer", options.peer, 2, peer_job, f"connect:{link}")]


def _last_words(machine: Machine) -> str:
    """Returns what the guest's init last complained of or waited for."""
    _, found, rest = machine.console_log.read_text(errors="replace").rpartition(_INIT_SAYS)
    return f" ({rest.splitlines()[0]})" if found and rest else ""


def _supervise(session: Session, kernel: Kernel) -> tuple[int, Machine | None]:
    """Returns the exit status so far, and the guest that stopped early if one did."""
    try:
        with backlog.bounded(session.machines):
            return session.run(kernel), None
    except BrokenPipeError:
        return 128 + signal.SIGPIPE, None
    except OutputError as error:
        say(str(error))
        return FAILED, None
    except GuestLostError as lost:
        return FAILED, lost.machine
    except TimedOutError as timeout:
        say(str(timeout))
        for machine in session.machines:
            machine.log_tasks()
            say(f"the {machine.name}'s blocked tasks are in {machine.console_log}")
        return TIMED_OUT, None


def main(argv: list[str]) -> int:
    """Returns the exit status."""
    options = parse(argv)
    parts = ensure_parts(options)
    with workspace.create() as space, contextlib.ExitStack() as stack:
        guest, *peer = (Machine(stack, space, parts, options, r) for r in roles(options, space))
        session = Session(options, guest, peer[0] if peer else None, space.logs)
        status, lost = _supervise(session, parts.kernel)
        if failure := session.peer_failure():
            say(failure)
        problems = [machine.crash() for machine in session.machines]
        stack.close()
        with contextlib.suppress(BrokenPipeError, OutputError):
            session.show_trace()
        for machine in session.machines:
            for request in machine.unsupported_requests():
                say(request)
        problems += [
            report.describe(parts, machine.name, machine.console_log)
            for machine in session.machines
        ]
        problems += [machine.dma_fault() for machine in session.machines if options.iommu]
        if lost and not any(problems):
            why = _last_words(lost)
            problems.append(f"the {lost.name} stopped early{why}; the log is {lost.console_log}")
        for problem in filter(None, problems):
            say(problem)
        return FAILED if any(problems) else status
