"""Planted controls: rows with known answers, sent through the real checks, in memory only."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import SplitgateError
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import KEY, Rows, group_tie
from splitgate.keys._rules import ColumnRule
from splitgate.leaks._finding import Finding

CheckPair = Callable[[Rows, Rows, Comparison], list[Finding]]

_TEXT = "planted control straße"
# For each step, a change that it undoes whichever other steps are on. The text is ours, not
# the user's, because changing the case of arbitrary text is not always undone (ı, for one).
_DISGUISES: dict[str, Callable[[str], str]] = {
    "casefold": str.upper,
    "nfkc": lambda text: re.sub("[cC]", lambda found: chr(ord(found[0]) + 0xFEE0), text),
    "accents": lambda text: text.replace("o", "ó").replace("O", "Ó"),
    "punctuation": lambda text: text + "?!",
    "invisible": lambda text: text[:1] + "\u200b" + text[1:],
    "whitespace": lambda text: "  " + text.replace(" ", "\t ") + "\n",
}


def run_controls(rows: Rows, comparison: Comparison, check_pair: CheckPair) -> int:
    """Raise unless the checks get every control right. Returns how many were planted."""
    keyed = np.flatnonzero(np.asarray(pc.is_valid(rows.facts[KEY])))
    seed = b"".join(rows.facts[KEY].take(keyed[-1:]).to_pylist())
    original = comparison.index("control", _invented(comparison, seed, 0))
    names = original.cells.column_names
    # The checks read facts only, so the cells need not be joined.
    earlier = Rows(rows.name, pa.table({}), pa.concat_tables([rows.facts, original.facts]))
    planted = 0
    for name, table, column, expected in _controls(rows, comparison, seed):
        findings = check_pair(earlier, comparison.index("control", table.select(names)), comparison)
        relevant = [finding for finding in findings if column in (finding.column, "*")]
        if not relevant or any(len(finding.matched) != expected for finding in relevant):
            raise SplitgateError(
                f"{rows.name}: the overlap check got its planted control wrong ({name}), so its "
                "verdict cannot be trusted; this is a fault in splitgate, please report it"
            )
        planted += 1
    return planted


def _controls(
    rows: Rows, comparison: Comparison, seed: bytes
) -> Iterator[tuple[str, pa.Table, str | None, int]]:
    """Yield a name, a row, the check's column (None: the key; *: all) and the matches due."""
    ties = {None: KEY} | {rule.name: group_tie(rule.name) for rule in comparison.groups}
    for column, tie in ties.items():
        # The last row, so that a check that stops early is caught.
        last = np.flatnonzero(np.asarray(pc.is_valid(rows.facts[tie])))[-1:]
        if len(last):
            yield "an exact copy", rows.cells.take(last), column, 1
    yield "a reformatted copy", _invented(comparison, seed, 0, disguised=True), None, 1
    yield "an unrelated row", _invented(comparison, seed, 1), "*", 0


def _invented(
    comparison: Comparison, seed: bytes, variant: int, *, disguised: bool = False
) -> pa.Table:
    """A row whose values derive from a digest of the data, so that the data cannot hold them."""
    nonce = int.from_bytes(hashlib.sha256(seed + bytes([variant])).digest()[:6])
    steps = comparison.policy.normalize if disguised else None
    rules = {rule.name: rule for rule in (*comparison.groups, *comparison.key)}
    return pa.table({name: [_value(rule, nonce, steps)] for name, rule in rules.items()})


def _value(rule: ColumnRule, nonce: int, steps: Sequence[str] | None) -> Any:
    if rule.kind == "number":
        # Far from measured values, since a narrow float has so few that they collide by chance.
        return f"-{nonce}e20" if steps is None else f" -{nonce}.00E20"
    if rule.kind in ("time", "zoned time", "duration"):
        return pa.scalar(-nonce * 1000 - 1, pa.duration("ns"))
    text = f"{_TEXT} {nonce}"
    for step, disguise in _DISGUISES.items():
        if step in (steps or ()):
            text = disguise(text)
    return text
