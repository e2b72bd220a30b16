# SPDX-License-Identifier: GPL-2.0
"""Cases, and the formats that report them."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree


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


def failures(cases: list[Case]) -> list[Case]:
    """Returns those of `cases` that failed."""
    return [case for case in cases if case.status is Status.FAILED]
