"""Read an earlier version's splits as a later one would have written them.

Columns get the lineage's latest names, dates lose their spelling, and the key function is today's.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.dates import date_spellings, parse_times, settle_order, split_times
from splitgate.inputs.derived import canonical_name, is_canonical, source_of
from splitgate.inputs.input import DateOrder, Input
from splitgate.keys.digests import Tie, ties_of
from splitgate.keys.key_function import Canonicalizer
from splitgate.keys.rows import SPLITS
from splitgate.keys.rules import ColumnRule
from splitgate.releases.lineage import Lineage, renamed
from splitgate.releases.manifest import ReleaseManifest
from splitgate.releases.parts import read_published
from splitgate.releases.store import Versions


@dataclass(frozen=True)
class Published:
    """A lineage's versions, under the names that `lineage` ends with."""

    versions: Versions
    lineage: Lineage
    function: Canonicalizer | None = None  # without it, outdated canonical texts are left out
    texts: Collection[str] = ()  # the columns that the function is given as text

    def splits(self, number: int, names: Sequence[str], dated: Collection[str] = ()) -> list[Input]:
        """Each split of a version, with those of the columns that it has.

        The `dated` ones become times if they are text that spells dates.
        """
        manifest = self.versions.release_manifest(number)
        folder = self.versions.fetch(f"v{number}", SPLITS)
        is_stale = number <= self.lineage.stale_texts
        made = [name for name in names if is_canonical(name) and is_stale]
        sought = (source_of(name) if name in made else name for name in names)
        then = {name: old for name in sought if (old := self.lineage.name_in(number, name))}
        splits = []
        for side in (side for side in SPLITS if side in manifest.splits and then):
            found = read_published(folder, manifest, side, [*then.values()])
            cells = {n: found.table[old] for n, old in then.items() if old in found.table.columns}
            derived = tuple(name for name in cells if then[name] in found.derived)
            origin = f"{side} of v{number}"
            found = Input(
                side, origin, Frame(cells), date_order=manifest.date_order, derived=derived
            )
            splits.append(self._with_texts(found, made))
        for name in dated:
            splits = _with_times(splits, name, _order_in(manifest, then.get(name)))
        return [
            replace(found, table=found.table.select(n for n in names if n in found.table.columns))
            for found in splits
        ]

    def inputs(
        self,
        number: int,
        tie: Tie,
        dated: Collection[str] = (),
        own: Tie | None = None,
        beside: Sequence[str] = (),
    ) -> list[Input]:
        """The splits that have all the tie's columns, ready to be compared and digested."""
        times = {rule.name for rule in tie.rules if rule.kind in ("time", "zoned time")}
        names = [*tie.names, *beside]
        splits = self.splits(number, names, {*times, *dated})
        inputs = []
        for found in (found for found in splits if found.table.column_names == names):
            cells = found.table
            if tie.attribute == "id":
                cells = Frame({name: cells[name].view(as_text) for name in tie.names})
            ready = as_input(found.origin, cells, (own or tie).rules, found.date_order)
            inputs.append(ready)
        return inputs

    def tie_in(self, number: int, tie: Tie) -> Tie:
        """The rules that a version had for these columns, or else the tie's."""
        names = {self.lineage.name_in(number, name) or "": name for name in tie.names}
        comparison = self.versions.release_manifest(number).comparison.restored()
        own = (renamed(t, names) for t in ties_of(comparison) if {*t.names} == names.keys())
        return next((t for t in own if t.attribute == tie.attribute), tie)

    def _with_texts(self, found: Input, names: Sequence[str]) -> Input:
        table = found.table
        for source in (s for s in map(source_of, names) if s in table.columns and self.function):
            assert self.function
            cells = table[source]
            if source in self.texts and pa.types.is_primitive(cells.type):  # text in its file
                cells = cells.view(as_text)
            given = replace(found, table=Frame({source: cells}))
            texts = self.function.column(given, source, is_path=source in found.derived)
            table = table.with_column(canonical_name(source), texts)
        return replace(found, table=table)


def as_input(
    name: str, cells: Frame, rules: Sequence[ColumnRule], order: DateOrder | None
) -> Input:
    """Present cells as an input whose text may stand for numbers or dates, whatever its format."""
    texts = frozenset(title for title, column in cells.columns.items() if holds_text(column))
    order = order or next((rule.date_order for rule in rules if rule.date_order), None)
    return Input(name, name, cells, untyped=texts, date_order=order)


def holds_text(column: Column) -> bool:
    return is_text(column.view(plain).type)


def _order_in(manifest: ReleaseManifest, name: str | None) -> DateOrder | None:
    comparison = manifest.comparison
    orders = (r.date_order for r in (*comparison.key, *comparison.groups) if r.name == name)
    return next(orders, None) or manifest.date_order


def _with_times(splits: list[Input], name: str, order: DateOrder | None) -> list[Input]:
    """Each version is read by itself, since the day may come first in one and not in the next."""
    splits = [
        replace(f, table=f.table.with_column(name, f.table[name].view(plain)))
        if name in f.table.columns
        else f
        for f in splits
    ]
    holders = [f for f in splits if name in f.table.columns and date_spellings(f.table[name])]
    for zoned in (False, True) if holders else ():
        with suppress(InputError, pa.ArrowException):  # then the text is compared, or refused
            order = order or settle_order(name, holders)[0]
            parse = partial(_times, zoned, order)
            times = {f.name: Column.joined(f.table[name].map_pieces(parse)) for f in holders}
            return [
                replace(f, table=f.table.with_column(name, times[f.name])) if f in holders else f
                for f in splits
            ]
    return splits


def _times(zoned: bool, order: DateOrder | None, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    dates, words = split_times(cells)
    if words is not None:
        raise pa.ArrowInvalid("a word would be lost")
    times = parse_times(dates, zoned=zoned, order=order)
    return times.cast(pa.timestamp("us", "UTC" if zoned else None))
