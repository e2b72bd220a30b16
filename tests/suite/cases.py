# SPDX-License-Identifier: GPL-2.0
"""One run of a suite whose cases are known only once it has run."""

import contextlib
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from rdma_vm.provision import checkout
from rdma_vm.provision.checkout import in_sandbox

from . import results
from .boot import Boot
from .results import Case, Status

IN_ROOT = "scripts/in-root"

_LINES_PER_FAILURE = 40


class Cases:
    """`directory` begins empty. Only the cases with `only` in their name are wanted."""

    def __init__(self, suite: str, only: str, subtests: Any) -> None:
        self.directory = checkout.BUILD / "tests" / suite
        self.only, self._subtests = only, subtests
        self._reported = self._failed = 0
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)

    def check(self, name: str, case: Callable[[], object]) -> None:
        """Runs one case, which fails by raising."""
        if self.only in name:
            self._reported += 1
            self._failed += 1
            with self._subtests.test(name):
                case()
                self._failed -= 1

    def report(self, cases: list[Case]) -> None:
        """Takes cases that have run. A failure counts even if it was not asked for."""
        for case in cases:
            failed = case.status is Status.FAILED
            if not (failed or self.only in case.name):
                continue
            self._reported += 1
            self._failed += failed
            with self._subtests.test(case.name):
                if failed:
                    lines = case.detail.splitlines()[-_LINES_PER_FAILURE:]
                    pytest.fail("\n".join(lines), pytrace=False)
                if case.status is Status.SKIPPED:
                    pytest.skip(f"{case.name}: {case.detail}")

    def finish(self) -> None:
        """Ends the suite, which fails if it ran nothing."""
        with contextlib.suppress(FileNotFoundError):
            print((self.directory / "figures").read_text(errors="replace"), end="")
        if self.only and not self._reported:
            pytest.skip(f"no case has '{self.only}' in its name")
        if self._failed or not self._reported:
            tally = f"{self._failed} of {self._reported} cases failed"
            pytest.fail(f"{tally}; the logs are in {self.directory}", pytrace=False)

    def run(self, *argv: str) -> results.Ended:
        """Runs a command at the top of the checkout, with its output in the suite's log."""
        with (self.directory / "log").open("a+", errors="replace") as log:
            start = log.tell()
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            status = subprocess.run(argv, cwd=checkout.TOP, check=False, **streams).returncode
            log.seek(start)
            return results.Ended(status, log.read())

    def run_tap(self, *argv: str) -> None:
        """Reports the cases of a command that prints TAP."""
        ended = self.run(*argv)
        self.report(ended.explain(results.from_tap(ended.output)))

    def run_pytest_in_root(self, path: str) -> None:
        """Reports tests that need the root's libraries. RESULTS names our directory for them."""
        report = self.directory / "pytest.xml"
        env = [f"RESULTS={in_sandbox(self.directory)}", "PYTHONPATH=tools/rdma-vm:tests/rdma-core"]
        options = [f"--confcutdir=tests/{Path(path).parts[0]}", f"--junitxml={in_sandbox(report)}"]
        ended = self.run(IN_ROOT, "--linux", "env", *env, "pytest", *options, f"tests/{path}")
        self.report(ended.explain(results.from_junit(report) if report.exists() else []))


def each(*boots: Boot) -> pytest.MarkDecorator:
    """Gives a test the argument `boot`, and makes it a suite for each of `boots`."""
    named = [pytest.param(it, id=it.name, marks=pytest.mark.suite(it.name)) for it in boots]
    return pytest.mark.parametrize("boot", named)
