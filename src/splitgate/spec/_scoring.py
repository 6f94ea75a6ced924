"""The spec's `metric`, `scoring` and `submission`."""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitgate._errors import InputError, suggest
from splitgate.scoring._metrics import METRICS, Points
from splitgate.scoring._scores import MAX_ROWS, check_max_rows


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
