"""Read the sample submission that a spec names."""

from __future__ import annotations

from pathlib import Path

from splitgate.competition._submission import Sample, sample_from
from splitgate.spec._model import Spec
from splitgate.tables._input import ReadOptions
from splitgate.tables._read import read_input


def read_sample(spec: Spec, base: Path) -> Sample | None:
    if not spec.submission.sample:
        return None
    found = read_input("sample", spec.submission.sample, ReadOptions(spec.data.encoding), base)
    return sample_from(found, spec.columns.id, spec.columns.label)
