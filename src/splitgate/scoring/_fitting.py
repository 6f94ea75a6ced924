"""Fit one candidate on some rows and predict others, refusing predictions that make no sense."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.pipeline import Pipeline, make_pipeline

from splitgate._errors import SplitgateError
from splitgate.engine._frame import Frame
from splitgate.engine._memory import give_back
from splitgate.engine._progress import tracked
from splitgate.keys._labels import class_codes, class_names, label_numbers
from splitgate.keys._rows import Rows
from splitgate.scoring._features import as_read, documents, feature_frame, features
from splitgate.scoring._metrics import METRICS, constant_prediction
from splitgate.scoring._pipelines import build_pipeline, reads_documents, seed_pipeline
from splitgate.scoring._redact import redact
from splitgate.scoring._tally import Values
from splitgate.tables._cells import as_text, is_text
from splitgate.tables._columns import Columns, Task

_PREDICTED_BYTES = 2 * 2**20  # of features at a time, since a model expands them many times


class CandidateError(SplitgateError):
    """One candidate failed; the others can go on."""


@dataclass(frozen=True)
class Trial:
    """What every candidate is asked to do."""

    features: tuple[str, ...]
    label: str
    metric: str
    classes: tuple[str, ...]
    seed: int

    @classmethod
    def of(cls, columns: Columns, metric: str, splits: Sequence[Rows], seed: int) -> Trial:
        classes = class_names(splits, METRICS[metric].task)
        return cls(columns.model_inputs, columns.label or "", metric, tuple(classes), seed)

    @property
    def task(self) -> Task:
        return METRICS[self.metric].task

    @property
    def probabilities(self) -> bool:
        return METRICS[self.metric].probabilities

    @property
    def method(self) -> str:
        return "predict_proba" if self.probabilities else "predict"

    def inputs(self, rows: Rows) -> Frame:
        return rows.cells.select(self.features)

    def truth(self, rows: Rows) -> Values:
        return class_codes(rows, self.classes) if self.classes else label_numbers(rows)

    def baseline(self, train: Rows, rows: int) -> Values:
        return constant_prediction(self.metric, self.truth(train), len(self.classes), rows)

    def candidates(self, written: Mapping[str, Sequence[Any]], train: Rows) -> Mapping[str, Any]:
        """The spec's lists of steps, else the default pipelines for `train`."""
        if written:
            return written
        from splitgate.scoring._defaults import default_candidates  # it loads many estimators

        return default_candidates(feature_frame(self.inputs(train).load()), self.task, self.metric)


@dataclass(frozen=True)
class Fitted:
    model: Pipeline  # it takes a split as pandas reads it
    predictions: Values
    warnings: tuple[str, ...]  # their kinds


def fit_and_predict(
    candidate: Pipeline | Sequence[Any], trial: Trial, train: Rows, unseen: Rows
) -> Fitted:
    try:
        pipeline = candidate if isinstance(candidate, Pipeline) else build_pipeline(candidate)
        seed_pipeline(pipeline, trial.seed)
        as_documents = reads_documents(pipeline)
    except Exception as error:
        # No data has been seen yet, so the message is safe to show whole.
        raise CandidateError(f"{type(error).__name__}: {error}") from None
    if trial.probabilities and not hasattr(pipeline, "predict_proba"):
        raise CandidateError(f"{trial.metric} needs probabilities, and it has no predict_proba")

    give_back()
    known, asked = trial.inputs(train).load(), trial.inputs(unseen)
    model = Pipeline(
        [("features", _presented(known, asked, as_documents)), ("candidate", pipeline)]
    )
    step = max(1, len(asked) * _PREDICTED_BYTES // (asked.size + 1))
    starts, read = range(0, len(asked), step), _class_codes if trial.classes else _numbers
    predictions: Values = np.empty(len(asked), np.int64 if trial.classes else np.float64)
    if trial.probabilities:
        predictions = np.zeros((len(asked), len(trial.classes)))
    # Warnings can quote cells too, so only their kinds are kept.
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # any code's litter, collected by chance
        for cells in tracked([known], 1, "fitting"):
            with _redacted(cells):
                model.fit(as_read(cells), _target(trial, train))
        for start in tracked(starts, len(starts), f"predicting {unseen.name}"):
            batch = asked.take(np.arange(start, min(start + step, len(asked))))
            with _redacted(known, batch):
                predicted = np.asarray(getattr(model, trial.method)(as_read(batch)))
                learnt = np.asarray(pipeline.classes_ if trial.probabilities else [None])
            if (*predicted.shape, 1)[:2] != (len(batch), len(learnt)) or predicted.ndim > 2:
                raise CandidateError(
                    f"it gave predictions of shape {predicted.shape} for {len(batch)} rows"
                )
            if trial.probabilities:
                predictions[start : start + step, read(learnt, trial)] = _shares(predicted, trial)
            else:
                predictions[start : start + step] = read(predicted.ravel(), trial)
    return Fitted(model, predictions, tuple(sorted({w.category.__name__ for w in raised})))


def _presented(known: pa.Table, asked: Frame, as_documents: bool) -> Pipeline:
    names = known.column_names
    gapped = [name for name in names if known[name].null_count or asked[name].null_count]
    # Where one side is text, a conversion made for the other could fail on it.
    kinds = [(n, (asked if is_text(asked[n].type) else known)[n].type) for n in names]
    joined = [documents(as_read(known))] if as_documents else []
    return make_pipeline(features(pa.schema(kinds), gapped), *joined)


@contextmanager
def _redacted(*seen: pa.Table) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if type(error).__name__ == "InvalidParameterError":
            raise CandidateError(str(error)) from None
        columns = [column for cells in seen for column in cells.columns]
        raise CandidateError(redact(error, columns)) from None


def _target(trial: Trial, train: Rows) -> Values:
    if not trial.classes:
        return label_numbers(train)
    # Integer labels stay integers, as parameters such as class_weight expect.
    stored = train.cells[trial.label]
    return np.asarray((stored if pa.types.is_integer(stored.type) else train.facts["label"]).load())


def _class_codes(predicted: Values, trial: Trial) -> Values:
    position = {name: i for i, name in enumerate(trial.classes)}
    try:
        names = as_text(pa.chunked_array([predicted.tolist()])).to_pylist()
    except pa.ArrowException:
        raise CandidateError("its predictions are not of one plain type") from None
    if unknown := sum(name not in position for name in names):
        raise CandidateError(f"{unknown} of its predictions are not among the declared classes")
    return np.array([position[name] for name in names])


def _shares(predicted: Values, trial: Trial) -> Values:
    shares = _numbers(predicted, trial)
    if (shares < 0).any() or not np.allclose(shares.sum(axis=1), 1, atol=1e-4):
        raise CandidateError("its probabilities are negative, or do not add up to 1")
    return shares.clip(0, 1)


def _numbers(predicted: Values, trial: Trial) -> Values:
    if predicted.dtype.kind not in "fiub" or not np.isfinite(predicted).all():
        raise CandidateError("its predictions are not all finite numbers")
    if trial.metric == "rmsle" and (predicted <= -1).any():
        raise CandidateError("it predicts values of -1 or less, where RMSLE is undefined")
    return predicted.astype(np.float64)
