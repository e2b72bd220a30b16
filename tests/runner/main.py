# SPDX-License-Identifier: GPL-2.0
"""The runner's command line and report."""

import argparse
import contextlib
import fnmatch
import os
import textwrap
import time
from collections import Counter

from . import dist, guest, results, soak, suite, suites
from .results import Case, Status

_LINES_PER_FAILURE = 40


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description="Run the linters and the tests.")
    parser.add_argument("patterns", nargs="*", metavar="SUITE", help="a name or a shell pattern")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases with TEXT in their name")
    parser.add_argument(
        "-j", type=int, metavar="N", help="suites at once (default: the CPUs, or 1 with --soak)"
    )
    parser.add_argument("-v", action="store_true", help="name every case")
    parser.add_argument("--list", action="store_true", help="name the suites, and run nothing")
    other = parser.add_mutually_exclusive_group().add_argument
    other("--soak", action="store_true", help="the long runs, in place of the tests")
    other("--dist", action="store_true", help="the checks of installing, in place of the tests")
    options = parser.parse_args(argv)
    options.suites = soak.SUITES if options.soak else dist.SUITES if options.dist else suites.SUITES
    if options.j is None:
        # The long runs hold the product to limits on the wall clock.
        options.j = 1 if options.soak else len(os.sched_getaffinity(0))
    if options.j < 1:
        parser.error("-j must be at least 1")
    names = [each.name for each in options.suites]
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
    if (figures := run.log.with_name("figures")).exists():
        print(textwrap.indent(figures.read_text(errors="replace"), "  "), end="")
    if results.failures(cases):
        print(f"  The log is {run.log}")
    print(end="", flush=True)


def main(argv: list[str]) -> int:
    """Runs the suites that `argv` selects. Returns 0 if some case passed and none failed."""
    options = _parse(argv)
    patterns = options.patterns or ["*"]
    chosen = [s for s in options.suites if any(fnmatch.fnmatch(s.name, p) for p in patterns)]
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
