"""Charts of counts and scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from splitgate._records import figure
from splitgate.report._canvas import (
    AMBER,
    BLUE,
    GREY,
    RED,
    SPLIT_COLOURS,
    TEAL,
    WIDTH,
    Canvas,
    chart,
    label,
    legend,
    room_for,
)
from splitgate.report._mistakes import Confusion, Residuals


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
    canvas: Canvas, counts: Mapping[str, Mapping[str, int]], classes: Sequence[str]
) -> None:
    axes, thickness = canvas.rows(classes, 9 + 7 * len(counts), top=26), 0.78 / len(counts)
    for place, (split, of_class) in enumerate(counts.items()):
        shares = np.array([of_class.get(name, 0) for name in classes]) / sum(of_class.values())
        rows = np.arange(len(classes)) + thickness * (place - (len(counts) - 1) / 2)
        colour = SPLIT_COLOURS.get(split, GREY)
        axes.barh(rows, 100 * shares, thickness * 0.9, color=colour, label=split)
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
    """Each card has its `score`, its `lowest` and `highest`, and perhaps a `ceiling`."""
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
