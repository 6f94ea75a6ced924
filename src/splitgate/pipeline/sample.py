"""The form of a release's submission: the spec's sample, or one made from the test ids."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from splitgate.competition.form import Sample, sample_from
from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.scoring.fitting import Trial
from splitgate.scoring.metrics import METRICS
from splitgate.spec import Spec


def read_sample(spec: Spec, base: Path) -> Sample | None:
    if not spec.submission.sample:
        return None
    found = read_input("sample", spec.submission.sample, ReadOptions(spec.data.encoding), base)
    width = len(found.table.columns)
    if width != 2 and not (spec.metric.name and METRICS[spec.metric.name].probabilities):
        raise InputError(
            f"{found.origin}: a sample needs two columns, an id and a prediction, "
            f"but this has {width}"
        )
    return sample_from(found, spec.columns.id, spec.columns.label)


def default_sample(spec: Spec, trial: Trial, taught: Sequence[str], ids: Column) -> Sample:
    predictions = (
        tuple(taught) if trial.probabilities and not METRICS[trial.metric].k else (trial.label,)
    )
    id_column = spec.columns.id or "id"
    while id_column in predictions:
        id_column = "row" if id_column == "id" else f"{id_column}_id"
    return Sample((id_column, *predictions), id_column, ids)
