"""Propose the part that each column plays, from figures that hold none of its cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.joins import count_distinct
from splitgate.errors import InputError
from splitgate.inputs import cells as _cells
from splitgate.inputs.columns import ID_NAME, Columns, looks_like_an_id, marks_the_split
from splitgate.inputs.default_key import SHORT_TEXT_NAMES, ChosenKey, choose_key, sketch
from splitgate.inputs.input import Input
from splitgate.keys.dates import parse_moment
from splitgate.keys.times import settle_time
from splitgate.policy import TimeCheck

Kind = Literal["prose", "word", "whole", "fraction", "date", "other"]

_SAMPLE_ROWS, _SAMPLE_BYTES = 100_000, 32 * 2**20
_DATES_TRIED = 50
_PROSE_WORDS = 3


@dataclass(frozen=True)
class Profile:
    """Of the first rows of the first input."""

    name: str
    kind: Kind
    rows: int
    filled: int
    distinct: int
    commonest: int  # rows that hold the commonest value

    @property
    def words(self) -> set[str]:
        """Of its name: `customerId` has `customer` and `id`."""
        return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower()))

    @property
    def repeats(self) -> bool:
        return 2 * self.distinct <= self.filled


def first_rows(found: Input, *names: str) -> list[pa.ChunkedArray]:
    size = sum(found.table[name].size for name in names)
    count = max(1, min(_SAMPLE_ROWS, len(found.table) * _SAMPLE_BYTES // (size + 1)))
    return [_cells.plain(found.table[name].head(count)) for name in names]


def profile(found: Input, name: str) -> Profile:
    (cells,) = first_rows(found, name)
    stored = cells.type
    is_date = pa.types.is_timestamp(stored) or pa.types.is_date(stored)
    is_uuid = isinstance(stored, pa.UuidType)
    if not (is_date or is_uuid or _cells.is_text(stored) or _cells.is_numeric(stored)):
        filled = len(cells) - cells.null_count
        return Profile(name, "other", len(cells), filled, filled, 1)
    texts = _cells.as_text(cells).drop_null()
    values, counts = pc.value_counts(texts).flatten()
    kind = "date" if is_date else _kind_of(pa.chunked_array([values]))
    return Profile(name, kind, len(cells), len(texts), len(values), pc.max(counts).as_py() or 0)


def _kind_of(values: pa.ChunkedArray) -> Kind:
    if not len(values):
        return "word"
    if _cells.holds_numbers(values):
        return "fraction" if _cells.holds_a_fraction(values) else "whole"
    tried = values[:_DATES_TRIED].to_pylist()
    if all(parse_moment(text, "dmy") or parse_moment(text, "mdy") for text in tried):
        return "date"
    # Chinese and Japanese put no spaces between words, so a character counts as one.
    breaks = pc.count_substring_regex(values, r"\S\s+\S|[\p{Han}\p{Hiragana}\p{Katakana}]")
    return "prose" if pc.mean(breaks).as_py() + 1 >= _PROSE_WORDS else "word"


def require_texts_named_alike(inputs: Sequence[Input]) -> None:
    """Else the key would be made of the other columns, and no text would be compared."""
    first = inputs[0]
    for found in inputs[1:]:
        if (own := _unshared_text(found, first)) and (theirs := _unshared_text(first, found)):
            raise InputError(
                f"{found.origin}: has its text in '{own}', and {first.origin} in '{theirs}', so "
                "they would not be compared; give the files the same column names"
            )


def _unshared_text(found: Input, other: Input) -> str | None:
    unshared = (profile(found, n) for n in found.table.columns if n not in other.table.columns)
    return next((c.name for c in unshared if c.kind == "prose" and not c.repeats), None)


def is_unique(name: str, inputs: Sequence[Input]) -> bool:
    """Whether every row of each input has a value of its own, as a release asks of an id."""
    columns = [found.table[name].view(_cells.as_text) for found in inputs]
    return all(not c.null_count and count_distinct(c) == len(c) for c in columns)


def restates(found: Input, column: Profile, label: Profile) -> bool:
    """Whether a column is the label in other words, as `label_text` is beside `label`."""
    if "other" in (column.kind, label.kind) or not label.repeats or label.distinct < 2:
        return False
    if column.distinct != label.distinct:
        return False
    pairs = pa.table(
        list(map(_cells.as_text, first_rows(found, column.name, label.name))), ["a", "b"]
    )
    return bool(len(pairs.drop_null().group_by(["a", "b"]).aggregate([])) == label.distinct)


_LABEL_NAMES = (  # the likeliest first
    *("label", "labels", "target", "class", "y", "intent", "category", "sentiment"),
    *("outcome", "quality", "rating", "score"),
)
_SPLIT_NAMES = ("split", "subset", "partition", "fold", "kfold")
_PEOPLE = {"customer", "user", "patient", "subject", "speaker", "author", "participant", "person"}
_GROUP_WORDS = {*_PEOPLE, "account", "session", "device", "conversation", "thread", "group"}
_FEWEST_GROUPS = 10  # and none with over a fifth of the rows, or no split could reach its size


def knows_a_name(found: Input) -> bool:
    return any(name.lower() in (*_LABEL_NAMES, *SHORT_TEXT_NAMES) for name in found.table.columns)


class Roles:
    """Each step takes its columns out of `free`. What is left at the end makes the key."""

    def __init__(self, inputs: Sequence[Input], label_hint: Sequence[str]) -> None:
        self.inputs, self.first = inputs, inputs[0]
        require_texts_named_alike(inputs)
        self.reasons: dict[str, str] = {}
        self.remarks: list[str] = []
        self.free = [profile(self.first, name) for name in self.first.table.column_names]
        self.free = [column for column in self.free if column.filled]
        for column in [column for column in self.free if self._names_the_split(column)]:
            self._leave_out(column, "it only tells the splits apart")
        label = self._label(label_hint)
        self.free = [column for column in self.free if self._is_in(column, inputs)]
        for column in self.free[:]:
            if not all(found.table[column.name].has_values for found in inputs):
                self._leave_out(column, "one of the inputs has no value in it")
        group = self._group()
        time = self._time(grouped=bool(group))
        id, chosen = self._id(), self._key()
        key, group = chosen.key, (*group, *chosen.ties)
        usable = tuple(column.name for column in self.free if column.kind != "other")
        features = usable if set(usable) - set(key) else ()
        if features:
            self.reasons["features"] = "the key and the other columns, for the candidates"
        self.columns = Columns(key, id, label, group, features, time)

    @staticmethod
    def _is_in(column: Profile, inputs: Sequence[Input]) -> bool:
        return all(column.name in found.table.columns for found in inputs)

    def _names_the_split(self, column: Profile) -> bool:
        if column.name.lower() in _LABEL_NAMES or not self._is_in(column, self.inputs):
            return False
        by_name = column.name.lower() in _SPLIT_NAMES and column.repeats
        return by_name or marks_the_split(column.name, self.inputs)

    def _take(self, role: str, column: Profile, reason: str) -> str:
        self.free.remove(column)
        self.reasons[role] = reason
        return column.name

    def _leave_out(self, column: Profile, reason: str) -> None:
        if len(self.free) > 1:
            self.free.remove(column)
            self.remarks.append(f"'{column.name}' is left out of the key: {reason}")

    def _label(self, hint: Sequence[str]) -> str | None:
        labelled = [found for found in self.inputs if found.name != "test"]
        able = [
            column
            for column in self.free
            if self._is_in(column, labelled)
            and column.kind not in ("other", "date")
            and (column.kind != "prose" or column.repeats)
        ]
        test = self.inputs[-1].table
        hidden = [c for c in able if c.name not in test.columns or not test[c.name].has_values]
        by_name = [c for name in _LABEL_NAMES for c in hidden or able if c.name.lower() == name]
        # A prompt repeats when it has several replies, and is no label for that.
        plain = [
            c
            for c in able
            if not ID_NAME.fullmatch(c.name) and not sketch(self.first, c.name).is_text
        ]
        for found, reason in (
            ([c for c in able if c.name in hint], "the sample submission predicts it"),
            # Else a spare column of train would put the real label into the key.
            ([c for c in able if c.name.lower() == "label"], "by its name"),
            (hidden if len(hidden) == 1 else [], "train has it and test does not"),
            (by_name, "by its name"),
            (hidden[-1:], "the last of the columns that test does not have"),
            (
                [c for c in plain if c is self.free[-1] and (c.repeats or c.kind != "word")],
                "a guess: it is the last column",
            ),
            (
                sorted((c for c in plain if c.repeats), key=lambda c: c.distinct),
                "a guess: it has the fewest values",
            ),
        ):
            if found and len(self.free) > 1:
                label = found[0]
                self._take("label", label, f"{reason}; {label.distinct} distinct values")
                for twin in [c for c in self.free if restates(self.first, c, label)]:
                    self._leave_out(twin, "it has one value for each of the label's")
                return label.name
        self.remarks.append("no column looks like a label, so the splits will not be scored")
        return None

    def _id(self) -> str | None:
        """An id inside the key would hide every match, so all that look like one are left out."""
        alike = [
            column
            for column in self.free
            if column.kind in ("word", "whole")
            and column.name.lower() not in SHORT_TEXT_NAMES
            and looks_like_an_id(column.name, self.inputs)
        ]
        alike.sort(
            key=lambda column: ("id" not in column.words, not ID_NAME.fullmatch(column.name))
        )
        chosen = None
        for column in alike:
            if len(self.free) == 1:
                break
            if not chosen and is_unique(column.name, self.inputs):
                chosen = self._take("id", column, "every row has a value of its own")
            else:
                self._leave_out(column, "it looks like an id")
        return chosen

    def _group(self) -> tuple[str, ...]:
        named = [
            column
            for column in self.free
            if column.kind in ("word", "whole")
            and (column.words - {"no", "number", "name"} <= _GROUP_WORDS or "id" in column.words)
            and column.words & {*_GROUP_WORDS, "id"}
            and _FEWEST_GROUPS <= column.distinct <= 0.9 * column.filled
        ]
        # Only one: two, such as users and items, chain nearly all the rows into one group.
        named.sort(key=lambda column: (not column.words & _PEOPLE, -column.distinct))
        chosen: tuple[str, ...] = ()
        for column in named:
            if len(self.free) == 1:
                break
            if not chosen and 5 * column.commonest <= column.rows:
                reason = f"by its name; {column.distinct} values in {column.rows} rows"
                chosen = (self._take("group", column, reason),)
            else:
                self.remarks.append(f"add '{column.name}' to `group` if it must stay on one side")
        return chosen

    def _time(self, *, grouped: bool) -> str | None:
        dates = [
            c
            for c in self.free
            if (c.kind == "date" or (c.kind == "whole" and c.words & {"date", "timestamp"}))
            and not c.words & {"birth", "dob", "born"}
        ]
        if not dates or len(self.free) == 1:
            return None
        column = dates[0]
        try:
            settle_time(column.name, self.inputs, TimeCheck())
            obstacle = None
        except InputError as error:
            obstacle = str(error)
        if any(found.table[column.name].null_count for found in self.inputs):
            obstacle = "some rows have none"
        elif len(self.inputs) == 1 and (grouped or column.distinct < _FEWEST_GROUPS):
            obstacle = "a cut by time would go through groups, or leave too little on one side"
        if obstacle:
            self._leave_out(column, f"it holds dates, and is not the `time` because {obstacle}")
            return None
        return self._take("time", column, "it holds dates; delete this unless test must come last")

    def _key(self) -> ChosenKey:
        if not self.free:
            raise InputError(
                f"{self.inputs[-1].origin}: has no column with values that {self.first.origin} "
                "has too, so nothing could be compared; give the files the same column names"
            )
        chosen = choose_key(self.inputs, [column.name for column in self.free])
        for name, reason in chosen.left_out.items():
            self._leave_out(next(column for column in self.free if column.name == name), reason)
        self.reasons["key"] = (
            "free text: rows with the same text are the same example"
            if chosen.is_text
            else "the features: rows that agree in them are the same example"
        )
        if chosen.ties:
            tied = f"{', '.join(chosen.ties)} may be the main text, so each matches by itself"
            self.reasons["group"] = "; ".join(filter(None, [self.reasons.get("group"), tied]))
        return chosen
