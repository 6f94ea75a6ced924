"""A release's tables, as folders of Parquet parts: write them, and read them back unchanged."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from splitgate.checks.overlap import RowMatch
from splitgate.engine.arrays import trimmed
from splitgate.engine.frame import Column, Frame
from splitgate.engine.runtime import write_each
from splitgate.errors import InputError, reading
from splitgate.inputs.cells import is_list
from splitgate.inputs.columns import Task
from splitgate.inputs.derived import is_canonical, own_columns, source_of, with_derived, with_paths
from splitgate.inputs.files import FoundFile, sha256_of
from splitgate.inputs.input import ClassNames, Input, ReadOptions
from splitgate.inputs.media import holds_files, medium_of, with_decoded
from splitgate.inputs.paths import is_path
from splitgate.inputs.read import copied, read_files
from splitgate.inputs.storage import holds_codes
from splitgate.keys.labels import Labels, class_counts
from splitgate.keys.rows import FOLD, QUARANTINE, TIES, Rows
from splitgate.releases.manifest import (
    CANONICAL,
    DamagedReleaseError,
    Manifest,
    SplitManifest,
    StoredFile,
    StoredSplit,
)

_PART_BYTES = 128 * 2**20
_ROW_GROUP_BYTES = 16 * 2**20
_ADDED_COLUMNS = {"reason": "reason", "source": "source_split", "row": "source_row", TIES: "ties"}

MATCH_LIST, SUBMISSION = "matches.csv", "submission.csv"
# Also after what a spreadsheet set to another locale would take for the end of a cell.
_FORMULA_START = re.compile(r"""(?:^|[;\t\r\n])(?=[\s"]*[-=+@－＝＋＠])""")

_DESKTOP_LITTER = (".DS_Store", "Thumbs.db")


@dataclass(frozen=True)
class SplitFolder:
    path: Path | str | None  # a URL is text; a split that was not written has none
    rows: int


def split_folders(place: Callable[[str], Path | str], manifest: Manifest) -> dict[str, SplitFolder]:
    return {name: SplitFolder(place(name), split.rows) for name, split in manifest.splits.items()}


def file_record(folder: Path, path: Path, rows: int | None = None) -> StoredFile:
    return StoredFile(path.relative_to(folder).as_posix(), sha256_of(path), rows)


def write_splits(
    folder: Path,
    splits: Sequence[Rows],
    task: Task,
    labels: Labels | None = None,
    derived: Collection[str] = (),
) -> dict[str, StoredSplit]:
    """Write each split that has rows, and return the manifest's record of them."""
    splits = [replace(rows, cells=own_columns(rows.cells, derived)) for rows in splits]
    gapped = {
        name
        for rows in splits
        for name, column in rows.cells.columns.items()
        if pa.types.is_integer(column.type) and column.null_count
    }
    write = partial(_write_split, folder, task, labels or Labels(), gapped)
    return {rows.name: write(rows) for rows in splits if len(rows)}


def write_canonical(
    folder: Path, splits: Sequence[Rows], derived: Iterable[str]
) -> list[StoredFile]:
    """Write what the key function made of each row, so that no reader has to run it."""
    names = list(filter(is_canonical, derived))
    return [
        file
        for rows in splits
        if names and len(rows)
        for file in write_parts(folder, f"{CANONICAL}/{rows.name}", rows.cells.select(names))
    ]


def _with_nullable_integers(schema: pa.Schema, gapped: Collection[str]) -> pa.Schema:
    """Add the metadata without which pandas reads integers beside a null as rounded floats."""
    fields = [field for field in schema if pa.types.is_integer(field.type) and field.name in gapped]
    if not fields:
        return schema
    import pandas as pd

    empty = {field.name: pd.array(np.empty(0, field.type.to_pandas_dtype())) for field in fields}
    hint = pa.Schema.from_pandas(pd.DataFrame(empty), preserve_index=False)
    return schema.with_metadata(hint.metadata)


def with_features(schema: pa.Schema, table: Frame, class_names: ClassNames) -> pa.Schema:
    """Add the metadata from which `datasets` makes a ClassLabel, an Image or an Audio."""
    features: dict[str, dict[str, Any]] = {}
    for field in (f for f in schema if f.name in class_names and holds_codes(f.type)):
        features[field.name] = {"names": class_names[field.name], "_type": "ClassLabel"}
        if is_list(field.type):
            kind = "LargeList" if pa.types.is_large_list(field.type) else "Sequence"
            features[field.name] = {"feature": features[field.name], "_type": kind}
    for name, column in table.columns.items():
        if holds_files(column.type) and (medium := medium_of(column)):
            features[name] = {"_type": medium.title()}
    if not features:
        return schema
    record = json.dumps({"info": {"features": features}})
    return schema.with_metadata({**(schema.metadata or {}), b"huggingface": record})


def _write_split(
    folder: Path, task: Task, labels: Labels, gapped: set[str], rows: Rows
) -> StoredSplit:
    table, record = rows.cells, StoredSplit(rows=len(rows), files=())
    if rows.name == QUARANTINE:
        added = []
        for attribute, name in _ADDED_COLUMNS.items():
            if not rows.attributes[attribute].has_values:
                continue
            while name in table.column_names:
                name = f"splitgate_{name}"
            table = table.with_column(name, rows.attributes[attribute])
            added.append(name)
        record = replace(
            record, reasons=_counts(rows.attributes["reason"]), added_columns=tuple(added)
        )
    elif task == "classification":
        record = replace(record, classes=labels.named(dict(sorted(class_counts(rows).items()))))
    if rows.name == "train" and rows.attributes[FOLD].has_values:
        table = table.with_column(FOLD, rows.attributes[FOLD])
        record = replace(record, added_columns=(FOLD,))
    files = write_parts(folder, rows.name, table, gapped, labels.class_names)
    return replace(record, files=tuple(files))


def write_parts(
    folder: Path,
    name: str,
    table: Frame,
    gapped: Collection[str] = (),
    class_names: ClassNames | None = None,
    **options: Any,
) -> list[StoredFile]:
    """Write the subfolder `name`, and return the records of its files."""
    (folder / name).mkdir(parents=True)
    schema = pa.schema((title, column.type) for title, column in table.columns.items())
    schema = with_features(_with_nullable_integers(schema, gapped), table, class_names or {})
    parts = [
        (f"{name}/part-{number:05}.parquet", part)
        for number, (_, part) in enumerate(table.runs(_PART_BYTES))
    ]
    return list(write_each(partial(_write_part, schema, options), folder, parts, f"writing {name}"))


def _write_part(
    schema: pa.Schema, options: dict[str, Any], folder: Path, part: tuple[str, Frame]
) -> StoredFile:
    path, table = folder / part[0], part[1]
    path.parent.mkdir(parents=True, exist_ok=True)
    # A writer that fails to start would keep a file of its own open, and its space taken.
    with pa.OSFile(str(path), "wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for _, group in table.runs(_ROW_GROUP_BYTES):
            writer.write_table(pa.table(list(map(trimmed, group.load().columns)), schema=schema))
    return file_record(folder, path, len(table))


def _counts(column: Column) -> dict[str, int]:
    return dict(sorted(column.counts.items()))


def write_match_list(path: Path, matches: Iterable[RowMatch]) -> None:
    names = [
        field.name for field in sorted(fields(RowMatch), key=lambda field: bool(field.kw_only))
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        writer.writerows([inert(getattr(match, name)) for name in names] for match in matches)


def inert(cell: object) -> object:
    """Keep a spreadsheet from running an id as a formula."""
    if isinstance(cell, tuple):
        cell = " ".join(cell)
    return _FORMULA_START.sub(r"\g<0>'", cell) if isinstance(cell, str) else cell


def listed_files(manifest: Manifest, under: str = "") -> dict[str, StoredFile]:
    records = [file for split in manifest.splits.values() for file in split.files]
    return {f.path: f for f in (*records, *manifest.files) if f.path.startswith(under)}


def present_files(folder: Path, under: str = "") -> set[str]:
    """The files at any depth. A folder that another run removes meanwhile has none."""
    return {
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, names in os.walk(folder / under, onerror=_require_absent)
        for name in names
        if name not in _DESKTOP_LITTER
    }


def _require_absent(error: OSError) -> None:
    with reading(error.filename), suppress(FileNotFoundError, NotADirectoryError):
        raise error


def damaged(manifest: Manifest, problem: str) -> DamagedReleaseError:
    name = (
        "the split"
        if isinstance(manifest, SplitManifest)
        else f"{manifest.name} v{manifest.version}"
    )
    return DamagedReleaseError(f"{name}: is damaged: {problem}")


def parts_of(folder: Path, manifest: Manifest, name: str) -> dict[str, str]:
    """The hash of each file in a subfolder, which must have those files and no others."""
    listed, present = listed_files(manifest, f"{name}/"), present_files(folder, name)
    if missing := listed.keys() - present:
        raise damaged(manifest, f"{min(missing)}: the file is missing")
    if extra := present - listed.keys():
        raise damaged(manifest, f"{min(extra)}: the manifest does not list this file")
    if not listed:
        raise damaged(manifest, f"{name}: the manifest lists no file for it")
    return {path: file.sha256 for path, file in listed.items()}


def has_folds(manifest: Manifest) -> bool:
    return "train" in manifest.splits and FOLD in (manifest.splits["train"].added_columns or ())


def read_published(
    folder: Path,
    manifest: Manifest,
    name: str,
    only: Collection[str] | None = None,
    *,
    streamed: bool = True,
) -> Input:
    """A subfolder's rows. Train's folds are no part of them, unless `only` names the column."""
    hashes = parts_of(folder, manifest, name)
    parts = [FoundFile((folder / path).absolute(), path) for path in hashes]
    try:
        found = read_files(
            name, name, parts, ReadOptions(), only and [*map(source_of, only)], streamed
        )
    except InputError as error:
        raise damaged(manifest, str(error).partition(";")[0]) from None
    for file in found.files:
        if file.sha256 != hashes[file.path]:
            raise damaged(manifest, f"{file.path}: its SHA-256 differs from the manifest's")
    if name == "train" and has_folds(manifest) and FOLD not in (only or ()):
        found = replace(found, table=own_columns(found.table, [FOLD]))
    try:
        return with_derived_columns(found if streamed else copied(found), folder, manifest, only)
    except InputError as error:
        raise damaged(manifest, str(error).partition(";")[0]) from None


def with_derived_columns(
    found: Input, folder: Path, manifest: Manifest, only: Collection[str] | None
) -> Input:
    """A stored split with the derived columns in `only`, or else with all that it had."""
    if found.name not in manifest.splits:
        return found
    names = manifest.comparison.paths if only is None else only
    paths = list(filter(is_path, (source_of(name) for name in names if not is_canonical(name))))
    single = manifest.comparison.restored().single
    found = with_paths(found, {path: path for path in paths}, single, keep_empty=True)
    found = with_decoded(found, names)
    if canonical := [n for n in names if is_canonical(n) and n in manifest.comparison.paths]:
        texts = read_published(folder, manifest, f"{CANONICAL}/{found.name}", streamed=False).table
        if len(texts) != len(found.table):
            raise damaged(manifest, f"{CANONICAL}/{found.name}: it is not row for row the split")
        for name in canonical:
            found = with_derived(found, name, found.table.any.beside(partial(_rows, texts[name])))
    return found


def _rows(column: Column, span: slice) -> pa.ChunkedArray:
    return column.take(np.arange(span.start, span.stop))
