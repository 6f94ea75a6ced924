"""Charts of counts, scores and rows, as inline SVG for a phone and for a light or dark page."""

from __future__ import annotations

import functools
import io
import threading
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec

import numpy as np
from markupsafe import Markup

from splitgate.report.marking import legible
from splitgate.report.mistakes import Confusion, Residuals
from splitgate.results import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

P = ParamSpec("P")

# Each stands out from both backgrounds. The page's style sheet colours the text.
BLUE, AMBER, TEAL, GREY, RED = "#3b82f6", "#e08a00", "#12a594", "#8b8f98", "#e5484d"
SPLIT_COLOURS = {"train": BLUE, "holdout": AMBER, "test": TEAL}

WIDTH, ROW, LETTER = 380, 24, 6.6  # points
_LONGEST_LABEL = 22
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser has fonts for every script
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.color": GREY,
    "ytick.left": False,
    "legend.frameon": False,
    "legend.handlelength": 1,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_styling = threading.Lock()  # matplotlib's settings are global

_GAP, _THINNEST = 0.14, 0.006  # of the height of all the rows


class Canvas:
    def __init__(self) -> None:
        from matplotlib.figure import Figure

        self.figure = Figure(dpi=72)

    def axes(
        self, height: float, *, left: float, right: float = 14, top: float = 6, bottom: float = 40
    ) -> Axes:
        """Margins are given, because measuring the labels would draw everything twice."""
        whole = top + height + bottom
        self.figure.set_size_inches(WIDTH / 72, whole / 72)
        box = left / WIDTH, bottom / whole, 1 - (left + right) / WIDTH, height / whole
        return self.figure.add_axes(box)

    def rows(self, names: Sequence[str], row: float = ROW, **margins: float) -> Axes:
        """Axes with a labelled row for each name, the first at the top."""
        labels = list(map(label, names))
        axes = self.axes(row * len(names), left=room_for(labels), **margins)
        axes.set_yticks(range(len(names)), labels)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="x")
        axes.locator_params(axis="x", nbins=4)
        return axes


def legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)


def label(name: str) -> str:
    """Long names often differ only at their end, so the middle is what goes."""
    text = legible(name)
    kept = _LONGEST_LABEL * len(text) // max(_letters(text), 1)
    return text if len(text) <= kept else f"{text[: kept // 2]}…{text[-((kept - 1) // 2) :]}"


def room_for(labels: Sequence[str]) -> float:
    return 12 + LETTER * max(map(_letters, labels))


def _letters(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def chart(draw: Callable[Concatenate[Canvas, P], None]) -> Callable[P, Markup]:
    @functools.wraps(draw)
    def drawn(*arguments: P.args, **named: P.kwargs) -> Markup:
        return _as_svg(draw.__name__, lambda canvas: draw(canvas, *arguments, **named))

    return drawn


def _as_svg(name: str, draw: Callable[[Canvas], None]) -> Markup:
    import matplotlib

    svg = io.StringIO()
    with _styling, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": name})
        draw(canvas := Canvas())
        canvas.figure.savefig(svg, format="svg", transparent=True, metadata=_NO_METADATA)
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])


class Estimate(NamedTuple):
    name: str
    score: float
    interval: Sequence[float] | None
    colour: str = BLUE


@chart
def estimates(canvas: Canvas, rows: Sequence[Estimate], metric: str) -> None:
    axes = canvas.rows([row.name for row in rows], 30, right=24)
    for y, row in enumerate(rows):
        if row.interval:
            axes.plot(row.interval, [y + 0.2] * 2, color=row.colour, linewidth=3, alpha=0.55)
        axes.plot(row.score, y + 0.2, "o", color=row.colour)
        axes.text(row.score, y - 0.05, figure(row.score), ha="center", fontsize=10)
    axes.margins(x=0.1)
    axes.set_xlabel(f"{metric}, with 95% intervals")


@chart
def class_shares(
    canvas: Canvas, shares: Mapping[str, Sequence[float]], classes: Sequence[str]
) -> None:
    axes, thickness = canvas.rows(classes, 9 + 7 * len(shares), top=26), 0.78 / len(shares)
    for place, (split, own) in enumerate(shares.items()):
        rows = np.arange(len(classes)) + thickness * (place - (len(shares) - 1) / 2)
        colour = SPLIT_COLOURS.get(split, GREY)
        axes.barh(rows, 100 * np.array(own), thickness * 0.9, color=colour, label=split)
    axes.set_xlabel("% of the split's labelled rows")
    legend(axes)


@chart
def group_sizes(canvas: Canvas, groups: Mapping[str, int]) -> None:
    axes = canvas.rows([f"{size} row{'s' * (size != '1')}" for size in groups], bottom=6)
    bars = axes.barh(range(len(groups)), list(groups.values()), 0.65, color=BLUE)
    axes.bar_label(bars, [f"{count:,}" for count in groups.values()], padding=4)
    axes.set_xlim(0, 1.35 * max(groups.values()))
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)


@chart
def confusion_matrix(canvas: Canvas, confusion: Confusion) -> None:
    """A cell's shade is its share of its row."""
    counts, labels = np.array(confusion.counts), list(map(label, confusion.classes))
    margin, size = room_for(labels), len(labels)
    cell = min(52, (WIDTH - margin - 24) / size)
    axes = canvas.axes(
        cell * size, left=margin + 18, right=WIDTH - margin - 18 - cell * size, bottom=margin + 18
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    for true, predicted in np.argwhere(counts).tolist():
        colour, shade = TEAL if true == predicted else RED, 0.15 + 0.55 * shares[true, predicted]
        box = predicted + np.array([-0.48, 0.48, 0.48, -0.48]), true + np.repeat([-0.48, 0.48], 2)
        axes.fill(*box, color=colour, alpha=shade, linewidth=0)
        text = str(counts[true, predicted])
        fitting = min(11, 1.5 * cell / len(text))
        axes.text(predicted, true, text, ha="center", va="center_baseline", fontsize=fitting)
    axes.set_xticks(
        range(size), labels, rotation=90, rotation_mode="anchor", ha="right", va="center"
    )
    axes.set_yticks(range(size), labels)
    axes.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), xlabel="predicted", ylabel="true")
    axes.tick_params(bottom=False)
    axes.spines["bottom"].set_visible(False)


@chart
def residual_plot(canvas: Canvas, residuals: Residuals) -> None:
    axes, counts = canvas.axes(220, left=70, top=18), np.array(residuals.counts)
    across, up = np.array(residuals.predicted_edges), np.array(residuals.residual_edges)
    i, j = np.nonzero(counts)
    middles = (across[i] + across[i + 1]) / 2, (up[j] + up[j + 1]) / 2
    areas = 8 + 80 * counts[i, j] / counts.max()
    axes.scatter(*middles, areas, color=BLUE, alpha=0.7, linewidths=0)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.set(xlabel="predicted", ylabel="true minus predicted")
    axes.locator_params(nbins=5)
    axes.grid()


@chart
def against_ceilings(canvas: Canvas, cards: Mapping[str, Mapping[str, float | None]]) -> None:
    """Draw each card's `score`, its range from `lowest` to `highest`, and any `ceiling`."""
    axes, rows = canvas.rows(list(cards), 20, top=26), np.arange(len(cards))
    score, lowest, highest, ceiling = (
        np.array([card[key] for card in cards.values()], float)
        for key in ("score", "lowest", "highest", "ceiling")
    )
    above = score > ceiling + 1e-9
    axes.hlines(rows, lowest, highest, BLUE, linewidth=3, alpha=0.45)
    axes.plot(score[~above], rows[~above], "o", color=BLUE, label="score", clip_on=False)
    if above.any():
        axes.plot(score[above], rows[above], "D", color=RED, label="guessing", clip_on=False)
    if not np.isnan(ceiling).all():
        axes.plot(ceiling, rows, "|", color=AMBER, ms=14, mew=2.5, label="ceiling", clip_on=False)
    axes.set_xlim(max(0, min(0.5, lowest.min() - 0.05)), 1)
    axes.set_xlabel("mean score, and the range of the answers")
    legend(axes)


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
