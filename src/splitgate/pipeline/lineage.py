"""Place a run after the latest release: find that nothing changed, or take up its lineage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa

from splitgate.checks.ledger import Ledgers, entry_of, like, looked_up
from splitgate.checks.overlap import (
    find_outside_overlap,
    find_overlap,
    is_blocking,
    require_comparable,
)
from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.derived import source_of
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, ties_of, with_digests
from splitgate.keys.key_function import Canonicalizer
from splitgate.keys.rows import KEY, SPLITS, Rows, digest_of
from splitgate.keys.times import TimeRule
from splitgate.pipeline.state import Run
from splitgate.releases.archive import Archive, as_input, find_resemblances, joint_comparison
from splitgate.releases.counts import IngestCounts
from splitgate.releases.history import (
    History,
    continued_ledgers,
    read_history,
    ties_changed,
    with_former_digests,
)
from splitgate.releases.lineage import (
    Lineage,
    carried_on,
    moment,
    respelled,
    retypings,
    spellings_of,
)
from splitgate.releases.manifest import DamagedReleaseError, ReleaseManifest
from splitgate.releases.parts import read_published
from splitgate.releases.verify import link_problems, link_to_latest, release_problems

_AFRESH = "start afresh with --new-lineage, after which rows may change sides"


def follow_latest(run: Run, function: Canonicalizer | None = None, *, new_lineage: bool) -> Run:
    """Mark the run as unchanged, continue the latest release's lineage, or begin a new one."""
    for rows in () if run.spec.resplits else run.load_all():  # a resplit checks its pool
        require_comparable(rows, run.comparison)
    versions = run.versions
    versions.recover()
    run = replace(run, previous=link_to_latest(versions))
    latest = run.previous.version if run.previous else 0
    if latest:
        versions.ensure_receipt(latest)
    lost = list(_lost_versions(run, latest))
    if lost and not new_lineage:
        raise _sides_unknown(lost[-1])
    repeated = _repeated(run, latest, new_lineage) if latest and not lost else None
    if repeated and (damage := release_problems(versions.fetch(f"v{latest}"))):
        note = f"v{latest} is damaged, so it is not reused: {'; '.join(damage)}"
        run, repeated = run.counted("ingest", {}, [note]), None
    if repeated and _has_same_rules(repeated.comparison.restored(), run.comparison):
        return replace(run, release=latest)
    try:
        if latest and not new_lineage:
            followed = _continue(run, read_history(versions, latest), function)
        else:
            followed = _begin(run, latest, new_lineage)
        if repeated and _still_holds(followed, repeated):
            return replace(run, release=latest)
    except DamagedReleaseError as error:
        raise _sides_unknown(error) from None
    note = f"v{latest} was made under earlier rules, and may not pass today's; it is not reused"
    return followed.counted("ingest", {}, [note] if repeated else [])


def _digested(run: Run) -> tuple[list[Rows], bool]:
    digested = [with_digests(rows, ties_of(run.comparison)) for rows in run.load_all()]
    return [rows for rows, _ in digested], any(unassigned for _, unassigned in digested)


def _begin(run: Run, latest: int, new_lineage: bool) -> Run:
    splits, unassigned = _digested(run)
    cuts, spellings = _cuts_asked_for(run), spellings_of(splits, ties_of(run.comparison))
    carved = "test" in run.spec.carved
    fresh = Lineage(None, new_lineage, carved, cuts, spellings=spellings, origin=run.fingerprint)
    notes = [f"this starts a new lineage: rows may have changed sides since v{latest}"]
    run = replace(run, lineage=fresh.seen_here(unassigned=unassigned)).keep(*splits)
    return run.counted("ingest", {}, notes if latest else ())


def _continue(run: Run, past: History, function: Canonicalizer | None) -> Run:
    versions, cuts = run.versions, _cuts_asked_for(run)
    if changes := [*ties_changed(past, run.comparison), *_cuts_changed(run, past, cuts)]:
        raise lineage_broken(run, "; ".join(changes))
    if function and (change := _texts_changed(run, past, function)):
        raise lineage_broken(run, change)
    run = _reconcile(run, past)
    if run.comparison.policy.contained:  # or rows that were published apart could come to match
        stock = tuple(sorted({*past.comparison.stock, *run.comparison.stock}))
        run = replace(run, comparison=replace(run.comparison, stock=stock))
    ties, (splits, unassigned) = ties_of(run.comparison), _digested(run)
    ledgers, started, former = continued_ledgers(ties, past, versions)
    lineage = replace(
        past.lineage,
        new_lineage=False,
        spellings=carried_on(past.lineage.spellings, spellings_of(splits, ties)),
        former=tuple(
            old
            for old in (*past.lineage.former, *former)
            if old.attribute != "id" and len(ledgers.get(old.attribute, ()))
        ),
    ).seen_here(unassigned=unassigned)
    if lineage.unicode_change:
        raise lineage_broken(run, lineage.unicode_change)
    for old in lineage.former:
        ledgers[old.attribute] = with_former_digests(ledgers[old.attribute], old, splits)
    run = replace(run, lineage=lineage)
    splits, consulted = _consult(run, splits, ledgers)
    run = run.keep(*splits).keep_ledgers(consulted)
    remembered = {attribute: len(ledger) for attribute, ledger in ledgers.items()}
    counts = IngestCounts(lineage_since=lineage.first_version, remembered=remembered)
    breaks = [
        f"{problem}; rows that only the earlier release had may change sides"
        for problem in (
            link_problems(versions, past.manifest) if lineage.first_version != past.version else ()
        )
    ]
    notes = [*past.notes, *started, *breaks, *_all_new(splits, ties, consulted)]
    return run.counted("ingest", counts, notes)


def _texts_changed(run: Run, past: History, function: Canonicalizer) -> str | None:
    """Where the key function no longer gives the canonical texts that were published.

    An edit is tried on every version. Otherwise the latest shows if a library has changed it.
    """
    if past.comparison.key_function != function.identity:
        changes = (_changed_in(run, n, function) for n in past.archive(run.versions).numbers)
        return next(filter(None, changes), None)
    with suppress(DamagedReleaseError):  # the history may do without those splits
        return _changed_in(run, past.version, function)
    return None


def _changed_in(run: Run, number: int, function: Canonicalizer) -> str | None:
    manifest = run.versions.release_manifest(number)
    folder = run.versions.fetch(f"v{number}", SPLITS)
    for split, rule in product((s for s in SPLITS if s in manifest.splits), run.comparison.key):
        name = source_of(rule.name)
        found = read_published(folder, manifest, split, [name, rule.name])
        found = replace(found, origin=f"{split} of v{number}", file_rows=())
        try:
            now = function.column(found, name, is_path=name in found.derived)
        except InputError as error:
            return f"in {str(error).partition(';')[0]}"
        pairs = zip(now.chunks(), found.table[rule.name].chunks(), strict=True)
        if any(ours.to_pylist() != theirs.to_pylist() for ours, theirs in pairs):
            return f"the key function now gives other texts for rows of v{number}"
    return None


def _reconcile(run: Run, past: History) -> Run:
    """Work out the rules of a retyped or respelled column again, over the published rows too.

    That is how two inputs of one release are reconciled, or refused.
    """
    # Without the earlier system prompts, rows that were published apart could come to match.
    prompts = tuple(sorted({*past.comparison.stock_prompts, *run.comparison.stock_prompts}))
    splits, comparison = run.load_all(), replace(run.comparison, stock_prompts=prompts)
    for tie in ties_of(run.comparison):
        if tie.attribute == "id" or not len(past.ledgers.get(tie.attribute, ())):
            continue
        spellings = spellings_of(splits, [tie])
        before = past.lineage.spellings
        changes = [*retypings(past.ties[tie.attribute], tie), *respelled(before, spellings)]
        if not changes:
            continue
        (recovered := past.recover(tie.attribute, run.versions)).require_all()
        order = run.spec.data.date_order
        ours = [as_input(r.name, r.cells.select(tie.names), tie.rules, order) for r in splits]
        try:
            joint = joint_comparison(tie, [*ours, *recovered.inputs], comparison.policy)
        except InputError:
            raise lineage_broken(run, "; ".join(changes)) from None
        rules = joint.key if tie.attribute == KEY else joint.groups
        seen = {rule.name: spellings[rule.name].as_seen_by(rule) for rule in rules}
        if changes := list(respelled(before, seen)):
            raise lineage_broken(run, "; ".join(changes))
        if tie.attribute == KEY:
            comparison = replace(comparison, key=rules)
        else:
            groups = (rules[0] if r.name == tie.column else r for r in comparison.groups)
            comparison = replace(comparison, groups=tuple(groups))
    if comparison == run.comparison:
        return run
    indexed = (
        comparison.index(r.name, r.cells).with_attribute("label", r.attributes["label"])
        for r in splits
    )
    return replace(run, comparison=comparison).keep(*indexed)


def _consult(run: Run, splits: list[Rows], ledgers: Ledgers) -> tuple[list[Rows], Ledgers]:
    """The rows with their entries, and the ledgers with those of the rows' resemblances."""
    assert run.previous
    assert run.lineage.first_version
    archive = Archive(run.versions, range(run.lineage.first_version, run.previous.version + 1))
    ties = ties_of(run.comparison)
    consulted = {tie.attribute: ledgers[tie.attribute] for tie in ties}
    splits, order = looked_up(splits, consulted), run.spec.data.date_order
    for tie in (tie for tie in ties if tie.attribute != "id"):
        try:
            found = find_resemblances(
                splits, tie, ledgers[tie.attribute], run.comparison, archive, order, run.rows_age
            )
        except InputError as error:
            raise lineage_broken(run, str(error).partition(";")[0]) from None
        if found:
            splits, consulted[like(tie.attribute)] = found
    return splits, consulted


def _lost_versions(run: Run, latest: int) -> Iterator[str]:
    """Describe the versions that have a folder or a receipt but no manifest, as no run leaves."""
    versions = run.versions
    for folder in (f"v{number}" for number in versions.used_numbers() if number > latest):
        if versions.is_under_way(folder) or versions.is_written(folder):
            continue  # and this run will be overtaken
        if versions.files(folder):
            yield f"{versions.place(folder)}: is damaged: its manifest is missing"
        else:
            yield f"{versions.place(folder)}: was published, and is missing"


def _sides_unknown(damage: object) -> InputError:
    return InputError(
        f"{damage}; the sides that rows have been on are unknown without it, so restore it, "
        f"or {_AFRESH}"
    )


def _all_new(splits: Sequence[Rows], ties: Sequence[Tie], ledgers: Ledgers) -> Iterator[str]:
    """Note a column with no published value: the only sign of a new prefix or a hash."""
    for tie in (tie for tie in ties if tie.attribute != "id" and len(ledgers[tie.attribute])):
        has_values = any(rows.attributes[digest_of(tie.attribute)].has_values for rows in splits)
        attributes = [
            attribute for attribute in (tie.attribute, like(tie.attribute)) if attribute in ledgers
        ]
        entries = (
            rows.attributes[entry_of(attribute)] for rows in splits for attribute in attributes
        )
        if has_values and not any(any(column.each(_any_found)) for column in entries):
            what = f"value of '{tie.column}'" if tie.column else "key"
            yield (
                f"no {what} was in an earlier release; if they are only written another way, "
                "rows may have changed sides"
            )


def _any_found(entries: pa.ChunkedArray) -> bool:
    return bool((np.asarray(entries) >= 0).any())


def lineage_broken(run: Run, change: str) -> InputError:
    assert run.previous
    return InputError(
        f"{run.spec.name}: the lineage of v{run.previous.version} cannot go on, because {change}; "
        f"undo the change, or {_AFRESH}"
    )


def _repeated(run: Run, latest: int, new_lineage: bool) -> ReleaseManifest | None:
    """The latest release's manifest, if it holds these inputs."""
    try:
        manifest = run.versions.release_manifest(latest)
    except DamagedReleaseError:
        return None
    lineage = manifest.lineage
    starts_one = lineage is not None and lineage.first_version == latest
    if manifest.fingerprint != run.fingerprint or (new_lineage and not starts_one):
        return None
    return manifest


def _has_same_rules(then: Comparison, now: Comparison) -> bool:
    """Whether the rules are the same. An upgrade can change them under an unchanged spec."""
    return (then.revision, then.policy) == (now.revision, now.policy)


def _still_holds(run: Run, manifest: ReleaseManifest) -> bool:
    """Whether a release that was made under other rules passes those of this run."""
    folder, comparison = run.versions.fetch(f"v{manifest.version}", SPLITS), run.comparison
    stored = [read_published(folder, manifest, n) for n in SPLITS if n in manifest.splits]
    ours = _types(rows.cells for rows in run.load_all())
    is_read_alike = run.rows_in() == manifest.rows_in and ours == _types(f.table for f in stored)
    if not is_read_alike or run.spec.expectations:  # which saw other types then
        return False
    splits = [comparison.index(found.name, found.table) for found in stored]
    if find_overlap(splits, comparison, is_blocking, inputs=False).rows:
        return False
    if not run.ledgers:
        return True
    splits = [with_digests(rows, ties_of(comparison))[0] for rows in splits]
    splits, ledgers = _consult(run, splits, run.load_ledgers())
    outside = replace(run.outside, ledgers=ledgers, holdout_to_come=False)
    return not find_outside_overlap(splits, comparison, outside).rows


def _types(tables: Iterable[Frame]) -> set[tuple[str, str]]:
    """The types of the columns of numbers and times, which an earlier reader may have changed."""
    return {
        (name, str(column.type))
        for table in tables
        for name, column in table.columns.items()
        if pa.types.is_primitive(column.type) and column.has_values
    }


def _cuts_asked_for(run: Run) -> dict[str, float]:
    cuts, rule = {}, run.comparison.time
    for name, written in run.spec.cuts.items():
        assert rule
        cuts[name] = rule.given("split.cuts", written)
    if len(cuts) > 1 and cuts["holdout"] >= cuts["test"]:
        raise InputError("split.cuts: the holdout must start before test")
    return cuts


def _cuts_changed(run: Run, past: History, asked: dict[str, float]) -> Iterator[str]:
    cuts, then, now = past.lineage.cuts, past.comparison.time, run.comparison.time
    wanted = run.spec.carved if now else ()
    if past.lineage.rolled and not run.spec.split.rolling:
        yield "its rows age under split.rolling, which the spec no longer has"
        return
    if not wanted:  # the rows come with their sides, or keep those that they have
        if cuts and run.spec.carved:
            yield f"it is cut by '{then and then.name}', and now there is no time column"
        return
    assert now
    if {*wanted} != {*cuts}:
        old, new = (" and ".join(sorted(names)) or "nothing" for names in (cuts, wanted))
        yield f"it has cuts in time for {old}, and now they are needed for {new}"
    elif then and _scale(then) != _scale(now):
        yield f"it is cut by {_scale(then)}, and now by {_scale(now)}"
    else:
        for name in (name for name, cut in asked.items() if cut != cuts[name]):
            old, new = (moment(side[name], now) for side in (cuts, asked))
            yield f"the cut before {name} was {old} and is now {new}"


def _scale(rule: TimeRule) -> str:
    return f"'{rule.name}' as " + (f"times in {rule.zone or 'UTC'}" if rule.dates else "numbers")
