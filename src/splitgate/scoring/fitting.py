"""Fit one candidate on some rows and predict others, refusing predictions that make no sense."""

from __future__ import annotations

import re
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.utils import get_tags

from splitgate.engine.frame import Frame
from splitgate.engine.progress import tracked
from splitgate.engine.runtime import give_back
from splitgate.errors import SplitgateError
from splitgate.inputs.cells import as_text, is_text
from splitgate.inputs.code import failing_line
from splitgate.inputs.columns import Columns, Task
from splitgate.inputs.derived import as_features
from splitgate.inputs.names import Medium
from splitgate.inputs.schema import ColumnType, ColumnTypes
from splitgate.keys.labels import class_codes, class_names, label_numbers
from splitgate.keys.rows import Rows
from splitgate.keys.tags import tag_sets
from splitgate.results import visible
from splitgate.scoring.candidates import Candidate, build_pipeline
from splitgate.scoring.estimators import (
    adapt_model,
    giving_probabilities,
    mark_fitted,
    numberings,
    with_numbered_classes,
)
from splitgate.scoring.features import as_read, documents, feature_frame, features
from splitgate.scoring.media_features import with_media_features
from splitgate.scoring.metrics import (
    METRICS,
    Predictions,
    Values,
    constant_prediction,
    ordered_classes,
)
from splitgate.scoring.svms import fit_tags

_MASK = "<redacted>"
_QUOTED = re.compile(r"""(?<!\w)b?['"].*['"]|(?<!\w)b?['"].*|[\[({].*[\])}]|[\[({].*|\S*\d\S*""")
_LONGEST = 300
_FRAGMENT = 12  # this many characters in a row, found inside a cell, count as a quotation
_PREDICTED_BYTES = 2 * 2**20  # of features at a time, since a model expands them many times


class CandidateError(SplitgateError):
    """One candidate failed; the others can go on."""

    traceback = ""  # which may quote cells, and is kept only under `show_text`

    def shown(self) -> Self:
        """Not printed, logged or announced, since Prefect may keep any of those."""
        sys.stderr.write("\n".join(map(visible, self.traceback.split("\n"))))
        return self


class _RefusalError(CandidateError):
    """It raised a kind of error that classes in the wrong form may cause."""


@dataclass(frozen=True)
class Trial:
    """What every candidate is asked to do."""

    features: tuple[str, ...]
    label: str
    metric: str
    classes: tuple[str, ...]
    seed: int
    types: ColumnTypes = field(default_factory=dict)  # which the default candidates are made for
    paths: tuple[str, ...] = ()  # the derived columns
    tagged: bool = False  # so a row's truth, or prediction, has an item for each class
    show_text: bool = False  # a failure's traceback goes to stderr, cells and all
    also_probabilities: bool = False  # a metric that is only reported takes them

    @classmethod
    def of(
        cls, columns: Columns, types: ColumnTypes, metric: str, splits: Sequence[Rows], seed: int
    ) -> Trial:
        names, tagged = class_names(splits, METRICS[metric].task), splits[0].tagged
        classes = tuple(names) if tagged else ordered_classes(metric, names)
        label = columns.label or ""
        return cls(columns.model_inputs, label, metric, classes, seed, types, tagged=tagged)

    @property
    def task(self) -> Task:
        return METRICS[self.metric].task

    @property
    def probabilities(self) -> bool:
        return METRICS[self.metric].probabilities

    @property
    def method(self) -> str:
        return "predict_proba" if self.probabilities else "predict"

    @property
    def media(self) -> dict[str, Medium]:
        """The features that are images or clips."""
        kinds = ((name, own.kind) for name, own in self.types.items() if name in self.features)
        return {name: kind for name, kind in kinds if kind in ("image", "audio")}

    def inputs(self, rows: Rows) -> Frame:
        own = with_media_features(rows.cells, rows.cells.select(self.features), self.media)
        return as_features(own, self.paths)

    def truth(self, rows: Rows) -> Values:
        if self.tagged:
            codes, sets = tag_sets(rows.attributes["label"], self.classes)
            return np.asarray(sets.astype(bool)[codes].toarray())
        return class_codes(rows, self.classes) if self.classes else label_numbers(rows)

    def baseline(self, train: Rows, rows: int) -> Predictions:
        given = self.truth(train), len(self.classes), rows
        shares = constant_prediction("log_loss", *given) if self.also_probabilities else None
        return Predictions(constant_prediction(self.metric, *given), shares)

    def of_candidate(self, candidate: Any) -> Trial:
        own = candidate.features if isinstance(candidate, Candidate) else ()
        return replace(self, features=tuple(dict.fromkeys(own))) if own else self

    def candidates(self, written: Mapping[str, Candidate], train: Rows) -> Mapping[str, Any]:
        """The spec's own, else the default pipelines for `train`."""
        if written:
            return written
        from splitgate.scoring.defaults import default_candidates  # it loads many estimators

        frame = feature_frame(self.inputs(train).load())
        types = {name: self.types.get(name, ColumnType("number")) for name in frame.columns}
        return default_candidates(frame, types, self.task, self.metric, wide=bool(self.media))


@dataclass(frozen=True)
class Fitted:
    model: Pipeline  # it takes a split as pandas reads it
    predictions: Predictions
    warnings: tuple[str, ...]  # their kinds
    tags: tuple[str, ...] = ()  # that the columns of its own predictions stand for


def fit_and_predict(
    candidate: Pipeline | Candidate, trial: Trial, train: Rows, unseen: Rows
) -> Fitted:
    """Fit a new copy of the candidate, with its classes in the first form that it takes."""
    trial, target = trial.of_candidate(candidate), _target(trial, train)
    pipeline, failures = _built(candidate, trial), list[CandidateError]()
    ways = numberings(pipeline, target) if trial.classes and not trial.tagged else (False,)
    for numbered in ways:
        try:
            fresh = _built(candidate, trial) if failures else pipeline
            return _fit_and_predict(fresh, trial, train, target, unseen, numbered=numbered)
        except CandidateError as error:
            failures.append(error.with_traceback(None))  # which holds the model
            if not isinstance(error, _RefusalError):
                break
    form = "numbered from 0" if ways[-1] else "as text"
    causes = {str(error): error for error in failures}
    said = (str(error.shown()) for error in causes.values())
    raise CandidateError(f"; and with its classes {form}, ".join(said))


def _built(candidate: Pipeline | Candidate, trial: Trial) -> Pipeline:
    try:
        is_default = isinstance(candidate, Pipeline)
        pipeline = clone(candidate) if is_default else build_pipeline(candidate.steps)
        return seed_pipeline(pipeline, trial.seed)
    except (Exception, SystemExit) as error:
        # No data has been seen yet, so the message is safe to show whole.
        raise _failure(f"{type(error).__name__}: {error}", error, trial).shown() from None


def _fit_and_predict(
    pipeline: Pipeline, trial: Trial, train: Rows, target: Values, unseen: Rows, *, numbered: bool
) -> Fitted:
    with redacted(trial):
        as_documents = reads_documents(pipeline)
        pipeline = _for_tags(pipeline) if trial.tagged else pipeline
        adapt_model(pipeline, classifies=bool(trial.classes), numbered=numbered)
    if trial.probabilities and not hasattr(pipeline, "predict_proba"):
        raise CandidateError("the metric needs probabilities, and it has no predict_proba")
    if numbered:
        pipeline = with_numbered_classes(pipeline, probabilities=trial.probabilities)

    give_back()
    known, asked = trial.inputs(train).load(), trial.inputs(unseen)
    model = Pipeline(
        [("features", _presented(known, asked, as_documents)), ("candidate", pipeline)]
    )
    taught = np.flatnonzero(target.any(axis=0) if trial.tagged else [])
    if trial.tagged and len(taught) < 2:
        raise CandidateError(f"{train.name} has fewer than two tags to learn")
    # Warnings can quote cells too, so only their kinds are kept.
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # any code's litter, collected by chance
        for cells in tracked([known], 1, "fitting"):
            with redacted(trial, cells):
                if trial.tagged:
                    fit_tags(model, as_read(cells), target[:, taught].astype(np.int8))
                else:
                    model.fit(as_read(cells), target)
                mark_fitted(pipeline)
        values = _predict(model, trial, known, asked, taught, unseen.name)
        shares = values if trial.probabilities else None
        if trial.also_probabilities and shares is None:
            with suppress(CandidateError), giving_probabilities(pipeline, numbered=numbered):
                if hasattr(model, "predict_proba"):
                    other = replace(trial, metric="log_loss")
                    shares = _predict(model, other, known, asked, taught, unseen.name)
    kinds = tuple(sorted({w.category.__name__ for w in raised}))
    tags = tuple(trial.classes[code] for code in taught)
    return Fitted(model, Predictions(values, shares), kinds, tags)


def _predict(
    model: Pipeline, trial: Trial, known: pa.Table, asked: Frame, taught: Values, split: str
) -> Values:
    """`known` are the cells that it was fitted on, which an error must not quote either."""
    step = max(1, len(asked) * _PREDICTED_BYTES // (asked.size + 1))
    starts, read = range(0, len(asked), step), _class_codes if trial.classes else _numbers
    predictions: Values = np.empty(len(asked), np.int64 if trial.classes else np.float64)
    if trial.probabilities or trial.tagged:
        kind = np.float64 if trial.probabilities else bool
        predictions = np.zeros((len(asked), len(trial.classes)), kind)
    for start in tracked(starts, len(starts), f"predicting {split}"):
        batch = asked.take(np.arange(start, min(start + step, len(asked))))
        with redacted(trial, known, batch):
            predicted = as_matrix(getattr(model, trial.method)(as_read(batch)))
            learnt = taught
            if not trial.tagged:
                learnt = np.asarray(model.classes_ if trial.probabilities else [None])
        if (*predicted.shape, 1)[:2] != (len(batch), len(learnt)) or predicted.ndim > 2:
            raise CandidateError(
                f"it gave predictions of shape {predicted.shape} for {len(batch)} rows"
            )
        if trial.tagged:
            predictions[start : start + step, taught] = _marks(predicted, trial)
        elif trial.probabilities:
            predictions[start : start + step, read(learnt, trial)] = _shares(predicted, trial)
        else:
            predictions[start : start + step] = read(predicted.ravel(), trial)
    return predictions


def _for_tags(pipeline: Pipeline) -> Pipeline:
    """A model of one label is fitted once for each tag, on features that are made only once."""
    *before, (name, model) = pipeline.steps
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, OneVsRestClassifier):
        tags = get_tags(model)
        if not (tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", 0)):
            return Pipeline([*before, (name, OneVsRestClassifier(model))])
    return pipeline


def as_matrix(predicted: Any) -> Values:
    """For tags, some models give a sparse matrix, and forests a table of probabilities for each."""
    if isinstance(predicted, list) and predicted and np.ndim(predicted[0]) == 2:
        return np.column_stack([own[:, -1] for own in predicted])
    return np.asarray(predicted.toarray() if issparse(predicted) else predicted)


def seed_pipeline(pipeline: Pipeline, seed: int) -> Pipeline:
    """Seed every step that was not given a seed, so that a run can be repeated."""
    unseeded = [
        name
        for name, value in pipeline.get_params().items()
        if name.endswith("__random_state") and value is None
    ]
    for step in pipeline.get_params().values():  # a plain class declares no parameters
        is_plain = hasattr(step, "fit") and not hasattr(step, "get_params")
        if is_plain and getattr(step, "random_state", seed) is None:
            step.random_state = seed
    return pipeline.set_params(**dict.fromkeys(unseeded, seed))


def reads_documents(estimator: Any) -> bool:
    """Whether the first step takes a list of texts and not a table."""
    if isinstance(estimator, Pipeline):
        return reads_documents(estimator.steps[0][1])
    if isinstance(estimator, FeatureUnion):
        return reads_documents(estimator.transformer_list[0][1])
    if not hasattr(estimator, "__sklearn_tags__"):
        return False
    takes = get_tags(estimator).input_tags
    return bool(takes.string and not takes.two_d_array)


def _presented(known: pa.Table, asked: Frame, as_documents: bool) -> Pipeline:
    names = known.column_names
    gapped = [name for name in names if known[name].null_count or asked[name].null_count]
    # Where one side is text, a conversion made for the other could fail on it.
    kinds = [(n, (asked if is_text(asked[n].type) else known)[n].type) for n in names]
    joined = [documents(as_read(known))] if as_documents else []
    return make_pipeline(features(pa.schema(kinds), gapped), *joined)


@contextmanager
def redacted(trial: Trial, *seen: pa.Table) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if type(error).__name__ == "InvalidParameterError":
            raise CandidateError(str(error)) from None
        columns = [column for cells in seen for column in cells.columns]
        raise _failure(redact(error, columns), error, trial) from None


def _failure(message: str, error: BaseException, trial: Trial) -> CandidateError:
    is_refusal = isinstance(error, ValueError | TypeError | LookupError | AttributeError)
    failure = (_RefusalError if is_refusal else CandidateError)(
        f"{message} ({failing_line(error)})"
    )
    if trial.show_text:
        failure.traceback = "".join(traceback.format_exception(error))
    return failure


def _target(trial: Trial, train: Rows) -> Values:
    if trial.tagged or not trial.classes:
        return trial.truth(train)
    # Integer labels stay integers, as parameters such as class_weight expect.
    stored = train.cells[trial.label]
    return np.asarray(
        (stored if pa.types.is_integer(stored.type) else train.attributes["label"]).load()
    )


def _class_codes(predicted: Values, trial: Trial) -> Values:
    position = {name: i for i, name in enumerate(trial.classes)}
    try:
        names = as_text(pa.chunked_array([predicted.tolist()])).to_pylist()
    except pa.ArrowException:
        raise CandidateError("its predictions are not of one plain type") from None
    if unknown := sum(name not in position for name in names):
        raise CandidateError(f"{unknown} of its predictions are not among the declared classes")
    return np.array([position[name] for name in names])


def _marks(predicted: Values, trial: Trial) -> Values:
    marks = _numbers(predicted, trial)
    if trial.probabilities and ((marks < 0) | (marks > 1)).any():
        raise CandidateError("its probabilities are not all from 0 to 1")
    if not trial.probabilities and not np.isin(marks, (0, 1)).all():
        raise CandidateError("its predictions are not a 0 or a 1 for each tag")
    return marks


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


def redact(error: BaseException, columns: Iterable[pa.ChunkedArray]) -> str:
    """The error's type and first line, less anything quoted, numeric or found in `columns`."""
    line = next(iter(str(error).strip().splitlines()), "")[:_LONGEST]
    # Cells are sought in the whole line: with its numbers gone, the rest of one is not found.
    spans, hidden = [found.span() for found in _QUOTED.finditer(line)], [False] * len(line)
    for column in columns:
        if pa.types.is_nested(column.type):
            values = pa.array([str(cell) for cell in column.to_pylist()], pa.large_string())
        else:
            values = pc.unique(as_text(column)).drop_null()
        spans += _quotations(line, values)
    for start, end in spans:
        hidden[start:end] = [True] * (end - start)
    masked = "".join("\0" if hide else c for c, hide in zip(line, hidden, strict=True))
    return f"{type(error).__name__}: {re.sub(chr(0) + '+', _MASK, masked)}".removesuffix(": ")


def _quotations(line: str, values: pa.Array) -> list[tuple[int, int]]:
    short = values.filter(pc.less(pc.utf8_length(values), _FRAGMENT)).to_pylist()
    spans = [
        found.span()
        for value in short
        if value in line
        for found in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", line)
    ]
    corpus = "\n".join(values.to_pylist()).lower()
    starts = range(len(line) - _FRAGMENT + 1)
    return spans + [(i, i + _FRAGMENT) for i in starts if line[i : i + _FRAGMENT].lower() in corpus]
