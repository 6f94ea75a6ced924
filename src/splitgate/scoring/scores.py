"""The records of scores, which need none of the libraries that compute them."""

from __future__ import annotations

from dataclasses import dataclass, field

from splitgate.errors import require_count
from splitgate.results import UNLESS_DEFAULT

BASELINE = "constant baseline"
MODEL = "model.skops"
MAX_ROWS = 100_000  # that a model is fitted on, or scored on, unless more are asked for
# All that skops must be told to trust for the default candidates. None of them calls anything
# that a file names. docs/other-tools.md has the same list.
TRUSTED = (
    "numpy.dtype",
    "numpy.insert",
    "numpy.nan_to_num",
    "numpy.ravel",
    "numpy.reshape",
    "numpy.strings.replace",
    "numpy.sum",
    "pandas.DataFrame",
    "pandas.Series",
    "pandas.to_datetime",
    "pandas.to_numeric",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
)


def check_max_rows(rows: int) -> None:
    require_count("max_rows", rows, 10)


@dataclass(frozen=True)
class ClassScore:
    name: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None
    reason: str | None  # why a score is null


@dataclass(frozen=True)
class Lead:
    """How much better the leader is than this candidate, on the same bootstrap draws."""

    by: float
    interval: tuple[float, float] | None
    within_noise: bool


@dataclass(frozen=True)
class OtherScore:
    """By a metric that is only reported."""

    metric: str
    score: float | None
    interval: tuple[float, float] | None
    reason: str | None = None  # why the score is null


@dataclass(frozen=True)
class CandidateScore:
    name: str
    score: float | None  # None if it failed, and then `error` says why
    baseline: bool = False
    points: float | None = None
    interval: tuple[float, float] | None = None
    lead: Lead | None = None
    classes: tuple[ClassScore, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None
    also: tuple[OtherScore, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})


@dataclass(frozen=True)
class SubsetScore:
    metric: str
    subset: str  # all, leaked or clean
    rows: int
    score: float | None  # None if the subset has no rows, or one class under ROC AUC
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Impact:
    model: str
    scores: tuple[SubsetScore, ...]
