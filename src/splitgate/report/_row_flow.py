"""The chart of where each input's rows went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from splitgate.report._canvas import GREY, SPLIT_COLOURS, Canvas, chart

_GAP, _THINNEST = 0.14, 0.006  # of the height of all the rows


@chart
def row_flow(canvas: Canvas, sources: Mapping[str, Mapping[str, int]]) -> None:
    """`sources` has, for each split, its rows by the input that they came from."""
    flows = {(source, to): n for to, came in sources.items() for source, n in came.items()}
    total = sum(flows.values())
    widths = {pair: max(rows / total, _THINNEST) for pair, rows in flows.items()}
    axes = canvas.axes(210, left=84, right=84, top=16, bottom=16)
    starts = []
    for side, (outwards, align) in enumerate([(-1, "right"), (1, "left")]):
        top, start, rows = 0.0, {}, Counter[str]()
        for name in sorted({pair[side] for pair in flows}, key=_place):
            first = top
            for pair in sorted(
                (p for p in flows if p[side] == name), key=lambda p: _place(p[1 - side])
            ):
                start[pair] = top
                top += widths[pair]
                rows[name] += flows[pair]
            colour = SPLIT_COLOURS.get(name, GREY) if side else GREY
            axes.fill_betweenx(
                [first, top], side, side + 0.04 * outwards, color=colour, linewidth=0
            )
            text = f"{name}\n{rows[name]:,}"
            axes.text(side + 0.07 * outwards, (first + top) / 2, text, ha=align, va="center")
            top += _GAP + max(0, _GAP / 2 - (top - first))
        starts.append(start)
    x = np.linspace(0, 1, 25)
    for pair, width in widths.items():
        y = starts[0][pair] + (starts[1][pair] - starts[0][pair]) * x * x * (3 - 2 * x)
        colour = SPLIT_COLOURS.get(pair[1], GREY)
        axes.fill_between(x, y, y + width, color=colour, alpha=0.4, linewidth=0)
    axes.margins(0)
    axes.invert_yaxis()
    axes.set_axis_off()


def _place(name: str) -> int:
    return [*SPLIT_COLOURS, name].index(name)
