"""Read a list of ids or of other values: one a line, or a column of a table."""

from __future__ import annotations

import os

from splitgate.errors import InputError, suggest
from splitgate.inputs.cells import as_text
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.inputs.spelling import gist

_TITLE_ROWS = 20  # that may stand above a header


def read_values(path: str | os.PathLike[str], column: str) -> list[str]:
    """As text, as they are written. A file with one column needs no header."""
    found = read_input("values", path, ReadOptions(header=False))
    columns = {
        name: [cell and cell.strip() for cell in as_text(cells.load()).to_pylist()]
        for name, cells in found.table.columns.items()
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    has_names = all(way.get("header") is not False for way in found.read_as)
    named = [cells for name, cells in filled.items() if has_names and gist(name) == gist(column)]
    for row in range(0 if named else min(_TITLE_ROWS, len(found.table))):
        heads = (cells for cells in filled.values() if gist(cells[row] or "") == gist(column))
        if named := [cells[row + 1 :] for cells in heads]:
            break
    if len(candidates := named or list(filled.values())) > 1:
        advice = suggest(column, filled) if has_names else "name it in a header row"
        raise InputError(
            f"{found.origin}: has several columns, and not just one '{column}'; {advice}"
        )
    if not (values := [cell for cells in candidates for cell in cells if cell]):
        raise InputError(f"{found.origin}: lists no value")
    return values
