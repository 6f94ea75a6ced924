"""The keys of splitgate.yaml, their defaults, and the rules between them."""

from __future__ import annotations

import math
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator

from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, suggest, without_credentials
from splitgate.inputs.columns import Columns, Task, expecting
from splitgate.inputs.input import DateOrder, Quoting, ReadOptions
from splitgate.inputs.ready_made import require_one_split
from splitgate.policy import Policy
from splitgate.scoring.metrics import METRICS, Points
from splitgate.scoring.scores import BASELINE, MAX_ROWS, check_max_rows
from splitgate.splitting.carve import check_seed, check_size

# The spec's `about`: what only its author can say of a dataset. It is published as written.


@dataclass(frozen=True)
class About:
    description: str | None = None
    license: str | None = None
    url: str | None = None
    citation: str | None = None

    def __post_init__(self) -> None:
        for name, text in asdict(self).items():
            if re.search(r"://[^/\s]*@|://[^/\s:]*:(?!\d+/)[^\s@]*@", text or ""):
                raise InputError(f"{name}: it is published, so leave out the URL's credentials")
        if self.url and not re.fullmatch(r"https?://\S+", self.url):
            raise InputError("url: give the dataset's web page, starting with https://")


# The spec's `data`: where the inputs are, and how to read them.


@dataclass(frozen=True)
class Data:
    train: str | None = None
    holdout: str | None = None
    test: str | None = None
    pool: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    date_order: DateOrder | None = None
    quoting: Quoting | None = None
    mix_splits: bool = False  # the pool may hold files that are named as different splits

    def __post_init__(self) -> None:
        if set(self.locations) not in ({"pool"}, {"train", "test"}, {"train", "holdout", "test"}):
            raise InputError("give either `pool`, or `train` and `test` with an optional `holdout`")

    @property
    def locations(self) -> dict[str, str]:
        names = ("pool", "train", "holdout", "test")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def require_no_mixing(self, base: Path) -> None:
        if self.pool and not self.mix_splits:
            fix = "give `data` the keys `train` and `test`, or add `mix_splits: true` to it"
            require_one_split(self.pool, fix, base)

    def options_for(self, columns: Columns) -> ReadOptions:
        options = ReadOptions(
            self.encoding, self.delimiter, self.header, self.date_order, self.quoting
        )
        return expecting(options, **asdict(columns))


# The `notify` key of a release spec or a gold spec: whom to tell how a run ended.

Ending = Literal["blocked", "crashed", "published", "unchanged", "finished"]


def is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        reachable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and parts.scheme in ("http", "https") and not re.search(r"\s", text)


@dataclass(frozen=True)
class Notify:
    # No message quotes a value, since a secret may have been put under any of these keys.
    webhook: str | None = field(default=None, repr=False)
    webhook_env: str | None = None
    block: str | None = None
    when: tuple[Ending, ...] = ("blocked", "crashed")

    def __post_init__(self) -> None:
        if self.webhook is not None and not is_web_address(self.webhook):
            raise InputError(
                "webhook: expected an http(s) address; to keep it in an environment variable, "
                "name that in `webhook_env`"
            )
        if self.webhook_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.webhook_env):
            raise InputError("webhook_env: give the name of a variable, in capitals and with no $")
        if self.block is not None and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", self.block):
            raise InputError("block: expected a block's type and name, as in slack-webhook/alerts")
        if not (self.webhook or self.webhook_env or self.block):
            raise InputError("give `webhook_env`, `webhook` or `block`")


# The spec's `metric`, `scoring` and `submission`.


@dataclass(frozen=True)
class Metric:
    name: str | None = None
    points: Points | None = None

    def __post_init__(self) -> None:
        if self.name is None:
            if self.points:
                raise InputError("points: give the metric's `name` too")
            return
        if self.name not in METRICS:
            raise InputError(f"name: '{self.name}' is not a metric; {suggest(self.name, METRICS)}")
        if self.points:
            higher = METRICS[self.name].higher_is_better
            rise = self.points.full_at - self.points.zero_at
            if not math.isfinite(rise) or (rise if higher else -rise) <= 0:
                side = "above" if higher else "below"
                raise InputError(f"points: for {self.name}, full_at must be {side} zero_at")


@dataclass(frozen=True)
class Scoring:
    max_rows: int = MAX_ROWS

    def __post_init__(self) -> None:
        check_max_rows(self.max_rows)


@dataclass(frozen=True)
class Submission:
    sample: str | None = None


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
