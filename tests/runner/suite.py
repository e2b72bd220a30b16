# SPDX-License-Identifier: GPL-2.0
"""What a suite is, and how several run at once."""

import contextlib
import os
import shlex
import shutil
import signal
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rdma_vm import process
from rdma_vm.provision import checkout

from .results import Case, failure, failures

LOGS = checkout.BUILD / "tests"
_LINES_OF_CONTEXT = 30


@dataclass(frozen=True)
class Ended:
    """A command that has ended."""

    status: int
    output: str

    def explain(self, cases: list[Case], wanted: int = 0) -> list[Case]:
        """Returns `cases`, and a failure for an exit status that they do not account for."""
        if self.status == wanted or (self.status in (1, 101) and failures(cases)):
            return cases
        lines = [*self.output.splitlines()[-_LINES_OF_CONTEXT:], process.describe_end(self.status)]
        return [*cases, failure("(exit)", "\n".join(lines))]


@dataclass(frozen=True)
class Context:
    """One run of a suite: its empty directory, and text that the wanted cases' names contain."""

    directory: Path
    only: str


# Yields commands, is told how each ended, and returns its cases.
Steps = Generator[Sequence[str], Ended, list[Case]]


@dataclass(frozen=True)
class Suite:
    """Cases that run together. `kernel` names the kernel whose modules they need built."""

    name: str
    steps: Callable[[Context], Steps]
    kernel: str | None = None


@dataclass
class Run:
    """A suite in progress, or finished."""

    suite: Suite
    steps: Steps
    log: Path
    cases: list[Case] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)
    _child: process.Child | None = None
    _cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _offset: int = 0

    def advance(self) -> bool:
        """Starts the next command if the last has ended. Returns whether one is running."""
        if self._child and self._child.poll() is None:
            return True
        self.stop()
        try:
            if self._child:
                output = self.log.read_bytes()[self._offset :].decode(errors="replace")
                argv = self.steps.send(Ended(self._child.returncode, output))
            else:
                argv = next(self.steps)
        except StopIteration as end:
            self.cases = end.value
            return False
        log = self._cleanup.enter_context(self.log.open("ab", buffering=0))
        log.write(os.fsencode(f"$ {shlex.join(argv)}\n"))
        self._offset = log.tell()
        self._child = self._cleanup.enter_context(
            process.child(argv, log, cwd=checkout.TOP, stop=signal.SIGTERM)
        )
        return True

    def stop(self) -> None:
        """Ends the running command, if there is one."""
        self._cleanup.close()


def _start(suite: Suite, only: str) -> Run:
    directory = LOGS / suite.name
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return Run(suite, suite.steps(Context(directory, only)), directory / "log")


def run_all(suites: Iterable[Suite], only: str, jobs: int) -> Generator[Run, None, None]:
    """Runs `suites`, `jobs` at a time, and yields each as it finishes."""
    waiting = list(suites)
    running: list[Run] = []
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                running.append(_start(waiting.pop(0), only))
            finished = [run for run in running if not run.advance()]
            for run in finished:
                running.remove(run)
                yield run
            if not finished:
                # Sleeps until a child ends, and leaves its status to be collected.
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    finally:
        for run in running:
            run.stop()
