# SPDX-License-Identifier: GPL-2.0
"""The rows that have a peer, as an SVG plot of how many times better we do."""

import math
from html import escape

from .report import Result, Series, number

_LEFT, _WIDTH, _MARGIN, _LINE = 320, 440, 40, 22
_COLOURS = {True: "#1b6ca8", False: "#c8401e"}


def _text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(start: tuple[float, float], end: tuple[float, float], colour: str, width: int) -> str:
    path = "M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*start, *end)
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def _advantage(result: Result, ratio: float) -> float:
    return ratio if result.row.target.is_minimum else 1 / ratio


def _marks(result: Result, peer: Series) -> list[float]:
    """Returns the target, our median and the two ends of our range, all as advantages."""
    ours = result.ours[0]
    figures = (ours.median, min(ours.samples), max(ours.samples))
    ratios = (result.row.target.bound, *(figure / peer.median for figure in figures))
    return [_advantage(result, ratio) for ratio in ratios]


def svg(results: list[Result]) -> str:
    """Returns the plot. Its axis is logarithmic, and each bar starts at the peer."""
    rows = [(result, result.peer, _marks(result, result.peer)) for result in results if result.peer]
    powers = [0.0, *(math.log2(mark) for *_, marks in rows for mark in marks)]
    low, high = math.floor(min(powers)) - 1, math.ceil(max(powers))
    bottom = _LINE * (len(rows) + 1)

    def x(advantage: float) -> float:
        return _LEFT + _WIDTH * (math.log2(advantage) - low) / (high - low)

    shapes = []
    for tick in (2.0**power for power in range(low, high + 1)):
        shapes.append(_line((x(tick), _LINE / 2), (x(tick), bottom), "#ddd", 1))
        shapes.append(_text(x(tick), bottom + _LINE / 2, "middle", f"{tick:g}"))
    for index, (result, peer, (target, median, worst, best)) in enumerate(rows, 1):
        y = index * _LINE
        shapes += [
            _text(_LEFT - 8, y, "end", f"{result.row.name}, beside {peer.label}"),
            _line((x(1), y), (x(median), y), _COLOURS[result.met], 12),
            _line((x(worst), y), (x(best), y), "#999", 2),
            _line((x(target), y - 9), (x(target), y + 9), "black", 2),
            _text(x(max(1, target, worst, best)) + 6, y, "start", number(median)),
        ]
    caption = "Times better than the peer. Black: the target. Grey: our range. Red: missed."
    shapes.append(_text(_LEFT + _WIDTH / 2, bottom + 1.5 * _LINE, "middle", caption))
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
