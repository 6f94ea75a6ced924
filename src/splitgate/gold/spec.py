"""The keys of a gold spec, their defaults, and the rules between them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from splitgate.documents import load_document
from splitgate.errors import InputError, require_count
from splitgate.gold.accounts import LEVELS, Level
from splitgate.gold.languages import Language, fold
from splitgate.gold.parts import checked_weights
from splitgate.gold.scorer import Pair, Scorer
from splitgate.gold.values import read
from splitgate.policy import DEFAULT_STEPS, Policy
from splitgate.spec import Notify, validated

STORE = "gold-runs"
_MOST_AT_ONCE = 256


def _require_at_least(least: float, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not least <= value < math.inf:
            raise InputError(f"{name}: {value} is not a number of {least} or more")


@dataclass(frozen=True)
class Price:
    """The price of a million tokens."""

    input: float
    output: float

    def __post_init__(self) -> None:
        _require_at_least(0, input=self.input, output=self.output)

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 10**6


@dataclass(frozen=True)
class ModelSpec:
    """The model to ask. With no endpoint, command or folder, it is the baseline."""

    endpoint: str | None = None
    command: tuple[str, ...] = ()
    folder: str | None = None
    name: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    key_env: str = "OPENAI_API_KEY"
    timeout: float = 300
    retries: int = 3
    price: Price | None = None
    max_cost: float | None = None
    concurrency: int = 1
    check_prompt_tokens: bool = True

    def __post_init__(self) -> None:
        if sum(map(bool, (self.endpoint, self.command, self.folder))) > 1:
            raise InputError("give only one of `endpoint`, `command` and `folder`")
        _require_at_least(0, retries=self.retries, max_cost=self.max_cost)
        _require_at_least(0.001, timeout=self.timeout)
        require_count("concurrency", self.concurrency, most=_MOST_AT_ONCE)
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_env):
            raise InputError("key_env: give the name of a variable, in capitals, and not the key")
        try:
            parameters = json.dumps(self.parameters, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError("parameters: expected only values that JSON can hold") from None
        if re.search(r'(?i)(api[-_]?key|authorization|password|secret)":', parameters):
            raise InputError("parameters: they are logged, so keep a key in the environment")
        if self.endpoint:
            self._check_endpoint(self.endpoint)
        elif self.price or self.max_cost is not None:
            raise InputError("only an endpoint reports its tokens, so only it can have a price")

    def _check_endpoint(self, endpoint: str) -> None:
        if not re.match(r"https?://[^/]", endpoint) or re.search("[@?]", endpoint):
            raise InputError("endpoint: expected an http(s) address, with no password or query")
        try:
            _ = urlsplit(endpoint).port
        except ValueError:
            raise InputError("endpoint: its host or port is not valid") from None
        if not self.name:
            raise InputError("name: an endpoint needs the name of a model")
        if taken := {"model", "messages", "stream", "n"} & self.parameters.keys():
            raise InputError(f"parameters: splitgate sets `{min(taken)}` itself")
        if self.max_cost is not None and not (self.price and self.most_output_tokens):
            raise InputError(
                "max_cost: to know the most that a call can cost, give `price`, and `max_tokens` "
                "or `max_completion_tokens` under `parameters`"
            )

    @property
    def kind(self) -> str:
        return next((k for k in ("endpoint", "command", "folder") if getattr(self, k)), "baseline")

    @property
    def most_output_tokens(self) -> int:
        limits = (self.parameters.get(key) for key in ("max_tokens", "max_completion_tokens"))
        return max((limit for limit in limits if type(limit) is int and limit > 0), default=0)


@dataclass(frozen=True)
class InstructionRules:
    leave_empty: bool = True
    keep_original: bool = True
    split_steps: bool = True


@dataclass(frozen=True)
class GoldSpec:
    name: str
    model: ModelSpec
    cards: str | None = None  # None: the shipped cards
    records: str | None = None
    schema: str | None = None
    normalize: tuple[str, ...] = DEFAULT_STEPS
    examples: str | None = None  # None: other cards of the set, and then shipped ones
    language: Language | None = None  # None: that of the cards
    levels: tuple[Level, ...] = LEVELS
    seeds: tuple[int, ...] = (0,)
    repeats: int = 1
    instruction: str | None = None
    system_prompt: str | None = None
    rules: InstructionRules = InstructionRules()
    weights: dict[str, float] = field(default_factory=dict)
    min_score: float | None = None
    max_invented: int | None = None
    store: str = STORE
    notify: Notify | None = None
    aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    scorer_model: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise InputError("name: it names a folder, so use only letters, digits, '_', '-', '.'")
        if not self.seeds or len(set(self.seeds)) < len(self.seeds):
            raise InputError("seeds: list at least one, and each only once")
        for seed in self.seeds:
            require_count("seeds", seed, 0)
        require_count("repeats", self.repeats)
        _require_at_least(0, max_invented=self.max_invented)
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"min_score: {self.min_score} is not between 0 and 1")
        _check_aliases(self.aliases)
        object.__setattr__(self, "levels", tuple(level for level in LEVELS if level in self.levels))
        object.__setattr__(self, "normalize", Policy(normalize=self.normalize).normalize)
        if self.records:
            self._check_records()
        elif self.schema or self.normalize != DEFAULT_STEPS:
            raise InputError("records: `schema` and `normalize` are for records; name their file")
        else:
            object.__setattr__(self, "weights", checked_weights(self.weights))

    def _check_records(self) -> None:
        if self.cards:
            raise InputError("give only one of `cards` and `records`")
        if self.scorer_model:
            raise InputError("scorer_model: is for cards; for records, list `aliases`")
        if not self.levels:
            raise InputError("levels: list at least one; `clean` is the records' own text")

    def scorer(self, settled: Mapping[Pair, bool] | None = None) -> Scorer:
        return Scorer.of(self.aliases, self.scorer_model, settled)


def _check_aliases(aliases: dict[str, tuple[str, ...]]) -> None:
    names = {fold(name): name for name in aliases}
    for name, others in aliases.items():
        if not all(map(read, (name, *others))):
            raise InputError(f"aliases: {name}: each name and alias needs a word or a number")
        for alias in others:
            if (taken := names.setdefault(fold(alias), name)) != name:
                raise InputError(f"aliases: {alias} is under both {taken} and {name}; keep one")


def load_gold_spec(path: Path) -> GoldSpec:
    document = load_document(path, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected the keys `name` and `model`")
    model = document.get("model")
    spec = validated(document | ({"model": {}} if model == "baseline" else {}), GoldSpec, path)
    if spec.model.kind == "baseline" and model != "baseline":
        raise InputError(
            f"{path}: model: give `endpoint`, `command` or `folder`, or say `baseline`"
        )
    if spec.scorer_model and (folder := path.parent / spec.scorer_model).is_dir():
        spec = replace(spec, scorer_model=str(folder.absolute()))  # `rescore` has only the run
    return replace(spec, notify=None)  # a plan records its spec, and this key may hold a secret


def spec_with_options(
    path: Path, seeds: Sequence[int] | None, fresh: int | None, repeats: int | None
) -> GoldSpec:
    """The spec, with what the command line says in place of its own keys."""
    spec = load_gold_spec(path)
    if fresh is not None:
        require_count("fresh", fresh)
        if seeds:
            raise InputError("fresh: it chooses the seeds, so leave out --seed")
    repeats = spec.repeats if repeats is None else repeats
    return replace(spec, seeds=tuple(seeds or spec.seeds), repeats=repeats)
