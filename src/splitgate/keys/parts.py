"""The parts of a key, which `match: any` and `match: unordered` compare wherever they stand.

A part is a cell, or a value inside a list or a record. Since it may stand in another column of
the other row, every part is read under one rule: what it spells decides, and never its type.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, Mask, as_arrow, one_array, positions, valid
from splitgate.engine.hashing import Words, hash_bytes, mix
from splitgate.inputs.cells import (
    EXACT_DIGITS,
    QUOTED,
    SPELLED_LIST,
    as_text,
    is_text,
    matches,
    plain,
)
from splitgate.inputs.dates import ISO_DATE
from splitgate.inputs.derived import is_canonical
from splitgate.inputs.input import Input
from splitgate.inputs.numerals import split_numbers
from splitgate.inputs.schema import Field
from splitgate.keys.encoding import Steps, as_stored, encode_cells, encode_keys
from splitgate.keys.fingerprints import FINGERPRINT
from splitgate.keys.fold import fold
from splitgate.keys.identifiers import parse_list
from splitgate.keys.rules import REVISION, ColumnRule, settle_key
from splitgate.policy import Policy

_OPENS = r"^\s*[\[({]"
_OPENS_PLAINLY = r"""^\s*[\[({]\s*(["'{\[]|[-\d.]+\s*,)"""  # unlike the formula [Na+]
_PYTHON = re.compile(
    rf"(?:np\.\w+\()({QUOTED}|[^()]*)\)|({QUOTED})|\b(None|nan|True|False)\b"
    r"|array\(|,\s*dtype=\w+\)|(?<=[}'\"])\s+(?=[{'\"])"
)
_AS_JSON = {"None": "null", "nan": "null", "True": "true", "False": "false"}
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_SURROGATE = re.compile("[\ud800-\udfff]")

_ROLE_FIELDS = ("role", "speaker")
_SYSTEM = ("system", "developer", "system_prompt")
# These fields may hold data too, as `from` does in a record of a journey.
_TAG_FIELDS = ("from", "type", "author", "sender")
_TAGS = {
    *_SYSTEM,
    *("user", "human", "customer", "assistant", "gpt", "chatgpt", "model", "bot", "agent", "ai"),
    *("tool", "function", "function_call", "observation", "tool_use", "tool_result"),
    *("text", "input_text", "output_text", "image", "image_url", "audio", "input_audio", "video"),
}
_SAMPLE_ROWS, _SAMPLE_BYTES = 2000, 16 * 2**20  # of each input
_FEWEST_ROWS = 6  # with one system prompt, unless it is in most rows of every input


class Parts(NamedTuple):
    """By row. Blank ones are left out."""

    rows: Indices
    encoded: pa.Array
    is_system: Mask  # of a system prompt

    def where(self, kept: Mask) -> Parts:
        return Parts(self.rows[kept], self.encoded.filter(pa.array(kept)), self.is_system[kept])


def settle_part(field: Field, policy: Policy) -> tuple[ColumnRule, list[str]]:
    """Like `settle_key`. Swapped cells may give a column another type in each input."""
    kinds = {own.storage for own in field.filled.values()}
    censuses = [own.census for own in field.texts.values()]
    if kinds == {"text", "number"} and any(c.is_prose or not c.numbers for c in censuses):
        return ColumnRule(field.name, "text", True, revision=REVISION), []
    if kinds == {"text", "nested"}:
        spelled = (own.cells.first(_opens) is not None for own in field.texts.values())
        if policy.match == "any" or all(spelled):
            return ColumnRule(field.name, "nested", True, revision=REVISION), []
    return settle_key(field)


def multiset_fingerprints(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> pa.Array:
    """One for each row, which its parts decide in any order; null where it has none."""
    parts = _parts_of(table, rules, steps, as_texts=False)
    words = _sums(parts, len(table))
    has_parts = np.bincount(parts.rows, minlength=len(table)) > 0
    return pc.if_else(pa.array(has_parts), _fingerprints(words), None)


def text_fingerprints(
    table: pa.Table, rules: Sequence[ColumnRule], steps: Steps, stock: Sequence[str]
) -> pa.Array:
    """A list for each row, of its texts but the names of roles and the `stock` system prompts."""
    parts = _parts_of(table, rules, steps, as_texts=True)
    if stock:
        kept, known = ~parts.is_system, set(stock)
        kept[parts.is_system] = [d not in known for d in _digests(parts.where(parts.is_system))]
        parts = parts.where(kept)
    ends = np.searchsorted(parts.rows, np.arange(len(table) + 1))
    return pa.LargeListArray.from_arrays(as_arrow(ends), _fingerprints(hash_bytes(parts.encoded)))


def numbers_apart(
    rules: Sequence[ColumnRule], policy: Policy, table: pa.Table
) -> tuple[Indices, pa.Table]:
    """Rows, and for each the `numbers` that may be rounded and the `rest` that must be equal.

    Under `any` each number is an entry. Otherwise each row is, with its numbers in ascending
    order, which rounding keeps.
    """
    wide, is_any = [replace(rule, float_bits=64) for rule in rules], policy.match == "any"
    parts = _parts_of(table, wide, policy.normalize, as_texts=is_any)
    values = np.array(list(map(_value_of, parts.encoded.to_pylist())), np.float64)
    is_number = np.isfinite(values)
    rows, values = parts.rows[is_number], values[is_number]
    if is_any:
        owners, ends = rows, np.arange(len(rows) + 1)
        rest = np.zeros((len(rows), 2), np.uint64)
    else:
        owners, values = np.unique(rows), values[np.lexsort((values, rows))]
        ends = np.append(np.searchsorted(rows, owners), len(rows))
        rest = _sums(parts.where(~is_number), len(table))[owners]
    numbers = pa.LargeListArray.from_arrays(as_arrow(ends), as_arrow(values))
    return owners, pa.table({"rest": _fingerprints(rest), "numbers": numbers})


def _value_of(part: bytes) -> float:
    """NaN unless it is a number that a float can stand for."""
    letter, spelled = part[:1], part.partition(b":")[2]
    if letter == b"d":
        return float.fromhex(spelled.decode())
    is_short = len(spelled.partition(b".")[0]) <= EXACT_DIGITS
    return float(spelled) if letter in b"ix" and is_short else np.nan


def _sums(parts: Parts, rows: int) -> Words:
    """A hash of each row's parts, which no order changes."""
    words = np.zeros((rows, 2), np.uint64)
    np.add.at(words, parts.rows, mix(hash_bytes(parts.encoded)))
    return words


def stock_prompts(
    inputs: Sequence[Input], rules: Sequence[ColumnRule], policy: Policy
) -> tuple[str, ...]:
    """Digests of the system prompts that many rows share. A rare one may be the example itself."""
    if policy.match != "any":
        return ()
    counted = [_count_prompts(found, rules, policy.normalize) for found in inputs]
    stock = set()
    for digest in set[str]().union(*(counts for counts, _ in counted)):
        shares = [(counts[digest], rows) for counts, rows in counted]
        in_most = all(2 * n > rows for n, rows in shares) and sum(n for n, _ in shares) > 2
        if in_most or any(n >= max(_FEWEST_ROWS, rows / 100) for n, rows in shares):
            stock.add(digest)
    return tuple(sorted(stock))


def system_prompts(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> set[str]:
    """Their digests, as `stock_prompts` gives them."""
    parts = _parts_of(table, rules, steps, as_texts=True)
    return set(_digests(parts.where(parts.is_system)))


def _count_prompts(
    found: Input, rules: Sequence[ColumnRule], steps: Steps
) -> tuple[Counter[str], int]:
    """How many distinct rows of a sample have each system prompt, and how many there are."""
    cells = found.table.select(rule.name for rule in rules)
    count = min(len(cells), _SAMPLE_ROWS, max(100, len(cells) * _SAMPLE_BYTES // (cells.size + 1)))
    table = cells.take(np.sort(np.random.default_rng(0).choice(len(cells), count, replace=False)))
    keys = multiset_fingerprints(table, rules, steps).to_pylist()
    parts = _parts_of(table, rules, steps, as_texts=True)
    prompts = parts.where(parts.is_system)
    held = {(keys[row], d) for row, d in zip(prompts.rows, _digests(prompts), strict=True)}
    return Counter(digest for _, digest in held), len(set(keys))


def _digests(parts: Parts) -> list[str]:
    return [hashlib.sha256(part).hexdigest()[:32] for part in parts.encoded.to_pylist()]


def _fingerprints(words: Words) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(words))
    return pa.Array.from_buffers(FINGERPRINT, len(words), [None, data])


def _parts_of(
    table: pa.Table, rules: Sequence[ColumnRule], steps: Steps, *, as_texts: bool
) -> Parts:
    """`as_texts` leaves out what only says who speaks in a chat."""
    columns = [found for rule in rules for found in _spelled(table[rule.name], rule, as_texts)]
    rows = np.concatenate([found.rows for found in columns])
    is_system = np.concatenate([found.is_system for found in columns])
    encoded = pa.concat_arrays([_encoded(texts, rules, steps) for _, texts, _ in columns])
    order = positions(valid(encoded))
    order = order[np.argsort(rows[order], kind="stable")]
    return Parts(rows[order], encoded.take(as_arrow(order)), is_system[order])


def _opens(texts: pa.ChunkedArray, pattern: str = _OPENS) -> pa.ChunkedArray:
    return matches(texts, pattern).fill_null(False)


def _spelled(column: pa.ChunkedArray, rule: ColumnRule, as_texts: bool) -> Iterator[Parts]:
    """A column's parts as texts: its single values, and then those in its lists and records."""
    column, is_system = plain(column), rule.name.casefold() in _SYSTEM
    kind = getattr(column.type, "storage_type", column.type)
    holders = np.full(len(column), pa.types.is_nested(kind))
    if is_text(column.type):
        holders = np.asarray(_opens(column, _OPENS_PLAINLY if is_canonical(rule.name) else _OPENS))
    if not pa.types.is_nested(kind):
        texts = one_array(as_text(column.filter(pa.array(~holders))))
        yield Parts(positions(~holders), texts, np.full(len(texts), is_system))
    cells = zip(positions(holders), column.filter(pa.array(holders)).to_pylist(), strict=True)
    found = [(row, *part) for row, cell in cells for part in _inside(cell, as_texts, is_system)]
    rows, values, of_system = zip(*found, strict=True) if found else ((), (), ())
    yield Parts(
        np.array(rows, np.int32), pa.array(values, pa.large_string()), np.array(of_system, bool)
    )


def _inside(cell: Any, as_texts: bool, is_system: bool) -> Iterator[tuple[str, bool]]:
    """Each single value as a text, and whether it is a system prompt."""
    waiting = [(cell, is_system)]
    while waiting:
        value, is_system = waiting.pop()
        if isinstance(value, str) and (value is cell or re.match(_OPENS_PLAINLY, value)):
            value = _parsed(value)
        if isinstance(value, list) and value and all(map(_is_entry, value)):  # a map
            value = dict(e if isinstance(e, tuple) else (e["key"], e["value"]) for e in value)
        if isinstance(value, dict):
            waiting += _fields(value, as_texts, is_system)
        elif isinstance(value, list | tuple):
            waiting += ((item, is_system) for item in value)
        elif isinstance(value, bytes):
            yield _of_bytes(value), is_system
        elif value is not None:
            text = str(value)
            yield text if text.isascii() else _SURROGATE.sub("\ufffd", text), is_system


def _is_entry(item: Any) -> bool:
    if isinstance(item, dict) and item.keys() == {"key", "value"}:
        return isinstance(item["key"], str)
    return isinstance(item, tuple) and isinstance(item[0], str | int)


def _of_bytes(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _fields(record: dict[Any, Any], as_texts: bool, is_system: bool) -> list[tuple[Any, bool]]:
    fields = [(str(name).casefold(), value) for name, value in record.items() if value is not None]
    if {name for name, _ in fields} - {"path"} == {"bytes"}:  # a file's name is no part of it
        fields = [field for field in fields if field[0] == "bytes"]
    if as_texts and (tags := {name: v.casefold() for name, v in fields if _is_tag(name, v)}):
        is_system = is_system or any(tag in _SYSTEM for tag in tags.values())
        # A number beside a role is the turn's place or its weight.
        fields = [(n, v) for n, v in fields if n not in tags and not isinstance(v, int | float)]
    return [(value, is_system or name in _SYSTEM) for name, value in fields]


def _is_tag(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if name in _ROLE_FIELDS:
        return len(value.split()) < 3
    return name in _TAG_FIELDS and value.casefold() in _TAGS


def _parsed(text: str) -> Any:
    """The list or record that a text spells as JSON, Python or NumPy do; or else the text."""
    if text.lstrip()[:1] not in ("[", "(", "{"):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    # Not with Python's own parser, which is not safe on a worker's thread.
    rewritten = _PYTHON.sub(_as_json, text).strip()
    is_tuple_or_set = re.match(r'[({]\s*"', rewritten) and rewritten.endswith((")", "}"))
    for spelling in (rewritten, f"[{rewritten[1:-1].rstrip(',')}]")[: 1 + bool(is_tuple_or_set)]:
        with suppress(ValueError, RecursionError):
            return json.loads(spelling)
    return parse_list(text) if pc.match_substring_regex(text, SPELLED_LIST).as_py() else text


def _as_json(found: re.Match[str]) -> str:
    token = found[1] or found[2] or found[3]
    if not token:
        return "," * found[0].isspace()
    if token[0] not in "'\"":
        return _AS_JSON.get(token, token)
    return json.dumps(_ESCAPE.sub(_unescaped, token[1:-1]))


def _unescaped(found: re.Match[str]) -> str:
    code = found[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def _encoded(texts: pa.Array, rules: Sequence[ColumnRule], steps: Steps) -> pa.Array:
    """Each as the number, the time or else the normalized text that it spells; null if blank."""
    if not len(texts):
        return pa.nulls(0, pa.large_binary())
    if is_canonical(rules[0].name):  # the key function has said all that is equal
        as_given = [ColumnRule("part", "text", True, revision=REVISION)]
        encoded = encode_keys(pa.table({"part": texts}), as_given, ())
        return pc.if_else(pc.not_equal(texts, ""), encoded, None)
    cells, bits = pa.chunked_array([texts]), min(rule.float_bits for rule in rules)
    rule = ColumnRule("part", "number", True, bits, revision=REVISION)
    numbers, words = split_numbers(cells, padded=any(own.lost_zeros for own in rules))
    encoded = _where_filled(numbers, rule, steps)
    if words is None:
        return encoded
    as_words = pa.table({"part": fold(one_array(words), steps)})
    others = encode_keys(as_words, [replace(rule, kind="text")], ())
    others = pc.if_else(one_array(pc.not_equal(as_words["part"], "")), others, None)
    return pc.coalesce(encoded, _where_filled(_times(words, rules), _CONTENT, steps), others)


_CONTENT = ColumnRule("part", "nested", True, revision=REVISION)  # which reads ISO times


def _times(words: pa.ChunkedArray, rules: Sequence[ColumnRule]) -> pa.ChunkedArray:
    """The words that are times, spelled as ISO 8601 does."""
    times = pc.if_else(matches(words, ISO_DATE), words, None)
    for rule in (rule for rule in rules if rule.kind in ("time", "zoned time")):
        with suppress(pa.ArrowInvalid):  # a column of other texts
            times = pc.coalesce(times, as_text(as_stored(words, rule)[0]))
    return times


def _where_filled(texts: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> pa.Array:
    """Each distinct text is encoded once, and a null stays null."""
    coded = one_array(texts).dictionary_encode()
    cells = encode_cells(pa.chunked_array([coded.dictionary]), rule, steps)
    filled = [None if cell.startswith(b"n") else cell for cell in cells]
    return pa.array(filled, pa.large_binary()).take(coded.indices)
