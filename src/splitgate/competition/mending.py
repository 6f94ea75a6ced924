"""`submission check --fix`: mend the faults that have one sure repair, and guess at nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from splitgate.competition.form import Sample, Target, places_among
from splitgate.competition.problems import (
    DECIMAL_COMMA,
    EXAMPLES,
    GROUPED,
    Change,
    sure_spelling,
    without_slips,
)
from splitgate.competition.submission import DELIMITERS, ParsedFile, is_index
from splitgate.competition.task_files import write_table
from splitgate.engine.frame import Frame

Cells = list[str | None]

_PYTHON_LIST = re.compile(r"\[(.*)\]|\((.*)\)", re.DOTALL)
_PYTHON_ITEM = re.compile(r"""'([^\s'\\]+)'|"([^\s"\\]+)"|([^\s'"\[\](){}]+)""")


def mend(
    parsed: ParsedFile, sample: Sample, targets: Sequence[Target], out: Path
) -> list[Change] | None:
    """Write the file in the sample's form. None if it is not sure which column is which."""
    if (changes := _layout_changes(parsed, sample)) is None:
        return None
    cells: dict[str, Cells] = parsed.cells.select(sample.columns).load().to_pydict()

    def rewrite(name: str, what: str, mended: Callable[[str], str]) -> None:
        once, before = cache(mended), cells[name]
        cells[name] = [cell and once(cell) for cell in before]
        rows = zip(cells[sample.id_column], before, cells[name], strict=True)
        changes.append(_change(what, [own for own, old, new in rows if old != new]))

    rewrite(sample.id_column, "respelled ids", _respeller(sample.ids.load().to_pylist()))
    for target in targets:
        for name in target.columns:
            if repair := _repair(target, cells[name]):
                rewrite(name, f"{repair[0]} in '{name}'", repair[1])

    at = sample.columns.index(sample.id_column)
    rows = list(zip(*cells.values(), strict=True))
    filled = Counter(filter(any, rows))
    changes.append(Change("removed rows with nothing in them", len(rows) - filled.total()))
    repeats = [row[at] for row, count in filled.items() for _ in range(count - 1)]
    changes.append(_change("removed exact repeats of rows", repeats))
    columns = {name: [row[i] for row in filled] for i, name in enumerate(cells)}
    table = pa.table(columns, pa.schema(dict.fromkeys(cells, pa.large_string())))
    order = np.argsort(places_among(Frame.of(table)[sample.id_column], sample.ids), kind="stable")
    moved = np.count_nonzero(order != np.arange(len(order)))
    changes.append(Change("put rows in the sample's order, each with its id", int(moved)))
    write_table(out, Frame.of(table.take(order)))
    return [change for change in changes if change.count]


def _change(what: str, names: Sequence[str | None]) -> Change:
    return Change(what, len(names), tuple(filter(None, dict.fromkeys(names)))[:EXAMPLES])


def _layout_changes(parsed: ParsedFile, sample: Sample) -> list[Change] | None:
    """Each column must be known by its name, and only an index before them may be dropped."""
    header, places = parsed.header, parsed.places
    if len(places) < len(sample.columns) or parsed.overlong.any():
        return None
    if any(without_slips(header[at]) != without_slips(name) for name, at in places.items()):
        return None
    extra = [at for at in range(len(header)) if at not in places.values()]
    before = [header[at] for at in extra]
    if not all(map(is_index, before)) or extra != list(range(len(extra))):
        return None
    found = [places[name] for name in sample.columns]
    return [
        Change(f"wrote commas for {DELIMITERS[parsed.delimiter]}", int(parsed.delimiter != ",")),
        _change("removed the index column", before),
        Change("removed the delimiter that ends each line", int(parsed.empty_end)),
        _change("respelled columns", [name for name, at in places.items() if header[at] != name]),
        Change("put columns in the sample's order", int(found != sorted(found))),
    ]


def _respeller(names: Iterable[str]) -> Callable[[str], str]:
    """It gives the one name that a text can stand for, or else the text."""
    exact, meant = set(names), dict[str, list[str]]()

    def respelled(text: str) -> str:
        if text in exact:
            return text
        for name in () if meant else exact:
            meant.setdefault(sure_spelling(name), []).append(name)
        choices = meant.get(sure_spelling(text), [])
        return choices[0] if len(choices) == 1 else text

    return respelled


def _repair(target: Target, cells: Cells) -> tuple[str, Callable[[str], str]] | None:
    if target.kind == "classes":
        return "respelled classes", _respeller(target.classes)
    if target.holds_lists or target.kind == "words":
        return "rewrote lists", partial(_spaced, _respeller(target.classes))
    if target.kind == "text":
        return None
    # 1,234 may be either number, unless another cell of the column shows what its comma is.
    written = {cell.strip() for cell in cells if cell}
    commas = [cell for cell in written if "," in cell]
    if all(map(DECIMAL_COMMA.fullmatch, commas)) and not all(map(GROUPED.fullmatch, commas)):
        if any("." in cell for cell in written):
            return None
        return "wrote points for decimal commas", lambda cell: cell.replace(",", ".")
    if all(map(GROUPED.fullmatch, commas)) and not all(map(DECIMAL_COMMA.fullmatch, commas)):
        return "removed marks between thousands", lambda cell: cell.replace(",", "")
    return None


def _spaced(respelled: Callable[[str], str], cell: str) -> str:
    """A list as Python or NumPy prints it becomes a spaced one, unless NumPy left items out."""
    items = cell.split()
    if (bracketed := _PYTHON_LIST.fullmatch(cell.strip())) and "..." not in cell:
        parts = (bracketed[1] or bracketed[2] or "").replace(",", " ").split()
        found = [match for part in parts if (match := _PYTHON_ITEM.fullmatch(part))]
        if len(found) == len(parts):
            return " ".join(respelled(match[match.lastindex or 0]) for match in found)
    mended = list(map(respelled, items))
    return cell if mended == items else " ".join(mended)
