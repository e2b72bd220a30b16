# SPDX-License-Identifier: GPL-2.0
"""The benchmarks' command line, and the order of turns."""

import argparse
import contextlib
import fnmatch
import json
import sys

from rdma_vm.errors import SetupError

from . import host, plot, report, sides
from .report import Result, Series
from .rows import ROWS
from .sides import OUTPUT, Figures, Running, Side
from .work import OnHost, Row, Work

_ROUNDS = 5

Samples = dict[Side | OnHost, list[Figures]]


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description="Measure us beside the peers.")
    parser.add_argument("patterns", nargs="*", metavar="ROW", help="a name or a shell pattern")
    parser.add_argument(
        "--rounds", type=int, default=_ROUNDS, metavar="N", help=f"default {_ROUNDS}"
    )
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    options = parser.parse_args(argv)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    names = [row.name for row in ROWS]
    for pattern in options.patterns:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no row matches '{pattern}'; there are: {' '.join(names)}")
    return options


def _take_turns(work: Work, guests: dict[Side, Running], rounds: int) -> Samples:
    """Lets each side measure once in each round, so that a slow spell of the host hits all."""

    def measure(side: Side | OnHost) -> Figures:
        if isinstance(side, OnHost):
            return side.measure()
        if isinstance(work.measure, str):
            return guests[side].run(work.measure.format(side=side))
        return work.measure(guests[side])

    involved = [guests[side] for side in work.sides if isinstance(side, Side)]
    samples: Samples = {side: [] for side in work.sides}
    for each in involved:
        each.run(work.start)
    for _ in range(rounds):
        for side in work.sides:
            samples[side].append(measure(side))
    for each in involved:
        each.run(work.finish)
    return samples


def _result(row: Row, samples: Samples) -> Result:
    def series(side: Side | OnHost) -> Series:
        if any(row.figure not in figures for figures in samples[side]):
            raise SetupError(f"{side.name} gave no figure for {row.name}; see {OUTPUT}/*/log")
        values = [each[row.figure] / row.unit.size for each in samples[side]]
        return Series(row.work.label(side), row.work.differences(side), values)

    peer = row.work.peer
    return Result(row, [series(side) for side in row.work.ours], series(peer) if peer else None)


def _measure(rows: list[Row], rounds: int) -> list[Result]:
    """Boots each guest for the first work that needs it, and powers it off after the last."""
    waiting = list(dict.fromkeys(row.work for row in rows))
    guests: dict[Side, Running] = {}
    lifetimes: dict[Side, contextlib.ExitStack] = {}
    results = []
    with contextlib.ExitStack() as everything:
        while waiting:
            work = waiting.pop(0)
            served = [row for row in rows if row.work == work]
            print("measuring", *(row.name for row in served), file=sys.stderr, flush=True)
            for side in work.sides:
                if isinstance(side, Side) and side not in guests:
                    lifetimes[side] = everything.enter_context(contextlib.ExitStack())
                    guests[side] = lifetimes[side].enter_context(sides.boot(side))
            samples = _take_turns(work, guests, rounds)
            results += [_result(row, samples) for row in served]
            for side in lifetimes.keys() - {side for later in waiting for side in later.sides}:
                lifetimes.pop(side).close()
    return results


def main(argv: list[str]) -> int:
    """Measures the rows that `argv` selects. Damaged data is a failure; a missed target is not."""
    options = _parse(argv)
    patterns = options.patterns or ["*"]
    rows = [row for row in ROWS if any(fnmatch.fnmatch(row.name, p) for p in patterns)]
    if options.list:
        print("\n".join(row.name for row in rows))
        return 0
    conditions = {"host": host.description(), "compilers": host.compiler_settings()}
    results = _measure(rows, options.rounds)

    everything = {**conditions, "rows": [report.as_json(result) for result in results]}
    (OUTPUT / "results.json").write_text(json.dumps(everything, indent=1) + "\n")
    (OUTPUT / "results.svg").write_text(plot.svg(results))
    table = report.table(results)
    (OUTPUT / "results.rst").write_text(table)
    print(table, end="")
    print(f"The samples, this table and a plot are {OUTPUT}/results.json, .rst and .svg.")
    return 0
