"""What each stage counts: the JSON under `stages` in a manifest, and in a stage's artifact.

A stage adds its keys as it goes, so one that was blocked or had nothing to do lacks some.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypeVar, cast

from typing_extensions import TypedDict  # pydantic cannot read the standard one before 3.12

from splitgate.adapters import adapter
from splitgate.results import as_json

T = TypeVar("T")
Figure = float | str  # strict JSON spells one that is not finite as text


class CheckCounts(TypedDict):
    kind: str
    pair: list[str]
    action: str
    rows: int
    compared: list[int]
    column: str | None
    detail: str | None


class RepeatCounts(TypedDict):
    rows: int
    rate: float
    chance_overlap: float


class SubsetCounts(TypedDict):
    metric: str
    subset: str
    rows: int
    score: Figure | None
    interval: list[Figure] | None


class ImpactCounts(TypedDict):
    model: str
    scores: list[SubsetCounts]


class TieCounts(TypedDict):
    by: str
    links: int
    largest_piece_without: int


class ChainLink(TypedDict):
    start: str
    end: str
    by: str
    similarity: float | None


class LargeGroupCounts(TypedDict):
    rows: int
    first_row: str
    tied_by: list[TieCounts]
    chain: list[ChainLink]


class ConflictCounts(TypedDict):
    rows: int
    first_rows: list[str]
    labels: int


class CarvingCounts(TypedDict, total=False):
    """What any stage counts in which a split is carved or rows are set aside."""

    pinned_rows: int
    wanted_test_rows: int
    wanted_holdout_rows: int
    test_starts: str
    holdout_starts: str
    set_aside_so_far: int


class IngestCounts(TypedDict, total=False):
    files: int
    rows: dict[str, int]
    blank_rows: int
    erased_rows: int  # of those, the rows that were left out
    lineage_since: int | None
    changed_sides: int  # published rows, in a release that starts a new lineage
    remembered: dict[str, int]  # the entries of each ledger


class ExpectationCounts(TypedDict, total=False):
    set_aside_so_far: int  # by the spec's own steps
    evaluated: int
    failed: int
    accepted_shrinkage: list[str]  # what would have blocked the run


class GroupCounts(CarvingCounts, total=False):
    rows: int
    groups: int
    duplicate_rows: int
    duplicated_keys: int
    conflicting_keys: int
    largest_groups: list[LargeGroupCounts]
    label_conflicts: list[ConflictCounts]
    group_sizes: dict[str, int]


class MatchCounts(TypedDict, total=False):
    """What the checks found in the splits as a stage left them."""

    rows: dict[str, int]
    overlap: int
    reported_rows: int
    label_conflicts: int
    controls_passed: int
    checks: list[CheckCounts]


class HoldoutCounts(CarvingCounts, MatchCounts, total=False):
    fold_rows: list[int]
    folds_since: int  # the version that drew the folds; absent in that version


class BenchmarkCounts(TypedDict):
    name: str
    items: int
    matched_items: int
    matched_rows: int


class OverlapCounts(CarvingCounts, MatchCounts, total=False):
    repair: str
    before_repair: int
    benchmarks: list[BenchmarkCounts]  # before any repair
    train_repeats: RepeatCounts
    impact: ImpactCounts | None


class ScoringCounts(TypedDict, total=False):
    """Before `chosen`, one more key is named after the metric, and has each candidate's score."""

    candidates: int
    failed: int
    train_rows: int
    holdout_rows: int
    holdout_groups: int
    folds: int  # this and the next stand in for the holdout's under cross-validation
    train_groups: int
    chosen: str
    verdict: str | None


class SubmissionCounts(TypedDict, total=False):
    refit_rows: int
    rows: int
    problems: int
    test_score: Figure | None


class PublishCounts(TypedDict, total=False):
    status: Literal["published", "unchanged", "overtaken"]
    version: int
    rows: dict[str, int]
    manifest_sha256: str | None


class Stages(TypedDict, total=False):
    ingest: IngestCounts
    expectations: ExpectationCounts
    group: GroupCounts
    overlap: OverlapCounts
    holdout: HoldoutCounts
    scoring: ScoringCounts
    submission: SubmissionCounts
    publish: PublishCounts  # only in the artifact: the manifest is written before it


Counts: TypeAlias = (
    CarvingCounts
    | IngestCounts
    | ExpectationCounts
    | GroupCounts
    | MatchCounts
    | OverlapCounts
    | HoldoutCounts
    | ScoringCounts
    | SubmissionCounts
    | PublishCounts
)


def counts_of(kind: type[T], record: object) -> T:
    """The fields of `record` that `kind` names, so that a new field is not stored by accident."""
    return adapter(kind).validate_python(as_json(record))


def of_stage(stages: Mapping[str, object], stage: str) -> Mapping[str, Any]:
    """The counts of a stage that is named at run time."""
    return cast(Mapping[str, Any], stages.get(stage, {}))


def scored_on(stages: Stages) -> str:
    """What the candidates' scores were measured on, as a sentence would name it."""
    folds = stages.get("scoring", {}).get("folds")
    return f"{folds} folds of train" if folds else "the holdout"


def with_counts(stages: Stages, stage: str, counts: Counts) -> Stages:
    return cast(Stages, {**stages, stage: {**of_stage(stages, stage), **as_json(counts)}})
