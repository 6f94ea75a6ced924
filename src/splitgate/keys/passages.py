"""Passages: the texts of a key that the `contained` check looks for, and looks in.

A list or a record gives each text in it, and all of them in a row. Standing by itself, a short
system prompt or greeting would match every row, so those are only looked in.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.inputs.cells import plain
from splitgate.inputs.input import Input
from splitgate.keys.normalize import normalizer
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tokens import stream_texts, words
from splitgate.policy import Policy

Tokens = tuple[str, ...]

_BATCH_ROWS = 256  # small, since a row may be a whole document
_ROLE_FIELDS = ("role", "from", "speaker")
_SYSTEM_ROLES = ("system", "developer")
_FEWEST_STOCK_ROWS = 4


@dataclass(frozen=True)
class Passages:
    """Of one row."""

    sought: list[Tokens]
    others: list[Tokens]

    def __iter__(self) -> Iterator[Tokens]:
        return chain(self.sought, self.others)


def passages_of(table: pa.Table, policy: Policy, stock: Collection[str]) -> Iterator[Passages]:
    assert policy.contained
    normalize, length = normalizer(policy.normalize), policy.contained.tokens
    shortest = min(length, policy.contained.min_tokens)
    for cells in zip(*map(_cells, table.columns), strict=True):
        sought, others = list[Tokens](), list[Tokens]()
        for cell in cells:
            own = list[Tokens]()
            for text, is_system in _texts(cell):
                tokens = tuple(words(normalize(text)))
                is_short_item = shortest <= len(tokens) < length and not isinstance(cell, str)
                is_stock = is_short_item and (is_system or _digest(tokens) in stock)
                (others if is_stock else own).append(tokens)
            if len(own) > 1:  # such as a list of words, or a text that was cut into sentences
                own = [*(t for t in own if len(t) >= shortest), tuple(chain.from_iterable(own))]
            sought += own
        # In a row with nothing else, the shared text is the example.
        yield Passages(sought, others) if any(sought) else Passages(others, [])


def stock_texts(
    inputs: Sequence[Input], key: Sequence[ColumnRule], policy: Policy
) -> tuple[str, ...]:
    """The digests of the short items of lists and records that most rows of every input have."""
    names = [rule.name for rule in key if rule.kind == "nested"]
    if not policy.contained or not names:
        return ()
    tables = sorted((found.table.select(names) for found in inputs), key=len)
    if sum(map(len, tables)) < _FEWEST_STOCK_ROWS:
        return ()
    # What most rows have, most rows of some piece have, so few texts are ever counted.
    stock = set[str]().union(*tables[0].each(partial(_in_most_rows, policy)))
    for table in tables:
        stock = _still_in_most_rows(stock, table, policy) if stock else stock
    return tuple(sorted(stock))


def _still_in_most_rows(stock: set[str], table: Frame, policy: Policy) -> set[str]:
    counts = sum(table.each(partial(_count, policy, stock)), Counter[str]())
    return {digest for digest, count in counts.items() if count > max(1, len(table) / 2)}


def _in_most_rows(policy: Policy, table: pa.Table) -> set[str]:
    return {digest for digest, n in _count(policy, None, table).items() if 2 * n > len(table)}


def _count(policy: Policy, among: set[str] | None, table: pa.Table) -> Counter[str]:
    assert policy.contained
    normalize, counts = normalizer(policy.normalize), Counter[str]()
    sizes = range(policy.contained.min_tokens, policy.contained.tokens)
    for cells in zip(*map(_cells, table.columns), strict=True):
        texts = (tuple(words(normalize(text))) for text, _ in _texts(cells))
        digests = {_digest(tokens) for tokens in texts if len(tokens) in sizes}
        counts.update(digests if among is None else digests & among)
    return counts


def _digest(tokens: Tokens) -> str:
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest()[:32]


def _cells(column: pa.ChunkedArray) -> Iterator[object]:
    if not pa.types.is_nested(column.type):
        yield from stream_texts(column)
        return
    for start in range(0, len(column), _BATCH_ROWS):
        yield from plain(column.slice(start, _BATCH_ROWS)).to_pylist()


def _texts(cell: object, is_system: bool = False) -> Iterator[tuple[str, bool]]:
    """Each value but the names of roles, and whether it is in a system's turn."""
    if isinstance(cell, list) and cell and isinstance(cell[0], tuple):  # a map
        cell = dict(cell)
    if isinstance(cell, dict):
        roles = _roles(cell)
        is_system = is_system or any(cell[name].lower() in _SYSTEM_ROLES for name in roles)
        names = sorted(cell.keys() - roles, key=lambda name: str(name).casefold())
        cell = [cell[name] for name in names]
    if isinstance(cell, list | tuple):
        for item in cell:
            yield from _texts(item, is_system)
    elif cell is not None:
        yield str(cell), is_system


def _roles(record: dict[object, object]) -> set[object]:
    """The fields that say in one word who speaks."""
    return {
        name
        for name, value in record.items()
        if str(name).lower() in _ROLE_FIELDS and isinstance(value, str) and _is_word(value)
    }


def _is_word(text: str) -> bool:
    return text.isascii() and text.isalpha()
