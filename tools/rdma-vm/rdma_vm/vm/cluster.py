# SPDX-License-Identifier: GPL-2.0
"""Guests on one link, from their boot to the verdict on their logs."""

import contextlib
import dataclasses
import math
import os
import secrets
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import TracebackType
from typing import Self, Unpack

from rdma_vm.arguments import MAX_SEED, Keywords, from_keywords
from rdma_vm.errors import GuestError, HangError, MisuseError
from rdma_vm.messages import say
from rdma_vm.options import Options
from rdma_vm.provision.parts import Parts, ensure_parts

from . import account, workspace
from .agent import Agent
from .explanations import Explanations
from .findings import Finding, Findings
from .guest import Booted, Guest
from .machine import Machine
from .role import roles
from .verdict import Verdict
from .watch import Watch

_POLL_SECONDS = 0.2
# Far above what booting or powering off takes on a busy host: only a hang gets there.
_HANG_SECONDS = 120
_HANG_SECONDS_UNDER_KASAN = 600


class Cluster:
    """Guests that run within a `with` statement, which may be entered again.

    The keywords are rdma-vm's options, and a bad one raises ValueError. Leaving the statement
    powers the guests off, and raises GuestError if `check` would.
    """

    def __init__(self, parsed: Options | None = None, /, **keywords: Unpack[Keywords]) -> None:
        self._options = parsed or from_keywords(keywords)
        self._guests = [Guest(role, self._options) for role in roles(self._options)]
        self._stack = contextlib.ExitStack()
        self._watch = Watch(self._check_guests)
        self._running: list[tuple[Machine, Agent, Verdict]] = []
        self._problems: list[str] = []
        self._judging = threading.Lock()
        self._findings, self._explanations = Findings(), Explanations([])
        self._reading = threading.RLock()
        self._hang_seconds: float | None = None
        #: The directory of the logs, which stays. It is known once the guests begin to boot.
        self.logs: Path | None = None

    def __iter__(self) -> Iterator[Guest]:
        return iter(self._guests)

    def __len__(self) -> int:
        return len(self._guests)

    def __getitem__(self, index: int) -> Guest:
        return self._guests[index]

    def __enter__(self) -> Self:
        """Builds whatever is missing or stale, boots the guests, and waits until all are ready."""
        if self._running:
            raise GuestError("this cluster is running already")
        parts, options = ensure_parts(self._options), self._options
        least = _HANG_SECONDS_UNDER_KASAN if parts.kernel.has("KASAN") else _HANG_SECONDS
        least *= math.ceil(len(self) / len(os.sched_getaffinity(0)))
        self._hang_seconds = None if options.gdb else max(least, options.timeout or 0)
        self._watch, self._problems = Watch(self._check_guests), []
        try:
            self._launch(parts)
            self._await_boot()
            if parts.modules.own:
                self._tell_of_probes()
        except BaseException:
            self._kill()
            raise
        return self

    def _launch(self, parts: Parts) -> None:
        """Children die with the thread that started them, so one is kept for the whole run."""
        options, stack = self._options, self._stack
        space = stack.enter_context(workspace.create(options.logs))
        self.logs = space.logs
        self._findings = Findings(space.logs / "findings.jsonl" if options.sanitize else None)
        self._explanations = Explanations(roles(options))
        if options.sanitize:
            seed = (
                secrets.randbelow(MAX_SEED)
                if options.sanitize_seed is None
                else options.sanitize_seed
            )
            options = dataclasses.replace(options, sanitize_seed=seed)
            say(f"sanitizing with --sanitize-seed {seed}")
        if options.pcap and options.guests > 2:
            options.pcap.write_bytes(b"")
        thread = stack.enter_context(ThreadPoolExecutor(1, "rdma-vm"))
        children = stack.enter_context(contextlib.ExitStack())
        for guest in self:
            started: Future[Machine]
            started = thread.submit(Machine, children, space, parts, options, guest._role)
            # After an interruption, the children are all known before they are ended.
            stack.callback(started.exception)
            machine = started.result()
            agent = Agent(guest.name, machine.line, self._watch)
            self._running.append((machine, agent, Verdict(machine, parts)))
            directory = account.directory(options)
            guest._state = Booted(machine, agent, parts.shell, directory, self._await_boot)

        done = threading.Event()
        watchdog = threading.Thread(target=self._watch_programs, args=[done], daemon=True)
        watchdog.start()
        stack.callback(watchdog.join)
        stack.callback(done.set)

    def _watch_programs(self, done: threading.Event) -> None:
        while not done.wait(_POLL_SECONDS):
            for machine, _, _ in self._running:
                if machine.crash():
                    self._watch.lose(machine.role.name)

    def _await(self, what: str, done: Callable[[Agent], bool]) -> None:
        agents = [agent for _, agent, _ in self._running]
        if not self._watch.wait(lambda: all(map(done, agents)), self._hang_seconds):
            messages = [f"{what} timed out after {self._hang_seconds:g} s", *self.halt()]
            problems = self._find_problems()
            raise (GuestError if problems else HangError)(*messages, *problems)

    def _await_boot(self) -> None:
        self._await("booting", lambda agent: agent.ready)

    def _tell_of_probes(self) -> None:
        """They fail nothing, as the command may be there to look at the failure."""
        for guest, (_, _, verdict) in zip(self, self._running, strict=True):
            guest._flush_console()
            for probe in verdict.unbound_devices():
                say(probe)

    def _find_problems(self) -> list[str]:
        # Every thread that was waiting comes here when a guest is lost.
        with self._judging:
            self._note_problems()
        return self._problems

    def _note_problems(self) -> None:
        lost, cause = self._watch.loss or ("", "")
        for machine, agent, verdict in self._running:
            if agent.stopped or (machine.role.name == lost and not (cause or machine.crash())):
                machine.await_end()
            for request in verdict.unsupported_requests(self._options):
                say(request)
            found = [machine.crash(), verdict.kernel_report()]
            found += [verdict.refused_module()] if machine.role.name == lost else []
            found += [verdict.dma_fault()] if self._options.iommu else []
            self._problems += [it for it in found if it and it not in self._problems]
        for machine, _, verdict in self._running:
            if machine.role.name == lost and not self._problems:
                self._problems.append(verdict.early_stop(cause))

    def _read_journals(self) -> None:
        """The emulators end with their guests, which also have the files that stacks name."""
        with self._reading:
            for guest, (machine, agent, _) in zip(self, self._running, strict=False):
                if agent.stopping or self._watch.loss:
                    continue
                entries = machine.take_journal()
                for mishap in (it for it in entries if "rule" not in it):
                    self._explanations.add(machine.role, mishap)
                findings = [it for it in entries if "rule" in it]
                self._findings.add(machine.role, findings, guest._output_of)

    def _check_guests(self) -> None:
        for guest, (_, agent, _) in zip(self, self._running, strict=False):
            if agent.ready and not (agent.stopping or self._watch.loss):
                guest._flush_console()
        if problems := self._find_problems():
            raise GuestError(*problems)

    def check(self) -> None:
        """Raises GuestError if a kernel has reported a problem, or a guest or its device failed.

        Otherwise it raises MisuseError if there are `findings`.
        """
        self._check_guests()
        if findings := self.findings():
            raise MisuseError(*map(str, findings))

    def findings(self) -> list[Finding]:
        """Returns the faults that the sanitizer has found since the last call, or `check`."""
        self._read_journals()
        return self._findings.take()

    def explanations(self) -> list[str]:
        """Says why the first few requests since the last call have failed, or were dropped."""
        with contextlib.suppress(GuestError):
            self._read_journals()
        return self._explanations.take()

    def rdma_packets(self) -> int:
        """Returns how many RoCE and EFA packets have passed between the guests."""
        linked = (machine for machine, _, _ in self._running if machine.emulator)
        return sum(int(machine.ask_emulator("received")[0]) for machine in linked)

    def halt(self) -> list[str]:
        """For a hang: has each kernel log its tasks and stop. Returns lines that name the logs."""
        with contextlib.suppress(GuestError):
            self._read_journals()
        with self._watch.change():
            self._watch.halted = True
        for _, agent, _ in self._running:
            agent.stopping = True
        machines = [machine for machine, _, _ in self._running]
        with ThreadPoolExecutor(len(self)) as threads:
            list(threads.map(Machine.log_tasks, machines))
        return [f"{it.role.title}'s blocked tasks are in {it.console_log}" for it in machines]

    def _power_off(self) -> None:
        counted = all(machine.emulator for machine, _, _ in self._running)
        # An emulator that has just died is explained later, and better.
        with contextlib.suppress(GuestError):
            self._read_journals()
            if len(self) > 1 and counted and not self.rdma_packets():
                say("no RoCE or EFA packet passed between the guests, so neither was tested")
        for _, agent, _ in self._running:
            agent.power_off()
        self._await("powering off", lambda agent: agent.stopped)

    def _kill(self) -> None:
        for _, agent, _ in self._running:
            agent.stopping = True
        self._stack.close()
        for _, agent, _ in self._running:
            agent.abandon_processes()
        self._running = []
        for guest in self:
            guest._state = None

    def __exit__(
        self, _kind: object, error: BaseException | None, _traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                if not (self._watch.halted or self._watch.loss):
                    self._power_off()
                self.check()
            elif isinstance(error, Exception):
                hung = self.halt() if isinstance(error, subprocess.TimeoutExpired) else []
                findings = []
                with contextlib.suppress(GuestError):
                    self._check_guests()
                    findings = [str(it) for it in self.findings()]
                for note in (*hung, *self._problems, *findings, *self.explanations()):
                    if note not in error.args:
                        error.add_note(note)
                error.add_note(f"The guests' logs are in {self.logs}")
        finally:
            self._kill()
