"""The form of a release's submission: the spec's sample, or one made from the test ids."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from splitgate.competition.form import Sample, Target, sample_from
from splitgate.competition.rules import tag_target, target_of
from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.keys.tags import as_word
from splitgate.scoring.metrics import METRICS
from splitgate.spec import Spec

if TYPE_CHECKING:
    from splitgate.scoring.fitting import Trial


def read_sample(spec: Spec, base: Path) -> Sample | None:
    if not spec.submission.sample:
        return None
    found = read_input("sample", spec.submission.sample, ReadOptions(spec.data.encoding), base)
    width = len(found.table.columns)
    if width != 2 and not spec.metric.needs_probabilities:
        raise InputError(
            f"{found.origin}: a sample needs two columns, an id and a prediction, "
            f"but this has {width}"
        )
    return sample_from(found, spec.columns.id, spec.columns.label)


def as_submitted(trial: Trial, classes: Sequence[str]) -> list[str]:
    return list(map(as_word, classes) if trial.tagged else classes)


def target_in(sample: Sample, trial: Trial, classes: Sequence[str]) -> Target:
    make = tag_target if trial.tagged else target_of
    return make(trial.metric, sample.predictions, as_submitted(trial, classes), sample.origin)


def default_sample(spec: Spec, trial: Trial, taught: Sequence[str], ids: Column) -> Sample:
    per_class = trial.probabilities and not METRICS[trial.metric].k
    predictions = [*dict.fromkeys(as_submitted(trial, taught))] if per_class else [trial.label]
    id_column = spec.columns.id or "id"
    while id_column in predictions:
        id_column = "row" if id_column == "id" else f"{id_column}_id"
    return Sample((id_column, *predictions), id_column, ids)
