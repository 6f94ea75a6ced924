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
    columns: tuple[str, ...] = ()  # in place of `column`: several targets, or a 0 or 1 for each tag
    lists: bool | None = None  # whether an answer is a spaced list of classes

    def __post_init__(self) -> None:
        if self.columns and (self.column or len(set(self.columns)) < max(2, len(self.columns))):
            raise InputError("columns: name two or more, each once, in place of `column`")
        if not 0 < self.weight < math.inf:
            raise InputError(f"weight: {self.weight} is not a positive number")

    @property
    def metric_name(self) -> str:
        assert self.metric.name
        return self.metric.name

    @property
    def answer_columns(self) -> tuple[str, ...]:
        return self.columns or (str(self.column),)

    @property
    def classifies(self) -> bool:
        return METRICS[self.metric_name].task == "classification"

    @property
    def has_lists(self) -> bool:
        spaced = self.lists or METRICS[self.metric_name].k
        return bool(spaced) and self.classifies and not self.columns

    @property
    def has_tags(self) -> bool:
        """Whether a row may have any number of classes."""
        return self.has_lists or (self.classifies and bool(self.columns))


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
    labels: tuple[str, ...] = ()  # in place of the label, as a subtask's `columns`
    lists: bool | None = None  # of the label
    sum_to_one: bool | None = None  # False if the sample's probabilities do not

    def __post_init__(self) -> None:
        if self.labels and len(set(self.labels)) < max(2, len(self.labels)):
            raise InputError("labels: name two or more columns, each once, or one as `label`")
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
        return tuple(map(self._filled_in, self.subtasks or [Subtask("", self.metric)]))

    def _filled_in(self, part: Subtask) -> Subtask:
        if part.columns or part.column not in (None, self.label):
            return part
        if self.labels and not part.column:
            return replace(part, columns=self.labels)
        classes, lists = part.classes or self.classes, part.lists or self.lists
        return replace(part, column=self.label, classes=classes, lists=lists)

    @property
    def answer_columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.answer_columns))

    @property
    def row_columns(self) -> list[str]:
        """The columns that choose the rows of subtasks."""
        return list(dict.fromkeys(name for part in self.subtasks for name in part.rows))

    @property
    def named_columns(self) -> list[str]:
        """The columns of the answers that the rules name, before any is inferred."""
        named = (self.id, self.label, *(part.column for part in self.subtasks), *self.row_columns)
        several = (*self.labels, *(name for part in self.subtasks for name in part.columns))
        return [name for name in (*named, *several) if name]

    def targets_without_answers(self, sample: Sample) -> list[Target]:
        """Leaving out those that only the answers could give rows or classes."""
        rules = self
        if not self.label and not self.subtasks and len(sample.predictions) > 1:
            metric = METRICS[self.parts[0].metric_name]
            rules = self if metric.probabilities else replace(self, labels=sample.predictions)
        targets = targets_in(sample, rules)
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
    if METRICS[metric].k:
        return _list_target(metric, columns, classes, origin)
    if METRICS[metric].probabilities:
        positive_last = METRICS[metric].order == "positive last"
        return probability_target(columns, classes, origin, positive_last=positive_last)
    if METRICS[metric].task == "classification":
        return Target(tuple(columns), "classes", tuple(classes))
    kind: Kind = "numbers above -1" if metric == "rmsle" else "numbers"
    return Target(tuple(columns), kind)


def tag_target(metric: str, columns: Sequence[str], tags: Sequence[str], origin: str) -> Target:
    """A list of tags for each row, or else a probability for each tag."""
    if METRICS[metric].k or not METRICS[metric].probabilities:
        return _list_target(metric, columns, tags, origin)
    for tag in tags:
        require_column(tag, columns, origin)
    return Target(tuple(columns), "probabilities", tuple(columns), summed=False)


def _list_target(
    metric: str, columns: Sequence[str], classes: Sequence[str], origin: str
) -> Target:
    if len(columns) != 1:
        raise InputError(f"{origin}: {metric} needs one column of lists beside the id")
    if spaced := [name for name in classes if name.split() != [name]]:
        raise InputError(
            f"{origin}: predictions are lists with spaces between the classes, and "
            f"'{spaced[0]}' has one in it; write that class with an underscore"
        )
    return Target((*columns,), "lists", (*classes,), may_be_empty=True, k=METRICS[metric].k)


def targets_in(sample: Sample, rules: Rules) -> list[Target]:
    """Find each part's columns. Where there is one answer column, the sample may rename it."""
    targets = [_target_in(sample, part, rules.parts) for part in rules.parts]
    for at, (part, target) in enumerate(zip(rules.parts, targets, strict=True)):
        if target.kind != "probabilities" or len(target.columns) == 1:
            continue
        if (
            part.has_tags
            or part.metric_name == "mean_column_auc"
            or rules.sum_to_one is False
            or not sample.adds_up(target.columns)
        ):
            targets[at] = target = replace(target, summed=False)
        if (
            len(targets) == 1
            and len(part.classes) == len(target.columns) == 2
            and not part.has_tags
        ):
            names = dict.fromkeys(filter(None, (part.column, *part.classes)))
            lone = (target_of(part.metric_name, [n], part.classes, sample.origin) for n in names)
            targets[at] = replace(target, other_forms=tuple(lone))
    return targets


def _target_in(sample: Sample, part: Subtask, parts: Sequence[Subtask]) -> Target:
    name, metric, columns = part.metric_name, METRICS[part.metric_name], sample.predictions
    if part.has_tags and not metric.tags:
        able = ", ".join(own for own in METRICS if METRICS[own].tags)
        raise InputError(f"metric: {name} is for one class a row; for tags, use {able} or map@K")
    per_class = metric.probabilities and not metric.k
    if part.has_tags and (per_class or part.columns) and not metric.k:
        wanted = part.columns or part.classes or columns
        for column in wanted:
            require_column(column, columns, sample.origin)
        if per_class:
            return Target(wanted, "probabilities", wanted)
        return Target(wanted, "classes", ("0", "1"))
    if part.columns and not metric.k:
        for column in part.columns:
            require_column(column, columns, sample.origin)
        return target_of(name, part.columns, (), sample.origin)
    alone = len({other.answer_columns for other in parts}) == 1
    named = tuple(own for own in part.classes if per_class and own in columns)
    if part.column in columns and not named:
        columns = (part.column,)
    elif per_class and (not alone or (named and len(parts) > 1)):
        columns = named
    elif not per_class and (not alone or len(columns) > 1):
        require_column(part.column or "label", columns, sample.origin)
    make = _list_target if part.has_lists else target_of
    return make(name, columns, part.columns or part.classes, sample.origin)


def is_disputed(target: Target, targets: Sequence[Target]) -> bool:
    """Whether another subtask wants other cells in its columns, so that their rows matter."""
    return any(other != target and set(other.columns) & set(target.columns) for other in targets)
