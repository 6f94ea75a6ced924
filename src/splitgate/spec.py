"""The spec, splitgate.yaml: its keys and rules, its loader, its JSON Schema and its diff."""

from __future__ import annotations

import datetime as dt
import json
import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Discriminator, Tag, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from splitgate.adapters import adapter
from splitgate.checks.registry import added_settings, kinds
from splitgate.documents import load_document
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, about, require_count, suggest, without_credentials
from splitgate.inputs.columns import Columns, Task, expecting, require_names
from splitgate.inputs.derived import with_paths
from splitgate.inputs.files import FoundFile, find_files
from splitgate.inputs.input import DateOrder, Quoting, ReadOptions, TextFormat
from splitgate.inputs.read import read_files
from splitgate.inputs.ready_made import require_no_rows, require_one_split, require_splits
from splitgate.inputs.schema import Schema
from splitgate.policy import POLICY_KEYS, Policy
from splitgate.releases.lineage import ColumnChanges
from splitgate.releases.stored_spec import StoredSpec
from splitgate.results import UNLESS_DEFAULT, as_json
from splitgate.scoring.candidates import Candidate, has_candidate_keys
from splitgate.scoring.measures import Measure
from splitgate.scoring.metrics import METRICS, Points, require_metric
from splitgate.scoring.scores import BASELINE, MAX_ROWS, check_max_rows
from splitgate.splitting.carve import check_seed, check_size
from splitgate.splitting.folds import check_folds

Ending = Literal["blocked", "crashed", "published", "unchanged", "finished"]

_Cut = str | float

R = TypeVar("R")

_NAME_THE_SPLITS = "give `data` the keys `train`, `test` and any `holdout`, or else `pool`"

_GIVE_SPLITS = "give either `pool`, or `train` and `test` with an optional `holdout`"

JsonSchema = dict[str, Any]


@dataclass(frozen=True)
class About:
    description: str | None = None
    license: str | None = None
    url: str | None = None
    citation: str | None = None
    creator: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})

    def __post_init__(self) -> None:
        for name, text in asdict(self).items():
            if re.search(r"://[^/\s]*@|://[^/\s:]*:(?!\d+/)[^\s@]*@", text or ""):
                raise InputError(f"{name}: it is published, so leave out the URL's credentials")
        if self.url and not re.fullmatch(r"https?://\S+", self.url):
            raise InputError("url: give the dataset's web page, starting with https://")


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
    format: TextFormat | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    path_columns: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    media_root: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    label_separator: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})

    def __post_init__(self) -> None:
        if set(self.locations) != {"pool"} and (self.pool or not self.train):
            raise InputError(_GIVE_SPLITS)

    @property
    def locations(self) -> dict[str, str]:
        names = ("pool", "train", "holdout", "test")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def require_no_mixing(self, base: Path) -> None:
        whole = self.pool or (None if self.test or self.holdout else self.train)
        if whole and not self.mix_splits:
            fix = "give `data` the keys `train` and `test`, or add `mix_splits: true` to it"
            require_one_split(whole, fix, base)

    def options_for(self, columns: Columns) -> ReadOptions:
        options = ReadOptions(
            self.encoding,
            self.delimiter,
            self.header,
            self.date_order,
            self.quoting,
            format=self.format,
            path_columns=self.path_columns,
            media_root=self.media_root,
            label_separator=self.label_separator,
        )
        return expecting(options, **asdict(columns) | {"key_function": None})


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


@dataclass(frozen=True)
class MetricChoice:
    name: str | None = None
    points: Points | None = None

    def __post_init__(self) -> None:
        if self.name is None:
            if self.points:
                raise InputError("points: give the metric's `name` too")
            return
        _require_rising(self.points, self.name, require_metric(self.name).higher_is_better)


def _require_rising(points: Points | None, name: str | None, higher: bool) -> None:
    if points:
        rise = points.full_at - points.zero_at
        if not math.isfinite(rise) or (rise if higher else -rise) <= 0:
            side = "above" if higher else "below"
            raise InputError(f"points: for {name}, full_at must be {side} zero_at")


@dataclass(frozen=True)
class Metrics(Measure):
    """The metric that chooses among candidates, and those that are reported beside it."""

    points: Points | None = None
    also: tuple[Measure, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.function:
            MetricChoice(self.name, self.points)
        elif self.higher_is_better is None:
            raise InputError("higher_is_better: set it to true or false beside your `function`")
        else:
            _require_rising(self.points, self.called, self.higher_is_better)
        names = [other.called for other in self.also]
        for at, name in enumerate(names):
            if not name:
                raise InputError("also: give each a `name` or a `function`")
            if name in (self.called, *names[:at]):
                raise InputError(f"also: two metrics are called '{name}'; give each its own `name`")

    def require_fit(self, task: Task | None, *, tags: str | None = None) -> None:
        """`tags` is the label column, if it holds them."""
        for measure in (self, *self.also):
            metric = METRICS[measure.built_in] if measure.built_in else None
            if metric and task not in (None, metric.task):
                raise InputError(f"metric: {measure.called} does not measure {task}")
            if metric and tags and not metric.tags:
                usable = ", ".join(name for name, metric in METRICS.items() if metric.tags)
                raise InputError(
                    f"metric: {measure.called} scores one label a row, and '{tags}' holds tags; "
                    f"use {usable} or map@K"
                )


@dataclass(frozen=True)
class SetAside:
    function: str
    columns: tuple[str, ...] = ()  # none: every column
    splits: tuple[str, ...] = ()  # none: every input


@dataclass(frozen=True)
class Scoring:
    max_rows: int = MAX_ROWS

    def __post_init__(self) -> None:
        check_max_rows(self.max_rows)


@dataclass(frozen=True)
class Shrinkage:
    """How much an input may lose between two releases. A bound of 0 is no bound."""

    min_share: float = 0.5
    class_rows: int = 10

    def __post_init__(self) -> None:
        if not 0 <= self.min_share <= 1:
            raise InputError(f"min_share: {self.min_share:g} is not a fraction from 0 to 1")
        require_count("class_rows", self.class_rows, 0)


@dataclass(frozen=True)
class Submission:
    sample: str | None = None


def _cuts_as_text(cuts: Any) -> Any:
    """YAML makes dates and numbers of them, and only the time column says which they are."""
    if isinstance(cuts, dict):
        return {name: str(cut) for name, cut in cuts.items()}
    return cuts if cuts is None else [*map(str, cuts if isinstance(cuts, list) else [cuts])]


Cuts = Annotated[
    tuple[str, ...] | dict[str, str] | None,
    BeforeValidator(_cuts_as_text, json_schema_input_type=_Cut | list[_Cut] | dict[str, _Cut]),
]


_AsText = Annotated[str, BeforeValidator(str, json_schema_input_type=_Cut)]


@dataclass(frozen=True)
class Rolling:
    test: _AsText | None = None
    holdout: _AsText | None = None  # None: as long as test
    trust_until: _AsText | None = None

    def __post_init__(self) -> None:
        if self.holdout == "0":
            raise InputError("holdout: for no holdout, leave this out and set `split.holdout: 0`")


@dataclass(frozen=True)
class SplitSizes:
    test: int | float | None = None  # None: 0.2 of a pool, or as many rows as before a resplit
    holdout: int | float | None = None  # None: 0.1, or as many rows as before a resplit
    seed: int = 0
    cuts: Cuts = None
    folds: int | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    rolling: Rolling | None = field(default=None, metadata={UNLESS_DEFAULT: True})

    def __post_init__(self) -> None:
        if self.cuts and self.rolling:
            raise InputError("cuts: rolling cuts move by themselves, so leave this key out")
        if self.test is not None:
            check_size("test", self.test)
        if self.holdout:
            check_size("holdout", self.holdout)
        check_seed(self.seed)
        if self.folds is not None:
            check_folds(self.folds)


@dataclass(frozen=True)
class SuiteFile:
    path: str
    splits: tuple[str, ...] = ()  # none: every input


@dataclass(frozen=True)
class BenchmarkFile:
    path: str
    fields: tuple[str, ...] = ()  # none: every text but metadata
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quoting: Quoting | None = None
    format: TextFormat | None = field(default=None, metadata={UNLESS_DEFAULT: True})

    def __post_init__(self) -> None:
        if not self.path.strip():
            raise InputError("path: give a file, a folder, a glob or a URL")

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(
            self.encoding,
            self.delimiter,
            self.header,
            None,
            self.quoting,
            self.fields,
            format=self.format,
        )


_STEPS, _KEYS = "as steps", "as keys"
# A list of steps stays a list, as manifests and fingerprints have it.
_WrittenCandidate = Annotated[
    Annotated[tuple[Any, ...], Tag(_STEPS)] | Annotated[Candidate, Tag(_KEYS)],
    Discriminator(lambda written: _KEYS if has_candidate_keys(written) else _STEPS),
]


@dataclass(frozen=True)
class Spec:
    name: str
    data: Data
    columns: Columns
    task: Task | None = None
    policy: Policy = field(default_factory=Policy)
    split: SplitSizes = field(default_factory=SplitSizes)
    metric: Metrics = field(default_factory=Metrics)
    candidates: dict[str, _WrittenCandidate] = field(default_factory=dict)
    scoring: Scoring = field(default_factory=Scoring)
    submission: Submission = field(default_factory=Submission)
    expectations: tuple[SuiteFile, ...] = ()
    impact: bool = False
    store: str = "releases"
    engine: EngineSettings = field(default_factory=EngineSettings)
    about: About = field(default_factory=About)
    lineage: ColumnChanges | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    notify: Notify | None = None
    benchmarks: dict[str, BenchmarkFile] = field(default_factory=dict)
    shrinkage: Shrinkage = field(default=Shrinkage(), metadata={UNLESS_DEFAULT: True})
    set_aside: dict[str, SetAside] = field(default_factory=dict)  # by reason

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise InputError(
                "name: it names a folder, so use only letters, digits, '_', '-' and '.', "
                "and no spaces"
            )
        if not self.data.pool and not self.data.test:
            self._require_no_need_of_test()
        self.metric.require_fit(self.task)
        if self.impact and not self.columns.label:
            raise InputError("columns.label: measuring the impact of a leak needs a label")
        if self.candidates or self.metric.called or self.metric.also or self.submission.sample:
            if not self.columns.label:
                raise InputError("columns.label: candidates, a metric or a submission need a label")
            if self.split.holdout == 0 and not self.data.holdout and not self.split.folds:
                raise InputError(
                    "split.holdout: candidates are chosen on a holdout, so it cannot be 0 "
                    "unless `split.folds` is set"
                )
        steps = [(f"set_aside.{reason}", step.splits) for reason, step in self.set_aside.items()]
        for key, splits in [*(("expectations", own.splits) for own in self.expectations), *steps]:
            for name in (name for name in splits if name not in self.data.locations):
                advice = suggest(name, self.data.locations)
                raise InputError(f"{key}.splits: '{name}' is not under `data`; {advice}")
        if not all(reason.strip() and reason.isprintable() for reason in self.set_aside):
            raise InputError("set_aside: name each step by its reason, in one line of text")
        if self.split.cuts and not self.columns.time:
            raise InputError("split.cuts: cuts are in time, so name the column in `columns.time`")
        if len(self.cuts) < len(self.split.cuts or ()) or not {*self.cuts} <= {*self.carved}:
            carved = " and ".join(self.carved) or "no split"
            raise InputError(f"split.cuts: give only where carved splits start, here {carved}")
        if self.split.rolling:
            self._require_windows(self.split.rolling)
        if BASELINE in self.candidates:
            raise InputError(f"candidates: the name '{BASELINE}' is taken; choose another")
        for name, candidate in self.own_candidates.items():
            with about(f"candidates.{name}"):
                candidate.require_sound()
                if candidate.predictions and not self.columns.id:
                    raise InputError("predictions are matched by id, so name `columns.id`")
                replace(self.columns, features=candidate.features)  # for its checks

    def _require_windows(self, rolling: Rolling) -> None:
        if not self.columns.time:
            raise InputError("split.rolling: windows are in time, so name one in `columns.time`")
        for name in ("test", "holdout"):
            if getattr(rolling, name) and name not in self.carved:
                why = "is ready-made" if name in self.data.locations else "is not asked for"
                fix = ", or give all the rows as `data.pool`" * (not self.is_pool)
                raise InputError(f"split.rolling.{name}: {name} {why}; leave this key out{fix}")
        if not self.carved:
            raise InputError("split.rolling: no split is carved; give the rows as `data.pool`")
        if not getattr(rolling, last := self.carved[-1]):
            raise InputError(f"split.rolling.{last}: give the length of its window, such as 4w")

    def _require_no_need_of_test(self) -> None:
        if not self.benchmarks:
            raise InputError(f"data: {_GIVE_SPLITS}; only a spec with `benchmarks` needs no test")
        if self.split.test:
            if self.data.holdout and not self.resplits:
                raise InputError(
                    "split.test: a test is not carved beside a ready-made holdout; give "
                    "`data.test`, or leave out `data.holdout`"
                )
            if not self.impact:
                return
        needs = {
            "impact": self.impact,
            "policy.repair": self.resplits,
            "submission.sample": self.submission.sample,
        }
        for key in (key for key, needed in needs.items() if needed):
            what = "resplit" if key == "policy.repair" else "it"
            raise InputError(f"{key}: {what} needs a test, so give `data.test`")

    @property
    def own_candidates(self) -> dict[str, Candidate]:
        return {name: Candidate.of(written) for name, written in self.candidates.items()}

    @property
    def prediction_files(self) -> dict[str, str]:
        return {n: own.predictions for n, own in self.own_candidates.items() if own.predictions}

    @property
    def all_columns(self) -> Columns:
        """With the features of every candidate, so that they are read and checked alike."""
        own = [name for candidate in self.own_candidates.values() for name in candidate.features]
        shared = self.columns
        return replace(shared, features=(*shared.model_inputs, *own)) if own else shared

    @property
    def is_pool(self) -> bool:
        """Whether the one input is divided: a pool, or a lone train that is asked for a test."""
        return bool(self.data.pool or (self.split.test and set(self.data.locations) == {"train"}))

    @property
    def has_test(self) -> bool:
        return bool(self.data.test or self.data.pool or self.split.test)

    @property
    def wants_holdout(self) -> bool:
        """Unasked, a release with no test carves one only if it has a label to score."""
        if self.split.holdout is None:
            return self.has_test or bool(self.columns.label or self.split.rolling)
        return self.split.holdout != 0

    @property
    def cross_validates(self) -> bool:
        """Whether candidates are chosen over the folds of train, for want of a holdout."""
        return bool(self.split.folds) and self.split.holdout == 0 and not self.data.holdout

    @property
    def resplits(self) -> bool:
        return self.policy.repair == "resplit" and not self.is_pool

    @property
    def carved(self) -> tuple[str, ...]:
        """The splits that do not come ready-made."""
        pooled = self.is_pool or self.resplits
        holdout = self.wants_holdout and (pooled or not self.data.holdout)
        return ("holdout",) * holdout + ("test",) * pooled

    @property
    def cuts(self) -> dict[str, str]:
        """A list gives the last cuts, in the order of time."""
        if isinstance(cuts := self.split.cuts or (), dict):
            return cuts
        return dict(zip(reversed(self.carved), reversed(cuts), strict=False))

    @property
    def windows(self) -> dict[str, str]:
        """The length of each rolling window, the earliest first."""
        if not (rolling := self.split.rolling):
            return {}
        return {name: str(getattr(rolling, name) or rolling.test) for name in self.carved}

    def stored(self) -> StoredSpec:
        """The spec as a manifest records it."""
        stored = cast(StoredSpec, as_json(self.without_credentials()))
        if not self.benchmarks:
            del stored["benchmarks"]
        if not self.set_aside:
            del stored["set_aside"]
        return stored

    def without_credentials(self) -> Spec:
        """The spec with no passwords in its URLs, and no `notify`."""
        places = {name: without_credentials(place) for name, place in self.data.locations.items()}
        sample = self.submission.sample and without_credentials(self.submission.sample)
        suites = (replace(s, path=without_credentials(s.path)) for s in self.expectations)
        return replace(
            self,
            data=replace(self.data, **places),  # type: ignore[arg-type]
            submission=replace(self.submission, sample=sample),
            expectations=tuple(suites),
            candidates=self.candidates
            | {
                name: Candidate(predictions=without_credentials(place))
                for name, place in self.prediction_files.items()
            },
            benchmarks={
                name: replace(entry, path=without_credentials(entry.path))
                for name, entry in self.benchmarks.items()
            },
            store=without_credentials(self.store),
            notify=None,  # it may hold a secret, and changes nothing about a release
        )


# Records that may be written as their first key's value alone, as in `near: 0.75`.
SHORT_FORMS = (
    MetricChoice,
    Metrics,
    Measure,
    SetAside,
    SuiteFile,
    BenchmarkFile,
    *(kind.settings for kind in kinds() if kind.settings),
)


def load_spec(path: Path) -> Spec:
    document = load_document(path, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected the keys `name`, `data` and `columns`")
    if document.get("benchmarks") and document.get("name") is None:
        # After the file, so that neither new data nor a moved folder starts another lineage.
        document["name"] = "dataset" if path.stem == "splitgate" else path.stem
    if not isinstance(document.get("data"), str):
        return validated(document, Spec, path)
    # `data: FOLDER` is short for the ready-made splits there.
    with about(f"{path}: data"):
        folder = require_splits(document["data"], path.parent, _NAME_THE_SPLITS)
    spec = validated(document | {"data": folder.splits}, Spec, path)
    if folder.doubtful:
        with about(f"{path}: data"):
            _require_no_rows(folder.doubtful, spec, path.parent)
    return spec


def validated(document: dict[str, Any], kind: type[R], path: Path) -> R:
    problems: list[str] = []
    document = _tidy(document, kind, "", problems)
    try:
        record = adapter(kind).validate_python(document)
    except ValidationError as error:
        # A union such as `int | float` fails once for each of its types.
        problems += dict.fromkeys(map(_describe, error.errors()))
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems))
    return record


def _require_no_rows(files: list[FoundFile], spec: Spec, base: Path) -> None:
    place, options = spec.data.locations["train"], spec.data.options_for(spec.columns)
    with start_engine(replace(spec.engine.relative_to(base), dask=None)):
        train = read_files("train", place, find_files(place, base), options, streamed=True)
        train = with_paths(train, {name: name for name in spec.columns.key})
        require_names(train, spec.columns.key)
        require_no_rows(files, Schema([train]), spec.columns.key, options, _NAME_THE_SPLITS)


def _tidy(value: Any, kind: Any, place: str, problems: list[str]) -> Any:
    """Note unknown keys, and accept the short forms: one item for a list, a number for a name."""
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, get_args(kind)[0], place, problems) for item in items]
    if get_origin(kind) is dict:
        if not isinstance(value, dict):
            return value
        inner = get_args(kind)[1]
        return {
            str(name): _tidy(item, inner, f"{place}{name}.", problems)
            for name, item in value.items()
        }
    record = next((option for option in (kind, *get_args(kind)) if is_dataclass(option)), None)
    if record is Candidate and not has_candidate_keys(value):
        return _tidy(value, tuple[Any, ...], place, problems)
    if record and record in SHORT_FORMS and isinstance(value, str | int | float):
        value = {fields(record)[0].name: value}
    if record and isinstance(value, dict):
        added = added_settings() if record is Policy else {}
        hints = get_type_hints(record) | added
        known = [*POLICY_KEYS, *added] if record is Policy else [f.name for f in fields(record)]
        problems += [
            f"{place}{name}: unknown key; {suggest(str(name), known)}"
            for name in value
            if name not in known
        ]
        keys = {
            name: _tidy(item, hints[name], f"{place}{name}.", problems)
            for name, item in value.items()
            if name in known and item is not None
        }
        for name in filter(keys.__contains__, added):
            keys[name] = _with_defaults(keys[name], added[name], f"{place}{name}", problems)
        return keys
    is_name = type(value) in (int, dt.date) and str in (kind, *get_args(kind))
    if isinstance(value, bool) and bool not in (kind, *get_args(kind)) and kind is not Any:
        return str(value).lower()  # else it would pass for the number 0 or 1
    return str(value) if is_name else value


def _with_defaults(value: Any, kind: type, place: str, problems: list[str]) -> dict[str, Any]:
    """The settings of a check as JSON, with their defaults, so that the manifest has them all."""
    try:
        return as_json(adapter(kind).validate_python(value))
    except ValidationError as error:
        found = ({**problem, "loc": (place, *problem["loc"])} for problem in error.errors())
        problems += dict.fromkeys(map(_describe, found))
        return {}


def _describe(error: Any) -> str:
    place = ".".join(str(p) for p in error["loc"] if p not in ("int", "float", _STEPS, _KEYS))
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        names_its_key = ":" in cause.split()[0]
        return f"{place}{'.' if names_its_key else ': '}{cause}" if place else cause
    if error["type"] == "missing":
        return f"{place}: this key is required"
    if error["type"] == "dataclass_type":
        return f"{place}: expected keys with values"
    if error["type"] == "dict_type" and place == "benchmarks":
        return f"{place}: give each one a name, as in `gsm8k: evals/gsm8k.jsonl`"
    if error["type"] == "dict_type" and place == "set_aside":
        return f"{place}: name each step by its reason, as in `too short: cleaning:is_short`"
    if error["type"].startswith(("int_", "float_")) and error["loc"][-1] in ("int", "float"):
        return f"{place}: expected a number"
    return f"{place}: {error['msg'].replace('Input should be', 'expected')}"


class _WithShortForms(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> JsonSchema:
        return {"type": ["string", "integer", "boolean"]}  # YAML's reading of `0` or `true`

    def tuple_schema(self, schema: Any) -> JsonSchema:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed["items"]]} if "items" in listed else listed

    def tagged_union_schema(self, schema: Any) -> JsonSchema:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}  # a step may be a mapping

    def dataclass_schema(self, schema: Any) -> JsonSchema:
        record, kind = super().dataclass_schema(schema), schema["cls"]
        record["additionalProperties"] = False
        keys = record["properties"]
        if kind is Policy:
            del keys["added"]
            for name, settings in added_settings().items():
                keys[name] = self.generate_inner(TypeAdapter(settings).core_schema)
        for name in keys.keys() - record.get("required", ()):
            default = {"default": keys[name].pop("default")} if "default" in keys[name] else {}
            options = keys[name].get("anyOf", [keys[name]])
            if {"type": "null"} not in options:  # a key with nothing after it is as if absent
                options = [*options, {"type": "null"}]
            keys[name] = {"anyOf": options, **default}
        if kind is Spec:
            record["required"].remove("name")
            record["if"], record["else"] = {"required": ["benchmarks"]}, {"required": ["name"]}
        if kind is Data:
            return {"anyOf": [record, {"type": "string", "description": "A folder of splits."}]}
        return {"anyOf": [record, keys[fields(kind)[0].name]]} if kind in SHORT_FORMS else record

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = TypeAdapter(Spec).json_schema(schema_generator=_WithShortForms)
    heading = {"$schema": _WithShortForms.schema_dialect, "title": "splitgate.yaml"}
    return json.dumps(heading | schema | heading, indent=2)


@dataclass(frozen=True)
class SpecChange:
    key: str  # such as policy.near.threshold
    before: Any
    after: Any


def spec_changes(old: StoredSpec, new: StoredSpec) -> tuple[SpecChange, ...]:
    return tuple(_changes(_completed(old), _completed(new)))


def _completed(spec: StoredSpec) -> dict[str, object]:
    """The spec with today's defaults, so that a key added in an upgrade is no change."""
    whole = as_json(adapter(Spec).validate_python(spec))
    return {k: value for k, value in whole.items() if k not in ("store", "engine", "shrinkage")}


def _changes(old: Any, new: Any, key: str = "") -> Iterator[SpecChange]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield SpecChange(key, old, new)
