"""The rules of a task: how a submission is scored, as a file or as flags."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from splitgate.competition.form import Kind, Sample, Target, probability_target, require_column
from splitgate.errors import InputError, newer_format
from splitgate.results import as_json
from splitgate.scoring.metrics import METRICS, Points
from splitgate.spec import MetricChoice

FORMAT_VERSION = 1
TIME_LIMIT = 600.0  # seconds


@dataclass(frozen=True)
class Subtask:
    name: str
    metric: MetricChoice
    weight: float = 1.0
    column: str | None = None  # None: the label
    rows: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the values of each column
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.weight < math.inf:
            raise InputError(f"weight: {self.weight} is not a positive number")

    @property
    def metric_name(self) -> str:
        assert self.metric.name
        return self.metric.name


@dataclass(frozen=True)
class Rules:
    format_version: int = FORMAT_VERSION
    id: str | None = None
    label: str | None = None
    classes: tuple[str, ...] = ()  # of the label
    metric: MetricChoice = field(default_factory=MetricChoice)
    subtasks: tuple[Subtask, ...] = ()
    ordered: bool = False
    time_limit: float = TIME_LIMIT
    holdout_rows: int | None = None  # the last of a pack's train; they share nothing with the rest

    def __post_init__(self) -> None:
        if not 0 < self.time_limit < math.inf:
            raise InputError(f"time_limit: {self.time_limit} is not a positive number of seconds")
        if self.subtasks and self.metric.name:
            raise InputError("metric: subtasks have their own, so give one or the other")
        if len({subtask.name for subtask in self.subtasks}) < len(self.subtasks):
            raise InputError("subtasks: give each a name of its own")
        for subtask in self.subtasks:
            if not subtask.metric.points:
                raise InputError(f"subtasks: the metric of '{subtask.name}' needs `points`")

    @property
    def parts(self) -> tuple[Subtask, ...]:
        """The subtasks with their defaults filled in, or else the whole task as one."""
        if not self.subtasks and not self.metric.name:
            raise InputError("metric: give one with --metric, or in the rules")
        return tuple(
            replace(part, column=self.label, classes=part.classes or self.classes)
            if part.column in (None, self.label)
            else part
            for part in self.subtasks or [Subtask("", self.metric)]
        )

    @property
    def answer_columns(self) -> list[str]:
        return list(dict.fromkeys(str(part.column) for part in self.parts))

    @property
    def row_columns(self) -> list[str]:
        """The columns that choose the rows of subtasks."""
        return list(dict.fromkeys(name for part in self.subtasks for name in part.rows))

    @property
    def named_columns(self) -> list[str]:
        """The columns of the answers that the rules name, before any is inferred."""
        named = (self.id, self.label, *(part.column for part in self.subtasks), *self.row_columns)
        return [name for name in named if name]

    def targets_without_answers(self, sample: Sample) -> list[Target]:
        """Leaving out those that only the answers could give rows or classes."""
        targets = targets_in(sample, self.parts)
        known = (target for target in targets if target.classes or target.kind != "classes")
        return [target for target in known if not is_disputed(target, targets)]


def load_rules(path: str | os.PathLike[str] | None) -> Rules:
    if path is None:
        return Rules()
    from splitgate.documents import load_document  # it loads pydantic

    return rules_from(load_document(Path(path), os.fspath(path)), Path(path))


def rules_from(document: Any, path: Path) -> Rules:
    from splitgate.spec import validated

    if not isinstance(document, dict):
        raise InputError(f"{path}: expected the key `metric` or `subtasks`")
    if isinstance(version := document.get("format_version"), int) and version > FORMAT_VERSION:
        raise newer_format(path, version, FORMAT_VERSION)
    return validated(document, Rules, path)


def rules_document(rules: Rules) -> dict[str, Any]:
    """The rules as JSON, without the keys that say nothing."""

    def pruned(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {name: pruned(item) for name, item in value.items()}
            return {name: item for name, item in kept.items() if item not in (None, [], {})}
        return list(map(pruned, value)) if isinstance(value, list) else value

    document: dict[str, Any] = pruned(as_json(rules))
    return document


def with_flags(
    rules: Rules, metric: str | None = None, points: Sequence[float] | None = None, **keys: Any
) -> Rules:
    """Flags outrank the file. A metric that they name comes without the file's points."""
    chosen = rules.metric if metric in (None, rules.metric.name) else MetricChoice(metric)
    if points is not None:
        if len(points) != 2:
            raise InputError("points: give two scores, those that earn 0 and 100")
        chosen = MetricChoice(chosen.name, Points(*map(float, points)))
    return replace(rules, metric=chosen, **{k: v for k, v in keys.items() if v is not None})


def target_of(metric: str, columns: Sequence[str], classes: Sequence[str], origin: str) -> Target:
    if METRICS[metric].probabilities:
        return probability_target(columns, classes, origin)
    if METRICS[metric].task == "classification":
        return Target(tuple(columns), "classes", tuple(classes))
    kind: Kind = "numbers above -1" if metric == "rmsle" else "numbers"
    return Target(tuple(columns), kind)


def targets_in(sample: Sample, parts: Sequence[Subtask]) -> list[Target]:
    """Find each part's columns. Where there is one answer column, the sample may rename it."""
    targets, alone = [], len({part.column for part in parts}) == 1
    for part in parts:
        columns = sample.predictions
        per_class = METRICS[part.metric_name].probabilities
        named = tuple(name for name in part.classes if per_class and name in columns)
        if part.column in columns and not named:
            columns = (part.column,)
        elif per_class and (not alone or (named and len(parts) > 1)):
            columns = named
        elif not per_class and (not alone or len(columns) > 1):
            require_column(part.column or "label", columns, sample.origin)
        targets.append(target_of(part.metric_name, columns, part.classes, sample.origin))
    return targets


def is_disputed(target: Target, targets: Sequence[Target]) -> bool:
    """Whether another subtask wants other cells in its columns, so that their rows matter."""
    return any(other != target and set(other.columns) & set(target.columns) for other in targets)
