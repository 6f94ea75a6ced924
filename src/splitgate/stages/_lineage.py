"""Place a run after the latest release: find that nothing changed, or take up its lineage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.keys._digests import ties_of, with_digests
from splitgate.keys._times import TimeRule
from splitgate.lineage._ledger import looked_up
from splitgate.lineage._recall import Past, ledgers_for, recall, ties_changed
from splitgate.lineage._record import Lineage, moment
from splitgate.lineage._spellings import spellings_of
from splitgate.lineage._stored import lineage_of, release_problems
from splitgate.stages._run import Run
from splitgate.store._chain import link_to_latest
from splitgate.store._versions import DamagedReleaseError

_AFRESH = "start afresh with --new-lineage, after which rows may change sides"


def follow_latest(run: Run, *, new_lineage: bool) -> Run:
    versions = run.versions
    versions.recover()
    run = replace(run, previous=link_to_latest(versions))
    latest = run.previous.version if run.previous else 0
    notes = [
        f"v{number} has no manifest, so it is not a release and its rows are not remembered"
        for number in versions.numbers()
        if number > latest and not versions.is_written(f"v{number}")
    ]
    run = run.counted("ingest", {}, notes)
    if latest and (run := _reuse(run, latest, new_lineage)).release:
        return run

    ties = ties_of(run.comparison)
    digested = [with_digests(rows, ties) for rows in run.load_all()]
    splits, unassigned = [rows for rows, _ in digested], any(odd for _, odd in digested)
    cuts, spellings = _cuts_asked_for(run), spellings_of(splits, ties)
    fresh = Lineage(None, new_lineage, "test" in run.spec.carved, cuts, spellings=spellings)
    if not latest or new_lineage:
        notes = [f"this starts a new lineage: rows may have changed sides since v{latest}"]
        run = replace(run, lineage=fresh.seen_here(unassigned=unassigned)).keep(*splits)
        return run.counted("ingest", {}, notes if latest else ())
    try:
        past = recall(versions, latest)
        before = past.lineage.spellings
        lineage = replace(past.lineage, new_lineage=False, spellings=before | spellings)
        lineage = lineage.seen_here(unassigned=unassigned)
        changes = [*ties_changed(past, ties), *_cuts_changed(run, past, cuts)] or [
            f"the column '{name}' held {before[name]}, and now holds {spelling}"
            for name, spelling in spellings.items()
            if before.get(name, spelling) != spelling
        ]
        if changes := [*changes, *filter(None, [lineage.unicode_change])]:
            raise lineage_broken(run, "; ".join(changes))
        ledgers, started = ledgers_for(ties, past, versions)
    except DamagedReleaseError as error:
        raise InputError(
            f"{error}; the sides that rows have been on are unknown without it, so restore it, "
            f"or {_AFRESH}"
        ) from None
    run = replace(run, lineage=lineage).keep(*looked_up(splits, ledgers)).keep_ledgers(ledgers)
    remembered = {fact: len(ledger) for fact, ledger in ledgers.items()}
    counts = {"lineage_since": lineage.first_version, "remembered": remembered}
    return run.counted("ingest", counts, [*past.notes, *started])


def lineage_broken(run: Run, change: str) -> InputError:
    assert run.previous
    return InputError(
        f"{run.spec.name}: the lineage of v{run.previous.version} cannot go on, because {change}; "
        f"undo the change, or {_AFRESH}"
    )


def _reuse(run: Run, latest: int, new_lineage: bool) -> Run:
    """Take the latest release as this run's, if it holds these inputs and verifies."""
    try:
        manifest = run.versions.intact_manifest(f"v{latest}")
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
