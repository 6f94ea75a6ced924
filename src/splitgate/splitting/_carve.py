"""Carve a split out of rows by whole groups, and say what could not be achieved."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from splitgate._errors import BlockedError, InputError
from splitgate.keys._rows import Indices, Mask, Rows
from splitgate.splitting._groups import Groups, describe_group, group_rows
from splitgate.splitting._labels import class_codes, class_names, quantile_strata
from splitgate.splitting._splitter import choose_groups
from splitgate.tables._columns import Task

_NAMED = 10


@dataclass(frozen=True)
class Carved:
    train: Rows
    part: Rows
    notes: tuple[str, ...]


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
    return int(size) if size >= 1 or not size else max(1, round(size * total))


def carve(
    rows: Rows, name: str, target: int, task: Task, seed: int, *, splits_to_come: int = 0
) -> Carved:
    """Move about `target` of `rows` into a split called `name`; the rest are train."""
    groups = group_rows(rows)
    _require_room(rows, groups, name, target)
    shuffled = _shuffle(groups, f"{name}:{seed}")[groups.of_row]
    classes = class_names([rows]) if task == "classification" else []
    strata = class_codes(rows, classes) if classes else quantile_strata(rows, target)
    chosen = choose_groups(
        shuffled, strata, target, cover=bool(classes), reserve=1 + splits_to_come
    )[shuffled]
    if not chosen.any():
        raise BlockedError(
            f"{name}: no group can leave train without taking the last rows of a class with it "
            f"({_listed(classes)}); if the label is a quantity, set the task to regression"
        )
    notes = _class_notes(name, classes, strata, groups, chosen)
    if abs((size := int(chosen.sum())) - target) > target // 100:
        cause = "whole groups with every class on both sides" if classes else "whole groups"
        notes.append(
            f"{name} has {size} rows, not {target}: the nearest found for {cause}; "
            f"{_largest_group(rows, groups)}"
        )
    train, part = rows.pick(~chosen, "train"), rows.pick(chosen, name)
    for side in (train, part):
        side.require_keys()
    return Carved(train, part, tuple(notes))


def _shuffle(groups: Groups, seed: str) -> Indices:
    """Renumber groups in an order that only their digests and the seed decide."""
    salt = np.frombuffer(hashlib.sha256(seed.encode()).digest(), "<u8")[0]
    mixed = np.frombuffer(groups.digests.tobytes(), "<u8")[::2] ^ salt
    # The finalizer of SplitMix64: every bit of the salt moves every group.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.argsort(np.argsort(mixed, kind="stable"))


def _require_room(rows: Rows, groups: Groups, name: str, target: int) -> None:
    if target >= len(rows):
        raise BlockedError(
            f"{name}: {target} rows were asked for, and there are only {len(rows)} to divide "
            "between it and train; ask for fewer"
        )
    # If the groups of up to twice the target total half of it, some of them land in that range.
    sizes = groups.sizes
    if len(sizes) == 1 or 2 * sizes[sizes <= 2 * target].sum() < target:
        raise BlockedError(
            f"{name}: whole groups cannot make about {target} of {len(rows)} rows: "
            f"{_largest_group(rows, groups)}; change the size, or remove what ties the group, "
            "such as a placeholder value"
        )


def _largest_group(rows: Rows, groups: Groups) -> str:
    group = describe_group(rows, groups, int(np.argmax(groups.sizes)))
    if not group.tied_by:
        return "every row is a group of its own"
    return (
        f"the largest group, that of {group.first_row}, has {group.rows} rows "
        f"tied by {' and '.join(group.tied_by)}"
    )


def _class_notes(
    name: str, classes: list[str], strata: Indices, groups: Groups, chosen: Mask
) -> list[str]:
    absent = np.setdiff1d(np.arange(len(classes)), strata[chosen])
    pairs = np.unique(strata * len(groups.digests) + groups.of_row)
    alone = np.bincount(pairs // len(groups.digests))[absent] == 1
    causes = (
        (absent[alone], "all their rows are in one group, which stays in train"),
        (absent[~alone], "their groups are needed in train for other classes"),
    )
    return [
        f"classes not evaluated in {name}, because {cause}: {_listed([classes[c] for c in codes])}"
        for codes, cause in causes
        if len(codes)
    ]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"'{name}'" for name in names[:_NAMED]) + more
