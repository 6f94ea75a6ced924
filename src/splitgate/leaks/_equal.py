"""The checks for equal values: a normalized key, a group value or an id in two splits."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._policy import DEFAULT_STEPS
from splitgate.keys._digests import digest_rows
from splitgate.keys._normalize import normalizer
from splitgate.keys._rows import KEY, Indices, Rows, codes_of
from splitgate.keys._rules import ColumnRule
from splitgate.leaks._controls import plant
from splitgate.leaks._finding import Checker, Control, Finding, Links, Matches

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


def link_equal(by: str, codes: Indices) -> Links:
    """Link each row to the first with its code, which keeps the cost linear in a group's size."""
    rows = np.flatnonzero(codes >= 0)
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes[rows], rows)
    repeats = rows[first[codes[rows]] != rows]
    return Links(by, first[codes[repeats]], repeats)


@dataclass(frozen=True)
class EqualValues(Checker):
    fact: str = KEY
    rules: tuple[ColumnRule, ...] = ()  # of the columns that the fact is made from

    def values(self, rows: Rows) -> pa.ChunkedArray:
        return rows.facts[self.fact]

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        ours, theirs = self.values(earlier), self.values(later)
        # Only the later split is put in a hash table: it is usually the small one.
        leaking = np.flatnonzero(np.asarray(pc.is_in(ours, value_set=theirs, skip_nulls=True)))
        first = np.asarray(pc.fill_null(pc.index_in(theirs, value_set=ours.take(leaking)), -1))
        matched = np.flatnonzero(first >= 0)
        compared = len(ours) - ours.null_count, len(theirs) - theirs.null_count
        return Matches(matched, leaking[first[matched]], leaking, compared)

    def links(self, rows: Rows) -> Links:
        return link_equal(self.column or "equal keys", codes_of(self.values(rows)))

    def controls(self, rows: Rows) -> Iterator[Control]:
        # The last row, so that a check that stops early is caught.
        last = np.flatnonzero(np.asarray(pc.is_valid(rows.facts[self.fact])))[-1:]
        if len(last):
            copy = self.comparison.index("control", rows.pick(last).cells)
            yield Control("an exact copy", rows, copy, (0,))
        yield Control("an unrelated row", rows, self._invent(rows, "unrelated"), ())

    def _invent(self, rows: Rows, name: str, steps: Sequence[str] | None = None) -> Rows:
        """A row whose values derive from a digest of the data, which therefore lacks them."""
        seed = f"{name} {rows.facts[KEY].drop_null()[-1]}"
        nonce = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:6])
        return plant(self.comparison, {r.name: [_value(r, nonce, steps)] for r in self.rules})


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


class EqualKeys(EqualValues):
    def controls(self, rows: Rows) -> Iterator[Control]:
        yield from super().controls(rows)
        original = self._invent(rows, "original")
        disguised = self._invent(rows, "original", self.comparison.policy.normalize)
        yield Control("a reformatted copy", original, disguised, (0,))
        yield Control("an unrelated row", original, self._invent(rows, "unrelated"), ())

    def explain(self, earlier: Rows, later: Rows) -> list[dict[str, Any]]:
        """Find steps that are enough for each match, and of which none can be left out."""

        def equal_under(steps: tuple[str, ...], pairs: Indices) -> Any:
            tables = (rows.cells.take(pairs) for rows in (earlier, later))
            digests = [digest_rows(table, self.rules, normalizer(steps)) for table in tables]
            return np.asarray(pc.fill_null(pc.equal(*digests), False))

        pairs, policy = np.arange(len(later)), self.comparison.policy.normalize
        identical = equal_under((), pairs)
        by_steps = {policy: pairs[~identical]}
        for step in reversed(policy):
            for steps, pairs in list(by_steps.items()):
                fewer = tuple(other for other in steps if other != step)
                if len(pairs):
                    equal = equal_under(fewer, pairs)
                    by_steps[steps], by_steps[fewer] = pairs[~equal], pairs[equal]
        fields: list[dict[str, Any]] = [{"kind": "identical"}] * len(later)
        for steps, pairs in by_steps.items():
            for pair in pairs:
                fields[pair] = {"steps": steps}
        return fields


class EqualIds(EqualValues):
    def values(self, rows: Rows) -> pa.ChunkedArray:
        """Trimmed, and with 7.0 as 7, which is how pandas writes ids once it has seen a null."""
        trimmed = pc.utf8_trim_whitespace(rows.facts[self.fact])
        return pc.replace_substring_regex(trimmed, r"^(-?[0-9]+)\.0+$", r"\1")


class EqualGroups(EqualValues):
    def notes(self, finding: Finding) -> list[str]:
        if self.rules[0].kind != "text":
            return []
        earlier, later = (
            digest_rows(rows.cells, self.rules, normalizer(DEFAULT_STEPS))
            for rows in (finding.earlier, finding.later)
        )
        alike = np.asarray(pc.is_in(later, value_set=earlier, skip_nulls=True))
        if not (extra := int(alike.sum()) - len(finding.found.matched)):
            return []
        return [
            f"{extra} {finding.later.name} row(s) have a '{self.column}' that differs from one in "
            f"{finding.earlier.name} only in case or spacing; group values compare exactly, so "
            "these are not counted as matches"
        ]
