"""Carve a split out of rows by whole groups, and say what could not be achieved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, eye_array

from splitgate.checks.overlap import require_comparable
from splitgate.engine.arrays import blocks, look_up
from splitgate.errors import BlockedError, InputError
from splitgate.inputs.columns import Task
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Strata, class_names, strata_of
from splitgate.keys.rows import (
    PINNED,
    QUARANTINE,
    SPLITS,
    TIME,
    Indices,
    Mask,
    Rows,
    Sides,
    join_rows,
    side_bit,
)
from splitgate.keys.times import TimeRule
from splitgate.splitting.group_report import describe_group
from splitgate.splitting.groups import Groups, group_rows
from splitgate.splitting.pins import pins_of
from splitgate.splitting.splitter import FEWEST_TAGGED, choose_rows

_IN_GAP = "time: in the gap before {}"
_NAMED = 10
_TAG_SLACK = 0.02


def cut_by_time(
    groups: Groups, name: str, cut: float, rule: TimeRule
) -> tuple[Rows, Rows, list[Rows]]:
    """Return train, the rows from `cut` on, and the rows that fit on neither side."""
    rows = groups.rows
    sides = rows.attributes[TIME].gather(partial(_side, cut, rule.gap), np.int8)
    late, early = sides > 0, sides < 0
    has_late, has_early = np.zeros((2, groups.count), bool)
    for block in blocks(len(rows)):
        own = groups.of_row[block]
        has_late[own[late[block]]] = has_early[own[early[block]]] = True
    straddles = (late | early) & look_up(has_late & has_early, groups.of_row)
    aside = [
        rows.set_aside(~late & ~early, _IN_GAP.format(name))[1],
        rows.set_aside(straddles, f"time: its group straddles the cut before {name}")[1],
    ]
    train, part = rows.pick(early & ~straddles, "train"), rows.pick(late & ~straddles, name)
    for side in (train, part):
        if not len(side):
            raise BlockedError(
                f"{name}: cutting by '{rule.name}' leaves {side.name} empty, because "
                f"{len(aside[0])} rows fall in the gap and {len(aside[1])} are in groups that "
                "straddle the cut; move the cut, shorten the gap, or split by time or by group "
                "but not both"
            )
    return train, part, aside


def sides_by_time(rows: Rows, cuts: Mapping[str, float], gap: float) -> tuple[Sides, list[Rows]]:
    """Each row's side under fixed cuts. Those in a gap have none, and are returned too."""
    sides, aside = np.full(len(rows), side_bit("train"), np.uint8), []
    for name in (name for name in SPLITS if name in cuts):
        side = rows.attributes[TIME].gather(partial(_side, cuts[name], gap), np.int8)
        aside.append(rows.set_aside((side == 0) & (sides > 0), _IN_GAP.format(name))[1])
        sides[(side > 0) & (sides > 0)], sides[side == 0] = side_bit(name), 0
    return sides, [part for part in aside if len(part)]


def choose_cut(rows: Rows, name: str, target: int, rule: TimeRule) -> float:
    """The time from which nearest to `target` rows are left, with some rows before it."""
    times = rows.attributes[TIME].gather(np.asarray, np.float64)
    times.sort()
    ideal = len(times) - target
    around = (int(np.searchsorted(times, times[ideal], side)) for side in ("left", "right"))
    cuts = [before for before in around if 0 < before < len(times)]
    if not cuts:
        raise BlockedError(f"{name}: every row has the same '{rule.name}', so there is no cut")
    return float(times[min(cuts, key=lambda before: abs(before - ideal))])


def _side(cut: float, gap: float, chunk: pa.ChunkedArray) -> Indices:
    times = np.asarray(chunk)
    return np.asarray((times >= cut).astype(np.int8) - (times + gap < cut))


@dataclass(frozen=True)
class Carved:
    train: Rows
    part: Rows
    aside: tuple[Rows, ...]
    notes: tuple[str, ...]
    cut: float | None = None

    def __post_init__(self) -> None:
        self.train.require_keys()
        self.part.require_keys()


def check_size(name: str, size: float) -> None:
    if isinstance(size, bool) or not (size > 0 and (size < 1 or isinstance(size, Integral))):
        raise InputError(
            f"{name}: {size} is not a size; give a fraction below 1, such as 0.2, or a row count"
        )


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"seed: {seed} is not a whole number from 0 to {2**32 - 1}")


def rows_for(size: float, total: int) -> int:
    """A size is a fraction of `total`, or a row count."""
    return int(size) if size >= 1 else max(1, round(size * total))


@dataclass(frozen=True)
class Carver:
    """The one way to divide rows: test out of the pool, then the holdout out of what is left."""

    comparison: Comparison
    task: Task
    seed: int
    sizes: Mapping[str, float]  # of test and the holdout: a share of the pool, a row count or 0
    cuts: Mapping[str, float] = field(default_factory=dict)  # in time, where they are fixed
    rolling: bool = False  # so the cuts alone decide, and no split has a size

    def target(self, name: str, pool_rows: int) -> int:
        return rows_for(self.sizes[name], pool_rows) if self.sizes[name] and not self.rolling else 0

    def divide(self, groups: Groups) -> tuple[list[Rows], list[str]]:
        """Every split of a pool, with any rows that were set aside, and notes.

        A release carves each split in a stage of its own, so that checks can run in between.
        """
        pool = train = groups.rows
        parts, aside, notes = list[Rows](), list[Rows](), list[str]()
        for name in (name for name in ("test", "holdout") if self.sizes.get(name)):
            groups = groups if train is pool else group_rows(train, self.comparison)
            carved = self.carve(groups, name, len(pool))
            train, parts, aside = carved.train, [carved.part, *parts], [*aside, *carved.aside]
            notes += carved.notes
        return [train, *parts, *([join_rows(QUARANTINE, aside)] if aside else [])], notes

    def carve(self, groups: Groups, name: str, pool_rows: int) -> Carved:
        """Move rows into the split `name`, up to its size in such a pool. The rest are train."""
        rows, target = groups.rows, self.target(name, pool_rows)
        splits_to_come = int(name == "test" and bool(self.sizes.get("holdout")))
        if name == "test":  # which is carved first, out of the whole pool
            require_comparable(rows, self.comparison)
        classes = class_names([rows], self.task)
        seed, reserve = f"{name}:{self.seed}", 1 + splits_to_come if classes else 0
        if target >= len(rows) and name not in self.cuts:
            raise BlockedError(
                f"{name}: {target} rows were asked for, and there are only {len(rows)} to divide "
                "between it and train; ask for fewer"
            )
        if rows.attributes[PINNED].null_count < len(rows):
            chosen = _top_up(groups, name, target, classes, seed, reserve)
            train, part = rows.pick(~chosen, "train"), rows.pick(chosen, name)
            cause = "the lineage's cut is fixed" if self.cuts else "published rows keep their side"
            drift = self._drift(train, part, target, classes, cause)
            return Carved(train, part, (), drift)
        if time := self.comparison.time:
            cut = self.cuts[name] if name in self.cuts else choose_cut(rows, name, target, time)
            train, part, aside = cut_by_time(groups, name, cut, time)
            notes = list(self._drift(train, part, target, classes, "it is cut by time"))
            if count := sum(map(len, aside)):
                notes.append(f"the cut by time before {name} set {count} row(s) aside")
            return Carved(train, part, tuple(aside), tuple(notes), cut)

        _require_room(rows, groups, name, target)
        strata = strata_of(rows, classes, target)
        chosen = choose_rows(groups, strata, target, seed, reserve)
        if not chosen.any():
            raise BlockedError(
                f"{name}: no group can leave train without taking the last rows of a class with "
                f"it ({_listed(classes)}); if the label is a quantity, set the task to regression"
            )
        notes = _class_notes(name, classes, strata, groups, chosen)
        notes += _share_notes(name, classes, strata, chosen) if rows.tagged and classes else []
        if abs((size := np.count_nonzero(chosen)) - target) > target // 100:
            cause = "whole groups with every class on both sides" if classes else "whole groups"
            notes.append(
                f"{name} has {size} rows, not {target}: the nearest found for {cause}; "
                f"{_largest_group(groups)}"
            )
        return Carved(rows.pick(~chosen, "train"), rows.pick(chosen, name), (), tuple(notes))

    def _drift(
        self, train: Rows, part: Rows, target: int, classes: list[str], cause: str
    ) -> tuple[str, ...]:
        if self.rolling:
            target, cause = len(part), "it is cut by time"
        return _drift_notes(train, part, target, classes, cause)


def _top_up(
    groups: Groups, name: str, target: int, classes: list[str], seed: str, reserve: int
) -> Mask:
    """The rows pinned to this split, and the free groups that best restore its size and shares."""
    pins = pins_of(groups.rows)
    chosen, free = pins == side_bit(name), pins == 0
    if target and free.any():
        strata = strata_of(groups.rows, classes, target)
        inside, outside = strata.tally(chosen), strata.tally(~chosen & ~free)
        chosen[free] = choose_rows(
            groups.among(free), strata[free], target, seed, reserve, (inside, outside)
        )
    if chosen.all() or not chosen.any():
        raise BlockedError(
            f"{'train' if chosen.any() else name}: it would be empty, because every row must stay "
            "on another side; add rows, or start afresh with --new-lineage"
        )
    return np.asarray(chosen)


def _require_room(rows: Rows, groups: Groups, name: str, target: int) -> None:
    # If the groups of up to twice the target total half of it, some of them land in that range.
    sizes = groups.sizes()
    if len(sizes) == 1 or 2 * sizes.sum(where=sizes <= 2 * target, dtype=np.int64) < target:
        raise BlockedError(
            f"{name}: whole groups cannot make about {target} of {len(rows)} rows: "
            f"{_largest_group(groups)}; change the size, or remove what ties the group, "
            "such as a placeholder value"
        )


def _largest_group(groups: Groups) -> str:
    group = describe_group(groups, int(np.argmax(groups.sizes())))
    if not group.tied_by:
        return "every row is a group of its own"
    ties = (f"{tie.by} ({tie.largest_piece_without} without it)" for tie in group.tied_by)
    return (
        f"the largest group, that of {group.first_row}, has {group.rows} rows "
        f"tied by {' and '.join(ties)}"
    )


def _class_notes(
    name: str, classes: list[str], strata: Strata, groups: Groups, chosen: Mask
) -> list[str]:
    if not classes:
        return []
    absent = np.flatnonzero(strata.by_class(chosen, len(classes)) == 0)
    has = eye_array(len(classes) + 1, format="csr") if strata.tags is None else strata.tags
    has = has[:, absent]
    theirs = look_up(has.sum(axis=1) > 0, strata.codes)
    pairs = np.unique(strata.codes[theirs].astype(np.int64) * groups.count + groups.of_row[theirs])
    members = csr_array(
        (np.ones(len(pairs)), np.divmod(pairs, groups.count)), (has.shape[0], groups.count)
    )
    alone = ((has.T @ members) > 0).sum(axis=1) == 1
    causes = (
        (absent[alone], "all their rows are in one group, which stays in train"),
        (absent[~alone], "their groups are needed in train for other classes"),
    )
    return [
        f"classes not evaluated in {name}, because {cause}: {_listed([classes[c] for c in codes])}"
        for codes, cause in causes
        if len(codes)
    ]


def _share_notes(name: str, tags: list[str], strata: Strata, chosen: Mask) -> list[str]:
    taken, left = (strata.by_class(side, len(tags)) for side in (chosen, ~chosen))
    totals = taken + left
    off = (totals >= FEWEST_TAGGED) & (abs(taken - totals * chosen.mean()) > _TAG_SLACK * totals)
    listed = _listed([tags[code] for code in np.flatnonzero(off)])
    said = f"tags over two points off their share in {name}, because groups stay whole: {listed}"
    return [said] if listed else []


def _drift_notes(
    train: Rows, part: Rows, target: int, classes: list[str], cause: str
) -> tuple[str, ...]:
    """For a split that the splitter had little or no say in."""
    notes = [
        f"classes left out of {side.name}, because {cause}: {_listed(absent)}"
        for side in (train, part)
        if (absent := sorted(set(classes) - set(class_names([side]))))
    ]
    if abs(len(part) - target) > target // 100:
        notes.append(f"{part.name} has {len(part)} rows, not {target}, because {cause}")
    return tuple(notes)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"'{name}'" for name in names[:_NAMED]) + more
