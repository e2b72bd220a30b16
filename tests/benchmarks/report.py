# SPDX-License-Identifier: GPL-2.0
"""Samples, summed up as a table and as JSON."""

import statistics
from dataclasses import dataclass

from .work import Row


@dataclass(frozen=True)
class Series:
    """One side's samples of a row, in the row's unit, and what sets it apart from the peer."""

    label: str
    differences: str
    samples: list[float]

    @property
    def median(self) -> float:
        """The figure that is compared."""
        return statistics.median(self.samples)


@dataclass(frozen=True)
class Result:
    """A row that was measured."""

    row: Row
    ours: list[Series]
    peer: Series | None

    def compared(self, series: Series) -> float:
        """Returns what the row's target bounds."""
        return series.median / self.peer.median if self.peer else series.median

    @property
    def met(self) -> bool:
        """Whether the first of our sides reaches the target."""
        return self.row.target.met_by(self.compared(self.ours[0]))


def number(value: float) -> str:
    """Three significant digits, or all that are before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 1e-4 else "0"


def _lines(result: Result) -> list[list[str]]:
    row, target = result.row, result.row.target
    lines = [
        [
            "",
            series.label,
            series.differences,
            f"{number(series.median)} {row.unit.name}",
            f"{number(min(series.samples))} to {number(max(series.samples))}",
            number(result.compared(series)) if result.peer and series is not result.peer else "",
            "",
        ]
        for series in filter(None, [*result.ours, result.peer])
    ]
    bound = f"{'≥' if target.is_minimum else '≤'} {target.bound:.3g}"
    lines[0][0], lines[0][-1] = row.name, f"{bound}: {'met' if result.met else 'MISSED'}"
    return lines


def table(results: list[Result]) -> str:
    """Returns a table that is also reStructuredText, where a backslash is an empty first cell."""
    head = ["Row", "Side", "What differs from the peer", "Median", "Range", "Ratio", "Target"]
    body = [[line[0] or "\\", *line[1:]] for result in results for line in _lines(result)]
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    rule = ["=" * width for width in widths]
    return "".join(
        " ".join(map(str.ljust, line, widths)).rstrip() + "\n"
        for line in (rule, head, rule, *body, rule)
    )


def _series_as_json(series: Series) -> dict[str, object]:
    return {
        "side": series.label,
        "differences": series.differences,
        "median": series.median,
        "min": min(series.samples),
        "max": max(series.samples),
        "samples": series.samples,
    }


def as_json(result: Result) -> dict[str, object]:
    """Returns all that is known of a row."""
    target = result.row.target
    ratios = [result.compared(series) if result.peer else None for series in result.ours]
    return {
        "row": result.row.name,
        "unit": result.row.unit.name,
        "ours": [
            {**_series_as_json(series), "ratio": ratio}
            for series, ratio in zip(result.ours, ratios, strict=True)
        ],
        "peer": result.peer and _series_as_json(result.peer),
        "target": {"at_least" if target.is_minimum else "at_most": target.bound},
        "met": result.met,
    }
