"""Stage 8: publish the next version, or keep the evidence of a blocked run."""

from __future__ import annotations

import csv
import datetime as dt
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from splitgate._errors import SplitgateError
from splitgate.keys._rows import QUARANTINE, SPLITS
from splitgate.stages._ingest import require_same_inputs
from splitgate.stages._modelling import SUBMISSION
from splitgate.stages._run import Run
from splitgate.store._manifest import MANIFEST, read_manifest, write_manifest
from splitgate.store._match_list import MATCH_LIST
from splitgate.store._parts import file_record, write_splits
from splitgate.store._staging import audit_staged, commit, staging
from splitgate.tables._files import sha256_of


def publish(run: Run) -> Run:
    if run.problems:
        raise SplitgateError(f"{run.spec.name}: a blocked run cannot be published")
    require_same_inputs(run)
    status = "unchanged"
    if run.release is None:
        run, status = _write_next_version(run)
    assert run.release is not None
    manifest = read_manifest(run.release)
    counts = {
        "status": status,
        "version": manifest["version"],
        "rows": {name: split["rows"] for name, split in manifest["splits"].items()},
        "manifest_sha256": sha256_of(run.release / MANIFEST),
    }
    return run.counted("publish", counts)


def _write_next_version(run: Run) -> tuple[Run, str]:
    versions = run.versions
    with staging(versions.root) as staged:
        record = _record(run)
        record["splits"] = write_splits(staged, run.load_all((*SPLITS, QUARANTINE)), run.task)
        record["files"] = _copy_files(run, staged, [SUBMISSION, MATCH_LIST])
        # Another run may take the number first; then it may also have published these inputs.
        while True:
            number = max(versions.numbers(), default=0) + 1
            if twin := versions.unchanged(run.fingerprint)[0]:
                return replace(run, release=twin), "unchanged"
            previous = versions.latest()
            record["previous"] = previous and {
                "version": int(previous.name[1:]),
                "manifest_sha256": sha256_of(previous / MANIFEST),
            }
            write_manifest(staged, "release", {**record, "version": number})
            audit_staged(staged)
            if commit(staged, versions.folder(number)):
                return replace(run, release=versions.folder(number)), "published"


def keep_evidence(run: Run) -> Path:
    """Write why the run was blocked, with no data, and return the folder."""
    name = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
    folder = run.versions.root / "blocked" / name
    with staging(folder.parent) as staged:
        files = _copy_files(run, staged, [MATCH_LIST])
        write_manifest(
            staged, "blocked", {"problems": run.problems, **_record(run), "files": files}
        )
        commit(staged, folder)
    return folder


def _copy_files(run: Run, staged: Path, names: list[str]) -> list[dict[str, Any]]:
    records = []
    for name in names:
        if (run.workdir / name).exists():
            copy = Path(shutil.copyfile(run.workdir / name, staged / name))
            with copy.open(encoding="utf-8", newline="") as file:
                records.append(file_record(staged, copy, sum(1 for _ in csv.reader(file)) - 1))
    return records


def _record(run: Run) -> dict[str, Any]:
    """A result that no stage reached is null, never a zero that would read as a pass."""
    return {
        "name": run.spec.name,
        "version": None,
        "previous": None,
        "fingerprint": run.fingerprint,
        "spec": run.spec,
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
        **run.results,
        "stages": run.counts,
        "notes": run.notes,
    }
