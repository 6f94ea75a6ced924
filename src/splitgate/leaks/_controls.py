"""Planted controls: rows with known answers, sent through the real checks, in memory only."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate._errors import SplitgateError
from splitgate.engine._arrays import valid
from splitgate.engine._frame import Frame
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import Rows
from splitgate.leaks._finding import Checker


def run_controls(checkers: Iterable[Checker], rows: Rows) -> int:
    """Raise unless every check gets its controls right. Returns how many were planted."""
    planted = 0
    for checker in checkers:
        for control in checker.controls(rows):
            matched = checker.compare(control.earlier, control.later).matched
            if tuple(matched.tolist()) != control.expected:
                raise control_failed(checker.kind, control.name)
            planted += 1
    return planted


def control_failed(kind: str, name: str) -> SplitgateError:
    return SplitgateError(
        f"splitgate: the {kind} check got its planted control wrong ({name}), so its verdict "
        "cannot be trusted; this is a fault in splitgate, please report it"
    )


def plant(comparison: Comparison, cells: dict[str, Any]) -> Rows:
    """Index invented rows. The compared columns that `cells` leaves out are null."""
    blank = pa.nulls(len(next(iter(cells.values()))))
    table = pa.table(dict.fromkeys(comparison.columns, blank) | cells)
    return comparison.index("control", Frame.whole(table))


def last_row_with(rows: Rows, fact: str) -> Rows | None:
    """The last, so that a check that stops early is caught."""
    column = rows.facts[fact]
    for piece, span in zip(reversed(column.pieces), reversed(column.spans), strict=True):
        if len(filled := np.flatnonzero(valid(piece.read()))):
            return rows.pick(filled[-1:] + span.start)
    return None
