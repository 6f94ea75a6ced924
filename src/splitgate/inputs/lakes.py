"""Delta Lake, Iceberg and Hudi folders keep old files, and a log of which ones are the table."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from splitgate.errors import InputError

DELTA = "Delta Lake"
_LOGS = {DELTA: "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/[v0-9]*.metadata.json*"}
_PLAIN_FEATURES = {  # that leave a file's rows as they are, or that are checked by themselves
    *("timestampntz", "timestampwithouttimezone", "v2checkpoint", "vacuumprotocolcheck"),
    *("deletionvectors", "columnmapping", "varianttype", "varianttypepreview"),
}
_EXPORT = "export its current rows as plain Parquet to another folder"


@dataclass(frozen=True)
class DeltaFile:
    """What a table's log adds to one of its files."""

    schema: pa.Schema
    partition: tuple[tuple[str, Any], ...]


def kind_of_table(has: Callable[[str], bool]) -> str | None:
    """Of a folder. `has` tells whether anything in it matches a glob."""
    return next((kind for kind, log in _LOGS.items() if has(log)), None)


def unreadable(shown: str, kind: str) -> InputError:
    fix = f"copy the table to a local folder, or {_EXPORT}" if kind == DELTA else _EXPORT
    return InputError(
        f"{shown}: holds files of a table in the {kind} format, which may have deleted rows; {fix}"
    )


def current_files(files: Iterable[Path], base: Path, shown: str) -> dict[Path, DeltaFile | None]:
    """Without the files that a Delta table has replaced, or that are its log."""

    @cache
    def table_of(folder: Path) -> tuple[Path, dict[Path, DeltaFile]] | None:
        kind = kind_of_table(lambda log: _has(folder, log))
        if kind == DELTA:
            return folder, _open_delta(folder, shown)
        if kind:
            raise unreadable(shown, kind)
        return None if folder == folder.parent else table_of(folder.parent)

    kept: dict[Path, DeltaFile | None] = {}
    for file in files:
        path = (base / file).parent.resolve() / file.name
        if not (table := table_of(path.parent)):
            kept[file] = None
        elif path in table[1]:
            kept[file] = table[1][path]
        elif not _is_deltas(path.relative_to(table[0])):
            kept[file] = None  # someone put it there, so it may hold rows
    return kept


def _has(folder: Path, log: str) -> bool:
    try:
        return any(folder.glob(log))
    except OSError:
        return False


def _is_deltas(file: PurePath) -> bool:
    return file.suffix in (".parquet", ".bin") or file.parts[0].startswith("_")


def _open_delta(root: Path, shown: str) -> dict[Path, DeltaFile]:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{shown}: holds files of a Delta Lake table; to read its current rows, install "
            "splitgate's `delta` extra"
        ) from None
    try:
        table = DeltaTable(root)
        if obstacle := _obstacle(table):
            raise InputError(f"{shown}: its Delta Lake table has {obstacle}; {_EXPORT}")
        schema = pa.schema(table.schema().to_arrow())
        added = pa.table(table.get_add_actions())
        wanted = [name for name in ("path", "partition") if name in added.column_names]
        actions = added.select(wanted).to_pylist()
    except InputError:
        raise
    except Exception:  # deltalake's words can quote a schema or a partition's value
        raise InputError(
            f"{shown}: deltalake cannot read the log of its Delta Lake table; {_EXPORT}"
        ) from None
    files = {
        Path(os.path.normpath(root / unquote(action["path"]))): DeltaFile(
            schema, tuple((action.get("partition") or {}).items())
        )
        for action in actions
    }
    if not all(path.is_relative_to(root) and path.is_file() for path in files):
        raise InputError(
            f"{shown}: files of its Delta Lake table are missing from the folder, as in a shallow "
            f"clone or a partial copy; copy the whole table, or {_EXPORT}"
        )
    return files


def _obstacle(table: Any) -> str | None:
    """What keeps the table from being the rows of its current files."""
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        return "column mapping"
    features = {
        "".join(filter(str.isalnum, name.lower())): name
        for name in table.protocol().reader_features or ()
    }
    if unknown := sorted(features.keys() - _PLAIN_FEATURES):
        return f"the feature {features[unknown[0]]}"
    if "deletionvectors" in features and any(b.num_rows for b in table.deletion_vectors()):
        return "deletion vectors, which REORG TABLE with APPLY (PURGE) removes"
    return None
