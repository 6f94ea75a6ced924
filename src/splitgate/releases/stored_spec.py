"""How a manifest stores the spec and its policy: as JSON, in the keys of splitgate.yaml.

A manifest has every key that a spec had when it was written, so an older one lacks some. Keys that
are not listed here, such as the settings of an added check, are kept as they are.
"""

from __future__ import annotations

from typing import Any, cast

from typing_extensions import TypedDict  # pydantic cannot read the standard one before 3.12

from splitgate.inputs.input import DateOrder
from splitgate.policy import Policy
from splitgate.results import as_json


class StoredAction(TypedDict, total=False):
    action: str


class StoredNear(StoredAction, total=False):
    threshold: float
    tokenizer: str
    ngram: int


class StoredContained(StoredAction, total=False):
    tokens: int
    min_tokens: int


class StoredTime(StoredAction, total=False):
    gap: str | float | None
    zone: str | None


class StoredTarget(StoredAction, total=False):
    threshold: float
    ignore: list[str]


class StoredSemantic(StoredAction, total=False):
    threshold: float
    model: str


class StoredPolicy(TypedDict, total=False):
    normalize: list[str]
    blank: str
    near: StoredNear | None
    contained: StoredContained | None
    group: StoredAction
    id: StoredAction
    time: StoredTime
    target: StoredTarget
    semantic: StoredSemantic | None
    duplicates: str
    repair: str
    max_set_aside: float
    history: StoredAction
    match: str


class StoredData(TypedDict, total=False):
    train: str | None
    holdout: str | None
    test: str | None
    pool: str | None
    encoding: str | None
    delimiter: str | None
    header: bool | None
    date_order: DateOrder | None
    quoting: str | None
    mix_splits: bool
    format: str  # absent unless it was given
    path_columns: str  # likewise
    media_root: str  # likewise
    label_separator: str  # likewise


class StoredColumns(TypedDict, total=False):
    key: list[str]
    id: str | None
    label: str | None
    group: list[str]
    features: list[str]
    time: str | None
    key_function: str


class StoredSizes(TypedDict, total=False):
    test: int | float | None
    holdout: int | float | None
    seed: int
    cuts: list[str] | dict[str, str] | None
    folds: int  # absent if there are none
    rolling: dict[str, str | None]  # absent if the cuts do not roll


class StoredMeasure(TypedDict, total=False):
    name: str | None
    function: str  # this and the next two are absent for one of splitgate's
    higher_is_better: bool
    probabilities: bool


class StoredMetric(StoredMeasure, total=False):
    points: dict[str, float] | None
    also: list[StoredMeasure]  # absent if there is none


class StoredCandidate(TypedDict, total=False):
    steps: list[Any]
    features: list[str]
    predictions: str | None


class StoredSetAside(TypedDict, total=False):
    function: str
    columns: list[str]
    splits: list[str]


class StoredSuite(TypedDict, total=False):
    path: str
    splits: list[str]


class StoredBenchmark(TypedDict, total=False):
    path: str
    fields: list[str]
    encoding: str | None
    delimiter: str | None
    header: bool | None
    quoting: str | None
    format: str


class StoredColumnChanges(TypedDict, total=False):
    renamed: dict[str, str]
    dropped: list[str]


class StoredSpec(TypedDict, total=False):
    name: str
    data: StoredData
    columns: StoredColumns
    task: str | None
    policy: StoredPolicy
    split: StoredSizes
    metric: StoredMetric
    candidates: dict[str, list[Any] | StoredCandidate]  # a step's parameters are the user's own
    scoring: dict[str, int]
    submission: dict[str, str | None]
    expectations: list[StoredSuite]
    impact: bool
    store: str
    engine: dict[str, str | int | None]
    about: dict[str, str | None]
    lineage: StoredColumnChanges  # absent unless the spec has it
    notify: None  # it may hold a secret, so it is never stored
    benchmarks: dict[str, StoredBenchmark]  # absent if there is none
    shrinkage: dict[str, float]  # absent if it has the defaults
    set_aside: dict[str, StoredSetAside]  # by reason; absent if there is none


def stored_policy(policy: Policy) -> StoredPolicy:
    return cast(StoredPolicy, as_json(policy))
