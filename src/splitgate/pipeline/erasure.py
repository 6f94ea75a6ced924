"""Erasures in a run: finish those that are recorded, and leave their rows out of the inputs."""

from __future__ import annotations

import pickle
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from splitgate.competition.form import Sample, places_among
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import join_equal
from splitgate.errors import InputError, SplitgateError, TransientError
from splitgate.inputs.input import Input
from splitgate.keys.key_function import Canonicalizer
from splitgate.keys.labels import class_counts
from splitgate.keys.rows import Rows
from splitgate.pipeline.erased_waivers import erased_waivers
from splitgate.pipeline.state import Run
from splitgate.releases.erase import (
    stage_erasure,
)
from splitgate.releases.erased_history import ErasedHistory
from splitgate.releases.erasures import Recorded, erasure_numbers, read_erasures, renames_in
from splitgate.releases.folders import (
    Folder,
    Record,
    clear_leftovers,
    folder_names,
    mark_rows,
    open_folders,
)
from splitgate.releases.lineage import Rename
from splitgate.releases.manifest import DamagedReleaseError, StoredErasure
from splitgate.releases.rewrites import apply_rewrites, commit_rewrites, last_rewrite
from splitgate.releases.store import Versions
from splitgate.releases.traces import (
    own_classes,
    own_fields,
    own_templates,
    without_classes,
    without_templates,
    without_traces,
)
from splitgate.report.release import ReportDetails, write_release_report
from splitgate.spec import Spec

_LEFT_OUT = "erased ids"


def finish_erasures(
    versions: Versions, spec: Spec, base: Path
) -> tuple[list[Recorded], list[Recorded]]:
    """Carry out every recorded erasure in every folder. Any number of runs may do so at once.

    Returns all the records, and those that were unfinished.
    """
    unfinished: dict[int, Recorded] = {}
    while True:
        records, behind = erasures_of(versions)
        unfinished |= {record.erasure.number: record for record in behind}
        done = apply_rewrites(versions)
        if not behind:
            if records:
                versions.forget()
            return records, list(unfinished.values())
        if not (behind := erasures_of(versions)[1]):
            continue
        versions.recover()
        clear_leftovers(versions)
        try:
            folders = open_folders(versions)
            mark_rows(folders, behind[0].erasure)
            waivers = erased_waivers(folders, [w for f in folders for w in f.comparison.waivers])
            history = ErasedHistory(versions, folders, _key_function(folders, spec, base))
            with versions.staging() as staged:
                rewrites = stage_erasure(
                    staged, folders, behind[0], waivers, history, _write_report
                )
                commit_rewrites(versions, done + 1, staged, rewrites)
        except Exception:
            if last_rewrite(versions) == done:  # else another run replaced what this was reading
                raise


def _key_function(folders: Sequence[Folder], spec: Spec, base: Path) -> Canonicalizer | None:
    """It is needed only for the rows of versions that were published before it was as it is."""
    is_needed = any(folder.lineage and folder.lineage.stale_texts for folder in folders)
    name = spec.columns.key_function
    return Canonicalizer.load(name, base) if name and is_needed else None


def require_key_function(folders: Sequence[Folder], spec: Spec, base: Path) -> None:
    """Raise if the history has digests of the marked rows that only another function can find."""
    latest = next((folder for folder in reversed(folders) if folder.lineage), None)
    if not latest or not latest.lineage or not (then := latest.comparison.key_function):
        return
    reworked = range(latest.lineage.first_version or 1, latest.lineage.stale_texts + 1)
    if any(folder.rows and folder.manifest.version in reworked for folder in folders):
        function = _key_function(folders, spec, base)
        if not function or function.identity != then:
            raise InputError(
                f"columns.key_function: it has changed since {latest.name}, whose history knows "
                "these rows by the function as it was then; release first, or undo the change, "
                "and erase again"
            )


def erasures_of(versions: Versions) -> tuple[list[Recorded], list[Recorded]]:
    """All the records, and those that some folder is still without."""
    # The newest release names every erasure, so a store with none need not be read whole.
    is_erased, latest = erasure_numbers(versions), versions.latest()
    manifests = _readable(
        versions, folder_names(versions) if is_erased else [f"v{latest}"] * bool(latest)
    )
    try:
        records = read_erasures(versions, manifests)
    except DamagedReleaseError as error:
        raise InputError(
            f"{error}; erased rows could come back without it, so restore it"
        ) from None
    return records, records[min((len(m.erasures) for m in manifests), default=len(records)) :]


def _readable(versions: Versions, folders: Sequence[str]) -> list[Record]:
    manifests = []
    for name in folders:
        with suppress(DamagedReleaseError):  # which `open_folders` reports, if there is work to do
            manifests.append(versions.run_manifest(name))
    return manifests


def _write_report(folder: Path, record: Record) -> Path:
    """From the manifest alone, and so with no row's text."""
    classes = {name: split.classes for name, split in record.splits.items() if split.classes}
    details = ReportDetails(
        blocking=record.matches,
        reported=record.reported,
        reported_rows=len(record.reported),
        sources={name: {"published": split.rows} for name, split in record.splits.items()},
        classes=classes,
    )
    return write_release_report(folder, record, details)


def is_outdated(run: Run) -> bool:
    """Whether an erasure has been recorded since the run read its inputs."""
    return len(erasure_numbers(run.versions)) > len(run.erasures)


def after_erasures(run: Run, follow: Callable[[Run], Run]) -> Run:
    """Leave the erased rows out, and `follow` a latest release that is without them too."""
    whole, records = run, finish_erasures(run.versions, run.spec, run.base)[0]
    renames = renames_in(_readable(run.versions, folder_names(run.versions) if records else []))
    run = _leave_out_erased(whole, sought := _in_inputs(records, renames))
    again = TransientError(f"{run.spec.name}: rows were being erased meanwhile; run again")
    try:
        run = follow(run)
        # Only now is it known which columns this run renames.
        if (anew := _in_inputs(records, [*renames, *run.lineage.renames])) != sought:
            run = follow(_leave_out_erased(whole, anew))
    except SplitgateError:
        if is_outdated(run):  # and so files were replaced as they were read, which is no damage
            raise again from None
        raise
    if run.erasures and run.previous:
        with suppress(DamagedReleaseError):
            latest = run.versions.release_manifest(run.previous.version)
            if len(latest.erasures) < len(run.erasures):  # a racing release has just committed it
                raise again
    return run


def _in_inputs(records: Sequence[Recorded], renames: Sequence[Rename]) -> list[Recorded]:
    return [replace(own, erasure=own.erasure.as_in(sys.maxsize, renames)) for own in records]


def _leave_out_erased(run: Run, records: Sequence[Recorded]) -> Run:
    """Take the erased rows out of the inputs, and count them. The others keep their numbers."""
    if not records:
        return run
    splits, entries = run.load_all(), []
    gone = {rows.name: np.zeros(len(rows), bool) for rows in splits}
    for record in records:
        counts = {}
        for rows in splits:
            erased, lacking = record.erasure.find(_as_input(rows.cells), run.comparison)
            if lacking:
                raise InputError(
                    f"{run.spec.data.locations[rows.name]}: has no column '{lacking[0]}', by which "
                    f"erasure {record.erasure.number} knows its rows, and none in its place; keep "
                    "the column, or name its successor as the id or as a group column"
                )
            if count := int((erased & ~gone[rows.name]).sum()):
                counts[rows.name] = count
            gone[rows.name] |= erased
        entries.append(StoredErasure(record.erasure.number, record.sha256, counts))
    run = replace(run, erasures=tuple(entries))
    if not (total := sum(int(mask.sum()) for mask in gone.values())):
        return run
    for name in (name for name, mask in gone.items() if mask.all()):
        raise InputError(f"{run.spec.data.locations[name]}: every row has been erased")
    left = [rows.pick(gone[rows.name]) for rows in splits if gone[rows.name].any()]
    ids = Column.joined([rows.attributes["id"] for rows in left])
    (run.workdir / _LEFT_OUT).write_bytes(pickle.dumps(ids))
    run = _without_traces(run, left, [rows.pick(~gone[rows.name]) for rows in splits])
    note = f"the inputs still have {total} erased row(s), which were left out"
    return run.counted("ingest", {"erased_rows": total}, [note])


def _as_input(cells: Frame) -> Input:
    return Input("", "", cells)


def _without_traces(run: Run, erased: Sequence[Rows], kept: Sequence[Rows]) -> Run:
    """The types, the templates and the notes were all settled with the erased rows."""
    cells = [[rows.cells for rows in side] for side in (erased, kept)]
    fields, labels = own_fields(*cells), run.results.labels
    classes = own_classes(*([_classes(run, rows) for rows in side] for side in (erased, kept)))
    spellings = {own: name for own, name in labels.spellings.items() if name not in classes}
    run = replace(
        run,
        comparison=without_templates(run.comparison, own_templates(run.comparison, *cells)),
        notes=tuple(without_classes(run.notes, classes)),
        results=replace(run.results, labels=replace(labels, spellings=spellings)),
    )
    for rows in kept:
        columns = rows.cells.columns.items()
        clean = {name: own.view(partial(without_traces, name, fields)) for name, own in columns}
        run = run.keep(replace(rows, cells=Frame(clean)))
    return run


def _classes(run: Run, rows: Rows) -> Counter[str]:
    return class_counts(rows) if run.task == "classification" else Counter()


def without_erased_ids(run: Run, sample: Sample, ids: Column) -> Sample:
    """The sample without the ids that test lacks because they were erased."""
    if not run.erasures:
        return sample
    erased = np.zeros(len(sample.ids), bool)
    for erasure in (record.erasure for record in read_erasures(run.versions)):
        for marks in (*erasure.marks, erasure.ids):
            if marks and marks.is_id:
                erased |= marks.rows_in(sample.ids)
    if (kept := run.workdir / _LEFT_OUT).exists():
        erased |= join_equal(pickle.loads(kept.read_bytes()), sample.ids)[1] >= 0
    return replace(sample, ids=sample.ids.filter(~erased | (places_among(sample.ids, ids) >= 0)))
