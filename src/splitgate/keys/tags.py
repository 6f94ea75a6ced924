"""Tags: a label that gives each row any number of classes.

The `label` attribute of such a row is its distinct tags in order, as one text. So two rows agree
if they have the same tags, however each file lists them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, one_array
from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import SPELLED_LIST, as_text, first_misfit, is_list, is_text, plain
from splitgate.inputs.derived import is_flat_list
from splitgate.inputs.input import Input
from splitgate.keys.identifiers import parse_list

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BETWEEN = "\x1f"
_SEPARATORS = ",|;"
_GLANCED_ROWS = 5000
_SPELLED = re.compile(SPELLED_LIST)
_WHOLE = re.compile(r"(-?[0-9]+)\.0*")
_MARKS = {"0": False, "1": True, "false": False, "true": True}


@dataclass(frozen=True)
class TagRule:
    """How a column's cells hold tags. A list, or a text that spells one, needs no separator."""

    separator: str | None = None
    indicators: bool = False  # a list has a 0 or a 1 for each tag, which is named by its place

    def read(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """As the `label` attribute. A null stays null."""
        return _each_distinct(self._label, _as_texts(cells))

    def items(self, text: str) -> list[str]:
        """As they are listed, with any repeats."""
        if text.startswith(_BETWEEN):
            items = text.split(_BETWEEN)
        elif _SPELLED.match(text):
            items = [_whole(item) for item in parse_list(text)]
        else:
            items = text.split(self.separator) if self.separator else [text]
        return [item for item in map(str.strip, items) if item]

    def _label(self, text: str) -> str:
        items = self.items(text)
        if self.indicators:
            items = [str(place) for place, item in enumerate(items) if _MARKS.get(item.lower())]
        return label_of(items)


def _whole(item: str) -> str:
    return found[1] if (found := _WHOLE.fullmatch(item.strip())) else item


def label_of(tags: Iterable[str]) -> str:
    return _BETWEEN.join(sorted(set(tags)))


def tags_in(label: str) -> list[str]:
    return label.split(_BETWEEN) if label else []


def as_word(tag: str) -> str:
    """As a submission has it, where spaces part the tags."""
    return "_".join(tag.split())


def spaced(labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return _each_distinct(lambda own: " ".join(map(as_word, tags_in(own))), labels)


def _as_texts(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A list becomes a text with a mark before each item."""
    if not is_list(cells.type):
        return as_text(cells)
    ends = np.cumsum(np.asarray(pc.list_value_length(cells).fill_null(0)), dtype=np.int64)
    items = one_array(as_text(pc.list_flatten(cells)).fill_null(""))
    lists = pa.LargeListArray.from_arrays(pa.array(np.append(0, ends)), items)
    mark, nothing = (pa.scalar(text, items.type) for text in (_BETWEEN, ""))
    joined = pc.binary_join_element_wise(nothing, pc.binary_join(lists, mark), mark)
    return pc.if_else(pc.is_valid(cells), joined, None)


def _each_distinct(change: Callable[[str], str], texts: pa.ChunkedArray) -> pa.ChunkedArray:
    distinct = pc.unique(texts).drop_null()
    changed = pa.array(map(change, distinct.to_pylist()), pa.large_string())
    return pa.chunked_array([changed]).take(pc.index_in(texts, distinct))


def respelled_tags(spellings: Mapping[str, str], labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return _each_distinct(lambda own: label_of(spellings.get(t, t) for t in tags_in(own)), labels)


def with_empty_cells(cells: Column, labels: Column) -> Column:
    """Among texts, an empty cell has no tags. A file has no other way to say so."""
    if is_list(cells.type) or not cells.has_values:
        return labels
    return labels.view(partial(pc.fill_null, fill_value=""))


def count_tags(labels: Column) -> Counter[str]:
    """The rows of each tag."""
    counts = Counter[str]()
    for label, rows in labels.counts.items():
        for tag in tags_in(label):
            counts[tag] += rows
    return counts


def tag_sets(labels: Column, tags: Sequence[str]) -> tuple[Indices, csr_array]:
    """A code for each row's set of tags, and which of `tags` each code has.

    A missing label comes after the others, and has none.
    """
    from scipy.sparse import csr_array  # slow to import, and an audit has no use for it

    distinct, place = sorted(labels.counts), {tag: n for n, tag in enumerate(tags)}
    members = [[place[tag] for tag in tags_in(own) if tag in place] for own in (*distinct, "")]
    columns = np.array([code for own in members for code in own], np.int64)
    cells = np.ones(len(columns), np.int64), columns, np.cumsum([0, *map(len, members)])
    codes = labels.gather(partial(_codes, pa.array(distinct, pa.large_string())), np.int32)
    return codes, csr_array(cells, (len(members), len(tags)))


def _codes(distinct: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.index_in(labels, distinct).fill_null(len(distinct))


def _glance(cells: Column) -> list[str]:
    filled = cells.first(pc.is_valid) or 0
    rows = np.arange(filled, min(filled + _GLANCED_ROWS, len(cells)))
    return list(_as_texts(cells.take(rows)).drop_null().to_pylist())


def _spells_tags(cells: Column) -> bool:
    """As pandas saves lists. `[NEG]` and the interval `[0, 10]` are the names of classes."""
    cells = cells.view(plain)
    if not is_text(cells.type) or first_misfit(cells.view(as_text), SPELLED_LIST) is not None:
        return False
    texts = cells.counts.keys()
    lengths = {len(parse_list(text)) for text in texts}
    return len(lengths) > 1 or max(lengths, default=0) > 2 or any(map(_has_quotes, texts))


def _has_quotes(text: str) -> bool:
    return "'" in text or '"' in text


def settle_tags(
    inputs: Sequence[Input], label: str | None, separator: str | None
) -> TagRule | None:
    """None if each row has one label."""
    if label is None:
        if separator:
            raise InputError("label_separator: it divides a label into tags, so name the label")
        return None
    holders = [found for found in inputs if label in found.table.columns]
    columns = [found.table[label] for found in holders]
    if not (separator or any(is_list(c.type) for c in columns) or _spells_tags(columns[0])):
        return None
    rule = TagRule(separator and separator.replace("\\t", "\t"))
    lists = list(map(rule.items, _glance(columns[0])))
    values = {item.lower() for items in lists for item in items}
    if values and values <= _MARKS.keys() and len(set(map(len, lists))) == 1 < len(lists[0]):
        return TagRule(rule.separator, indicators=True)
    kind = columns[0].type
    if is_list(kind) and pa.types.is_floating(kind.value_type) and any("." in v for v in values):
        raise InputError(
            f"{holders[0].origin}: column '{label}' holds lists of fractions, which are not tags; "
            "name a column with one label, or a list of tags, for each row"
        )
    return rule


def separator_of(cells: Column) -> str | None:
    """The mark that seems to divide these labels into tags: most parts are also whole labels."""
    if not is_text(cells.view(plain).type):
        return None
    labels = {label.strip() for label in _glance(cells)}
    for mark in () if all(map(_SPELLED.match, labels)) else _SEPARATORS:
        joined = [TagRule(mark).items(label) for label in labels if mark in label]
        parts = {part for own in joined for part in own}
        if len(joined) > 2 and 2 * len(parts & labels) > len(parts) and len(parts) < len(labels):
            return mark
    return None


def look_like_tags(cells: Column) -> bool:
    """Whether they are lists that name a few classes once each. Tokens and their tags repeat."""
    separator = separator_of(cells)
    if not (separator or is_flat_list(cells.type) or _spells_tags(cells)):
        return False
    lists = list(map(TagRule(separator).items, _glance(cells)))
    items = [item for own in lists for item in own]
    if {item.lower() for item in items} <= _MARKS.keys():
        return len(set(map(len, lists))) == 1 and bool(items)
    distinct = sum(len(set(own)) for own in lists)
    is_fractions = any(re.fullmatch(r"-?\d*\.\d+(e.*)?", item) for item in items)
    return distinct >= 0.95 * len(items) and 2 * len(set(items)) <= len(items) and not is_fractions
