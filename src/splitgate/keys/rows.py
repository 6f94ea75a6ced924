"""Rows: a split's cells beside what splitgate knows about each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Indices as Indices
from splitgate.engine.arrays import Mask as Mask
from splitgate.engine.frame import Column, Frame
from splitgate.engine.hashing import Words
from splitgate.engine.joins import first_equal
from splitgate.errors import InputError
from splitgate.inputs.derived import is_decoded, source_of
from splitgate.inputs.media import holds_files
from splitgate.inputs.stack import stack
from splitgate.keys.encoding import digest_contents

SPLITS = ("train", "holdout", "test")
QUARANTINE = "quarantine"
KEY = "key"
TIME = "time"
TOKENS = "tokens"
MULTISET = "multiset"  # under `match: unordered`, a fingerprint of the key in any order
TEXTS = "texts"  # under `match: any`, a fingerprint of each text of the key
FORMER_GROUP = "former group"
PINNED = "pinned"
TIES = "ties"
TAGGED = "tagged"  # only rows whose labels are sets of tags have it
FOLD = "fold"  # and the name of the column that it becomes in train

Sides = NDArray[np.uint8]  # for each row, a bit for each split


def side_bit(split: str) -> int:
    return 1 << SPLITS.index(split)


def digest_of(attribute: str) -> str:
    """The name of the attribute that a release remembers this one by."""
    return f"digest of {attribute}"


def group_tie(column: str) -> str:
    """The name of the attribute that holds the fingerprints of a group column."""
    return f"group:{column}"


@dataclass(frozen=True)
class Rows:
    """`attributes` is aligned with `cells`.

    Its columns are `source` and `row` (where the row came from), `id` and `label` as text,
    `reason` (why it was set aside), TIME, TOKENS, the fingerprints of the key and of each group
    column, and FORMER_GROUP, which keeps rows tied once the rows that chained them are gone.
    In a release, PINNED is the side that a row must go to, and TIES the rows that a bridge ties.
    FOLD is an attribute until train is written, so no check and no model can read it.
    """

    name: str
    cells: Frame
    attributes: Frame

    def __len__(self) -> int:
        return len(self.attributes)

    @property
    def labelled(self) -> bool:
        return bool(self.attributes["label"].null_count < len(self))

    @property
    def tagged(self) -> bool:
        return TAGGED in self.attributes.columns

    @property
    def blank_rows(self) -> int:
        return int(self.attributes[KEY].null_count)

    @property
    def example(self) -> str:
        """The attribute that is equal in copies of one example. A shared text makes no copy."""
        return MULTISET if MULTISET in self.attributes.columns else KEY

    def require_keys(self) -> None:
        if self.blank_rows == len(self):
            raise InputError(
                f"{self.name}: none of its {len(self)} rows has a key, so it cannot be checked; "
                "fill or remove the rows whose key is blank"
            )

    def pick(self, which: Mask | Indices, name: str | None = None) -> Rows:
        """A mask copies nothing. Indices bring rows into memory in order, but for their files."""
        if which.dtype == np.bool_:
            mask = np.asarray(which, bool)
            return Rows(name or self.name, self.cells.filter(mask), self.attributes.filter(mask))
        indices = np.asarray(which, np.int64)
        sources = {source_of(title) for title in self.cells.columns if is_decoded(title)}
        files = [
            t for t, own in self.cells.columns.items() if t in sources or holds_files(own.type)
        ]
        cells = self.cells.pick(indices, files)
        return Rows(name or self.name, cells, Frame.of(self.attributes.take(indices), like=cells))

    def set_aside(self, which: Mask, reason: str) -> tuple[Rows, Rows]:
        """Return the rows that stay, and the others with their reason."""
        leaving = self.pick(which, QUARANTINE)
        reasons = leaving.attributes.any.repeat(pa.scalar(reason))
        return self.pick(~which), leaving.with_attribute("reason", reasons)

    def with_attribute(self, attribute: str, values: Column) -> Rows:
        return replace(self, attributes=self.attributes.with_column(attribute, values))

    def codes(self, attribute: str) -> Indices:
        """For each row, the first row with its value of this attribute; -1 for a null."""
        return first_equal(self.attributes[attribute])

    def content_digests(self) -> Words:
        return np.concatenate(list(self.cells.each(digest_contents)))

    def describe(self, index: int) -> str:
        """Name a row by its place in the input, which reveals no cell."""
        (place,) = self.attributes.select(["source", "row"]).take(np.array([index])).to_pylist()
        return f"{place['source']}[{place['row']}]"


def join_rows(name: str, parts: Sequence[Rows]) -> Rows:
    return join_with_clashes(name, parts)[0]


def join_with_clashes(name: str, parts: Sequence[Rows]) -> tuple[Rows, list[str]]:
    """Also returns the columns that had no common type, and are now text."""
    cells, clashes = stack([part.cells for part in parts])
    return Rows(name, cells, Frame.joined([part.attributes for part in parts])), clashes
