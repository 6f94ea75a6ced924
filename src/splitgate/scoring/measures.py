"""A metric as a spec names it: one of splitgate's, or the user's function."""

from __future__ import annotations

from dataclasses import dataclass, field

from splitgate.errors import InputError
from splitgate.inputs.objects import is_reference, name_in
from splitgate.results import UNLESS_DEFAULT
from splitgate.scoring.metrics import METRICS, require_metric

# Scores are recorded under the metric's name, beside counts with these names.
_COUNTS = {"candidates", "failed", "folds", "chosen", "verdict"}
_COUNTS |= {f"{split}_{unit}" for split in ("train", "holdout") for unit in ("rows", "groups")}


@dataclass(frozen=True)
class Measure:
    name: str | None = None
    function: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    higher_is_better: bool | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    probabilities: bool = field(default=False, metadata={UNLESS_DEFAULT: True})

    def __post_init__(self) -> None:
        if is_reference(self.name) and not self.function:  # a function in place of a name
            object.__setattr__(self, "function", self.name)
            object.__setattr__(self, "name", None)
        if self.function:
            if self.name and _is_taken(self.name):
                raise InputError(f"name: '{self.name}' is taken; call your function something else")
        elif self.probabilities or self.higher_is_better is not None:
            raise InputError("`higher_is_better` and `probabilities` describe a `function`")
        elif self.name is not None:
            if ":" in self.name and self.name.partition(":")[0] not in METRICS:
                raise InputError(f"name: '{self.name}' is not a metric; is it your `function`?")
            require_metric(self.name)

    @property
    def called(self) -> str | None:
        """A function goes by its own name, unless that could pass for one of splitgate's."""
        if self.name or not self.function:
            return self.name
        name = name_in(str(self.function))
        return f"own_{name}" if _is_taken(name) else name

    @property
    def built_in(self) -> str | None:
        """A metric that asks the same of a model. None if the task's default does."""
        return ("log_loss" if self.probabilities else None) if self.function else self.name

    @property
    def needs_probabilities(self) -> bool:
        return bool(self.built_in and METRICS[self.built_in].probabilities)


def _is_taken(name: str) -> bool:
    return name in _COUNTS or name.partition(":")[0] in METRICS or name.startswith("map@")
