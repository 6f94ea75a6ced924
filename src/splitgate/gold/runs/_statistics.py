"""Intervals and tests whose unit is the card, since answers about one card are not independent."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]

_EXACT_CARDS, _DRAWS = 16, 50_000


def by_card(values: Iterable[tuple[str, float]]) -> dict[str, list[float]]:
    grouped: dict[str, list[float]] = {}
    for card, value in values:
        grouped.setdefault(card, []).append(value)
    return grouped


def card_means(values: Iterable[tuple[str, float]]) -> list[float]:
    return list(map(fmean, by_card(values).values()))


def interval(means: Sequence[float]) -> Interval | None:
    """Student's 95%. On so few cards, a bootstrap's is too narrow."""
    if len(means) < 2:
        return None
    half = float(stdtrit(len(means) - 1, 0.975)) * stdev(means) / len(means) ** 0.5
    return fmean(means) - half, fmean(means) + half


def sign_flip_p(differences: Sequence[float]) -> float:
    """How often swapping the two runs, card by card, gives a difference at least this large."""
    count = len(differences)
    if count <= _EXACT_CARDS:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(_DRAWS, count))
        flips[0] = 0
    totals = np.abs((1 - 2 * flips) @ np.array(differences))
    return float(np.mean(totals >= totals[0] - 1e-9))
