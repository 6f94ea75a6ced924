"""Read 1,5 as 1.5 in files that separate their cells with semicolons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.tables._cells import any_match, first_misfit
from splitgate.tables._input import Input

_DECIMAL_COMMA = r"^\s*(-?(0|[1-9][0-9]*)(,[0-9]+)?([eE][+-]?[0-9]+)?)?\s*$"


def read_decimal_commas(inputs: Sequence[Input]) -> list[Input]:
    """Decide for all such inputs together: if only one were converted, no row would match."""
    ours = [f for f in inputs if any(how.get("delimiter") == ";" for how in f.read_as)]
    result = {found.name: found for found in inputs}
    for name in sorted({name for found in ours for name in found.untyped}):
        holders = [result[found.name] for found in ours if name in found.untyped]
        if any(first_misfit(found.table[name], _DECIMAL_COMMA) is not None for found in holders):
            continue
        for found in holders:
            if any_match(found.table[name], ","):
                column = found.table[name].view(_with_points)
                table = found.table.with_column(name, column)
                note = f"{found.origin}: read the commas in column '{name}' as decimal points"
                result[found.name] = replace(found, table=table, notes=(*found.notes, note))
    return list(result.values())


def _with_points(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(cells, ",", ".")
