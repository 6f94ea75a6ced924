"""Archive: the rows behind a ledger's digests, read back from the lineage's published splits.

A digest can tell only whether a value is the same, and only under the rules that made it. For
any other question the rows themselves are needed, and history holds no text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from splitgate._errors import InputError
from splitgate._policy import Policy
from splitgate.engine._arrays import Indices, Mask, look_up
from splitgate.engine._column import Column
from splitgate.engine._frame import Frame
from splitgate.keys._comparison import Comparison, settle_comparison
from splitgate.keys._digests import Tie, digest_column, ties_of
from splitgate.keys._rows import KEY, SPLITS
from splitgate.keys._rules import REVISION, ColumnRule, settle_group
from splitgate.lineage._ledger import Ledger
from splitgate.store._published import comparison_of, read_published
from splitgate.store._versions import DamagedReleaseError, Versions
from splitgate.tables._cells import as_text, is_text, plain
from splitgate.tables._columns import Columns
from splitgate.tables._input import DateOrder, Input


@dataclass(frozen=True)
class Recovered:
    inputs: list[Input]
    entries: list[Indices]  # for each of those, its rows' places in the ledger
    missing: Mask  # the entries that no split could supply
    damage: DamagedReleaseError | None  # why not

    def require_all(self) -> None:
        if self.damage:
            raise self.damage


@dataclass(frozen=True)
class Archive:
    versions: Versions
    numbers: range  # of the lineage's releases

    def recover(self, tie: Tie, ledger: Ledger, wanted: Mask) -> Recovered:
        """Read each wanted entry from the first release that still has it, and no other release."""
        missing, since = wanted.copy(), ledger.first_versions()
        inputs, places, damage = [], [], dict[int, DamagedReleaseError]()
        for number in self.numbers:
            if not (missing & (since <= number)).any():
                continue
            try:
                splits, own_tie = self._read(number, tie)
            except DamagedReleaseError as error:
                damage[number] = error
                continue
            # Its digests are those of its own rules, unless they were worked out again since.
            for rules in dict.fromkeys([tie, own_tie]):
                if not splits or not (missing & (since <= number)).any():
                    break
                sought = np.append(missing, False)  # the last is for the rows with no entry
                for found, entries in _looked_up(splits, rules, ledger):
                    if (own := look_up(sought, entries)).any():
                        inputs.append(replace(found, table=found.table.filter(own)))
                        places.append(entries[own])
                        missing[entries[own]] = False
        if not missing.any():
            return Recovered(inputs, places, missing, None)
        first = int(since[missing].min())
        lacking = f"{self.versions.place(f'v{first}')}: is damaged: it lacks rows of its history"
        return Recovered(inputs, places, missing, damage.get(first, DamagedReleaseError(lacking)))

    def _read(self, number: int, tie: Tie) -> tuple[list[Input], Tie]:
        """The splits that have the tie's columns, and the tie as that release had it."""
        manifest = self.versions.release_manifest(number)
        folder, ties = self.versions.fetch(f"v{number}", SPLITS), ties_of(comparison_of(manifest))
        own = next((t for t in ties if (t.fact, t.names) == (tie.fact, tie.names)), tie)
        order, splits = manifest["spec"]["data"].get("date_order"), []
        for name in (name for name in SPLITS if name in manifest["splits"]):
            cells = read_published(folder, manifest, name, tie.names).table
            if not {*tie.names} <= {*cells.columns}:
                continue
            if tie.fact == "id":
                cells = Frame({column: cells[column].view(as_text) for column in tie.names})
            splits.append(
                as_input(f"{name} of v{number}", cells.select(tie.names), own.rules, order)
            )
        return splits, own


def _looked_up(splits: Sequence[Input], tie: Tie, ledger: Ledger) -> list[tuple[Input, Indices]]:
    try:
        found = ledger.find([digest_column(split.table, tie)[0] for split in splits])
    except (pa.ArrowException, ValueError):  # values of another type have other digests
        return []
    return [
        (s, column.gather(np.asarray, np.int32)) for s, column in zip(splits, found, strict=True)
    ]


def as_input(
    name: str, cells: Frame, rules: Sequence[ColumnRule], order: DateOrder | None
) -> Input:
    """Text may stand for numbers or dates, whichever format it came in."""
    texts = frozenset(title for title, column in cells.columns.items() if _holds_text(column))
    order = order or next((rule.date_order for rule in rules if rule.date_order), None)
    return Input(name, name, cells, untyped=texts, date_order=order)


def _holds_text(column: Column) -> bool:
    return is_text(column.view(plain).type)


def settle_together(tie: Tie, inputs: Sequence[Input], policy: Policy) -> Comparison:
    """How the tie's columns compare between this run's rows and those of earlier releases."""
    names = tuple(rule.name for rule in tie.rules)
    if tie.fact != KEY:
        rules = (settle_group(names[0], inputs)[0],)
        return Comparison(Policy(group=policy.group), rules, rules, revision=REVISION)
    columns = Columns(names)
    policy = Policy(policy.normalize, near=policy.near, contained=policy.contained)
    try:
        return settle_comparison(inputs, columns, policy)[0]
    except InputError:
        if (spelled := _numbers_as_text(inputs, names)) is None:
            raise
        return settle_comparison(spelled, columns, policy)[0]


def _numbers_as_text(inputs: Sequence[Input], names: Sequence[str]) -> list[Input] | None:
    """Numbers are stored as numbers once the last word has left their column."""
    mixed = [n for n in names if {_holds_text(f.table[n]) for f in inputs} == {True, False}]
    numeric = (pa.types.is_integer, pa.types.is_floating, is_text)
    mixed = [n for n in mixed if all(any(t(f.table[n].type) for t in numeric) for f in inputs)]
    spelled = [
        Frame(found.table.columns | {name: found.table[name].view(as_text) for name in mixed})
        for found in inputs
    ]
    return (
        [
            replace(found, table=table, untyped=found.untyped | {*mixed})
            for found, table in zip(inputs, spelled, strict=True)
        ]
        if mixed
        else None
    )


def redigested(ledger: Ledger, recovered: Recovered, tie: Tie) -> Ledger:
    """The same history under other rules. Entries whose rows are gone keep their digests."""
    digests = [digest_column(found.table, tie)[0] for found in recovered.inputs]
    kept = ledger.entries["digest"].filter(recovered.missing)
    entries = np.concatenate([np.flatnonzero(recovered.missing), *recovered.entries])
    return ledger.rekeyed([kept, *digests], entries)
