"""Which of the files in a folder hold data."""

from __future__ import annotations

import re
from pathlib import PurePath

# Anything else in a folder is read or refused: skipping a data file would hide its rows.
_NOT_DATA = re.compile(r"_.*|(README|LICEN[CS]E)(\.\w+)?|.*\.(md|crc)", re.IGNORECASE)
_DATA_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def may_hold_data(path: PurePath) -> bool:
    name = path.name
    if name.startswith("."):
        return False
    return "=" in name or path.suffix.lower() in _DATA_SUFFIXES or not _NOT_DATA.fullmatch(name)
