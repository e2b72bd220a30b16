# SPDX-License-Identifier: GPL-2.0
"""Cases, and the formats that report them."""

import enum
import importlib
import io
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rdma_vm import process
from rdma_vm.provision import source

_LINES_OF_CONTEXT = 30


class Status(enum.Enum):
    """How a case ended."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Case:
    """One result. `detail` says why it failed or was skipped."""

    name: str
    status: Status
    detail: str = ""

    def under(self, prefix: str) -> "Case":
        """Returns the case as part of the group `prefix`."""
        return replace(self, name=f"{prefix}/{self.name}")


def failure(name: str, detail: str) -> Case:
    """Returns a failed case."""
    return Case(name, Status.FAILED, detail)


_TAP_RESULT = re.compile(r"(not )?ok\b *\d* *(?:- )?(.*?)(?: +# *(SKIP)?(.*))?")
_TAP_PLAN = re.compile(r"1\.\.(\d+)")


def from_tap(text: str) -> list[Case]:
    """Reads flat TAP. Output that stops short of its plan, or has none, adds a failure."""
    cases = []
    notes: list[str] = []
    planned = None
    for line in text.splitlines():
        if result := _TAP_RESULT.fullmatch(line):
            failed, name, skipped, comment = result.groups()
            if failed:
                cases.append(failure(name, "\n".join(notes)))
            elif skipped:
                cases.append(Case(name, Status.SKIPPED, comment.strip()))
            else:
                cases.append(Case(name, Status.PASSED))
            notes = []
        elif plan := _TAP_PLAN.fullmatch(line):
            planned = int(plan[1])
        elif line.startswith("Bail out!"):
            return [*cases, failure("(incomplete)", "\n".join([*notes, line]))]
        elif not line.startswith("TAP version"):
            notes.append(line.removeprefix("# "))
    if planned != len(cases):
        notes.append(f"{len(cases)} results for a plan of {planned}")
        cases.append(failure("(incomplete)", "\n".join(notes)))
    return cases


def from_junit(path: Path) -> list[Case]:
    """Reads pytest's report."""
    cases = []
    for element in ElementTree.parse(path).iter("testcase"):
        name = f"{element.get('classname', '').rpartition('.')[2]}/{element.get('name')}"
        if problems := [*element.iter("failure"), *element.iter("error")]:
            cases.append(failure(name, problems[0].text or ""))
        elif skips := list(element.iter("skipped")):
            cases.append(Case(name, Status.SKIPPED, skips[0].get("message", "")))
        else:
            cases.append(Case(name, Status.PASSED))
    return cases


_CARGO_RESULT = re.compile(r"^test (.+) \.\.\. (ok|FAILED|ignored)(?:, (.*))?$", re.MULTILINE)
_CARGO_STATUS = {"ok": Status.PASSED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}


def from_cargo(text: str) -> list[Case]:
    """Reads the output of `cargo test`."""
    return [Case(name, _CARGO_STATUS[word], why) for name, word, why in _CARGO_RESULT.findall(text)]


def _kunit_cases(test: Any) -> Iterator[Case]:
    for child in test.subtests:
        if child.subtests:
            yield from (case.under(child.name) for case in _kunit_cases(child))
        elif child.status.name == "SUCCESS":
            yield Case(child.name, Status.PASSED)
        elif child.status.name == "SKIPPED":
            yield Case(child.name, Status.SKIPPED, child.skip_reason)
        else:
            # The parser gives the first case's messages to its parent.
            log = [*(test.log if child is test.subtests[0] else []), *child.log, child.status.name]
            yield failure(child.name or "(unnamed)", "\n".join(log))


def from_kunit(test: Any) -> list[Case]:
    """Reads the tree that the kernel's kunit_parser makes of KTAP."""
    cases = list(_kunit_cases(test))
    if (test.counts.errors or not test.ok_status()) and not failures(cases):
        cases.append(failure("(incomplete)", f"the KTAP parser says {test.status.name}"))
    return cases


def _from_ktap(text: str) -> list[Case]:
    tools = str(source.ensure().tree / "tools/testing/kunit")
    if tools not in sys.path:
        sys.path.append(tools)
    silent = importlib.import_module("kunit_printer").Printer(output=io.StringIO())
    parser = importlib.import_module("kunit_parser")
    return from_kunit(parser.parse_run_tests(text.splitlines(), silent))


def in_files(directory: Path, only: str) -> list[Case]:
    """Reads the TAP and KTAP files that a guest left. Unless `only` picks, none may be empty."""
    cases = []
    for file in sorted(directory.glob("*.*tap")):
        read = _from_ktap if file.suffix == ".ktap" else from_tap
        found = read(file.read_text(errors="replace"))
        if not found and not only:
            found = [failure("(empty)", "no case ran")]
        cases += [case.under(file.stem.replace(",", "/")) for case in found]
    return cases


def failures(cases: list[Case]) -> list[Case]:
    """Returns those of `cases` that failed."""
    return [case for case in cases if case.status is Status.FAILED]


@dataclass(frozen=True)
class Ended:
    """A command that has ended."""

    status: int
    output: str

    def explain(self, cases: list[Case]) -> list[Case]:
        """Returns `cases`, and a failure for an exit status that they do not account for."""
        if self.status == 0 or (self.status in (1, 101) and failures(cases)):
            return cases
        lines = [*self.output.splitlines()[-_LINES_OF_CONTEXT:], process.describe_end(self.status)]
        return [*cases, failure("(exit)", "\n".join(lines))]
