"""Marks: what names a row in a match's id, and a key in a text waiver.

Users keep these in waivers.yaml, so nothing here may change. They depend on cells alone: not on the
order of rows, the names of columns, or whether a format stores 7 as a number.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, one_array, valid
from splitgate.engine.frame import Column, Frame
from splitgate.engine.hashing import Words, hash_bytes, mix
from splitgate.inputs.cells import as_text, is_list, is_text
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import DIGEST, Tie, digest_column
from splitgate.keys.encoding import Steps
from splitgate.keys.fingerprints import first_words
from splitgate.keys.rows import KEY, TIME, Rows, group_tie
from splitgate.keys.rules import REVISION, ColumnRule, decoded_rule
from splitgate.keys.texts import Texts
from splitgate.keys.waivers import OF_ID, OF_KEY, OF_LABEL, OF_OTHERS, OF_TEXTS

_PREFIX = "sha256:"
_SEVERAL = "several texts 5c1f0e7ab3d94f62"  # stands for a list that no waiver spells
# What one format stores as text, and another as a number, a time, a truth value or a null.
_MAY_BE_TYPED = r"(?i)^([0-9\s[:punct:]etz]*|true|false|nan|null|none|na)$"


class Marks(NamedTuple):
    words: Words
    compared: Words  # 64 bits of what the check reads, so rows that share them match alike


def fields_of(comparison: Comparison) -> int:
    """The fields of a mark that this run has columns for."""
    others = bool(comparison.groups or comparison.time)
    ids, labels = bool(comparison.id), bool(comparison.label)
    return OF_KEY | OF_ID * ids | OF_LABEL * labels | OF_OTHERS * others


def marks_of(rows: Rows, comparison: Comparison, column: str | None) -> Marks:
    """For a check of this column, or of the key. So a pair has another id for each column."""
    compared = _key_digests(rows.cells, comparison.key, ()).gather(first_words, np.uint64)
    if column:
        compared = mix(compared + mix(_column_words(rows, comparison, column) + np.uint64(1)))
    words = compared & np.uint64(OF_KEY)
    others = [rule.name for rule in (*comparison.groups, comparison.time) if rule]
    for field, parts in (
        (OF_ID, [text_words(rows.attributes["id"])] if comparison.id else []),
        (OF_LABEL, [text_words(rows.attributes["label"])] if comparison.label else []),
        (OF_OTHERS, [_column_words(rows, comparison, name) for name in others]),
    ):
        if parts:  # salted, so that two rows do not show that they share a label or a customer
            words |= reduce(np.add, (mix(part + compared) for part in parts)) & np.uint64(field)
    return Marks(words, compared)


def _key_digests(cells: Frame, rules: Sequence[ColumnRule], steps: Steps) -> Column:
    by_place = tuple(replace(rule, name=f"{at:06}") for at, rule in enumerate(rules))
    renamed = {new.name: cells[old.name] for new, old in zip(by_place, rules, strict=True)}
    return digest_column(Frame(renamed), Tie(KEY, by_place, steps))[0]


def _column_words(rows: Rows, comparison: Comparison, name: str) -> Words:
    if group_tie(name) in rows.attributes.columns:
        return rows.attributes[group_tie(name)].gather(first_words, np.uint64)
    if comparison.time and name == comparison.time.name:
        return rows.attributes[TIME].gather(np.asarray, np.float64).view(np.uint64)
    is_id = name == comparison.id
    return text_words(rows.attributes["id"] if is_id else rows.cells[name].view(as_text))


def text_words(column: Column) -> Words:
    return column.gather(_hash_texts, np.uint64)


def _hash_texts(texts: pa.ChunkedArray) -> Words:
    """With 7.0 as 7, and a null as an empty text."""
    tidy = pc.utf8_trim_whitespace(one_array(texts).cast(pa.large_string()).fill_null(""))
    if b"." in bytes(tidy.buffers()[2] or b""):
        tidy = pc.replace_substring_regex(tidy, r"^(-?[0-9]+)\.0+$", r"\1")
    return hash_bytes(tidy)[:, 0] if len(tidy) else np.empty(0, np.uint64)


def marks_of_texts(texts: Texts) -> Words:
    """For rows that have no key, as in a corpus or a benchmark: all their texts, in any order."""
    worded = ~np.asarray(pc.match_substring_regex(texts.values, _MAY_BE_TYPED), bool)
    by_row: list[set[bytes]] = [set() for _ in range(texts.rows)]
    values = texts.values.cast(pa.large_binary()).to_pylist()
    has_words = np.bincount(texts.row[worded], minlength=texts.rows) > 0
    for at in np.flatnonzero(worded | ~has_words[texts.row]).tolist():
        by_row[texts.row[at]].add(values[at])
    return marks_of_bytes(b"\0".join(sorted(own)) for own in by_row)


def marks_of_bytes(values: Iterable[bytes]) -> Words:
    words = [int.from_bytes(hashlib.sha256(value).digest()[:8]) & OF_TEXTS for value in values]
    return np.array(words, np.uint64)


def text_digest(texts: Sequence[str | None], steps: Steps) -> str | None:
    """What a waiver holds for the key with these cells. None if that key is blank."""
    rules = [_text_rule(str(at)) for at in range(len(texts))]
    cells = {str(at): pa.array([text], pa.large_string()) for at, text in enumerate(texts)}
    return _named(_key_digests(Frame.whole(pa.table(cells)), rules, steps))[0]


def decoded_digest(cell: Frame) -> str | None:
    """Likewise for a key that is one decoded image or clip."""
    return _named(_key_digests(cell, [decoded_rule(cell.column_names[0])], ()))[0]


def text_digests(rows: Rows, comparison: Comparison) -> list[str | None]:
    return _named(_key_digests(rows.cells, comparison.key, comparison.policy.normalize))


def _named(digests: Column) -> list[str | None]:
    return [digest and _PREFIX + digest.hex() for digest in digests.load().to_pylist()]


def text_waivers_of(rows: Rows, comparison: Comparison) -> Indices:
    """For each row, the place among the comparison's waivers of the one for its key, or -1."""
    texts = [waiver.text for waiver in comparison.waivers]
    if not any(texts):
        return np.full(len(rows), -1, np.int32)
    wanted = pa.array([t and bytes.fromhex(t.removeprefix(_PREFIX)) for t in texts], DIGEST)
    found = (
        _key_digests(cells, rules, comparison.policy.normalize).gather(
            partial(_places_in, wanted), np.int32
        )
        for cells, rules in _spellings(rows.cells, comparison.key)
    )
    return reduce(np.maximum, found)


def _spellings(
    cells: Frame, rules: Sequence[ColumnRule]
) -> Iterator[tuple[Frame, Sequence[ColumnRule]]]:
    """The key as it is, and as `--text` spells a list of one text, as a path may find."""
    yield cells, rules
    types = {rule.name: cells[rule.name].type for rule in rules}
    if lists := [name for name, own in types.items() if is_list(own) and is_text(own.value_type)]:
        single = {name: cells[name].view(_only_text) for name in lists}
        as_texts = [_text_rule(rule.name) if rule.name in lists else rule for rule in rules]
        yield Frame(cells.columns | single), as_texts


def _only_text(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = [own[0] if len(own := cell or [None]) == 1 else _SEVERAL for cell in lists.to_pylist()]
    return pa.chunked_array([texts], pa.large_string())


def _text_rule(name: str) -> ColumnRule:
    return ColumnRule(name, "text", empty_is_null=True, revision=REVISION)


def _places_in(wanted: pa.Array, digests: pa.ChunkedArray) -> Indices:
    return np.where(valid(digests), np.asarray(pc.index_in(digests, wanted).fill_null(-1)), -1)
