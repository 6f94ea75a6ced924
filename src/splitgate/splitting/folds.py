"""Divide rows into folds of whole groups, with even sizes and each class in proportion.

Rows that earlier releases gave a fold keep it, and their groups join them. A row that would tie two
folds together is a bridge, and gets none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from splitgate.engine.arrays import as_arrow, look_up, tally
from splitgate.errors import BlockedError, InputError, require_count
from splitgate.inputs.columns import Task
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Strata, class_names, strata_of
from splitgate.keys.rows import FOLD, Indices, Mask, Rows
from splitgate.splitting.groups import Groups, group_rows, tying_checkers
from splitgate.splitting.pins import matches_of
from splitgate.splitting.splitter import choose_rows

FREE, SEVERAL = -1, -2  # in place of a fold

_MOST_FOLDS = 100
_UNEVEN = 0.1  # of an even size


def check_folds(count: int) -> None:
    require_count("folds", count, 2, _MOST_FOLDS)


def require_no_fold_column(splits: Sequence[Rows]) -> None:
    """Under another name, ours would leave the input's to be taken for it."""
    for rows in (rows for rows in splits if FOLD in rows.cells.columns):
        raise InputError(
            f"{rows.name}: has a column named '{FOLD}', which folds would overwrite; rename or "
            "remove it, or ask for no folds"
        )


def one_fold_of(units: Indices, count: int, folds: Indices) -> Indices:
    """For each of `count` units, such as groups, the fold of its rows: FREE, one, or SEVERAL."""
    known = (units >= 0) & (folds >= 0)
    units, folds = units[known], folds[known].astype(np.int8)
    united = np.full(count, FREE, np.int8)
    united[units] = folds
    united[units[united[units] != folds]] = SEVERAL
    return united


def folds_of(train: Rows) -> Indices:
    return train.attributes[FOLD].gather(np.asarray, np.int8)


def with_folds(train: Rows, folds: Indices) -> Rows:
    column = train.attributes.any.beside(lambda span: as_arrow(folds[span].astype(np.int64)))
    return train.with_attribute(FOLD, column)


def count_torn_groups(train: Rows, folds: Indices, comparison: Comparison) -> int:
    groups = group_rows(train, comparison)
    return int((one_fold_of(groups.of_row, groups.count, folds) == SEVERAL).sum())


@dataclass(frozen=True)
class Claims:
    """What earlier releases say of each row's fold."""

    folds: Indices  # by its key and its group values: FREE, a fold, or SEVERAL
    seniority: Indices  # the last version whose train had the row, or 0
    hints: Indices  # for a group that nothing claims


def keep_folds(groups: Groups, comparison: Comparison, claims: Claims) -> Indices:
    """Each row's fold: FREE in a new group, and SEVERAL for a bridge."""
    folds = look_up(one_fold_of(groups.of_row, groups.count, claims.folds), groups.of_row)
    has_bridge = tally(groups.of_row[claims.folds == SEVERAL], groups.count) > 0
    if (torn := (folds == SEVERAL) | look_up(has_bridge, groups.of_row)).any():
        rows = groups.rows.pick(torn)
        folds[torn] = _untangled(rows, comparison, claims.folds[torn], claims.seniority[torn])
    free = folds == FREE
    units, hints = groups.of_row[free], claims.hints[free]
    lowest = np.full(groups.count, _MOST_FOLDS, np.int8)
    np.minimum.at(lowest, units[hints >= 0], hints[hints >= 0])
    lowest[lowest == _MOST_FOLDS] = FREE
    folds[free] = lowest[units]
    return folds


def _untangled(rows: Rows, comparison: Comparison, claimed: Indices, seniority: Indices) -> Indices:
    """Admit the claimed rows, the senior ones first, and then their matches one step at a time.

    A row that matches an admitted row of another fold is a bridge. Whole waves move together, so
    the order of the rows decides nothing.
    """
    folds, admitted = claimed.copy(), np.zeros(len(rows), bool)
    checkers = tying_checkers(rows, comparison)

    def matching(sources: Mask, targets: Mask) -> Indices:
        if not sources.any() or not targets.any():
            return np.empty(0, np.int64)
        pair = rows.pick(sources), rows.pick(targets)
        found = np.concatenate([matches_of(checker, *pair)[0] for checker in checkers])
        return look_up(np.flatnonzero(targets), found)

    def admit(wave: Mask) -> Mask:
        for fold in np.unique(folds[wave]).tolist():
            folds[matching(admitted & (folds != fold), wave & (folds == fold))] = SEVERAL
            admitted[wave & (folds == fold)] = True
        return np.asarray(wave & admitted)

    for version in np.unique(seniority)[::-1].tolist():
        admit((claimed >= 0) & (seniority == version))
    wave = admitted.copy()
    while wave.any():
        free = folds == FREE
        for fold in np.unique(folds[wave]).tolist():
            folds[matching(wave & (folds == fold), folds == FREE)] = fold
        wave = admit(free & (folds >= 0))
    return folds


def assign_folds(
    groups: Groups, task: Task, count: int, seed: int, kept: Indices | None = None
) -> tuple[Indices, list[str]]:
    """Each row's fold, and notes. Rows that are FREE in `kept` even out the others."""
    rows, classes = groups.rows, class_names([groups.rows], task)
    strata = strata_of(rows, classes, len(rows) // count)
    if groups.count < count:
        raise BlockedError(
            f"folds: the rows of train form {groups.count} group(s), too few for {count} folds; "
            "ask for fewer, or remove what ties the groups"
        )
    if kept is None or (kept == FREE).all():
        folds = draw_folds(groups, strata, count, seed, cover=bool(classes))
    else:
        folds = _topped_up(groups, strata, count, seed, kept)
    sizes = np.bincount(folds, minlength=count)
    if not sizes.all():
        raise BlockedError(
            f"folds: fold {sizes.argmin()} would be empty, because every row must stay in another; "
            "add rows, or draw the folds again by changing their number"
        )
    notes = []
    if np.ptp(sizes) > max(1, _UNEVEN * len(rows) / count):
        cause = "groups stay whole" + " and rows keep their fold" * (kept is not None)
        notes.append(f"the folds have from {sizes.min()} to {sizes.max()} rows, because {cause}")
    present = (strata.by_class(folds == fold, len(classes)) > 0 for fold in range(count))
    if lone := int(np.count_nonzero(sum(present) == 1)) if classes else 0:
        notes.append(f"{lone} class(es) are in one fold only, so the other folds cannot teach them")
    return folds, notes


def draw_folds(groups: Groups, strata: Strata, count: int, seed: int, *, cover: bool) -> Indices:
    """With `cover`, each stratum is in as many folds as its groups allow."""
    folds = np.full(len(strata.codes), FREE, np.min_scalar_type(-count - 1))
    for fold in range(count - 1):
        free = folds == FREE
        chosen = _next_fold(groups.among(free), strata[free], count - fold, seed, cover)
        folds[free] = np.where(chosen, fold, FREE)
    folds[folds == FREE] = count - 1
    return folds


def _next_fold(groups: Groups, strata: Strata, folds: int, seed: int, cover: bool) -> Mask:
    # A group larger than a fold will be a fold by itself, and the rest share the other folds.
    sizes, shares = np.sort(groups.sizes()).astype(np.int64), folds
    while shares > 1 and sizes[-1] * shares > sizes.sum():
        sizes, shares = sizes[:-1], shares - 1
    target = max(1, round(int(sizes.sum()) / shares))
    strata = strata.compact()
    for reserve in (folds - 1, 0) if cover else (0,):
        chosen = choose_rows(groups, strata, target, f"fold {folds}:{seed}", reserve)
        left = len(np.unique(groups.of_row[~chosen]))
        if left >= folds - 1 and 2 * chosen.sum() >= target:
            return chosen
    return np.asarray(groups.of_row == np.lexsort((groups.marks(), groups.sizes()))[0])


def _topped_up(groups: Groups, strata: Strata, count: int, seed: int, kept: Indices) -> Indices:
    """From the largest fold to the smallest, which takes the groups that are left."""
    folds, placed = kept.copy(), np.array([strata.tally(kept == fold) for fold in range(count)])
    order = np.argsort(-placed.sum(axis=1), kind="stable")
    for at, fold in enumerate(order[:-1].tolist()):
        free, inside, outside = folds == FREE, placed[fold], placed[order[at + 1 :]].sum(axis=0)
        target = int(free.sum() + inside.sum() + outside.sum()) // (count - at)
        if free.any() and target > inside.sum():
            salt, others = f"fold {fold}:{seed}", (inside, outside)
            chosen = choose_rows(groups.among(free), strata[free], target, salt, 0, others)
            folds[free] = np.where(chosen, fold, FREE)
    folds[folds == FREE] = order[-1]
    return folds
