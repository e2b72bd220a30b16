# SPDX-License-Identifier: GPL-2.0
"""The runner's command line and report."""

import argparse
import contextlib
import fnmatch
import os
import textwrap
import time
from collections import Counter

from . import guest, results, suite
from .results import Case, Status
from .suites import SUITES

_LINES_PER_FAILURE = 40


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description="Run the linters and the tests.")
    parser.add_argument("patterns", nargs="*", metavar="SUITE", help="a name or a shell pattern")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases with TEXT in their name")
    parser.add_argument("-j", type=int, metavar="N", help="suites at once (default: the CPUs)")
    parser.add_argument("-v", action="store_true", help="name every case")
    parser.add_argument("--list", action="store_true", help="name the suites, and run nothing")
    options = parser.parse_args(argv)
    if options.j is None:
        options.j = len(os.sched_getaffinity(0))
    if options.j < 1:
        parser.error("-j must be at least 1")
    names = [each.name for each in SUITES]
    for pattern in options.patterns:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no suite matches '{pattern}'; there are: {' '.join(names)}")
    return options


def _tally(cases: list[Case]) -> str:
    counts = Counter(case.status for case in cases)
    return ", ".join(f"{counts[status]} {status.value}" for status in Status)


def _report(run: suite.Run, cases: list[Case], verbose: bool) -> None:
    print(f"{run.suite.name}: {_tally(cases)} in {time.monotonic() - run.started:.0f} s")
    for case in cases:
        if case.status is Status.FAILED:
            detail = "\n".join(case.detail.splitlines()[-_LINES_PER_FAILURE:])
            print(f"  FAILED {case.name}\n{textwrap.indent(detail, '    ')}")
        elif case.status is Status.SKIPPED:
            print(f"  skipped {case.name}: {case.detail}")
        elif verbose:
            print(f"  passed {case.name}")
    if results.failures(cases):
        print(f"  The log is {run.log}")
    print(end="", flush=True)


def main(argv: list[str]) -> int:
    """Runs the suites that `argv` selects. Returns 0 if some case passed and none failed."""
    options = _parse(argv)
    patterns = options.patterns or ["*"]
    chosen = [each for each in SUITES if any(fnmatch.fnmatch(each.name, p) for p in patterns)]
    if options.list:
        print("\n".join(each.name for each in chosen))
        return 0
    if kernels := {each.kernel for each in chosen if each.kernel}:
        guest.prepare(kernels)

    total: list[Case] = []
    with contextlib.closing(suite.run_all(chosen, options.k, options.j)) as runs:
        for run in runs:
            cases = run.cases
            if not cases and not options.k:
                cases = [results.failure("(empty)", "no case ran")]
            _report(run, cases, options.v)
            total += [case.under(run.suite.name) for case in cases]

    failed = results.failures(total)
    for case in failed:
        print(f"FAILED {case.name}")
    print(_tally(total))
    return int(bool(failed) or not any(case.status is Status.PASSED for case in total))
