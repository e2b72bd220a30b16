# SPDX-License-Identifier: GPL-2.0
"""The rows that have a peer, as an SVG plot of how many times better each of our sides does."""

import math
from html import escape

from .report import Result, Series, number

_LEFT, _WIDTH, _MARGIN, _LINE = 560, 400, 40, 22
_MET, _MISSED, _NOT_JUDGED = "#1b6ca8", "#c8401e", "#8fb8d8"


def _text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(start: tuple[float, float], end: tuple[float, float], colour: str, width: int) -> str:
    path = "M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*start, *end)
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def _advantage(result: Result, ratio: float) -> float:
    return ratio if result.row.target.is_minimum else 1 / ratio


def _marks(result: Result, ours: Series, peer: Series) -> list[float]:
    """Returns the target, our median and the two ends of our range, all as advantages."""
    figures = (ours.median, min(ours.samples), max(ours.samples))
    ratios = (result.row.target.bound, *(figure / peer.median for figure in figures))
    return [_advantage(result, ratio) for ratio in ratios]


def svg(results: list[Result]) -> str:
    """Returns the plot. Its axis is logarithmic, and each bar starts at the peer."""
    rows = [
        (result, ours, result.peer, _marks(result, ours, result.peer))
        for result in results
        if result.peer
        for ours in result.ours
    ]
    powers = [0.0, *(math.log2(mark) for *_, marks in rows for mark in marks)]
    low, high = math.floor(min(powers)) - 1, math.ceil(max(powers))
    bottom = _LINE * (len(rows) + 1)

    def x(advantage: float) -> float:
        return _LEFT + _WIDTH * (math.log2(advantage) - low) / (high - low)

    shapes = []
    for tick in (2.0**power for power in range(low, high + 1)):
        shapes.append(_line((x(tick), _LINE / 2), (x(tick), bottom), "#ddd", 1))
        shapes.append(_text(x(tick), bottom + _LINE / 2, "middle", f"{tick:g}"))
    for index, (result, ours, peer, (target, median, worst, best)) in enumerate(rows, 1):
        y, judged = index * _LINE, ours is result.ours[0]
        colour = (_MET if result.met else _MISSED) if judged else _NOT_JUDGED
        shapes += [
            _text(_LEFT - 8, y, "end", ours.differences),
            _line((x(1), y), (x(median), y), colour, 12),
            _line((x(worst), y), (x(best), y), "#999", 2),
            _text(x(max(1, target if judged else 1, worst, best)) + 6, y, "start", number(median)),
        ]
        if judged:
            shapes += [
                _text(8, y, "start", f"{result.row.name}, beside {peer.label}"),
                _line((x(target), y - 9), (x(target), y + 9), "black", 2),
            ]
    caption = (
        "What differs from the peer, and how many times better that does."
        " Black: the target. Grey: our range. Red: missed."
    )
    shapes.append(_text((_LEFT + _WIDTH) / 2, bottom + 1.5 * _LINE, "middle", caption))
    size = f'width="{_LEFT + _WIDTH + _MARGIN}" height="{bottom + 2 * _LINE}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
            ' font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
