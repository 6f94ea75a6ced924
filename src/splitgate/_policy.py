"""The policy: what counts as a match, and what is done about one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from splitgate._errors import InputError, suggest

Action = Literal["block", "report"]
# The order in which steps apply. Invisible characters go first because they stop NFKC composing.
STEPS = ("invisible", "nfkc", "casefold", "accents", "punctuation", "whitespace")
DEFAULT_STEPS = ("nfkc", "casefold", "whitespace")
Blank = Literal["warn", "error"]


@dataclass(frozen=True)
class GroupCheck:
    action: Action = "block"


@dataclass(frozen=True)
class Policy:
    normalize: tuple[str, ...] = DEFAULT_STEPS
    blank: Blank = "warn"
    group: GroupCheck = GroupCheck()
    duplicates: Literal["keep", "collapse"] = "keep"
    repair: Literal["none", "drop-from-train", "resplit"] = "none"
    max_set_aside: float = 0.25

    def __post_init__(self) -> None:
        for step in self.normalize:
            if step not in (*STEPS, "none"):
                raise InputError(f"normalize: '{step}' is not a step; {suggest(step, STEPS)}")
        if self.blank not in get_args(Blank):
            raise InputError(f"blank: '{self.blank}' is neither 'warn' nor 'error'")
        if not 0 <= self.max_set_aside <= 1:
            raise InputError(f"max_set_aside: {self.max_set_aside} is not between 0 and 1")
        object.__setattr__(self, "normalize", tuple(s for s in STEPS if s in self.normalize))
