"""What every way of asking a model returns."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    served_by: str | None = None  # the model that an endpoint says it used
    cut_off: bool = False  # by the limit on tokens
