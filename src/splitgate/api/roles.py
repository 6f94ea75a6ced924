"""Propose the part that each column plays, from figures that hold none of its cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa

from splitgate.engine.frame import Column
from splitgate.engine.joins import count_distinct
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text
from splitgate.inputs.columns import ID_NAME, Columns, sequence_column
from splitgate.inputs.default_key import (
    PEOPLE,
    SHORT_TEXT_NAMES,
    ChosenKey,
    choose_key,
    media_key,
    people_in_paths,
    sketch,
)
from splitgate.inputs.input import Input
from splitgate.inputs.media_tables import naming_columns
from splitgate.inputs.schema import SAMPLE, Field, Schema, rows_within
from splitgate.keys.tags import look_like_tags
from splitgate.keys.times import settle_time
from splitgate.policy import MatchMode, TimeCheck

Kind = Literal["prose", "word", "whole", "fraction", "date", "other"]

_FEWEST_CODES = 50  # fewer values may all differ by chance


@dataclass(frozen=True)
class Candidate:
    """A column as a candidate for a role, by its name and the schema's sample of it."""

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

    @property
    def is_code(self) -> bool:
        """One word that no other row has, from which a model can learn nothing."""
        return self.kind == "word" and self.distinct == self.filled >= _FEWEST_CODES


def candidate(field: Field) -> Candidate:
    sample, storage = field.first.sample, field.first.storage
    if storage in ("duration", "bytes", "nested") or isinstance(sample.cells.type, pa.JsonType):
        filled = sample.rows - sample.cells.null_count
        return Candidate(field.name, "other", sample.rows, filled, filled, 1)
    kind: Kind = "prose" if sample.is_prose else "word"
    if field.is_time:
        kind = "date"
    elif sample.is_numbers:
        kind = "fraction" if sample.has_fractions else "whole"
    counts = sample.counts
    return Candidate(
        field.name, kind, sample.rows, sum(counts), len(counts), max(counts, default=0)
    )


def require_texts_named_alike(schema: Schema) -> None:
    """Else the key would be made of the other columns, and no text would be compared."""
    first, *others = schema.inputs

    def unshared_text(found: Input, other: Input) -> str | None:
        names = (name for name in found.table.columns if name not in other.table.columns)
        unshared = (candidate(schema[name]) for name in names)
        return next((c.name for c in unshared if c.kind == "prose" and not c.repeats), None)

    for found in others:
        if (own := unshared_text(found, first)) and (theirs := unshared_text(first, found)):
            raise InputError(
                f"{found.origin}: has its text in '{own}', and {first.origin} in '{theirs}', so "
                "they would not be compared; for a release, give the files the same column names, "
                "and else use `splitgate audit` with --key and --test-key, or `splitgate scan`"
            )


def is_unique(name: str, inputs: Sequence[Input]) -> bool:
    """Whether every row of each input has a value of its own, as a release asks of an id."""
    columns = [found.table[name].view(as_text) for found in inputs]
    return all(not c.null_count and count_distinct(c) == len(c) for c in columns)


def restates(found: Input, column: Candidate, label: Candidate) -> bool:
    """Whether a column is the label in other words, as `label_text` is beside `label`."""
    if "other" in (column.kind, label.kind) or not label.repeats or label.distinct < 2:
        return False
    if column.distinct != label.distinct:
        return False
    both = found.table.select([column.name, label.name])
    pairs = pa.table(list(map(as_text, both.head(rows_within(both, *SAMPLE)).columns)), ["a", "b"])
    return bool(len(pairs.drop_null().group_by(["a", "b"]).aggregate([])) == label.distinct)


_LABEL_NAMES = (  # the likeliest first
    *("label", "labels", "target", "class", "y", "intent", "category", "sentiment"),
    *("outcome", "quality", "rating", "score"),
)
_TAG_NAMES = {
    *_LABEL_NAMES,
    "tags",
    "targets",
    "classes",
    "categories",
    "topics",
    "genres",
    "intents",
    "emotions",
}
_SPLIT_NAMES = ("split", "subset", "partition", "fold", "kfold")
_GROUP_WORDS = {*PEOPLE, "account", "session", "device", "conversation", "thread", "group"}
_FEWEST_GROUPS = 10  # and none with over a fifth of the rows, or no split could reach its size


def knows_a_name(found: Input) -> bool:
    return any(name.lower() in (*_LABEL_NAMES, *SHORT_TEXT_NAMES) for name in found.table.columns)


class Roles:
    """Each step takes its columns out of `free`. What is left at the end makes the key."""

    def __init__(self, schema: Schema, label_hint: Sequence[str], match: MatchMode = "all") -> None:
        inputs = schema.inputs
        self.schema, self.inputs, self.first = schema, inputs, inputs[0]
        require_texts_named_alike(schema)
        self.reasons: dict[str, str] = {}
        self.remarks: list[str] = []
        self.free = [candidate(schema[name]) for name in self.first.table.column_names]
        empty = [column.name for column in self.free if not column.filled]
        self.free = [column for column in self.free if column.filled]
        self.media = media_key(schema, [column.name for column in self.free])
        names = naming_columns(self.first.table) if self.media else []
        self.free = [column for column in self.free if column.name not in names]
        for column in [column for column in self.free if self._names_the_split(column)]:
            self._leave_out(column, "it only tells the splits apart")
        label = self._label(label_hint)
        self.free = [column for column in self.free if self._is_in(column, inputs)]
        for column in self.free[:]:
            if not all(found.table[column.name].has_values for found in inputs):
                empty.append(column.name)
                self._leave_out(column, "one of the inputs has no value in it")
        group = self._group()
        time = self._time(grouped=bool(group))
        id, chosen = self._id(), self._key(match)
        id = id or self._file_id(names)
        key, group = chosen.key, (*group, *chosen.ties)
        if not self.media and all(ID_NAME.fullmatch(name) for name in key):
            self._key_of_ids(key, empty)
        usable = tuple(
            column.name
            for column in self.free
            if column.kind != "other" and (column.name in key or not column.is_code)
        )
        # What is said of a file often names its class.
        features = usable if label and set(usable) - set(key) and not self.media else ()
        if features:
            self.reasons["features"] = "the key and the other columns, for the candidates"
        self.columns = Columns(key, id, label, group, features, time)

    @staticmethod
    def _is_in(column: Candidate, inputs: Sequence[Input]) -> bool:
        return all(column.name in found.table.columns for found in inputs)

    def _key_of_ids(self, key: Sequence[str], empty: Sequence[str]) -> None:
        """Ids will do if the inputs have nothing else, but not in place of a lost column."""
        if empty:
            raise InputError(
                f"{self.first.origin}: the key would be only {', '.join(key)}, which hides every "
                f"copy, since '{empty[0]}' has no values in an input; export it again, or remove it"
            )
        self.reasons["key"] = "only ids are left, so a copy under another id is not found"

    def _names_the_split(self, column: Candidate) -> bool:
        if column.name.lower() in _LABEL_NAMES or not self._is_in(column, self.inputs):
            return False
        by_name = column.name.lower() in _SPLIT_NAMES and column.repeats
        return by_name or self.schema[column.name].marks_the_split

    def _take(self, role: str, column: Candidate, reason: str) -> str:
        self.free.remove(column)
        self.reasons[role] = reason
        return column.name

    def _leave_out(self, column: Candidate, reason: str) -> None:
        if len(self.free) > 1:
            self.free.remove(column)
            self.remarks.append(f"'{column.name}' is left out of the key: {reason}")

    @staticmethod
    def _holds_labels(column: Candidate) -> bool:
        return column.kind not in ("other", "date") and (column.kind != "prose" or column.repeats)

    def _holds_tags(self, column: Candidate) -> bool:
        if column.name.lower() not in _TAG_NAMES or sequence_column(self.inputs) == "tokens":
            return False
        return look_like_tags(self.first.table[column.name])

    def _label(self, hint: Sequence[str]) -> str | None:
        labelled = [found for found in self.inputs if found.name != "test"]
        able = [
            column
            for column in self.free
            if self._is_in(column, labelled)
            and column.name != sequence_column(self.inputs)
            and (self._holds_tags(column) or self._holds_labels(column))
        ]
        test = self.inputs[-1].table
        hidden = [c for c in able if c.name not in test.columns or not test[c.name].has_values]
        by_name = [c for name in _LABEL_NAMES for c in hidden or able if c.name.lower() == name]
        by_name += filter(self._holds_tags, hidden or able)
        # A prompt repeats when it has several replies, and is no label for that.
        plain = [
            c
            for c in able
            if not ID_NAME.fullmatch(c.name) and not sketch(self.schema[c.name]).is_text
            if c.name not in self.first.from_paths[1:] + people_in_paths(self.first)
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
                values = "tags" if self._holds_tags(label) else f"{label.distinct} distinct values"
                self._take("label", label, f"{reason}; {values}")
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
            and self.schema[column.name].is_id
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

    def _file_id(self, names: Sequence[str]) -> str | None:
        for name in names:
            own = [f.table[name].view(as_text) for f in self.inputs if name in f.table.columns]
            cells = Column.joined(own)
            if len(own) == len(self.inputs) and count_distinct(cells) == len(cells):
                self.reasons["id"] = "so that a match names its files"
                return name
        return None

    def _group(self) -> tuple[str, ...]:
        for column in (c for c in self.free if c.name in people_in_paths(self.first)):
            return (self._take("group", column, f"by its name; {column.distinct} values"),)
        named = [
            column
            for column in self.free
            if column.kind in ("word", "whole")
            and (column.words - {"no", "number", "name"} <= _GROUP_WORDS or "id" in column.words)
            and column.words & {*_GROUP_WORDS, "id"}
            and _FEWEST_GROUPS <= column.distinct <= 0.9 * column.filled
        ]
        # Only one: two, such as users and items, chain nearly all the rows into one group.
        named.sort(key=lambda column: (not column.words & PEOPLE, -column.distinct))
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
            settle_time(self.schema[column.name], TimeCheck())
            obstacle = None
        except InputError as error:
            obstacle = str(error)
        if self.schema[column.name].has_gaps:
            obstacle = "some rows have none"
        elif len(self.inputs) == 1 and (grouped or column.distinct < _FEWEST_GROUPS):
            obstacle = "a cut by time would go through groups, or leave too little on one side"
        if obstacle:
            self._leave_out(column, f"it holds dates, and is not the `time` because {obstacle}")
            return None
        return self._take("time", column, "it holds dates; delete this unless test must come last")

    def _key(self, match: MatchMode) -> ChosenKey:
        if not self.free:
            raise InputError(
                f"{self.inputs[-1].origin}: has no column with values that {self.first.origin} "
                "has too, so nothing could be compared; give the files the same column names"
            )
        if self.media:
            self.reasons["key"] = "files that decode alike are the same example"
            if self.media.ties:
                self.reasons.setdefault("group", "each other file of a row matches by itself")
            return self.media
        chosen = choose_key(self.schema, [column.name for column in self.free])
        if match != "all":  # a text may have moved to any column of texts
            texts = (c.name for c in self.free if c.kind in ("prose", "other") and not c.repeats)
            wanted = {*chosen.key, *chosen.ties, *texts}
            key = tuple(column.name for column in self.free if column.name in wanted)
            left_out = {name: why for name, why in chosen.left_out.items() if name not in wanted}
            chosen = replace(chosen, key=key, ties=(), left_out=left_out)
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
