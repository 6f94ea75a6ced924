"""The list of matches of a run: row numbers and ids, and no cell text."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from splitgate.leaks._overlap import RowMatch

MATCH_LIST = "matches.csv"
# Also after what a spreadsheet set to another locale would take for the end of a cell.
_FORMULA_START = re.compile(r"""(?:^|[;\t\r\n])(?=[\s"]*[-=+@－＝＋＠])""")


def write_match_list(path: Path, matches: Iterable[RowMatch]) -> None:
    names = [
        field.name for field in sorted(fields(RowMatch), key=lambda field: bool(field.kw_only))
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        writer.writerows([_inert(getattr(match, name)) for name in names] for match in matches)


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running an id as a formula."""
    if isinstance(cell, tuple):
        cell = " ".join(cell)
    return _FORMULA_START.sub(r"\g<0>'", cell) if isinstance(cell, str) else cell
