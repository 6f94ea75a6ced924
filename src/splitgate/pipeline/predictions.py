"""A candidate that is a file of predictions made elsewhere, matched to the rows by id."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from splitgate.competition.cells import marks_in, miss_one, numbers_in
from splitgate.competition.form import Sample, places_among, probability_target
from splitgate.competition.problems import (
    EXAMPLES,
    class_cause,
    id_cause,
    number_cause,
    such_as,
    sure_spelling,
)
from splitgate.competition.submission import is_index
from splitgate.engine.arrays import Indices, Mask, positions, valid
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal, is_first
from splitgate.errors import InputError, about
from splitgate.inputs.cells import as_text
from splitgate.inputs.columns import require_names
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.keys.labels import class_names
from splitgate.keys.rows import QUARANTINE, Rows
from splitgate.keys.tags import as_word
from splitgate.pipeline.erasure import without_erased_ids
from splitgate.pipeline.state import Run
from splitgate.scoring.metrics import METRICS, Predictions, Values, likeliest
from splitgate.spec import Spec

if TYPE_CHECKING:
    from splitgate.scoring.fitting import Trial

_SEARCHED = 10_000  # ids or cells, for the cause of a fault


@dataclass(frozen=True)
class PredictionFile:
    origin: str
    ids: Column
    cells: Frame  # the other columns, as text


def read_predictions(spec: Spec, base: Path, name: str) -> PredictionFile:
    id_column, place = str(spec.columns.id), str(spec.own_candidates[name].predictions)
    with about(f"candidates.{name}"):
        options = ReadOptions(spec.data.encoding, names=(id_column,), verbatim=(id_column,))
        found = read_input("predictions", place, options, base)
        require_names(found, [id_column])
        table = found.table.select(
            n for n in found.table.columns if n == id_column or not is_index(n)
        )
        if nested := [n for n, own in table.columns.items() if pa.types.is_nested(own.type)]:
            raise InputError(
                f"{found.origin}: '{nested[0]}' holds lists or records; give each class a column"
            )
        cells = Frame({n: own.view(as_text) for n, own in table.columns.items() if n != id_column})
        ids = table[id_column].view(as_text)
        if not cells.columns:
            raise InputError(f"{found.origin}: has no column of predictions beside '{id_column}'")
        if (blank := ~ids.gather(valid, bool)).any():
            raise InputError(f"{found.origin}: row {blank.argmax()} has no '{id_column}'")
        if (repeated := ~is_first(first_equal(ids))).any():
            raise InputError(
                f"{found.origin}: {_counted(ids, repeated)} are repeated; give each id once"
            )
    return PredictionFile(found.origin, ids, cells)


def predictions_for(run: Run, name: str, trial: Trial, rows: Rows) -> Predictions:
    """What the candidate's file says of these rows, once its ids are found to fit the splits."""
    file = read_predictions(run.spec, run.base, name)
    with about(f"candidates.{name}"):
        with about(file.origin):
            _require_ids(run, file.ids)
        places = places_among(rows.attributes["id"], file.ids)
        return _Reader(file, places, trial, run).predictions()


def _require_ids(run: Run, ids: Column) -> None:
    """The file must be of exactly the rows that no model may be fitted on."""
    scored = run.load_all(["train" if run.spec.cross_validates else "holdout", "test"])
    wanted = Column.joined([rows.attributes["id"] for rows in scored])
    which = " and ".join(rows.name for rows in scored)
    if (shared := ~is_first(first_equal(wanted))).any():
        raise InputError(f"{_counted(wanted, shared)} are in both {which}; give each row its own")
    ids = without_erased_ids(run, Sample((), "", ids), wanted).ids
    missing, others = places_among(wanted, ids) < 0, places_among(ids, wanted) < 0
    in_train = others & (places_among(ids, run.load("train").attributes["id"]) >= 0)
    unknown = others & ~in_train
    for rows in run.load_all([QUARANTINE]):
        unknown &= places_among(ids, rows.attributes["id"]) < 0
    faults = []
    if missing.any():
        faults.append(f"it lacks {_counted(wanted, missing)} of {which}")
    if in_train.any():
        faults.append(
            f"it has {_counted(ids, in_train)} of train, so it was not made for these splits"
        )
    if unknown.any():
        faults.append(f"it has {_counted(ids, unknown)} that no row has")
    if faults:
        fix = id_cause(_first(ids, unknown), _first(wanted, missing)) or (
            f"release without this candidate, fit on that version's train, predict its {which} "
            "alone, and release again"
        )
        raise InputError("; ".join([*faults, fix]))


def _first(column: Column, rows: Mask, most: int = _SEARCHED) -> list[str]:
    return [cell or "" for cell in column.take(positions(rows)[:most]).to_pylist()]


def _counted(ids: Column, rows: Mask) -> str:
    return f"{rows.sum()} id(s){such_as(_first(ids, rows, EXAMPLES))}"


class _Reader:
    """Reads a file's cells as one prediction a row, or as a probability for each class."""

    def __init__(self, file: PredictionFile, places: Indices, trial: Trial, run: Run) -> None:
        self._origin, self._trial = file.origin, trial
        self._ids, self._cells = file.ids.take(places), file.cells.take(places)
        self._names = list(map(run.results.labels.name_of, trial.classes))
        self._taught = set(class_names(run.load_all(["train"]), trial.task))
        # A class may go by its name, or as it is stored, which wins where the two clash.
        exact = [self._names, list(map(as_word, self._names)), trial.classes]
        loose = [list(map(sure_spelling, names)) for names in exact]
        self._loose = {n: c for own in loose if len({*own}) == len(own) for c, n in enumerate(own)}
        self._exact = {name: code for own in exact for code, name in enumerate(own)}

    def predictions(self) -> Predictions:
        trial, columns = self._trial, self._cells.column_names
        for name in columns:
            self._require(valid(self._cells[name]), f"'{name}' is empty", "fill every cell")
        if trial.tagged or (trial.classes and (len(columns) > 1 or trial.probabilities)):
            shares = self._probabilities()
            classes = shares >= 0.5 if trial.tagged else likeliest(shares)
            return Predictions(shares if trial.probabilities else classes, shares)
        if len(columns) > 1:
            raise InputError(f"{self._origin}: give only the id and one column of predictions")
        return Predictions(self._classes(*columns) if trial.classes else self._numbers(*columns))

    def _code(self, text: str) -> int:
        return self._exact.get(text, self._loose.get(sure_spelling(text), -1))

    def _classes(self, name: str) -> Values:
        texts, which = np.unique(np.asarray(self._cells[name]), return_inverse=True)
        codes = np.array(list(map(self._code, texts)))
        fix = class_cause(texts[codes < 0][:_SEARCHED].tolist(), self._names)
        self._require(codes[which] >= 0, f"'{name}' is not a class", fix)
        return codes[which]

    def _numbers(self, name: str) -> Values:
        cells = self._cells[name]
        numbers = numbers_in(cells)
        if self._trial.tagged:
            numbers = np.fmax(numbers, marks_in(cells))
        cause = number_cause(cells.filter(np.isnan(numbers))[:_SEARCHED].to_pylist())
        wanted = "probabilities" if self._trial.classes else "finite numbers"
        self._require(~np.isnan(numbers), f"'{name}' is not a number", cause or f"write {wanted}")
        if self._trial.metric == "rmsle":
            self._require(numbers > -1, f"'{name}' is -1 or less", "RMSLE is undefined there")
        return numbers

    def _probabilities(self) -> Values:
        trial, columns = self._trial, self._cells.column_names
        shares = np.zeros((len(self._ids), len(trial.classes)))
        is_lone = len(columns) == 1 and len(trial.classes) == 2 and not trial.tagged
        codes = [self._lone_class(*columns)] if is_lone else self._column_classes(columns)
        for name, code in zip(columns, codes, strict=True):
            own = self._numbers(name)
            fix = "write probabilities, not logits or percentages"
            self._require((own >= 0) & (own <= 1), f"'{name}' is not from 0 to 1", fix)
            shares[:, code] = own
        if is_lone:
            shares[:, 1 - codes[0]] = 1 - shares[:, codes[0]]
        elif not trial.tagged:
            astray = miss_one((shares[:, code] for code in codes), len(shares))
            self._require(~astray, "the probabilities do not add up to 1", "scale each row")
        return shares

    def _lone_class(self, column: str) -> int:
        """As in a submission: the class that the column names, or else the positive one."""
        if (code := self._code(column)) >= 0:
            return code
        classes, last = self._trial.classes, METRICS[self._trial.metric].order == "positive last"
        target = probability_target([column], classes, self._origin, positive_last=last)
        return classes.index(target.classes[-1])

    def _column_classes(self, columns: Sequence[str]) -> list[int]:
        """Nothing else is let by, since a column of true labels could be taken for predictions."""
        codes, trial = list(map(self._code, columns)), self._trial
        taught = (code for code, name in enumerate(trial.classes) if name in self._taught)
        lacking = [self._names[code] for code in taught if code not in codes]
        strays = [n for at, n in enumerate(columns) if codes[at] < 0 or codes[at] in codes[:at]]
        if lacking or strays:
            fault = f"'{strays[0]}' names no class" if strays else f"'{lacking[0]}' has no column"
            lone = "" if trial.probabilities or trial.tagged else "one column of classes, or "
            raise InputError(
                f"{self._origin}: {fault}; beside the id, give only {lone}a column of "
                f"probabilities named after each class{such_as(self._names[:EXAMPLES])}"
            )
        return codes

    def _require(self, sound: Mask, fault: str, fix: str) -> None:
        if not sound.all():
            ids = such_as(self._ids.filter(~sound)[:EXAMPLES].to_pylist())
            raise InputError(f"{self._origin}: {fault} for {(~sound).sum()} id(s){ids}; {fix}")
