# SPDX-License-Identifier: GPL-2.0
"""scripts/rdma-vm: builds what a run needs, boots its guests and judges how it ended."""

import contextlib
import os
import signal
from pathlib import Path

from . import checkout, kernel, modules, report, root, workspace
from .entry import FAILED, say
from .errors import SetupError
from .initramfs import Job
from .machine import Machine, Parts, Role
from .options import Options, parse
from .session import GuestLostError, Session, TimedOutError

TIMED_OUT = 124

_ENVIRONMENT = ("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "USER=root")
_INIT_SAYS = "rdma-vm: "


def _modules(tree: Path, linux: kernel.Kernel, options: Options) -> Path:
    if options.emulated and options.driver != "c":
        return modules.ensure(tree, linux)
    # The stock drivers are what ours is compared with, so they boot even when ours is broken.
    if modules.directory(linux).exists():
        try:
            return modules.ensure(tree, linux)
        except SetupError:
            say(f"going on without the checkout's modules; see {modules.directory(linux)}/log")
    return modules.stock(tree, linux)


def ensure_parts(options: Options) -> Parts:
    """Builds whatever the run needs that is missing or stale."""
    tree = root.ensure()
    linux = kernel.ensure(tree, options.kernel)
    emulator = checkout.emulator(tree) if options.emulated else None
    return Parts(tree, linux, _modules(tree, linux, options), emulator)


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
    if not options.peer:
        tap = options.tap and f"tap:{options.tap}"
        return [Role("guest", options.device, options.node, job, tap, options.pcap)]
    link = space.scratch("link")
    peer_job = _job(options, ["bash", "-c", "--", options.peer_run or ""])
    return [
        Role("guest", options.device, 1, job, f"listen:{link}", options.pcap),
        Role("peer", options.peer, 2, peer_job, f"connect:{link}"),
    ]


def _last_words(machine: Machine) -> str:
    """Returns what the guest's init last complained of or waited for."""
    _, found, rest = machine.console_log.read_text(errors="replace").rpartition(_INIT_SAYS)
    return f" ({rest.splitlines()[0]})" if found and rest else ""


def _supervise(session: Session) -> tuple[int, Machine | None]:
    """Returns the exit status so far, and the guest that stopped early if one did."""
    try:
        return session.run(), None
    except BrokenPipeError:
        return 128 + signal.SIGPIPE, None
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
        status, lost = _supervise(session)
        problems = [machine.crash() for machine in session.machines]
        stack.close()
        with contextlib.suppress(BrokenPipeError):
            session.show_trace()
        problems += [
            report.describe(parts.root, parts.kernel, machine.name, machine.console_log)
            for machine in session.machines
        ]
        problems += [machine.dma_fault() for machine in session.machines if options.iommu]
        if lost and not any(problems):
            why = _last_words(lost)
            problems.append(f"the {lost.name} stopped early{why}; the log is {lost.console_log}")
        for problem in filter(None, problems):
            say(problem)
        return FAILED if any(problems) else status
