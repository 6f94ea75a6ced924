"""The records of a scored candidate."""

from __future__ import annotations

from dataclasses import dataclass

from splitgate.scoring._metrics import ClassScore

BASELINE = "constant baseline"


@dataclass(frozen=True)
class Lead:
    """How much better the leader is than this candidate, on the same bootstrap draws."""

    by: float
    interval: tuple[float, float] | None
    within_noise: bool


@dataclass(frozen=True)
class CandidateScore:
    name: str
    score: float | None  # None if it failed, and then `error` says why
    baseline: bool = False
    points: float | None = None
    interval: tuple[float, float] | None = None
    lead: Lead | None = None
    classes: tuple[ClassScore, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None
