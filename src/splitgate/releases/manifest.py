"""The manifest: the record of a release, a split or a blocked run."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
import platform
import unicodedata
from importlib.metadata import version
from pathlib import Path
from typing import Any

from splitgate.errors import newer_format
from splitgate.keys.encoding import KEY_ENCODING
from splitgate.results import as_json

FORMAT_VERSION = 3
MANIFEST = "manifest.json"

_LIBRARIES = (
    "splitgate",
    "pyarrow",
    "numpy",
    "ftfy",
    "scipy",
    "pandas",
    "scikit-learn",
    "skops",
    "prefect",
    "great-expectations",
)

Manifest = dict[str, Any]


class DamagedManifestError(Exception):
    pass


def checksum(fields: dict[str, Any]) -> str:
    content = {name: value for name, value in fields.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")


def write_manifest(folder: Path, kind: str, fields: dict[str, Any]) -> Manifest:
    manifest = as_json(
        {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            "created": now(),
            **fields,
            "key_encoding": KEY_ENCODING,
            "versions": {
                "python": platform.python_version(),
                "unicode": unicodedata.unidata_version,
                **{name: version(name) for name in _LIBRARIES},
            },
        }
    )
    manifest["checksum"] = checksum(manifest)
    text = json.dumps(manifest, indent=2, ensure_ascii=False, allow_nan=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    return parse_manifest(path.read_bytes() if path.is_file() else None, path)


def parse_manifest(data: bytes | None, shown: object) -> Manifest:
    if data is None:
        raise DamagedManifestError(f"{MANIFEST}: the file is missing")
    try:
        manifest: Manifest = json.loads(data)
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, LookupError, TypeError):
        raise DamagedManifestError(f"{MANIFEST}: the file is not a whole manifest") from None
    if newer:
        raise newer_format(shown, manifest["format_version"], FORMAT_VERSION)
    return manifest


def is_intact(manifest: Manifest) -> bool:
    try:
        return bool(manifest.get("checksum") == checksum(manifest))
    except ValueError:  # a NaN, which splitgate never writes
        return False
