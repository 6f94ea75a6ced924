"""Write splits as folders of Parquet parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from splitgate.keys._rows import QUARANTINE, Rows
from splitgate.store._manifest import Manifest
from splitgate.tables._columns import Task
from splitgate.tables._files import sha256_of

_PART_ROWS = 1_000_000
_ADDED_COLUMNS = {"reason": "reason", "source": "source_split", "row": "source_row"}


@dataclass(frozen=True)
class SplitFolder:
    path: Path
    rows: int


def split_folders(folder: Path, manifest: Manifest) -> dict[str, SplitFolder]:
    return {
        name: SplitFolder(folder.absolute() / name, split["rows"])
        for name, split in manifest["splits"].items()
    }


def file_record(folder: Path, path: Path, rows: int) -> dict[str, Any]:
    return {"path": path.relative_to(folder).as_posix(), "sha256": sha256_of(path), "rows": rows}


def write_splits(folder: Path, splits: Sequence[Rows], task: Task) -> dict[str, Any]:
    """Write each split that has rows, and return the manifest's record of them."""
    gapped = {n for rows in splits for n in rows.cells.column_names if rows.cells[n].null_count}
    return {rows.name: _write_split(folder, rows, task, gapped) for rows in splits if len(rows)}


def _with_nullable_integers(table: pa.Table, gapped: set[str]) -> pa.Table:
    """Add the metadata without which pandas reads integers beside a null as rounded floats."""
    empty = {
        field.name: pd.array(np.empty(0, field.type.to_pandas_dtype()))
        for field in table.schema
        if pa.types.is_integer(field.type) and field.name in gapped
    }
    if not empty:
        return table
    hint = pa.Schema.from_pandas(pd.DataFrame(empty), preserve_index=False)
    return table.replace_schema_metadata(hint.metadata)


def _write_split(folder: Path, rows: Rows, task: Task, gapped: set[str]) -> dict[str, Any]:
    table, record = rows.cells, dict[str, Any](rows=len(rows))
    if rows.name == QUARANTINE:
        record["reasons"], record["added_columns"] = _counts(rows.facts["reason"]), []
        for fact, name in _ADDED_COLUMNS.items():
            while name in table.column_names:
                name = f"splitgate_{name}"
            table = table.append_column(name, rows.facts[fact])
            record["added_columns"].append(name)
    elif task == "classification":
        record["classes"] = _counts(rows.facts["label"])
    (folder / rows.name).mkdir()
    record["files"] = []
    for number, start in enumerate(range(0, len(table), _PART_ROWS)):
        part, path = (
            table.slice(start, _PART_ROWS),
            folder / rows.name / f"part-{number:05}.parquet",
        )
        pq.write_table(_with_nullable_integers(part, gapped), path)
        record["files"].append(file_record(folder, path, len(part)))
    return record


def _counts(column: pa.ChunkedArray) -> dict[str, int]:
    counted = pc.value_counts(column.drop_null()).to_pylist()
    return dict(sorted((entry["values"], entry["counts"]) for entry in counted))
