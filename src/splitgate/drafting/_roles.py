"""Propose the part that each column plays, with a reason for each."""

from __future__ import annotations

from collections.abc import Sequence

from splitgate._errors import InputError
from splitgate._policy import TimeCheck
from splitgate.drafting._profile import (
    Profile,
    is_unique,
    profile,
    require_texts_named_alike,
    restates,
)
from splitgate.keys._times import settle_time
from splitgate.tables._columns import ID_NAME, Columns, looks_like_an_id, marks_the_split
from splitgate.tables._default_key import SHORT_TEXT_NAMES, ChosenKey, choose_key, sketch
from splitgate.tables._input import Input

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
