"""Pair each value of a reference with the answer's, through nested objects and lists."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from splitgate.gold.agreement import Verdict
from splitgate.gold.records.agreement import Comparer, is_blank
from splitgate.gold.records.fields import Json, Scalar, Shape, is_null, joined

Gains = NDArray[np.float64]

# Each only breaks the ties of the one before: so a wrong value stands opposite the one it misses.
_UNWEIGHTED, _UNDECIDED, _PRESENT = 1e-6, 1e-9, 1e-12


@dataclass(frozen=True)
class Paired:
    place: str  # in the reference; an item that only the answer has is [+N]
    field: str
    reference: Scalar | None
    answer: Scalar | None
    verdict: Verdict


@dataclass(frozen=True)
class Pairing:
    comparer: Comparer
    worth: Mapping[str, float]  # of one right value, by field

    def pairs(
        self, ours: Json, theirs: Json, shape: Shape, place: str = "", field: str = ""
    ) -> Iterator[Paired]:
        if isinstance(ours, list) or isinstance(theirs, list):
            yield from self._items(ours, theirs, shape, place, field)
            return
        mine, other = (value if isinstance(value, dict) else {} for value in (ours, theirs))
        for key in mine | other:
            at = joined(place, key), joined(field, key)
            yield from self.pairs(mine.get(key), other.get(key), shape.key(key), *at)
        wanted, given = (value if _is_scalar(value) else None for value in (ours, theirs))
        if given is None and wanted is not None and is_blank(wanted):
            return
        verdict: Verdict = "different"
        if wanted is not None and given is not None:
            verdict = self.comparer.verdict(wanted, given, as_text=shape.is_text)
        if verdict != "same" and given is not None and is_blank(given):
            given = None
        if wanted is not None or given is not None:
            yield Paired(place, field, wanted, given, verdict)

    def _items(
        self, ours: Json, theirs: Json, shape: Shape, place: str, field: str
    ) -> Iterator[Paired]:
        wanted, given, inner = _listed(ours), _listed(theirs), shape.item()
        partners = dict(_matched(self._gains(wanted, given, inner, field), shape))
        for index, item in enumerate(wanted):
            partner = given[partners[index]] if index in partners else None
            at = f"{place}[{index}]" if isinstance(ours, list) else place
            yield from self.pairs(item, partner, inner, at, field)
        for index in sorted(set(range(len(given))) - set(partners.values())):
            yield from self.pairs(None, given[index], inner, f"{place}[+{index}]", field)

    def _gains(
        self, ours: Sequence[Json], theirs: Sequence[Json], shape: Shape, field: str
    ) -> Gains:
        """What pairing each of `ours` with each of `theirs` would add to the score."""
        gains = np.zeros((len(ours), len(theirs)))
        if not gains.size:
            return gains
        if any(isinstance(value, list) for value in (*ours, *theirs)):
            return self._list_gains(ours, theirs, shape, field)
        mine, other = _by_key(ours), _by_key(theirs)
        for key in (key for key in mine if key in other):
            rows, columns = mine[key], other[key]
            inside = [ours[n][key] for n in rows], [theirs[n][key] for n in columns]
            gains[np.ix_(rows, columns)] += self._gains(*inside, shape.key(key), joined(field, key))
        wanted, given = _by_value(ours), _by_value(theirs)
        near: dict[Hashable, list[tuple[type, Scalar]]] = {}
        for typed in given:
            for clue in self.comparer.keys(typed[1]):
                near.setdefault(clue, []).append(typed)
        worth = {"same": max(self.worth.get(field, 0), _UNWEIGHTED), "undecided": _UNDECIDED}
        for (_, value), rows in wanted.items():
            for typed in {t for clue in self.comparer.keys(value) for t in near.get(clue, ())}:
                verdict = self.comparer.verdict(value, typed[1], as_text=shape.is_text)
                gains[np.ix_(rows, given[typed])] += worth.get(verdict, 0)
        present = [[n for n, v in enumerate(side) if not is_null(v)] for side in (ours, theirs)]
        gains[np.ix_(*present)] += _PRESENT
        return gains

    def _list_gains(
        self, ours: Sequence[Json], theirs: Sequence[Json], shape: Shape, field: str
    ) -> Gains:
        sides = [list(map(_listed, side)) for side in (ours, theirs)]
        mine, other = ([item for items in side for item in items] for side in sides)
        of_items = self._gains(mine, other, shape.item(), field)
        rows, columns = (list(pairwise(accumulate(map(len, side), initial=0))) for side in sides)
        gains = np.zeros((len(ours), len(theirs)))
        for row, (top, bottom) in enumerate(rows):
            for column, (left, right) in enumerate(columns if top < bottom else ()):
                block = of_items[top:bottom, left:right]
                gains[row, column] = sum(block[pair] for pair in _matched(block, shape))
        return gains


def _is_scalar(value: Json) -> bool:
    return not isinstance(value, dict | list) and not is_null(value)


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if is_null(value) else [value]


def _by_key(values: Sequence[Json]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        for key in value if isinstance(value, dict) else ():
            found.setdefault(key, []).append(index)
    return found


def _by_value(values: Sequence[Json]) -> dict[tuple[type, Scalar], list[int]]:
    """With the type, since Python takes true for 1."""
    found: dict[tuple[type, Scalar], list[int]] = {}
    for index, value in enumerate(values):
        if _is_scalar(value):
            found.setdefault((type(value), value), []).append(index)
    return found


def _matched(gains: Gains, shape: Shape) -> list[tuple[int, int]]:
    if shape.is_tuple:
        return [(n, n) for n in range(min(gains.shape))]
    if shape.is_ordered:
        return _aligned(gains)
    return list(zip(*(side.tolist() for side in linear_sum_assignment(gains, True)), strict=True))


def _aligned(gains: Gains) -> list[tuple[int, int]]:
    """The best pairs that keep both orders, so that one lost item does not shift the rest."""
    row, column = gains.shape
    best = np.zeros((row + 1, column + 1))
    for n in range(row):
        best[n + 1, 1:] = np.maximum.accumulate(np.maximum(best[n, 1:], best[n, :-1] + gains[n]))
    pairs = []
    while row and column:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return pairs
