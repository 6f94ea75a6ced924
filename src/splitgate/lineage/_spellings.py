"""How a column that compares as text spells its dates or numbers.

Within a release, two spellings are reconciled or refused. Between releases only digests are
left, so a new spelling would make every old value look new.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine._column import Column
from splitgate.keys._dates import DATE, shapes_of
from splitgate.keys._digests import Tie
from splitgate.keys._rows import Rows
from splitgate.tables._cells import any_match, as_text, matches

_LOOKED_AT = 1000
_NUMBER_LIKE = r"^\s*[-+]?[\d.,'’\x{a0}\x{202f}]+\s*$"
_SEPARATED = r"^\s*[-+]?[\d.]+([,'’\x{a0}\x{202f}][\d.]+)+\s*$"


def spellings_of(splits: Sequence[Rows], ties: Sequence[Tie]) -> dict[str, str]:
    spellings = {}
    for rule in (rule for tie in ties if tie.fact != "id" for rule in tie.rules):
        if rule.kind == "text":
            texts = Column.joined([rows.cells[rule.name].view(as_text) for rows in splits])
            if (spelling := _spelling(texts)) is not None:
                spellings[rule.name] = spelling
        elif rule.kind == "number":
            spellings[rule.name] = "plain numbers"
    return spellings


def _spelling(texts: Column) -> str | None:
    first = texts.head(_LOOKED_AT).drop_null()
    if _mostly(first, DATE):
        return "dates like " + " and ".join(sorted(set().union(*texts.each(shapes_of))))
    if _mostly(first, _NUMBER_LIKE):
        return "numbers with separators" if any_match(texts, _SEPARATED) else "plain numbers"
    return None


def _mostly(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(2 * pc.sum(matches(cells, pattern), min_count=0).as_py() > len(cells))
