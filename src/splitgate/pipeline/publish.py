"""Stage 8: publish the next version, or keep the evidence of a blocked run."""

from __future__ import annotations

import datetime as dt
import shutil
import uuid
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.contamination import BENCHMARKS
from splitgate.checks.ledger import extended
from splitgate.checks.similar import image_columns
from splitgate.engine.runtime import temporary_scratch
from splitgate.errors import SplitgateError
from splitgate.inputs.media import PREVIEW, decode_files, describe_file
from splitgate.keys.digests import ties_of
from splitgate.keys.labels import class_counts
from splitgate.keys.rows import QUARANTINE, SPLITS, Mask, Rows
from splitgate.pipeline.benchmarks import matched_rows, shared_span, without_benchmark_text
from splitgate.pipeline.erasure import finish_erasures, is_outdated
from splitgate.pipeline.ingest import require_same_inputs
from splitgate.pipeline.state import Run
from splitgate.pipeline.unchanged import remember
from splitgate.releases.card import write_descriptions
from splitgate.releases.counts import PublishCounts
from splitgate.releases.diff import NoSharedKeyError, Release, compare_splits, why_not_comparable
from splitgate.releases.erasures import read_erasures, without_erased_paths
from splitgate.releases.history import write_ledgers
from splitgate.releases.manifest import (
    BlockedManifest,
    DamagedReleaseError,
    PreviousRelease,
    ReleaseManifest,
    RunManifest,
    StoredFile,
    StoredInput,
    now,
    write_manifest,
)
from splitgate.releases.parts import (
    MATCH_LIST,
    SUBMISSION,
    file_record,
    write_canonical,
    write_splits,
)
from splitgate.releases.staging import require_sound
from splitgate.releases.store import BLOCKED, Versions
from splitgate.releases.stored_rules import StoredComparison, StoredLabels, StoredLineage
from splitgate.releases.verify import link_to_latest, release_problems
from splitgate.report.release import Place, ReportDetails, write_release_report
from splitgate.scoring.scores import MODEL

_Record = TypeVar("_Record", ReleaseManifest, BlockedManifest)

_MOST_COMPARED_ROWS = 1_000_000  # beyond which the report leaves train to `diff`


def compare_with_previous(run: Run, new: Release) -> bool | None:
    """Whether test scores are comparable; None if the earlier test is gone, or neither has one."""
    if not (old := _previous(run)):
        return None
    small = max(old.rows_in, run.rows_in()) <= _MOST_COMPARED_ROWS
    tested = old.has_test or new[1].has_test
    for names in [(*SPLITS, QUARANTINE)] * small + [("test",)] * tested:
        try:
            changes = compare_splits(
                (run.versions.fetch(f"v{old.version}", names), old), new, names
            )
        except DamagedReleaseError:
            continue
        except NoSharedKeyError:
            return False if tested else None
        run.keep_details(row_changes=changes)
        return not why_not_comparable(changes["test"], old, new[1]) if tested else None
    return None


def write_report(run: Run, staged: Path, record: RunManifest) -> Path:
    splits = [rows for rows in run.load_all(("pool", *SPLITS, QUARANTINE)) if len(rows)]
    classed = [rows for rows in splits if rows.labelled and rows.name != QUARANTINE]
    if run.problems and run.spec.benchmarks:  # a class may be the text of an item
        classed = [rows for rows in classed if not _has_telling_labels(run, rows)]
    kept, named = run.details, run.results.labels.named
    details = replace(
        kept,
        sources={rows.name: rows.attributes["source"].counts for rows in splits},
        classes={r.name: named(class_counts(r)) for r in classed if run.task == "classification"},
        previous=_previous(run),
    )
    if run.show_text:
        details = _with_text(run, details, splits)
    return write_release_report(staged, record, details)


def _has_telling_labels(run: Run, rows: Rows) -> bool:
    return bool(matched_rows(run, replace(rows, cells=rows.attributes.select(["label"]))).any())


def _previous(run: Run) -> ReleaseManifest | None:
    try:
        old = run.versions.manifest(f"v{run.previous.version}") if run.previous else None
    except DamagedReleaseError:
        return None
    return old if isinstance(old, ReleaseManifest) else None


def _with_text(run: Run, details: ReportDetails, splits: list[Rows]) -> ReportDetails:
    """Add the cells of the listed rows. A release never shows one that holds a benchmark's item."""
    wanted: dict[str, list[int | None]] = defaultdict(list)
    for match in details.matches:
        wanted[match.split].append(match.row)
        wanted[match.earlier_split].append(match.earlier_row)
    named = (match.column for match in details.matches if match.column)
    columns, cells = list(dict.fromkeys([*run.spec.columns.key, *named])), {}
    search, spans = run.load_search(), {}
    pictures: dict[Place, dict[str, bytes]] = defaultdict(dict)
    items = {(m.split, m.row): m for m in details.blocking if m.kind == BENCHMARKS.name}
    for rows in splits if wanted else ():
        places = rows.attributes.select(["source", "row"])
        picked = rows.pick(np.concatenate(list(places.each(partial(_is_among, dict(wanted))))))
        if not run.problems:
            picked = picked.pick(~matched_rows(run, picked))
        found = picked.attributes.select(["source", "row"]).load().to_pylist()
        # A piece at a time, since a cell may be a whole image.
        records = (
            row for table in picked.cells.select(columns).tables() for row in table.to_pylist()
        )
        for place, row in zip(found, records, strict=True):
            cells[place["source"], place["row"]] = {
                name: "" if cell is None else str(describe_file(cell)) for name, cell in row.items()
            }
        for name in image_columns(run.comparison):
            previews = decode_files(picked.cells[name], rows.name, "image", [PREVIEW]).any
            for place, preview in zip(found, previews.load().to_pylist(), strict=True):
                if preview:
                    pictures[place["source"], place["row"]][name] = preview
        whole = picked.cells.load() if items else None
        for at, place in enumerate(found):
            if search and whole and (own := items.get((place["source"], place["row"]))):
                spans[own] = shared_span(search, whole.slice(at, 1), own)
    return replace(details, cells=cells, pictures=dict(pictures), spans=spans)


def _is_among(wanted: dict[str, list[int | None]], places: pa.Table) -> Mask:
    among = np.zeros(len(places), bool)
    for source, rows in wanted.items():
        listed = pc.is_in(places["row"], pa.array(rows, places["row"].type))
        among |= np.asarray(pc.and_(pc.equal(places["source"], source), listed), bool)
    return among


def publish(run: Run) -> Run:
    """Publish the next version. `release` stays None if another run has published first."""
    if run.problems:
        raise SplitgateError(f"{run.spec.name}: a blocked run cannot be published")
    if not run.is_recalled:  # which has just hashed them, and read nothing
        require_same_inputs(run)
    versions, is_new = run.versions, run.release is None
    if is_new:
        run = replace(run, release=_unless_erased(run, versions))
    if run.release is None:
        return run.counted("publish", {"status": "overtaken"})
    manifest = versions.manifest(f"v{run.release}")
    counts: PublishCounts = {
        "status": "published" if is_new else "unchanged",
        "version": run.release,
        "rows": {name: split.rows for name, split in manifest.splits.items()},
        "manifest_sha256": versions.manifest_hash(run.release),
    }
    if not run.is_recalled:
        remember(run, PreviousRelease(run.release, counts["manifest_sha256"]))
    return run.counted("publish", counts)


def _unless_erased(run: Run, versions: Versions) -> int | None:
    """An erasure overtakes a run as another release does.

    It is recorded before it lists the versions, and a run looks for it after its commit. So at
    least one of the two sees the other, and takes the rows out of the new version.
    """
    try:
        number = _write_next_version(run, versions)
    except Exception:
        if not is_outdated(run):  # else it replaced files that this run was reading
            raise
        number = None
    if is_outdated(run):
        finish_erasures(versions, run.spec, run.base)
    return number


def _write_next_version(run: Run, versions: Versions) -> int | None:
    # In this order, so that a version that is under way is either finished or not counted.
    number = max(versions.used_numbers(), default=0) + 1
    versions.recover()
    if link_to_latest(versions) != run.previous or is_outdated(run):
        return None
    with versions.staging() as staged:
        with temporary_scratch():
            manifest = _write_data(run, staged, number)
        if run.previous:
            with temporary_scratch():
                comparable = compare_with_previous(run, (staged, manifest))
            if manifest.scores_comparable is None:
                manifest = replace(manifest, scores_comparable=comparable)
        manifest = _listing(manifest, staged, *write_descriptions(staged, manifest))
        write_manifest(staged, _listing(manifest, staged, write_report(run, staged, manifest)))
        require_sound(versions.place(), release_problems(staged))
        return number if not is_outdated(run) and versions.commit(staged, f"v{number}") else None


def _write_data(run: Run, staged: Path, number: int) -> ReleaseManifest:
    """Write the splits, the history and what the stages made, and return their manifest."""
    rows = [without_benchmark_text(run, own) for own in run.load_all((*SPLITS, QUARANTINE))]
    derived = run.comparison.paths
    splits = write_splits(staged, rows, run.task, run.results.labels, derived)
    ledgers = extended(run.load_ledgers(), ties_of(run.comparison), run.load_all(), number)
    folders, history = write_ledgers(staged, ledgers)
    files = (*_copy_files(run, staged, [SUBMISSION, MODEL, MATCH_LIST]), *history)
    files += tuple(write_canonical(staged, rows, derived))
    lineage = replace(
        run.lineage,
        first_version=run.lineage.first_version or number,
        test_is_carved="test" in run.spec.carved,
        history=folders,
    )
    record = replace(
        _record(run), version=number, previous=run.previous, splits=splits, files=files
    )
    return ReleaseManifest(**vars(record), lineage=StoredLineage.of(lineage))


def _listing(manifest: _Record, staged: Path, *paths: Path) -> _Record:
    return replace(manifest, files=(*manifest.files, *(file_record(staged, p) for p in paths)))


def keep_evidence(run: Run) -> str:
    """Write why the run was blocked, with no data, and return the folder's name."""
    folder = f"{BLOCKED}/{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
    try:
        versions = run.versions
        with versions.staging() as staged:
            record = replace(_record(run), files=tuple(_copy_files(run, staged, [MATCH_LIST])))
            manifest = BlockedManifest(**vars(record), problems=run.problems)
            write_manifest(staged, _listing(manifest, staged, write_report(run, staged, manifest)))
            versions.commit(staged, folder)
        if is_outdated(run):
            finish_erasures(versions, run.spec, run.base)
    except SplitgateError as error:
        raise type(error)(f"{error}. The run was blocked: {'; '.join(run.problems)}") from None
    return folder


def _copy_files(run: Run, staged: Path, names: list[str]) -> list[StoredFile]:
    records = []
    for name in names:
        if (run.workdir / name).exists():
            copy = Path(shutil.copyfile(run.workdir / name, staged / name))
            records.append(file_record(staged, copy, _rows_written(run, name)))
    return records


def _rows_written(run: Run, name: str) -> int | None:
    if name == MATCH_LIST:  # which each overlap check writes anew
        holdout = run.counts.get("holdout", {})
        last = holdout if "reported_rows" in holdout else run.counts["overlap"]
        return last["overlap"] + last["reported_rows"]
    return run.counts["submission"]["rows"] if name == SUBMISSION else None


def _record(run: Run) -> RunManifest:
    """The manifest of a run that has written nothing yet."""
    results = run.results
    record = RunManifest(
        created=now(),
        name=run.spec.name,
        version=None,
        previous=None,
        fingerprint=run.fingerprint,
        spec=run.spec.stored(),
        task=run.task,
        comparison=StoredComparison.of(replace(run.comparison, waivers=run.recorded_waivers)),
        inputs={name: StoredInput.of(files) for name, files in run.inputs.items()},
        rows_in=run.rows_in(),
        splits={},
        files=(),
        overlap=results.overlap,
        waived=results.waived,
        metric=results.metric,
        chosen=results.chosen,
        lead=results.lead,
        test_score=results.test_score,
        scores_comparable=results.scores_comparable,
        impact=results.impact,
        checks=tuple(results.checks),
        matches=tuple(results.matches),
        reported=tuple(results.reported),
        candidates=tuple(results.candidates),
        sampled=results.sampled,
        model=results.model,
        labels=StoredLabels.of(results.labels),
        windows=results.windows,
        stages=run.counts,
        notes=run.notes,
        erasures=run.erasures,
    )
    records = read_erasures(run.versions) if run.erasures else []
    return without_erased_paths(record, (own.erasure for own in records))
