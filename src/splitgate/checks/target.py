"""Target leakage: a column, its missingness, the id or the row order that gives the label away."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.protocol import Check, Kind, control_failed, plant
from splitgate.engine.arrays import Floats, valid
from splitgate.engine.joins import is_first
from splitgate.inputs.cells import (
    as_numbers,
    as_text,
    first_misfit,
    is_numeric,
    plain,
    without_missing,
)
from splitgate.inputs.columns import Task
from splitgate.inputs.dates import as_iso_text
from splitgate.inputs.derived import source_of
from splitgate.inputs.media import holds_files
from splitgate.inputs.names import Medium
from splitgate.inputs.numerals import split_numbers
from splitgate.inputs.paths import column_of
from splitgate.inputs.schema import ColumnType, ColumnTypes
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import (
    class_codes,
    class_counts,
    label_numbers,
    lowest_keys,
    usable_labels,
)
from splitgate.keys.rows import KEY, Indices, Mask, Rows, group_tie
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tags import tag_sets
from splitgate.policy import ROW_ORDER, TargetCheck

FOLDS = 5
_FEWEST_TO_FIT = 5  # that a finding may rest on
_LUCK = 1e-4  # how often chance alone may give a finding

_MOST_ROWS = 50_000
_FEWEST_ROWS = 10
_MOST_TAGS = 30
_FEW_CLASSES = 16  # for which a table of all the counts is quicker than a sort
_WIDEST_NUMBER = 20


def find_target_leaks(
    splits: Sequence[Rows],
    comparison: Comparison,
    types: ColumnTypes,
    task: Task,
    name_of: Callable[[str], str] = str,
) -> list[Check]:
    """One Check for each leak, whose `rows` are those it was measured on; else one with none."""
    if not comparison.label:
        return []
    _run_controls(comparison, task)
    train, test = splits[0], splits[-1]
    policy = comparison.policy.target
    # Groups stay on one side, so a model can gain nothing from knowing them.
    exempt = {comparison.label, *policy.ignore, *(rule.name for rule in comparison.groups)}
    exempt.update(name for name in comparison.paths if source_of(name) != name)
    exempt.update(name for name, meant in types.items() if meant.kind in get_args(Medium))
    exempt.update(name for name, own in train.cells.columns.items() if holds_files(own.type))
    if comparison.label in comparison.paths:  # the record that holds it gives it away, of course
        own = [name for name in train.cells.columns if name not in comparison.paths]
        exempt.add(column_of(comparison.label, own) or comparison.label)
    columns = [name for name in train.cells.column_names if name not in exempt]
    # Within one pool, a sparse column can miss test by chance.
    apart = train.attributes["source"].head(1) != test.attributes["source"].head(1)
    leaks: list[tuple[str | None, int, str]] = [
        (
            name,
            len(train),
            f"{train.name} has the column '{name}', and {test.name} has no values for it",
        )
        for name in columns
        if apart and _has_values(train, name) and not _has_values(test, name)
    ]
    samples = [_sample(rows, comparison, task, name_of) for rows in (train, test)]
    samples[1] = None if test is train else samples[1]
    # In test, only what comes with its rows matters: their ids and their order.
    for sample, names in zip(
        samples, (columns, [n for n in columns if n == comparison.id]), strict=True
    ):
        if sample:
            rows, found = sample.rows, sample.leaks(names, types, comparison.id, policy.threshold)
            leaks += [(name, len(rows), f"in {rows.name}, {said}") for name, said in found]
    if not samples[0] and policy.action == "block":
        said = f"{train.name} has fewer than {_FEWEST_ROWS} labelled rows, too few to check"
        leaks.append((comparison.label, len(train), said))
    ours, theirs = (len(sample.rows) if sample else 0 for sample in samples)
    clean = Check(TARGET.name, (train.name, test.name), policy.action, 0, (ours, theirs))
    return [
        replace(clean, column=name, rows=count, detail=said)
        for name, count, said in leaks
        if (name or ROW_ORDER) not in policy.ignore
    ] or [clean]


def _has_values(rows: Rows, name: str) -> bool:
    if name not in rows.cells.columns:
        return False
    return rows.cells[name].search(_is_filled) is not None


def _is_filled(cells: pa.ChunkedArray) -> Mask:
    return valid(cells if pa.types.is_nested(cells.type) else as_text(cells))


@dataclass(frozen=True)
class _LabelledSample:
    rows: Rows
    labels: Floats  # class codes, or the ranks of numbers, so that no outlier decides
    classes: list[str]
    fold: Indices
    tags: tuple[_LabelledSample, ...] = ()  # the same rows, with and without each common tag
    subject: str = "the label"

    def leaks(
        self, names: Sequence[str], types: ColumnTypes, id_column: str | None, threshold: float
    ) -> Iterator[tuple[str | None, str]]:
        order = np.asarray(self.rows.attributes["row"].load(), np.float64)
        samples = (self, *self.tags)
        if said := _first(own._predicts(order, True, threshold) for own in samples):
            yield None, f"the order of the rows {said}"
        for name in names:
            cells = self.rows.cells[name].load()
            values, ordered = _as_floats(cells, types.get(name), is_id=name == id_column)
            missing = np.isnan(values)
            marks = _first(own._marks(missing, threshold) for own in self.tags or [self])
            if said := marks or _first(o._predicts(values, ordered, threshold) for o in samples):
                yield name, f"the column '{name}' {said}"

    def _predicts(self, values: Floats, ordered: bool, threshold: float) -> str | None:
        classes = bool(self.classes)
        score = skill(values, self.labels, self.fold, threshold, ordered=ordered, classes=classes)
        said = f"predicts {self.subject}, removing {score:.0%} of a constant's error"
        return said if score >= threshold else None

    def _marks(self, missing: Mask, threshold: float) -> str | None:
        for state, marked in (("filled", ~missing), ("empty", missing)) if self.classes else ():
            label = marked_class(marked, self.labels.astype(np.int64), threshold)
            if label is not None:
                return f"is {state} almost only when the label is '{self.classes[label]}'"
        return None


def _first(findings: Iterator[str | None]) -> str | None:
    return next(filter(None, findings), None)


def _sample(
    rows: Rows, comparison: Comparison, task: Task, name_of: Callable[[str], str] = str
) -> _LabelledSample | None:
    """Labelled rows, in the order of their fingerprints."""
    usable = rows.pick(usable_labels(rows, task))
    if len(usable) < _FEWEST_ROWS:
        return None
    sample = usable.pick(lowest_keys(usable, _MOST_ROWS))
    classes = sorted(sample.attributes["label"].counts) if task == "classification" else []
    labels = class_codes(sample, classes).astype(np.float64) if classes else label_numbers(sample)
    ranks = labels if classes else np.searchsorted(np.sort(labels), labels).astype(np.float64)
    # A copy, or the same customer, in another fold would make any varied column look predictive.
    fold = np.arange(len(sample))
    for tie in (KEY, *(group_tie(rule.name) for rule in reversed(comparison.groups))):
        first = sample.codes(tie)
        codes = np.where(first >= 0, np.cumsum(is_first(first))[first] - 1, -1)
        if codes.max() >= _FEWEST_ROWS:
            fold = np.where(codes >= 0, codes, fold)
    whole = _LabelledSample(sample, ranks, list(map(name_of, classes)), fold % FOLDS)
    return replace(whole, tags=tuple(_by_tag(whole, name_of))) if rows.tagged else whole


def _by_tag(whole: _LabelledSample, name_of: Callable[[str], str]) -> Iterator[_LabelledSample]:
    counts = class_counts(whole.rows)
    tags = sorted(counts, key=lambda tag: (-counts[tag], tag))[:_MOST_TAGS]
    codes, sets = tag_sets(whole.rows.attributes["label"], tags)
    for name, has in zip(map(name_of, tags), sets.toarray()[codes].T, strict=True):
        if _FEWEST_ROWS <= has.sum() <= len(has) - _FEWEST_ROWS:
            labels, classes = has.astype(np.float64), [f"not {name}", name]
            yield replace(whole, labels=labels, classes=classes, subject=f"the tag '{name}'")


def _as_floats(
    column: pa.ChunkedArray, meant: ColumnType | None, *, is_id: bool
) -> tuple[Floats, bool]:
    """A number for each cell, NaN where it is empty, and whether their order means anything."""
    column = plain(column)
    if not meant or pa.types.is_nested(column.type):
        return np.where(pc.is_valid(column), 0.0, np.nan), False
    if is_numeric(column.type):
        return _clipped(column), True
    text = without_missing(as_text(column))
    if meant.kind == "number":
        numerals, strays = split_numbers(text, padded=False)
        if (numbers := as_numbers(numerals)) is not None and (strays is None or not is_id):
            return _with_strays(_clipped(numbers), strays), True
    elif meant.kind == "time" and not meant.iso:
        text = as_iso_text(text, meant.date_order or "mdy")
    # A text that starts with a date or a time of day sorts by it.
    ordered = is_id or first_misfit(text, r"^\d{4}-\d\d-\d\d|^\d\d:\d\d") is None
    if is_id:  # so that t9 comes before t10
        text = pc.replace_substring_regex(text, "([0-9]+)", "0" * _WIDEST_NUMBER + r"\1")
        text = pc.replace_substring_regex(text, f"0*([0-9]{{{_WIDEST_NUMBER}}})", r"\1")
    ranks = np.asarray(pc.rank(text, tiebreaker="dense"), np.float64)
    return np.where(pc.is_valid(text), ranks, np.nan), ordered


def skill(
    values: Floats, labels: Floats, fold: Indices, least: float, *, ordered: bool, classes: bool
) -> float:
    """The share of a constant's errors that `values` removes: 1 is perfect, 0 is no use.

    Each fold is predicted by the usual label of the nearest value in the others, or of the
    equal value if values are not `ordered`. NaN is a value of its own. Once the folds so far put
    the share below `least`, that is returned.
    """
    if classes:
        counts = np.bincount(labels.astype(np.int64))
        constant, borders = len(labels) - counts.max(), np.count_nonzero(counts) - 1
        # Even a perfect ordering leaves a row in doubt where one class gives way to the next.
        excused = borders if ordered and constant >= _FEWEST_TO_FIT * borders else 0
    else:
        constant = labels.var()
    if constant < _FEWEST_TO_FIT if classes else not constant:
        return 0.0
    if (is_empty := np.isnan(values)).any():
        # Far enough below the rest to be nearest to nothing but itself.
        known = values[~is_empty]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
        values = np.where(is_empty, 2 * low - high - abs(low) - 1, values)
    predicted = labels.copy()
    for held in (fold == number for number in range(FOLDS)):
        predicted[held] = _predict(values[~held], labels[~held], values[held], ordered, classes)
        if classes:
            errors = max(np.count_nonzero(labels != predicted) - excused, 0)
        else:
            errors = np.mean((labels - predicted) ** 2)
        if (share := float(1 - errors / constant)) < least:
            break
    return share


def _predict(values: Floats, labels: Floats, asked: Floats, ordered: bool, classes: bool) -> Floats:
    seen, codes = np.unique(values, return_inverse=True)
    nearest = np.searchsorted(seen[1:] / 2 + seen[:-1] / 2, asked)
    guess = _usual(codes, labels, classes)[nearest]
    if ordered:
        return guess
    return np.where(seen[nearest] == asked, guess, _usual(np.zeros_like(codes), labels, classes))


def _usual(codes: Indices, labels: Floats, classes: bool) -> Floats:
    """For each code, its rows' most frequent label, or their mean."""
    if not classes:
        return np.asarray(np.bincount(codes, labels) / np.bincount(codes))
    width = int(labels.max()) + 1
    if width <= _FEW_CLASSES:
        cells = codes * width + labels.astype(np.int64)
        table = np.bincount(cells, minlength=(codes.max() + 1) * width).reshape(-1, width)
        return np.asarray(table.argmax(axis=1), np.float64)
    pairs, counts = np.unique(codes * width + labels.astype(np.int64), return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    return np.asarray(pairs[np.diff(pairs // width, prepend=-1) > 0] % width, np.float64)


def marked_class(marked: Mask, labels: Indices, threshold: float) -> int | None:
    """The class, if any, that nearly all marked rows have, beyond what luck would give."""
    if np.count_nonzero(marked) in (0, len(marked)):
        return None
    label = int(np.bincount(labels[marked]).argmax())
    has = labels == label
    share, hits, size = has.mean(), int((has & marked).sum()), int(marked.sum())
    if share == 1 or hits < _FEWEST_TO_FIT or hits / size - share < threshold * (1 - share):
        return None
    ways = math.lgamma(size + 1) - math.lgamma(hits + 1) - math.lgamma(size - hits + 1)
    return label if ways + hits * math.log(share) < math.log(_LUCK) else None


def _clipped(numbers: pa.ChunkedArray) -> Floats:
    floats: Floats = np.asarray(numbers.cast(pa.float64(), safe=False))
    return floats.clip(-1e300, 1e300)


def _with_strays(numbers: Floats, strays: pa.ChunkedArray | None) -> Floats:
    """A word among numbers may be the leak, so each is a value of its own, far above them."""
    if strays is None:
        return numbers
    far = 4 * np.nanmax(np.abs(numbers), initial=1)
    ranks = np.asarray(pc.rank(strays, tiebreaker="dense"), np.float64)
    return np.where(pc.is_valid(strays), far * ranks, numbers)


def _run_controls(comparison: Comparison, task: Task) -> None:
    labels = [n % 4 for n in range(200)]
    cells = {
        "y": labels,
        "copy": [f"c{y}" for y in labels],
        "unrelated": [n // 4 % 7 for n in range(200)],
    }
    control = Comparison(comparison.policy, (ColumnRule("n", "number", False),), label="y")
    sample = _sample(plant(control, {**cells, "n": range(200)}), control, task)
    types = {"copy": ColumnType("category"), "unrelated": ColumnType("number")}
    found = sample.leaks(list(types), types, None, TargetCheck().threshold) if sample else ()
    if [name for name, _ in found] != ["copy"]:
        raise control_failed("target", "a copy of the label, and an unrelated column")


TARGET = Kind(
    "target",
    required=lambda columns: [None] if columns.label else [],
    examine=find_target_leaks,
    when_clean="No single column gave the label away.",
    when_skipped="Too few rows are labelled to check whether a column gives the label away.",
)
