"""The checks for equal values: a normalized key, a group value or an id in two splits."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.pairs import equal_pairs, joint_codes
from splitgate.checks.protocol import (
    Checker,
    Control,
    Explanation,
    Kind,
    Links,
    Matches,
    RowPairs,
    last_row_with,
    plant,
)
from splitgate.engine.arrays import as_arrow, blocks, positions
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal, join_equal
from splitgate.keys.comparison import Comparison
from splitgate.keys.encoding import TRIM, Steps, encode_keys
from splitgate.keys.fingerprints import fingerprint_rows
from splitgate.keys.rows import KEY, Indices, Mask, Rows, digest_of
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tokens import text_rules

_SELDOM_NEEDED = {"mojibake", "invisible", "renormalize"}  # so one try rules out all three
_TEXT = "planted control straße"
# For each step, a change that it undoes whichever other steps are on. The text is ours, not
# the user's, because changing the case of arbitrary text is not always undone (ı, for one).
_DISGUISES: dict[str, Callable[[str], str]] = {
    "casefold": str.upper,
    "nfkc": lambda text: text.replace("c", "\U0001d41c").replace("C", "\U0001d402"),  # bold
    "accents": lambda text: text.replace("o", "ó").replace("O", "Ó"),
    "punctuation": lambda text: text + "?!",
    "invisible": lambda text: text[:1] + "\u200b" + text[1:],
    "whitespace": lambda text: "  " + text.replace(" ", "\t ") + "\n",
}


def link_equal(by: str, first: Indices) -> Links:
    """Link each row to the first with its value, which keeps the cost linear in a group's size."""
    parts = []
    for block in blocks(len(first)):
        own, rows = first[block], np.arange(block.start, block.stop)
        repeats = (own >= 0) & (own != rows)
        parts.append(Links.of(by, own[repeats], rows[repeats]))
    return Links.joined(parts)


def of_keys(
    work: Callable[..., Any], cells: Frame, rules: Sequence[ColumnRule], steps: Steps
) -> Column:
    """A column of what `work`, such as `encode_keys`, makes of each row's key."""
    return cells.select(rule.name for rule in rules).map(partial(_as_table, work, rules, steps)).any


def _as_table(work: Callable[..., Any], rules: Any, steps: Steps, cells: pa.Table) -> pa.Table:
    return pa.table({"keys": work(cells, rules, steps)})


@dataclass(frozen=True)
class EqualValues(Checker):
    attribute: str = KEY
    rules: tuple[ColumnRule, ...] = ()  # of the columns that the attribute is made from

    @property
    def by_digest(self) -> bool:
        return True

    @property
    def tied_by(self) -> str:
        return self.column or KEY

    def as_remembered(self, rows: Rows) -> Checker:
        if (digests := digest_of(self.attribute)) not in rows.attributes.columns:
            return self
        return EqualFacts(self.comparison, self.kind, self.action, self.column, digests)

    def count_comparable(self, rows: Rows) -> int:
        return len(rows) - rows.attributes[self.attribute].null_count

    def values(self, rows: Rows) -> Column:
        return rows.attributes[self.attribute]

    def join(self, earlier: Rows, later: Rows) -> tuple[Mask, Indices]:
        """Join the fingerprints, and then the keys themselves of the rows that this finds."""
        leaking, partners = join_equal(self.values(earlier), self.values(later))
        if leaking.any():
            steps = self.comparison.policy.normalize if self.attribute == KEY else TRIM
            names, found = [rule.name for rule in self.rules], partners >= 0
            sides = (
                rows.cells.select(names).copy_where(mask)
                for rows, mask in ((earlier, leaking), (later, found))
            )
            confirmed, first = join_equal(
                *(of_keys(encode_keys, s, self.rules, steps) for s in sides)
            )
            partners[found] = np.where(first >= 0, positions(leaking)[first], -1)
            leaking[leaking] = confirmed
        return leaking, partners

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        leaking, partners = self.join(earlier, later)
        matched = positions(partners >= 0)
        ours, theirs = map(self.count_comparable, (earlier, later))
        return Matches(matched, partners[matched], leaking, (ours, theirs))

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        return equal_pairs(self.values(earlier), self.values(later))

    def links(self, rows: Rows) -> Links:
        return link_equal(self.column or "equal keys", first_equal(self.values(rows)))

    def controls(self, rows: Rows) -> Iterator[Control]:
        if last := last_row_with(rows, self.attribute):
            yield Control("an exact copy", rows, self.comparison.index("control", last.cells), (0,))
        yield Control("an unrelated row", rows, self._invent(rows, "unrelated"), ())

    def _invent(self, rows: Rows, name: str, steps: Sequence[str] | None = None) -> Rows:
        """A row whose values derive from a digest of the data, which therefore lacks them."""
        seed = f"{name} {rows.attributes[KEY].pieces[-1].read()[-1]}"
        nonce = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:6])
        cells = {k: pa.array([_value(k, nonce, steps)]) for k in {rule.kind for rule in self.rules}}
        return plant(self.comparison, {rule.name: cells[rule.kind] for rule in self.rules})


def _value(kind: str, nonce: int, steps: Sequence[str] | None) -> Any:
    if kind == "number":
        # Far from measured values, since a narrow float has so few that they collide by chance.
        return f"-{nonce}e20" if steps is None else f" -{nonce}.00E20"
    if kind in ("time", "zoned time", "duration"):
        return pa.scalar(-nonce * 1000 - 1, pa.duration("ns"))
    text, active = f"{_TEXT} {nonce}", set(steps or ())
    for step, disguise in _DISGUISES.items():
        if step in active:
            text = disguise(text)
    # These two Greek letters fold to the same marks, composed differently.
    text += " " + 2 * ("\u03aa\u0301" if {"casefold", "renormalize"} <= active else "\u0390")
    return text.encode().decode("latin-1") if "mojibake" in active else text


class EqualKeys(EqualValues):
    def controls(self, rows: Rows) -> Iterator[Control]:
        yield from super().controls(rows)
        original = self._invent(rows, "original")
        disguised = self._invent(rows, "original", self.comparison.policy.normalize)
        yield Control("a reformatted copy", original, disguised, (0,))
        yield Control("an unrelated row", original, self._invent(rows, "unrelated"), ())

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        """Those that need no normalizing are `identical`, as in `explain`."""
        rules = text_rules(self.rules) or self.rules
        keys = (of_keys(fingerprint_rows, rows.cells, rules, ()) for rows in (earlier, later))
        ours, theirs = joint_codes(*keys)
        for pairs in super().matching_pairs(earlier, later):
            same = ours[pairs.earlier] == theirs[pairs.later]
            yield RowPairs(pairs.earlier[same], pairs.later[same], kind="identical")
            yield RowPairs(pairs.earlier[~same], pairs.later[~same])

    def explain(self, earlier: Rows, later: Rows) -> list[Explanation]:
        """Find steps that are enough for each match, and of which none can be left out."""

        if not (rules := text_rules(self.rules)):  # no step changes any other cell
            return [Explanation(kind="identical")] * len(later)
        sides = [rows.cells.select(r.name for r in rules).load() for rows in (earlier, later)]

        def equal_under(steps: tuple[str, ...], pairs: Indices) -> Any:
            keys = (encode_keys(side.take(as_arrow(pairs)), rules, steps) for side in sides)
            return np.asarray(pc.equal(*keys))

        pairs, policy = np.arange(len(later)), self.comparison.policy.normalize
        identical = equal_under((), pairs)
        by_steps = {policy: pairs[~identical]}
        for spared in (_SELDOM_NEEDED, *({step} for step in reversed(policy))):
            for steps, pairs in list(by_steps.items()):
                fewer = tuple(other for other in steps if other not in spared)
                if len(pairs) and fewer != steps:
                    equal = equal_under(fewer, pairs)
                    by_steps[steps] = pairs[~equal]
                    by_steps[fewer] = np.append(by_steps.get(fewer, pairs[:0]), pairs[equal])
        fields = [Explanation(kind="identical")] * len(later)
        for steps, pairs in by_steps.items():
            for pair in pairs:
                fields[pair] = {"steps": steps}
        return fields


class EqualFacts(EqualValues):
    """Equal values of an attribute that is exact, and so needs no confirming."""

    def join(self, earlier: Rows, later: Rows) -> tuple[Mask, Indices]:
        return join_equal(self.values(earlier), self.values(later))


class EqualIds(EqualFacts):
    def values(self, rows: Rows) -> Column:
        return rows.attributes[self.attribute].view(_tidy_ids)


def _tidy_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed, and with 7.0 as 7, which is how pandas writes ids once it has seen a null."""
    trimmed = pc.utf8_trim_whitespace(ids)
    if not any(b"." in bytes(chunk.buffers()[2] or b"") for chunk in trimmed.chunks):
        return trimmed
    return pc.replace_substring_regex(trimmed, r"^(-?[0-9]+)\.0+$", r"\1")


def _key_checkers(comparison: Comparison) -> Iterator[Checker]:
    yield EqualKeys(comparison, NORMALIZED.name, "block", None, KEY, comparison.key)


def _id_checkers(comparison: Comparison) -> Iterator[Checker]:
    if column := comparison.id:
        as_text = ColumnRule(column, "text", empty_is_null=True)
        yield EqualIds(comparison, ID.name, comparison.policy.id.action, column, "id", (as_text,))


NORMALIZED = Kind(
    "normalized",
    _key_checkers,
    must_compare=True,  # rows with no customer share none, but rows with no key prove nothing
    aliases=("identical",),
    alike=True,
    same_example=True,
    implied=True,
)
# Ids that restart in each file would fill the screen, and their count says it all.
ID = Kind("id", _id_checkers, required=lambda columns: filter(None, [columns.id]), quiet=True)
