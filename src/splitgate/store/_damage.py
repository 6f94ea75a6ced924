"""Find what is wrong with a written release: rehash every file, and audit the splits again."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from splitgate._errors import InputError
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import SPLITS
from splitgate.leaks._overlap import blocks, find_overlap
from splitgate.store._manifest import (
    MANIFEST,
    DamagedManifestError,
    Manifest,
    checksum,
    read_manifest,
)
from splitgate.tables._files import sha256_of
from splitgate.tables._stack import stack, takeable

_DESKTOP_LITTER = (".DS_Store", "Thumbs.db")


def find_damage(folder: Path) -> list[str]:
    try:
        manifest = read_manifest(folder)
    except DamagedManifestError as error:
        return [str(error)]
    if manifest.get("kind") == "blocked":
        raise InputError(f"{folder}: holds the evidence of a blocked run, not a release")
    problems = []
    try:
        if manifest.get("checksum") != checksum(manifest):
            problems.append(f"{MANIFEST}: it was changed after it was written")
        comparison = TypeAdapter(Comparison).validate_python(manifest["comparison"])
        problems += _changed_files(folder, manifest)
        tables = {}
        for name, split in manifest["splits"].items():
            try:
                table = tables[name] = _read_split(folder / name)
            except (pa.ArrowException, OSError, ValueError):
                problems.append(f"{name}: it cannot be read as Parquet")
                continue
            if len(table) != split["rows"]:
                problems.append(f"{name}: has {len(table)} rows; the manifest says {split['rows']}")
        stored = sum(split["rows"] for split in manifest["splits"].values())
        if stored != manifest["rows_in"]:
            problems.append(f"{MANIFEST}: {manifest['rows_in']} rows came in, {stored} are stored")
    except (LookupError, TypeError, ValueError, AttributeError):
        return [*problems, f"{MANIFEST}: a field is missing or has the wrong form"]
    return [*problems, *_leaks(tables, comparison)]


def _changed_files(folder: Path, manifest: Manifest) -> Iterator[str]:
    records = [file for split in manifest["splits"].values() for file in split["files"]]
    listed = {file["path"]: file["sha256"] for file in (*records, *manifest["files"])}
    present = {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if not path.is_dir() and path.name not in _DESKTOP_LITTER
    }
    for name, expected in listed.items():
        if name not in present or not (folder / name).is_file():
            yield f"{name}: the file is missing"
        elif sha256_of(folder / name) != expected:
            yield f"{name}: its SHA-256 differs from the manifest's"
    for name in sorted(present - listed.keys() - {MANIFEST}):
        yield f"{name}: the manifest does not list this file"


def _read_split(folder: Path) -> pa.Table:
    """Read every part that a user would, whether the manifest lists it or not."""
    table, _ = stack([pq.ParquetFile(path).read() for path in sorted(folder.glob("*.parquet"))])
    table.validate(full=True)
    return takeable(table)


def _leaks(tables: dict[str, pa.Table], comparison: Comparison) -> Iterator[str]:
    splits = []
    for name in SPLITS:
        if not len(tables.get(name, ())):
            if name != "holdout":
                yield f"{name}: its overlap with the other splits is unchecked"
            continue
        try:
            rows = comparison.index(name, tables[name])
            rows.require_keys()
            splits.append(rows)
        except (pa.ArrowException, LookupError, ValueError, TypeError):
            yield f"{name}: its key or group columns are blank or unreadable, so it was not audited"
    if len(splits) > 1:
        for check in find_overlap(splits, comparison, blocks).checks:
            if check.rows:
                yield f"{check.pair[1]}: {check.rows} row(s) overlap {check.pair[0]} ({check.kind})"
