"""Place a run after the latest release: find that nothing changed, or take up its lineage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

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
from splitgate.inputs.media import with_decoded
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, digested, ties_of, with_id_digests_freed
from splitgate.keys.key_function import Canonicalizer, KeyFunctionError
from splitgate.keys.rows import SPLITS, Rows, digest_of
from splitgate.keys.times import TimeRule
from splitgate.pipeline.state import Run
from splitgate.pipeline.succession import Tracing, carry_over, published_for, with_stale_texts
from splitgate.releases.archive import Archive, find_resemblances
from splitgate.releases.counts import IngestCounts
from splitgate.releases.history import (
    History,
    Succession,
    read_history,
    with_former_digests,
)
from splitgate.releases.lineage import (
    Lineage,
    carried_on,
    moment,
    spellings_of,
)
from splitgate.releases.manifest import DamagedReleaseError, ReleaseManifest
from splitgate.releases.parts import read_published
from splitgate.releases.published import Published
from splitgate.releases.renames import UntracedError
from splitgate.releases.verify import link_problems, link_to_latest, release_problems

_AFRESH = "start afresh with --new-lineage, after which rows may change sides"


class LineageError(InputError):
    """A refusal that proposes `--new-lineage`."""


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
            followed = _begin(run, new_lineage)
        if repeated and _still_holds(followed, repeated, function):
            return replace(run, release=latest)
    except DamagedReleaseError as error:
        raise _sides_unknown(error) from None
    note = f"v{latest} was made under earlier rules, and may not pass today's; it is not reused"
    return followed.counted("ingest", {}, [note] if repeated else [])


def _begin(run: Run, new_lineage: bool) -> Run:
    splits, unassigned = digested(run.load_all(), ties_of(run.comparison))
    cuts, spellings = _cuts_asked_for(run), spellings_of(splits, ties_of(run.comparison))
    carved = "test" in run.spec.carved
    fresh = Lineage(None, new_lineage, carved, cuts, spellings=spellings, origin=run.fingerprint)
    return replace(run, lineage=fresh.seen_here(unassigned=unassigned)).keep(*splits)


def _continue(run: Run, past: History, function: Canonicalizer | None) -> Run:
    tracing = Tracing(run, past)
    try:
        traced = tracing.lineage()
        try:
            return _take_up(run, tracing, published_for(run, traced, function))
        except (InputError, UntracedError):  # perhaps only the sign of a mix-up of columns
            tracing.require_same_columns(traced)
            raise
    except UntracedError as error:
        raise lineage_broken(run, *error.args) from None


def _take_up(run: Run, tracing: Tracing, published: Published) -> Run:
    past = tracing.past
    if changes := list(_cuts_changed(run, past, _cuts_asked_for(run), published.lineage)):
        raise lineage_broken(run, "; ".join(changes))
    try:
        published = with_stale_texts(run, past, published)
        run, ledgers, started = carry_over(run, Succession(past, published, _strays(run, past)))
    except KeyFunctionError as error:
        raise lineage_broken(run, f"in {str(error).partition(';')[0]}") from None
    if run.comparison.policy.contained:  # or rows that were published apart could come to match
        stock = tuple(sorted({*past.comparison.stock, *run.comparison.stock}))
        run = replace(run, comparison=replace(run.comparison, stock=stock))
    ties = ties_of(run.comparison)
    splits, unassigned = digested(run.load_all(), ties)
    spellings = carried_on(run.lineage.spellings, spellings_of(splits, ties))
    lineage = replace(run.lineage, new_lineage=False, spellings=spellings)
    lineage = lineage.seen_here(unassigned=unassigned)
    if lineage.unicode_change:
        raise lineage_broken(run, lineage.unicode_change)
    for old in lineage.former:
        ledgers[old.attribute] = with_former_digests(ledgers[old.attribute], old, splits)
    run = replace(run, lineage=lineage)
    splits, consulted = _consult(run, splits, ledgers, published.function)
    tracing.check(run, splits, consulted)
    if run.comparison.id:  # the entries now stand for all the ids but the new ones
        splits = [with_id_digests_freed(rows, ties[-1]) for rows in splits]
    run = run.keep(*splits).keep_ledgers(consulted)
    remembered = {attribute: len(ledger) for attribute, ledger in ledgers.items()}
    counts = IngestCounts(lineage_since=lineage.first_version, remembered=remembered)
    notes = [*past.notes, *started, *_all_new(splits, ties, consulted)]
    return run.counted("ingest", counts, notes)


def _strays(run: Run, past: History) -> tuple[int, ...]:
    """Versions that the latest was published without, as where two copies of a store were mixed."""
    versions, link, strays = run.versions, past.manifest.previous, []
    if link and past.version != past.numbers[0] and any(link_problems(versions, past.manifest)):
        for number in range(link.version, past.version):
            with suppress(DamagedReleaseError):  # which is no other release, so hides no rows
                versions.release_manifest(number)
                strays.append(number)
    return tuple(strays)


def _consult(
    run: Run, splits: list[Rows], ledgers: Ledgers, function: Canonicalizer | None
) -> tuple[list[Rows], Ledgers]:
    """The rows with their entries, and the ledgers with those of the rows' resemblances."""
    assert run.previous
    assert run.lineage.first_version
    numbers = range(run.lineage.first_version, run.previous.version + 1)
    archive = Archive(numbers, published_for(run, run.lineage, function))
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
    return LineageError(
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


def lineage_broken(run: Run, change: str, remedy: str = "") -> InputError:
    assert run.previous
    remedies = f"{remedy}; or else undo the change" if remedy else "undo the change"
    return LineageError(
        f"{run.spec.name}: the lineage of v{run.previous.version} cannot go on, because {change}; "
        f"{remedies}, or {_AFRESH}"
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
    # A model and its scores are made again without the rows that an erasure took.
    return None if manifest.chosen and manifest.lost_rows.keys() & {*SPLITS} else manifest


def _has_same_rules(then: Comparison, now: Comparison) -> bool:
    """Whether the rules are the same. An upgrade can change them under an unchanged spec."""
    return (then.revision, then.policy, then.columns) == (now.revision, now.policy, now.columns)


def _still_holds(run: Run, manifest: ReleaseManifest, function: Canonicalizer | None) -> bool:
    """Whether a release that was made under other rules passes those of this run."""
    folder, comparison = run.versions.fetch(f"v{manifest.version}", SPLITS), run.comparison
    stored = [read_published(folder, manifest, n) for n in SPLITS if n in manifest.splits]
    ours = _types(rows.cells for rows in run.load_all())
    is_read_alike = run.rows_in() == manifest.rows_in and ours == _types(f.table for f in stored)
    if not is_read_alike or run.spec.expectations:  # which saw other types then
        return False
    stored = [with_decoded(found, comparison.paths) for found in stored]
    splits = [comparison.index(found.name, found.table) for found in stored]
    if find_overlap(splits, comparison, is_blocking, inputs=False).rows:
        return False
    if not run.ledgers:
        return True
    splits = digested(splits, ties_of(comparison))[0]
    splits, ledgers = _consult(run, splits, run.load_ledgers(), function)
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


def _cuts_changed(
    run: Run, past: History, asked: dict[str, float], traced: Lineage
) -> Iterator[str]:
    cuts, then, now = past.lineage.cuts, past.comparison.time, run.comparison.time
    if then and now and traced.name_in(past.version, now.name) == then.name:
        then = replace(then, name=now.name)
    wanted = run.spec.carved if now else ()
    if past.lineage.rolled is not None and not run.spec.split.rolling:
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
