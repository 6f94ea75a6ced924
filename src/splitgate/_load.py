"""`load`: read one split of a release, and only if it is what was published."""

from __future__ import annotations

import hashlib
import os

import pyarrow as pa
import pyarrow.parquet as pq

from splitgate._errors import InputError, reading
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.store._locations import open_versions
from splitgate.store._published import damaged, parts_of


def load(
    store: str | os.PathLike[str],
    name: str,
    version: int | str = "latest",
    split: str = "train",
) -> pa.Table:
    """Raises BlockedError if the manifest or any file of the split has changed."""
    with start_engine(EngineSettings()):
        versions = open_versions(store, name)
        number = versions.number(version)
        release, manifest = f"v{number}", versions.release_manifest(number)
        if split not in manifest["splits"]:
            known = ", ".join(manifest["splits"])
            raise InputError(f"{versions.place(release)}: has no split '{split}', only {known}")
        folder, parts = versions.fetch(release, [split]), []
        for path, expected in parts_of(folder, manifest, split).items():
            with reading(versions.place(release, path)):
                data = (folder / path).read_bytes()
            # The bytes that are hashed are the ones that are parsed.
            if hashlib.sha256(data).hexdigest() != expected:
                raise damaged(manifest, f"{path}: its SHA-256 differs from the manifest's")
            parts.append(pq.ParquetFile(pa.BufferReader(data)).read())
    return pa.concat_tables(parts)
