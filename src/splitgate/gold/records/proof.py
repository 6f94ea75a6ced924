"""The scorer proves itself on a run's own records, before any model is asked."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from splitgate.errors import SplitgateError
from splitgate.gold.records.agreement import is_blank, value_of
from splitgate.gold.records.fields import Fact, Json, Scalar, Shape, facts_of, is_null, rewritten
from splitgate.gold.records.files import RecordSet
from splitgate.gold.records.score import RecordScorer
from splitgate.gold.score import ROUNDING


def prove_records(records: RecordSet, normalize: Sequence[str]) -> int:
    """Each record in other words must score 1, and one with a broken fact must score less."""
    scorer, controls = RecordScorer(schema=records.schema, normalize=normalize), 0
    proved: set[str] = set()
    for key, record in records.by_key.items():
        answers = {"in other words": reworded(record.answer, Shape.of(records.schema))}
        for change, answer in broken(record.answer, proved):
            answers[change] = answer
            proved.add(change)
        for change, answer in answers.items():
            score = scorer.score(record.answer, answer).score
            if (score > 1 - ROUNDING) == (change in proved):
                raise SplitgateError(
                    f"{key}: the scorer failed its control: the record {change} scored "
                    f"{score:.3f}; this is a fault in splitgate"
                )
        controls += len(answers)
    return controls


def reworded(value: Json, shape: Shape) -> Json:
    """Backwards where order is free, without nulls, and with numbers and dates written out."""
    if isinstance(value, dict):
        items = reversed(value.items())
        return {key: reworded(item, shape.key(key)) for key, item in items if not is_null(item)}
    if isinstance(value, list):
        same = [reworded(item, shape.item()) for item in value]
        return same if shape.is_ordered or shape.is_tuple else same[::-1]
    if shape.is_text or value is None or isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return f"{Decimal(str(value)):,f}" if not value or 1e-9 < abs(value) < 1e30 else value
    date = _date(value)
    return f"{date.day} {_MONTHS[date.month - 1]} {date.year}" if date else value


# Not strftime's, which follow the locale.
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def _date(value: Scalar) -> dt.date | None:
    with suppress(ValueError):
        date = dt.date.fromisoformat(str(value))
        return date if date.isoformat() == value and 1900 <= date.year < 3000 else None
    return None


def _wrong(value: Scalar) -> tuple[str, Scalar]:
    if isinstance(value, bool):
        return "truth value", not value
    if not isinstance(value, str):
        return "number", -value or 1
    if date := _date(value):
        return "date", str(date + dt.timedelta(days=1))
    return "amount" if value_of(value) else "text", f"{value} x"


def broken(record: Json, skipped: set[str]) -> Iterator[tuple[str, Json]]:
    """The record with one fact wrong, lost or added, for each such change that is not skipped."""

    def changed(target: Fact, value: Json) -> Json:
        return rewritten(record, lambda f: value if f.place == target.place else f.value)

    for fact in (fact for fact in facts_of(record) if not is_blank(fact.value)):
        kind, wrong = _wrong(fact.value)
        for change, value in ((f"with a wrong {kind}", wrong), ("with a fact lost", None)):
            if change not in skipped:
                yield change, changed(fact, value)
    if (change := "with a fact added") not in skipped:
        yield change, record | {f"{max(record, default='')} too": 1}
