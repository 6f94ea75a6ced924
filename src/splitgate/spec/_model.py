"""The keys of splitgate.yaml, their defaults, and the rules between them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from splitgate._errors import InputError, suggest, without_credentials
from splitgate._policy import Policy
from splitgate.engine._settings import EngineSettings
from splitgate.scoring._metrics import METRICS
from splitgate.scoring._scores import BASELINE
from splitgate.spec._about import About
from splitgate.spec._data import Data
from splitgate.spec._notify import Notify
from splitgate.spec._scoring import Metric, Scoring, Submission
from splitgate.splitting._carve import check_seed, check_size
from splitgate.tables._columns import Columns, Task


def _cuts_as_text(cuts: Any) -> Any:
    """YAML makes dates and numbers of them, and only the time column says which they are."""
    if isinstance(cuts, dict):
        return {name: str(cut) for name, cut in cuts.items()}
    return cuts if cuts is None else [*map(str, cuts if isinstance(cuts, list) else [cuts])]


_Cut = str | float
Cuts = Annotated[
    tuple[str, ...] | dict[str, str] | None,
    BeforeValidator(_cuts_as_text, json_schema_input_type=_Cut | list[_Cut] | dict[str, _Cut]),
]


@dataclass(frozen=True)
class Sizes:
    test: int | float | None = None  # None: 0.2 of a pool, or as many rows as before a resplit
    holdout: int | float | None = None  # None: 0.1, or as many rows as before a resplit
    seed: int = 0
    cuts: Cuts = None

    def __post_init__(self) -> None:
        if self.test is not None:
            check_size("test", self.test)
        if self.holdout:
            check_size("holdout", self.holdout)
        check_seed(self.seed)


@dataclass(frozen=True)
class SuiteFile:
    path: str
    splits: tuple[str, ...] = ()  # none: every input


@dataclass(frozen=True)
class Spec:
    name: str
    data: Data
    columns: Columns
    task: Task | None = None
    policy: Policy = field(default_factory=Policy)
    split: Sizes = field(default_factory=Sizes)
    metric: Metric = field(default_factory=Metric)
    candidates: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    scoring: Scoring = field(default_factory=Scoring)
    submission: Submission = field(default_factory=Submission)
    expectations: tuple[SuiteFile, ...] = ()
    impact: bool = False
    store: str = "releases"
    engine: EngineSettings = field(default_factory=EngineSettings)
    about: About = field(default_factory=About)
    notify: Notify | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise InputError(
                "name: it names a folder, so use only letters, digits, '_', '-' and '.', "
                "and no spaces"
            )
        if self.metric.name and self.task not in (None, METRICS[self.metric.name].task):
            raise InputError(f"metric: {self.metric.name} does not measure {self.task}")
        if self.impact and not self.columns.label:
            raise InputError("columns.label: measuring the impact of a leak needs a label")
        if self.candidates or self.metric.name or self.submission.sample:
            if not self.columns.label:
                raise InputError("columns.label: candidates, a metric or a submission need a label")
            if self.split.holdout == 0 and not self.data.holdout:
                raise InputError(
                    "split.holdout: candidates are chosen on a holdout, so it cannot be 0"
                )
        for name in (name for suite in self.expectations for name in suite.splits):
            if name not in self.data.locations:
                advice = suggest(name, self.data.locations)
                raise InputError(f"expectations.splits: '{name}' is not under `data`; {advice}")
        if self.split.cuts and not self.columns.time:
            raise InputError("split.cuts: cuts are in time, so name the column in `columns.time`")
        if len(self.cuts) < len(self.split.cuts or ()) or not {*self.cuts} <= {*self.carved}:
            carved = " and ".join(self.carved) or "no split"
            raise InputError(f"split.cuts: give only where carved splits start, here {carved}")
        if BASELINE in self.candidates:
            raise InputError(f"candidates: the name '{BASELINE}' is taken; choose another")
        for name, steps in self.candidates.items():
            if not steps or not all(map(_is_step, steps)):
                raise InputError(
                    f"candidates.{name}: list its steps, each an import path or "
                    "`import.path: {parameter: value}`"
                )

    @property
    def resplits(self) -> bool:
        return self.policy.repair == "resplit" and not self.data.pool

    @property
    def carved(self) -> tuple[str, ...]:
        """The splits that do not come ready-made."""
        pooled = bool(self.data.pool) or self.resplits
        holdout = self.split.holdout != 0 and (pooled or not self.data.holdout)
        return ("holdout",) * holdout + ("test",) * pooled

    @property
    def cuts(self) -> dict[str, str]:
        """A list gives the last cuts, in the order of time."""
        if isinstance(cuts := self.split.cuts or (), dict):
            return cuts
        return dict(zip(reversed(self.carved), reversed(cuts), strict=False))

    def without_credentials(self) -> Spec:
        """As it may be recorded."""
        places = {name: without_credentials(place) for name, place in self.data.locations.items()}
        sample = self.submission.sample and without_credentials(self.submission.sample)
        suites = (replace(s, path=without_credentials(s.path)) for s in self.expectations)
        return replace(
            self,
            data=replace(self.data, **places),  # type: ignore[arg-type]
            submission=replace(self.submission, sample=sample),
            expectations=tuple(suites),
            store=without_credentials(self.store),
            notify=None,  # it may hold a secret, and changes nothing about a release
        )


def _is_step(step: Any) -> bool:
    if isinstance(step, dict) and len(step) == 1:
        ((path, parameters),) = step.items()
        return isinstance(path, str) and isinstance(parameters, dict | None)
    return isinstance(step, str)
