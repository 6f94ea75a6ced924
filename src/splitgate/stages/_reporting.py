"""Gather what a run's report shows, and write it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._records import as_json
from splitgate.keys._rows import QUARANTINE, SPLITS, Mask, Rows
from splitgate.lineage._changes import NoSharedKeyError, Release, compare_splits, why_not_comparable
from splitgate.report._exhibits import Exhibits, Place
from splitgate.report._release import write_release_report
from splitgate.stages._ingest import labels_of
from splitgate.stages._run import Run
from splitgate.store._manifest import Manifest
from splitgate.store._versions import DamagedReleaseError

_MOST_COMPARED_ROWS = 1_000_000  # beyond which the report leaves train to `diff`


def compare_with_previous(run: Run, new: Release) -> bool | None:
    """Whether test scores are comparable; None if the earlier test is gone."""
    if not (old := _previous(run)):
        return None
    small = max(old["rows_in"], run.rows_in()) <= _MOST_COMPARED_ROWS
    for names in [(*SPLITS, QUARANTINE)] * small + [("test",)]:
        try:
            changes = compare_splits(
                (run.versions.fetch(f"v{old['version']}", names), old), new, names
            )
        except DamagedReleaseError:
            continue
        except NoSharedKeyError:
            return False
        run.exhibit(row_changes=changes)
        return not why_not_comparable(changes["test"], old, new[1])
    return None


def write_report(run: Run, staged: Path, record: dict[str, Any]) -> Path:
    splits = [rows for rows in run.load_all(("pool", *SPLITS, QUARANTINE)) if len(rows)]
    classed = [rows for rows in splits if rows.labelled and rows.name != QUARANTINE]
    kept, named = run.exhibits, labels_of(run).named
    exhibits = replace(
        kept,
        sources={rows.name: rows.facts["source"].counts for rows in splits},
        classes={
            r.name: named(r.facts["label"].counts) for r in classed if run.task == "classification"
        },
        cells=_matched_cells(run, kept, splits) if run.show_text else None,
        previous=_previous(run),
    )
    return write_release_report(staged, as_json(record), exhibits)


def _previous(run: Run) -> Manifest | None:
    try:
        return run.versions.intact_manifest(f"v{run.previous.version}") if run.previous else None
    except DamagedReleaseError:
        return None


def _matched_cells(run: Run, exhibits: Exhibits, splits: list[Rows]) -> dict[Place, dict[str, str]]:
    wanted: dict[str, list[int | None]] = defaultdict(list)
    for match in exhibits.matches:
        wanted[match.split].append(match.row)
        wanted[match.earlier_split].append(match.earlier_row)
    named = (match.column for match in exhibits.matches if match.column)
    columns, cells = list(dict.fromkeys([*run.spec.columns.key, *named])), {}
    for rows in splits if wanted else ():
        places = rows.facts.select(["source", "row"])
        picked = rows.pick(np.concatenate(list(places.each(partial(_is_among, dict(wanted))))))
        found = picked.facts.select(["source", "row"]).load().to_pylist()
        for place, row in zip(found, picked.cells.select(columns).load().to_pylist(), strict=True):
            cells[place["source"], place["row"]] = {
                name: "" if cell is None else str(cell) for name, cell in row.items()
            }
    return cells


def _is_among(wanted: dict[str, list[int | None]], places: pa.Table) -> Mask:
    among = np.zeros(len(places), bool)
    for source, rows in wanted.items():
        listed = pc.is_in(places["row"], pa.array(rows, places["row"].type))
        among |= np.asarray(pc.and_(pc.equal(places["source"], source), listed), bool)
    return among
