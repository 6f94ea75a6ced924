"""The list of matches in a blocked run's evidence: row numbers and ids, and no cell text."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from splitgate.leaks._overlap import RowMatch

MATCH_LIST = "matches.csv"


def write_match_list(path: Path, matches: Iterable[RowMatch]) -> None:
    names = [field.name for field in fields(RowMatch)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        writer.writerows([_inert(getattr(match, name)) for name in names] for match in matches)


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running an id as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
