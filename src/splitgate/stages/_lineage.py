"""Place a run after the latest release: find that nothing changed, or take up its lineage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from splitgate._errors import InputError
from splitgate.keys._digests import Tie, ties_of, with_digests
from splitgate.keys._rows import Rows, digest_of
from splitgate.keys._times import TimeRule
from splitgate.leaks._overlap import require_comparable
from splitgate.lineage._ledger import Ledgers, entry_of, looked_up
from splitgate.lineage._recall import Past, ledgers_for, recall, ties_changed
from splitgate.lineage._record import Lineage, moment
from splitgate.lineage._spellings import carried_on, respelled, spellings_of
from splitgate.lineage._stored import lineage_of, release_problems
from splitgate.stages._run import Run
from splitgate.store._chain import link_problems, link_to_latest
from splitgate.store._versions import DamagedReleaseError

_AFRESH = "start afresh with --new-lineage, after which rows may change sides"


def follow_latest(run: Run, *, new_lineage: bool) -> Run:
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
    if latest and not lost and (run := _reuse(run, latest, new_lineage)).release:
        return run

    ties = ties_of(run.comparison)
    digested = [with_digests(rows, ties) for rows in run.load_all()]
    splits, unassigned = [rows for rows, _ in digested], any(odd for _, odd in digested)
    cuts, spellings = _cuts_asked_for(run), spellings_of(splits, ties)
    carved = "test" in run.spec.carved
    fresh = Lineage(None, new_lineage, carved, cuts, spellings=spellings, origin=run.fingerprint)
    if not latest or new_lineage:
        notes = [f"this starts a new lineage: rows may have changed sides since v{latest}"]
        run = replace(run, lineage=fresh.seen_here(unassigned=unassigned)).keep(*splits)
        return run.counted("ingest", {}, notes if latest else ())
    try:
        past = recall(versions, latest)
        before = past.lineage.spellings
        lineage = replace(past.lineage, new_lineage=False, spellings=carried_on(before, spellings))
        lineage = lineage.seen_here(unassigned=unassigned)
        changes = [*ties_changed(past, ties), *_cuts_changed(run, past, cuts)]
        changes = changes or list(respelled(before, spellings))
        if changes := [*changes, *filter(None, [lineage.unicode_change])]:
            raise lineage_broken(run, "; ".join(changes))
        ledgers, started = ledgers_for(ties, past, versions)
    except DamagedReleaseError as error:
        raise _sides_unknown(error) from None
    splits = looked_up(splits, ledgers)
    run = replace(run, lineage=lineage).keep(*splits).keep_ledgers(ledgers)
    remembered = {fact: len(ledger) for fact, ledger in ledgers.items()}
    counts = {"lineage_since": lineage.first_version, "remembered": remembered}
    breaks = [
        f"{problem}; rows that only the earlier release had may change sides"
        for problem in (
            link_problems(versions, past.manifest) if lineage.first_version != latest else ()
        )
    ]
    notes = [*past.notes, *started, *breaks, *_all_new(splits, ties, ledgers)]
    return run.counted("ingest", counts, notes)


def _lost_versions(run: Run, latest: int) -> Iterator[str]:
    """No run leaves a folder or a receipt without a manifest, so those were once releases."""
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
    """The only sign of a respelling that no rule foresees, such as a new prefix or a hash."""
    for tie in (tie for tie in ties if tie.fact != "id" and len(ledgers[tie.fact])):
        has_values = any(rows.facts[digest_of(tie.fact)].has_values for rows in splits)
        entries = (rows.facts[entry_of(tie.fact)] for rows in splits)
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


def _reuse(run: Run, latest: int, new_lineage: bool) -> Run:
    """Take the latest release as this run's, if it holds these inputs and verifies."""
    try:
        manifest = run.versions.release_manifest(latest)
    except DamagedReleaseError:
        return run
    lineage = lineage_of(manifest)
    starts_one = lineage is not None and lineage.first_version == latest
    if manifest["fingerprint"] != run.fingerprint or (new_lineage and not starts_one):
        return run
    if damage := release_problems(run.versions.fetch(f"v{latest}")):
        note = f"v{latest} is damaged, so it is not reused: {'; '.join(damage)}"
        return run.counted("ingest", {}, [note])
    return replace(run, release=latest)


def _cuts_asked_for(run: Run) -> dict[str, float]:
    cuts, rule = {}, run.comparison.time
    for name, written in run.spec.cuts.items():
        assert rule
        cuts[name] = replace(rule, whole_days=False).read(pa.chunked_array([[written]]))[0].as_py()
        if cuts[name] is None:
            form = "a time such as 2025-03-04" if rule.dates else "a number"
            raise InputError(f"split.cuts: '{written}' does not suit '{rule.name}'; give {form}")
    if len(cuts) > 1 and cuts["holdout"] >= cuts["test"]:
        raise InputError("split.cuts: the holdout must start before test")
    return cuts


def _cuts_changed(run: Run, past: Past, asked: dict[str, float]) -> Iterator[str]:
    cuts, then, now = past.lineage.cuts, past.comparison.time, run.comparison.time
    wanted = run.spec.carved if now else ()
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
