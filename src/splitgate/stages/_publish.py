"""Stage 8: publish the next version, or keep the evidence of a blocked run."""

from __future__ import annotations

import datetime as dt
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from splitgate._errors import SplitgateError
from splitgate._records import as_json
from splitgate.competition._form import SUBMISSION
from splitgate.describing._release import write_descriptions
from splitgate.keys._digests import ties_of
from splitgate.keys._rows import QUARANTINE, SPLITS
from splitgate.lineage._ledger import extended
from splitgate.lineage._stored import release_problems, write_ledgers
from splitgate.scoring._saving import MODEL
from splitgate.stages._ingest import labels_of, require_same_inputs
from splitgate.stages._reporting import compare_with_previous, write_report
from splitgate.stages._run import Run
from splitgate.store._chain import link_to_latest
from splitgate.store._manifest import now, write_manifest
from splitgate.store._match_list import MATCH_LIST
from splitgate.store._parts import file_record, write_splits
from splitgate.store._staging import require_sound
from splitgate.store._versions import BLOCKED, Versions


def publish(run: Run) -> Run:
    """If another run has published since this one read the store, `release` stays None."""
    if run.problems:
        raise SplitgateError(f"{run.spec.name}: a blocked run cannot be published")
    require_same_inputs(run)
    versions, status = run.versions, "unchanged"
    if run.release is None:
        run, status = replace(run, release=_write_next_version(run, versions)), "published"
    if run.release is None:
        return run.counted("publish", {"status": "overtaken"})
    manifest = versions.manifest(f"v{run.release}")
    counts = {
        "status": status,
        "version": run.release,
        "rows": {name: split["rows"] for name, split in manifest["splits"].items()},
        "manifest_sha256": versions.manifest_hash(run.release),
    }
    return run.counted("publish", counts)


def _write_next_version(run: Run, versions: Versions) -> int | None:
    # In this order, so that a version that is under way is either finished or not counted.
    number = max(versions.used_numbers(), default=0) + 1
    versions.recover()
    if link_to_latest(versions) != run.previous:
        return None
    with versions.staging() as staged:
        record = _record(run) | {"version": number, "previous": run.previous}
        splits = run.load_all((*SPLITS, QUARANTINE))
        record["splits"] = write_splits(staged, splits, run.task, labels_of(run))
        ledgers = extended(run.load_ledgers(), ties_of(run.comparison), run.load_all(), number)
        folders, files = write_ledgers(staged, ledgers)
        files = [*_copy_files(run, staged, [SUBMISSION, MODEL, MATCH_LIST]), *files]
        record["lineage"] = replace(
            run.lineage,
            first_version=run.lineage.first_version or number,
            test_is_carved="test" in run.spec.carved,
            history=folders,
        )
        if run.previous:
            comparable = compare_with_previous(run, (staged, as_json(record)))
            if record["scores_comparable"] is None:
                record["scores_comparable"] = comparable
        record["created"] = now()
        described = write_descriptions(staged, as_json(record))
        record["files"] = files = [*files, *(file_record(staged, path) for path in described)]
        files.append(file_record(staged, write_report(run, staged, record)))
        write_manifest(staged, "release", record)
        require_sound(versions.place(), release_problems(staged))
        return number if versions.commit(staged, f"v{number}") else None


def keep_evidence(run: Run) -> str:
    """Write why the run was blocked, with no data, and return the folder's name."""
    folder = f"{BLOCKED}/{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
    try:
        versions = run.versions
        with versions.staging() as staged:
            files = _copy_files(run, staged, [MATCH_LIST])
            record = {"problems": run.problems, **_record(run), "files": files}
            files.append(file_record(staged, write_report(run, staged, record)))
            write_manifest(staged, "blocked", record)
            versions.commit(staged, folder)
    except SplitgateError as error:
        raise type(error)(f"{error}. The run was blocked: {'; '.join(run.problems)}") from None
    return folder


def _copy_files(run: Run, staged: Path, names: list[str]) -> list[dict[str, Any]]:
    records = []
    for name in names:
        if (run.workdir / name).exists():
            copy = Path(shutil.copyfile(run.workdir / name, staged / name))
            records.append(file_record(staged, copy, _rows_written(run, name)))
    return records


def _rows_written(run: Run, name: str) -> int | None:
    if name == MATCH_LIST:  # which each overlap check writes anew
        last = next(counts for counts in reversed(run.counts.values()) if "reported_rows" in counts)
        return int(last["overlap"] + last["reported_rows"])
    return run.counts["submission"]["rows"] if name == SUBMISSION else None


def _record(run: Run) -> dict[str, Any]:
    """A result that no stage reached is null, never a zero that would read as a pass."""
    return {
        "name": run.spec.name,
        "version": None,
        "previous": None,
        "fingerprint": run.fingerprint,
        "spec": run.spec.without_credentials(),
        "task": run.task,
        "comparison": run.comparison,
        "inputs": run.inputs,
        "rows_in": run.rows_in(),
        "splits": {},
        "files": [],
        **dict.fromkeys(
            ("overlap", "metric", "chosen", "lead", "test_score", "scores_comparable", "impact")
        ),
        **{name: [] for name in ("checks", "matches", "reported", "candidates")},
        "sampled": {},
        "model": None,
        **run.results,
        "stages": run.counts,
        "notes": run.notes,
    }
