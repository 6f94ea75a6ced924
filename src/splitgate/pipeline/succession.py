"""Carry the latest release's history over to a run whose columns or rules may have changed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from splitgate.adapters import adapter
from splitgate.checks.history import binding_ties
from splitgate.checks.ledger import Ledger, Ledgers, entry_of
from splitgate.errors import InputError
from splitgate.inputs.cells import plain
from splitgate.inputs.dates import date_spellings
from splitgate.inputs.derived import is_canonical, source_of
from splitgate.keys.digests import Tie, digest_column, ties_of
from splitgate.keys.key_function import Canonicalizer
from splitgate.keys.rows import KEY, SPLITS, TIME, Rows, Sides, digest_of, side_bit
from splitgate.keys.rules import ColumnRule
from splitgate.pipeline.state import Run
from splitgate.releases.archive import Archive, joint_comparison
from splitgate.releases.erasures import read_erasures
from splitgate.releases.history import History, LacksColumnError, PublishedRows, Succession
from splitgate.releases.lineage import (
    ColumnChanges,
    Lineage,
    Rename,
    Spellings,
    renamed,
    respelled,
    retypings,
    spellings_in,
    spellings_of,
)
from splitgate.releases.manifest import DamagedReleaseError
from splitgate.releases.parts import read_published
from splitgate.releases.published import Published, as_input, holds_text
from splitgate.releases.renames import (
    Evidence,
    Sample,
    UntracedError,
    in_doubt,
    names_in,
    require_same_column,
    roles_of,
    saying,
    sources_of,
    trace,
)

_KEPT = 0.9  # of the published rows have their ids, unless those were renumbered
_ODD_SHARE = 0.05  # of the known rows may have a value that does not go with their side


def published_for(run: Run, lineage: Lineage, function: Canonicalizer | None) -> Published:
    first = run.load_all()[0].cells
    texts = [name for name in run.spec.columns.key if holds_text(first[name])]
    return Published(run.versions, lineage, function, texts)


@dataclass(frozen=True)
class Tracing:
    """Which published column each of a run's columns is."""

    run: Run
    past: History

    @cached_property
    def told(self) -> ColumnChanges:
        earlier = adapter(ColumnChanges).validate_python(self.past.manifest.spec.get("lineage", {}))
        then, now = map(roles_of, (self.past.comparison, self.run.comparison))
        unused = {name for role in then for name in then[role] if name not in now[role]}
        return (self.run.spec.lineage or ColumnChanges()).since(earlier, unused)

    @property
    def _in_use(self) -> list[str]:
        return names_in(self.run.comparison)

    @cached_property
    def evidence(self) -> Evidence | None:
        """None if the latest release's splits are gone."""
        if not (old := self._sample(self.past.version)):
            return None
        tables = [rows.cells for rows in self.run.load_all()]
        comparison = self.run.comparison
        swappable = roles_of(comparison)["key"] if comparison.policy.match != "all" else ()
        new = Sample(tables, names_in(self.past.comparison))
        return Evidence(old, new, interchangeable=swappable)

    def _sample(self, number: int) -> Sample | None:
        versions = self.run.versions
        try:
            manifest, folder = (
                versions.release_manifest(number),
                versions.fetch(f"v{number}", SPLITS),
            )
            splits = [read_published(folder, manifest, s) for s in SPLITS if s in manifest.splits]
        except DamagedReleaseError:
            return None
        return Sample([found.table for found in splits], [*self._in_use, *self.told.renamed])

    @cached_property
    def has_other_names(self) -> bool:
        then, now = map(roles_of, (self.past.comparison, self.run.comparison))
        return any({*then[role]} != {*now[role]} for role in now) or self.told != ColumnChanges()

    def lineage(self) -> Lineage:
        """The past's lineage, with the renames that lead to this run."""
        lineage, version = self.past.lineage, self.past.version
        if not self.has_other_names:
            return lineage
        then, now = self.past.comparison, self.run.comparison
        was = trace(then, now, self.evidence, self.told, is_cut=bool(lineage.cuts))
        moved = {old for name, old in was.items() if old != name}
        step = (Rename(version, o, n) for n, o in was.items() if o != n or o in moved)
        lineage = replace(lineage, renames=(*lineage.renames, *step))
        promoted = [name for name in self._in_use if was[name] not in {*names_in(then), None}]
        return self._with_older_names(lineage, promoted)

    def _with_older_names(self, lineage: Lineage, names: Sequence[str]) -> Lineage:
        """A column that is new to the rules may have been renamed while nothing read it."""
        later, newer = self.past.version, self.evidence.old if self.evidence else None
        for number in reversed(self.past.numbers[:-1]) if names and newer else ():
            if not (older := self._sample(number)):
                continue
            assert newer
            evidence = Evidence(older, newer)
            key = roles_of(self.run.versions.release_manifest(later).comparison.restored())["key"]
            pairs = {name: lineage.name_in(number, name, later) for name in key}
            evidence.key = {n: o for n, o in pairs.items() if o and o in older.names}
            for name in names:
                now = lineage.name_in(later, name)
                if now in newer.names and lineage.name_in(number, name) not in older.names:
                    assert now
                    told = [
                        o for o, n in self.told.renamed.items() if n == name and o in older.names
                    ]
                    found = told or sources_of(now, [], evidence.key.values(), evidence)
                    if len(found) > 1:
                        raise in_doubt(found, [name])
                    steps = (
                        Rename(number, old, lineage.name_in(number + 1, name) or now)
                        for old in found
                    )
                    lineage = replace(lineage, renames=(*lineage.renames, *steps))
            later, newer = number, older
        return lineage

    def former_key(self) -> dict[str, str]:
        """Today's name of each column of the published key, if the values show them all."""
        key = roles_of(self.past.comparison)["key"]
        if not self.evidence:
            return {old: old for old in key}
        back = Evidence(self.evidence.new, self.evidence.old)
        own = [
            name for name in self.run.load_all(SPLITS)[0].cells.columns if name in back.old.names
        ]
        found = {old: back.sources(old, own) for old in key}
        names = {old if old in new else new[0]: old for old, new in found.items() if new}
        return names if len(names) == len(key) else {}

    def require_same_columns(self, lineage: Lineage) -> None:
        """Raise if the values of a column show that it is not the one that it is taken for."""
        if not (evidence := self.evidence):
            return
        roles, told = roles_of(self.run.comparison), {*self.told.renamed.values()}
        was = {name: lineage.name_in(self.past.version, name) for name in self._in_use}
        known = {name: old for name, old in was.items() if old and old in evidence.old.names}
        evidence.key, evidence.id = (
            {n: known[n] for n in roles[r] if n in known} for r in ("key", "id")
        )
        then, now = self.past.comparison.time, self.run.comparison.time
        binds = {
            "id": any(tie.attribute == "id" for tie in binding_ties(self.run.comparison)),
            # Dates that have become numbers are refused as that, which no rename would mend.
            "time": bool(then and now and then.dates == now.dates),
        }
        for role, names in roles.items():
            for name in names if role != "time" or lineage.cuts else ():
                if name in known and name not in told:
                    old = known[name]
                    require_same_column(role, name, old, evidence, binds=binds.get(role, True))

    def check(self, run: Run, splits: Sequence[Rows], ledgers: Ledgers) -> None:
        """Look at the values, if the ledgers give cause to. That reads the latest release."""
        keys = _sides(splits, ledgers, KEY)
        is_odd = 2 * np.count_nonzero(keys) < min(len(keys), len(ledgers[KEY]))
        for tie in ties_of(run.comparison)[1:]:
            if len(ledgers[tie.attribute]):
                digests = (rows.attributes[digest_of(tie.attribute)] for rows in splits)
                filled = np.concatenate([own.gather(_is_filled, bool) for own in digests])
                share = _share_apart(keys[filled], _sides(splits, ledgers, tie.attribute)[filled])
                is_odd |= share > _ODD_SHARE
                if share > 0.5 and tie.attribute != "id" and not self.evidence:
                    self._require_told(tie.names[0])
        if run.comparison.time and (cuts := self.past.lineage.cuts):
            times = np.concatenate([r.attributes[TIME].gather(np.asarray, float) for r in splits])
            by_time = np.full(len(times), side_bit("train"), np.uint8)
            for side in filter(cuts.__contains__, SPLITS):
                by_time[times >= cuts[side]] = side_bit(side)
            is_odd |= _share_apart(keys, by_time) > _ODD_SHARE
        if is_odd or self.has_other_names:
            self.require_same_columns(run.lineage)
            self._require_erased_ids(run, splits)

    def _require_erased_ids(self, run: Run, splits: Sequence[Rows]) -> None:
        """Under new ids an erased row would come back, and another be left out in its place."""
        name, evidence, version = run.comparison.id, self.evidence, self.past.version
        old = name and run.lineage.name_in(version, name)
        if not (run.erasures and name and old and evidence and old in evidence.old.names):
            return
        share = evidence.agreement(evidence.key, old, name, name)
        for record in read_erasures(run.versions) if share is not None and share < _KEPT else ():
            erasure = record.erasure.as_in(version + 1, run.lineage.renames)
            if erasure.needs_ids(splits[0].cells.columns):
                raise InputError(
                    f"'{name}': published rows have other ids now, and erasure {erasure.number} "
                    "knows its rows by their ids; restore the ids, or take those rows out of the "
                    f"input and add {saying(dropped=[old])}"
                )

    def _require_told(self, name: str) -> None:
        if name not in self.told.renamed.values():
            raise UntracedError(
                f"most published rows now have another value in '{name}'",
                f"if it is still the same column, add {saying(renamed={name: name})}",
            )


def _sides(splits: Sequence[Rows], ledgers: Ledgers, attribute: str) -> Sides:
    return np.concatenate(
        [ledgers[attribute].sides(r.attributes[entry_of(attribute)]) for r in splits]
    )


def _is_filled(cells: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(cells.is_valid())


def _share_apart(keys: Sides, others: Sides) -> float:
    """Of the rows whose key was published, those that another column puts on none of its sides."""
    known = keys > 0
    return float(np.mean((keys & others)[known] == 0)) if known.any() else 0.0


def with_stale_texts(run: Run, past: History, published: Published) -> Published:
    """Mark the published canonical texts as outdated, if the key function may give others.

    An edit may. Otherwise the latest release shows whether a library has changed the function.
    """
    if not published.function:
        return published
    stale = replace(published, lineage=replace(published.lineage, stale_texts=past.version))
    if past.comparison.key_function != published.function.identity:
        return stale
    names = [rule.name for rule in run.comparison.key]
    with suppress(DamagedReleaseError):  # the history may do without those splits
        stored, made = (own.splits(past.version, names) for own in (published, stale))
        for ours, theirs in zip(stored, made, strict=True):
            if ours.table.column_names != theirs.table.column_names or any(
                a.to_pylist() != b.to_pylist()
                for a, b in zip(ours.table.tables(), theirs.table.tables(), strict=True)
            ):
                return stale
    return published


def carry_over(run: Run, heir: Succession) -> tuple[Run, dict[str, Ledger], list[str]]:
    """The run under rules that suit the published rows too, its ledgers, and notes."""
    past, lineage = heir.past, heir.published.lineage
    # Without the earlier system prompts, rows that were published apart could come to match.
    prompts = tuple(sorted({*past.comparison.stock_prompts, *run.comparison.stock_prompts}))
    splits, comparison = run.load_all(), replace(run.comparison, stock_prompts=prompts)
    was = {n: lineage.name_in(past.version, n) for tie in ties_of(comparison) for n in tie.names}
    spellings = {
        n: past.lineage.spellings[o] for n, o in was.items() if o in past.lineage.spellings
    }
    if lineage.stale_texts != past.lineage.stale_texts:  # the published texts are made anew
        spellings = {name: own for name, own in spellings.items() if not is_canonical(name)}
    ledgers, former, notes = {}, list[Tie](), list(_renames(past, lineage))
    for tie in ties_of(run.comparison):
        pair, rows = heir.predecessor(tie), None
        if tie.attribute != "id":
            rules, rows = _reconciled(run, splits, heir, tie, spellings)
            tie = replace(tie, rules=rules)
            groups = tuple(rules[0] if r.name == tie.column else r for r in comparison.groups)
            comparison = replace(
                comparison, groups=groups, key=comparison.key if tie.column else rules
            )
        elif heir.is_redefined(tie) and tie not in binding_ties(comparison):
            rows = replace(heir.rows(tie), damage=None)  # such an id is only a hint
        ledgers[tie.attribute], lack = heir.ledger(tie, rows)
        if heir.is_redefined(tie):
            notes += _beginnings(tie, ledgers[tie.attribute], past)
            if tie.attribute == KEY:
                _require_no_new_blanks(run, splits, heir, tie)
        elif pair and tie.attribute != "id" and len(ledgers[tie.attribute]):
            names = {was[name] or "": name for name in tie.names}
            earlier = (old for old in lineage.former if old.attribute == pair[0].attribute)
            former += [*(renamed(old, names) for old in earlier), *([pair[1]] if lack else [])]
        notes += filter(None, [lack])
    run = replace(run, lineage=replace(lineage, spellings=spellings, former=tuple(former)))
    if comparison != run.comparison:
        indexed = (
            comparison.index(r.name, r.cells)
            .with_attribute("label", r.attributes["label"])
            .with_attribute("row", r.attributes["row"])
            for r in splits
        )
        run = replace(run, comparison=comparison).keep(*indexed)
    return run, ledgers, notes


def _renames(past: History, lineage: Lineage) -> Iterator[str]:
    for rename in lineage.renames[len(past.lineage.renames) :]:
        if rename.was not in (None, rename.now):
            yield f"'{rename.now}' was called '{rename.was}' in v{rename.until}"


def _beginnings(tie: Tie, ledger: Ledger, past: History) -> Iterator[str]:
    what = f"'{tie.column}'" if tie.column else "the key"
    if len(ledger):
        first, last = past.numbers[0], past.version
        span = f"v{first} to v{last}" if first < last else f"v{last}"
        yield f"the history of {what} was worked out from the splits of {span}, under today's rules"
    elif tie.attribute != "id":
        yield f"no earlier release has values of {what}, so its history starts here"


def _require_no_new_blanks(run: Run, splits: Sequence[Rows], heir: Succession, tie: Tie) -> None:
    """A published row whose key becomes blank would be free to change sides."""
    if not run.spec.carved or run.comparison.id or not any(rows.blank_rows for rows in splits):
        return
    past = heir.past
    archive = Archive(past.numbers, Published(run.versions, past.lineage))
    places = archive.entries(past.version, past.ties[KEY], past.ledgers[KEY])
    lost = sum(
        np.count_nonzero(
            ~digest_column(f.table, tie)[0].gather(_is_filled, bool) & (places[f.name] >= 0)
        )
        for f in heir.published.inputs(past.version, tie)
    )
    if lost:
        raise UntracedError(
            f"the key of {lost} published row(s) is now blank, so they could change sides",
            "take the rows with a blank key out of the data, or name an id column",
        )


def _reconciled(
    run: Run, splits: Sequence[Rows], heir: Succession, tie: Tie, before: Spellings
) -> tuple[tuple[ColumnRule, ...], PublishedRows | None]:
    """The tie's rules, worked out over the published rows too if it has changed, and those rows.

    That is how two inputs of one release are reconciled, or refused.
    """
    pair, spellings = heir.predecessor(tie), spellings_of(splits, [tie])
    changes = [*(retypings(pair[1], tie) if pair else ()), *respelled(before, spellings)]
    if not heir.is_redefined(tie):
        assert pair
        if not changes or not len(heir.past.ledgers[pair[0].attribute]):
            return tie.rules, None
    order = run.spec.data.date_order
    ours = [as_input(r.name, r.cells.select(tie.names), tie.rules, order) for r in splits]
    dates = [name for name in tie.names if any(_holds_dates(rows, name) for rows in splits)]
    attempts: list[Collection[str]] = [(), dates] if dates else [()]
    for dated in attempts:
        rows = heir.rows(tie, dated)
        if isinstance(rows.damage, LacksColumnError):
            raise UntracedError(
                f"{rows.damage}, so its rows cannot be known again",
                f"if the column had another name, add {saying(renamed={'OLD': 'NEW'})}",
            )
        if rows.damage:
            cause = f"the history of {tie.column or 'the key'} must be worked out again"
            raise DamagedReleaseError(f"{rows.damage} ({cause})")
        if not rows.inputs:
            return tie.rules, rows
        try:
            joint = joint_comparison(tie, [*ours, *rows.inputs], run.comparison.policy)
        except InputError as error:
            changes = changes or [str(error).partition(";")[0]]
            continue
        rules = joint.key if tie.attribute == KEY else joint.groups
        # Rounding changes no digest, and is looked for among the rows that have left in any case.
        if {replace(r, grids=()) for r in rules} == {replace(r, grids=()) for r in tie.rules}:
            rules = tie.rules
        seen = {rule.name: spellings[rule.name].as_seen_by(rule) for rule in rules}
        # The lineage has recorded the spelling of only those columns that its rules read.
        fresh = replace(tie, rules=tuple(r for r in rules if r.name not in before))
        earlier = [before, *(spellings_in([f.table], [fresh]) for f in rows.inputs if fresh.rules)]
        if not (changes := [change for own in earlier for change in respelled(own, seen)]):
            return rules, rows
    forget = f"to forget its earlier values, add {saying(dropped=[source_of(tie.names[0])])}"
    raise UntracedError("; ".join(dict.fromkeys(changes)), forget if tie.column else "")


def _holds_dates(rows: Rows, name: str) -> bool:
    cells = rows.cells[name].view(plain)
    return bool(pa.types.is_temporal(cells.type) or date_spellings(cells))
