"""The policy: what counts as a match, and what is done about one."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from numbers import Real
from typing import Any, Literal, get_args

from splitgate.errors import InputError, require_choice, require_count
from splitgate.results import INLINE, UNLESS_DEFAULT

Action = Literal["block", "report"]
Blank = Literal["warn", "error"]
MatchMode = Literal["all", "any", "unordered"]
Tokenizer = Literal["words", "characters"]

# The order in which steps apply. Mojibake can hold a soft hyphen, and an invisible character
# stops NFKC composing, so those two go first.
STEPS = (
    *("mojibake", "invisible", "nfkc", "casefold", "renormalize"),
    *("accents", "punctuation", "whitespace"),
)
DEFAULT_STEPS = ("mojibake", "invisible", "nfkc", "casefold", "renormalize", "whitespace")
ROW_ORDER = "row order"  # may be listed in `target.ignore`, like a column
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


def _require_share(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0.001 <= value <= 1:
        raise InputError(f"{name}: {value} is not a number from 0.001 to 1")


@dataclass(frozen=True)
class GroupCheck:
    action: Action = "block"


@dataclass(frozen=True)
class HistoryCheck:
    action: Action = "block"


@dataclass(frozen=True)
class IdCheck:
    action: Action = "report"


@dataclass(frozen=True)
class NearCheck:
    threshold: float
    action: Action = "block"
    tokenizer: Tokenizer = "words"
    ngram: int = 3  # characters in a token, for the `characters` tokenizer

    def __post_init__(self) -> None:
        _require_share("threshold", self.threshold)
        require_choice("tokenizer", self.tokenizer, get_args(Tokenizer))
        require_count("ngram", self.ngram)


@dataclass(frozen=True)
class ContainedCheck:
    tokens: int
    action: Action = "block"
    min_tokens: int = 4  # a shorter text turns up in any large corpus by chance

    def __post_init__(self) -> None:
        require_count("tokens", self.tokens)
        require_count("min_tokens", self.min_tokens)


@dataclass(frozen=True)
class TimeCheck:
    action: Action = "block"
    gap: str | float | None = None
    zone: str | None = None  # of the times that name none


@dataclass(frozen=True)
class TargetCheck:
    action: Action = "report"
    threshold: float = 0.95
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require_share("threshold", self.threshold)


@dataclass(frozen=True)
class SemanticCheck:
    threshold: float
    model: str = DEFAULT_MODEL
    action: Literal["report"] = "report"

    def __post_init__(self) -> None:
        _require_share("threshold", self.threshold)


@dataclass(frozen=True)
class SimilarCheck:
    threshold: float | Literal["off"] = 0.9
    action: Action = "block"

    def __post_init__(self) -> None:
        if self.threshold != "off" and not (
            isinstance(self.threshold, Real) and 0.5 <= self.threshold <= 1
        ):
            raise InputError(
                f"similar: {self.threshold} is neither 'off' nor a number from 0.5 to 1"
            )


@dataclass(frozen=True)
class Policy:
    # Every manifest lists these fields, so a new check gets none: its settings go in `added`.
    normalize: tuple[str, ...] = DEFAULT_STEPS
    blank: Blank = "warn"
    near: NearCheck | None = None
    contained: ContainedCheck | None = None
    group: GroupCheck = GroupCheck()
    id: IdCheck = IdCheck()
    time: TimeCheck = TimeCheck()
    target: TargetCheck = TargetCheck()
    semantic: SemanticCheck | None = None
    duplicates: Literal["keep", "collapse"] = "keep"
    repair: Literal["none", "drop-from-train", "resplit"] = "none"
    max_set_aside: float = 0.25
    history: HistoryCheck = HistoryCheck()
    match: MatchMode = field(default="all", metadata={UNLESS_DEFAULT: True})
    # As JSON, by the check's name. In a spec and in a manifest they stand beside the other keys.
    added: dict[str, dict[str, Any]] = field(
        default_factory=dict, hash=False, metadata={INLINE: True}
    )

    def __post_init__(self) -> None:
        for step in self.normalize:
            require_choice("normalize", step, (*STEPS, "none"))
        require_choice("blank", self.blank, get_args(Blank))
        require_choice("match", self.match, get_args(MatchMode))
        if not 0 <= self.max_set_aside <= 1:
            raise InputError(f"max_set_aside: {self.max_set_aside} is not between 0 and 1")
        object.__setattr__(self, "normalize", tuple(s for s in STEPS if s in self.normalize))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        inner = handler(source)
        flat = core_schema.wrap_serializer_function_ser_schema(_spread_added, schema=inner)
        return core_schema.no_info_before_validator_function(
            _gather_added, inner, serialization=flat
        )


POLICY_KEYS = tuple(key.name for key in fields(Policy) if key.name != "added")


def _gather_added(policy: Any) -> Any:
    if not isinstance(policy, dict):
        return policy
    added = {name: value for name, value in policy.items() if name not in POLICY_KEYS}
    return {name: policy[name] for name in POLICY_KEYS if name in policy} | {"added": added}


def _spread_added(policy: Policy, dump: Any) -> Any:
    keys = dump(policy)
    added = keys.pop("added", {})
    if policy.match == "all":
        keys.pop("match", None)
    return keys | added


def blocking_policy(
    normalize: tuple[str, ...],
    blank: Blank = "warn",
    near: float | None = None,
    tokenizer: Tokenizer = "words",
    contained: int | None = None,
    gap: str | float | None = None,
    timezone: str | None = None,
    match: MatchMode = "all",
    similar: float | Literal["off"] | None = None,
) -> Policy:
    """The policy of a command's flags."""
    if near is None and tokenizer != "words":
        raise InputError("tokenizer: it applies to near duplicates, so set `near` too")
    return Policy(
        normalize,
        blank,
        near=None if near is None else NearCheck(near, tokenizer=tokenizer),
        contained=None if contained is None else ContainedCheck(contained),
        time=TimeCheck(gap=gap, zone=timezone),
        match=match,
        added={} if similar is None else {"similar": asdict(SimilarCheck(similar))},
    )
