"""Read a lineage's published rows back, for the comparisons that digests cannot make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from splitgate.checks.ledger import NEVER, Ledger, entry_of, like, part_of
from splitgate.checks.protocol import Checker, run_controls
from splitgate.checks.registry import checkers, key_part
from splitgate.checks.waivers import unwaived_matches
from splitgate.engine.arrays import Indices, Mask, as_arrow, look_up
from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, is_text, leaf_types
from splitgate.inputs.columns import Columns
from splitgate.inputs.input import DateOrder, Input
from splitgate.inputs.media import file_bytes
from splitgate.inputs.schema import Schema
from splitgate.inputs.stack import stack
from splitgate.keys.comparison import Comparison, settle_comparison
from splitgate.keys.digests import DIGEST, Tie, digest_column
from splitgate.keys.rows import KEY, SPLITS, Rows, join_rows
from splitgate.keys.rules import REVISION, settle_group
from splitgate.policy import Policy
from splitgate.releases.manifest import DamagedReleaseError
from splitgate.releases.published import Published, as_input, holds_text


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
    """The rows behind a ledger's digests, read back from the lineage's published splits.

    A digest can tell only whether a value is the same, and only under the rules that made it. For
    any other question the rows themselves are needed, and history holds no text.
    """

    numbers: range  # of the lineage's releases
    published: Published

    def recover(
        self, tie: Tie, ledger: Ledger, wanted: Mask, beside: Sequence[str] = ()
    ) -> Recovered:
        """Read each wanted entry from the first release that still has it, and no other release."""
        missing, since = wanted.copy(), ledger.first_versions()
        inputs, places, damage = [], [], dict[int, DamagedReleaseError]()
        for number in self.numbers:
            if not (missing & (since <= number)).any():
                continue
            try:
                splits, own_tie = self._read(number, tie, beside)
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
        place = self.published.versions.place(f"v{first}")
        lacking = f"{place}: is damaged: it lacks rows of its history"
        return Recovered(inputs, places, missing, damage.get(first, DamagedReleaseError(lacking)))

    def entries(self, number: int, tie: Tie, ledger: Ledger) -> dict[str, Indices]:
        """For each split of a version that has the tie's columns, its rows' places, or -1."""
        (splits, own_tie), places = self._read(number, tie), dict[str, Indices]()
        for rules in dict.fromkeys([own_tie, tie]) if splits else ():
            for found, entries in _looked_up(splits, rules, ledger):
                places[found.name] = np.where(entries >= 0, entries, places.get(found.name, -1))
        return places

    def _read(self, number: int, tie: Tie, beside: Sequence[str] = ()) -> tuple[list[Input], Tie]:
        """The splits that have the tie's columns, and the tie as that release had it."""
        own = self.published.tie_in(number, tie)
        return self.published.inputs(number, tie, own=own, beside=beside), own


def _looked_up(splits: Sequence[Input], tie: Tie, ledger: Ledger) -> list[tuple[Input, Indices]]:
    try:
        found = ledger.find([digest_column(split.table, tie)[0] for split in splits])
    except (pa.ArrowException, ValueError):  # values of another type have other digests
        return []
    return [
        (s, column.gather(np.asarray, np.int32)) for s, column in zip(splits, found, strict=True)
    ]


def joint_comparison(tie: Tie, inputs: Sequence[Input], policy: Policy) -> Comparison:
    """How the tie's columns compare between this run's rows and those of earlier releases."""
    names = tuple(rule.name for rule in tie.rules)
    if tie.attribute != KEY:
        rules = (settle_group(Schema(inputs)[names[0]])[0],)
        return Comparison(
            Policy(group=policy.group, added=policy.added), rules, rules, revision=REVISION
        )
    columns = Columns(names)
    policy = key_part(policy)
    try:
        return settle_comparison(Schema(inputs), columns, policy)[0]
    except InputError:
        if (spelled := _numbers_as_text(inputs, names)) is None:
            raise
        return settle_comparison(Schema(spelled), columns, policy)[0]


def _numbers_as_text(inputs: Sequence[Input], names: Sequence[str]) -> list[Input] | None:
    """Numbers are stored as numbers once the last word has left their column."""
    mixed = [n for n in names if {holds_text(f.table[n]) for f in inputs} == {True, False}]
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


def find_resemblances(
    splits: Sequence[Rows],
    tie: Tie,
    ledger: Ledger,
    comparison: Comparison,
    archive: Archive,
    order: DateOrder | None,
    rows_age: bool,
) -> tuple[list[Rows], Ledger] | None:
    """A ledger of the rows that resemble a published one, and the rows with their entries in it.

    It has the first version in which each side held such a row, and is never stored. A row that
    the run still has stands for its published self, so only the rows that have left are read.
    """
    asked = _loose_checkers(comparison, tie)
    if not len(ledger) or not (asked or _may_be_rounded(tie)):
        return None
    entries = [
        rows.attributes[entry_of(tie.attribute)].gather(np.asarray, np.int32) for rows in splits
    ]
    departed = np.ones(len(ledger) + 1, bool)
    for own in entries:
        departed[own] = False
    beside = [name for checker in asked for name in checker.also_reads]
    recovered = archive.recover(tie, ledger, departed[:-1], beside)
    ours = [
        as_input(r.name, r.cells.select([*tie.names, *beside]), tie.rules, order) for r in splits
    ]
    if asked and recovered.damage:
        cause = f"the {asked[0].kind} check reads its removed rows for as long as it blocks"
        raise DamagedReleaseError(f"{recovered.damage} ({cause})")
    types = (column.type for found in ours for column in found.table.columns.values())
    if any(map(pa.types.is_floating, (leaf for kind in types for leaf in leaf_types(kind)))):
        recovered.require_all()
    if not asked and not recovered.inputs:
        return None
    inputs = [*ours, *recovered.inputs]
    joint = joint_comparison(tie, inputs, comparison.policy)
    joint = replace(joint, stock=comparison.stock, stock_prompts=comparison.stock_prompts)
    joint = replace(joint, waivers=comparison.waivers if tie.attribute == KEY else ())
    if not (loose := _loose_checkers(joint, tie)):
        return None
    whole = joint.index("published", stack([_as_bytes(f.table, beside) for f in inputs])[0])
    entry, count = np.concatenate([*entries, *recovered.entries]), sum(map(len, splits))
    rows = whole.pick(np.arange(len(whole)) < count)
    run_controls(loose, rows)

    published = {side: look_up(np.append(ledger.versions(side), 0), entry) for side in SPLITS}
    arrived = look_up(np.append(ledger.first_versions(), NEVER), entry[:count])
    if rows_age:  # a row's match may have aged into train long after the two were published
        arrived = np.full_like(arrived, NEVER)
    found, used = {}, set[str]()
    for side, since in published.items():
        first = _first_match(loose, whole, since, rows, used)
        # Of two published rows that match, the one that came later is the leak. Those that came
        # together, under a laxer policy, are left to the checks within the release.
        found[side] = np.where((first < arrived) & (since[:count] == 0), first, 0).astype(np.int32)
    matched = np.any(list(found.values()), axis=0)
    table = {side: as_arrow(versions[matched]) for side, versions in found.items()}
    resembling = Ledger(Frame.of(pa.table({"digest": pa.nulls(matched.sum(), DIGEST), **table})))
    # Each row matches its published self, which is no use of a text waiver.
    pairs = (waiver.match for waiver in comparison.waivers if waiver.match)
    resembling = replace(resembling, waivers=frozenset(used.intersection(pairs)))
    places = np.where(matched, np.cumsum(matched) - 1, -1).astype(np.int32)
    return list(_with_entries(splits, like(tie.attribute), places)), resembling


def _as_bytes(cells: Frame, names: Sequence[str]) -> Frame:
    """Versions may hold their files in columns of different types."""
    return Frame(cells.columns | {name: cells[name].view(file_bytes) for name in names})


def _loose_checkers(comparison: Comparison, tie: Tie) -> list[Checker]:
    return [
        checker
        for checker in checkers(comparison)
        if checker.action == "block" and checker.ties and not checker.by_digest
        if checker.column == tie.column
    ]


def _may_be_rounded(tie: Tie) -> bool:
    """Whether the tie may hold numbers. A group column keeps its numbers as text."""
    return tie.attribute != KEY or any(rule.kind not in ("text", "bytes") for rule in tie.rules)


def _first_match(
    loose: Sequence[Checker], whole: Rows, since: Indices, rows: Rows, used: set[str]
) -> Indices:
    """For each of the rows, the first version that published a match for it. Adds to `used`."""
    first, numbers = np.full(len(rows), NEVER, np.int32), np.unique(since[since > 0])
    if not len(numbers):
        return first
    # Oldest first, since a check names the first row that matches.
    masks = [since == number for number in numbers]
    earlier = join_rows("published", [whole.pick(mask) for mask in masks])
    versions = np.repeat(numbers, [mask.sum() for mask in masks])
    for checker in loose:
        found = unwaived_matches(checker, earlier, rows)
        used |= found.waivers
        first[found.matched] = np.minimum(first[found.matched], versions[found.partners])
    return first


def _with_entries(splits: Sequence[Rows], attribute: str, places: Indices) -> Iterator[Rows]:
    for rows, own in zip(splits, np.split(places, np.cumsum([*map(len, splits)])), strict=False):
        yield rows.with_attribute(
            entry_of(attribute), rows.attributes.any.beside(partial(part_of, own))
        )
