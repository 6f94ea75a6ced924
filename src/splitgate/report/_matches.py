"""The matches that a page lists, with their cells side by side if those were asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from splitgate.leaks._overlap import RowMatch
from splitgate.report._exhibits import Exhibits
from splitgate.report._marking import Span, marked, unmarked

# Rows that match in any other way need not look alike.
_ALIKE = ("identical", "normalized", "rounded", "near", "contained", "semantic")


class CellPair(NamedTuple):
    column: str
    later: list[Span]
    earlier: list[Span] | None  # None for a row of an earlier release


class Listed(NamedTuple):
    match: RowMatch
    outcome: str
    cells: list[CellPair]


def list_matches(exhibits: Exhibits, key: Sequence[str]) -> list[Listed]:
    lists = {
        "blocks": exhibits.blocking,
        "before the repair": exhibits.repaired,
        "reported": exhibits.reported,
    }
    return [
        Listed(match, outcome, list(_cells(match, exhibits, key)))
        for outcome, matches in lists.items()
        for match in matches
    ]


def _cells(match: RowMatch, exhibits: Exhibits, key: Sequence[str]) -> Iterator[CellPair]:
    if exhibits.cells is None:
        return
    later = exhibits.cells[match.split, match.row]
    earlier = exhibits.cells.get((match.earlier_split, match.earlier_row))
    for column in dict.fromkeys(filter(None, [match.column, *key])):
        if earlier is None:
            yield CellPair(column, unmarked(later[column]), None)
        elif match.kind in _ALIKE or column == match.column:
            yield CellPair(column, *marked(later[column], earlier[column]))
        else:
            yield CellPair(column, unmarked(later[column]), unmarked(earlier[column]))
