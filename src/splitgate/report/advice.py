"""What to do about a blocked run, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from splitgate.checks.protocol import Check
from splitgate.checks.registry import advice_on, kind_named


@dataclass(frozen=True)
class Advice:
    text: str
    choices: dict[str, str] = field(default_factory=dict)


def overlap_advice(checks: Iterable[Check], repair: str) -> Advice | None:
    """What to do about the blocking checks, or None where the run's own problem says it."""
    blocking = [c for c in checks if c.rows and c.action == "block" and not c.detail]
    if advice := advice_on(blocking):
        return Advice(advice)
    if not blocking or repair != "none":
        return None
    own = [kind_named(check.kind).repairs for check in blocking]
    if own[0] and all(own):
        return Advice("To repair the overlap, set policy.repair in the spec to:", dict(own[0]))
    return Advice(
        "To repair the overlap, set policy.repair in the spec to one of:",
        {
            "drop-from-train": "keep test intact, and set aside the train and holdout rows "
            "that match",
            "resplit": "split everything anew; needs a labelled test, and scores will not be "
            "comparable with earlier ones",
        },
    )
