"""--show-text: read the keys of matched rows again, since no result holds cell text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from splitgate.cli._summaries import Texts
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.tables._input import ReadOptions
from splitgate.tables._read import read_input

if TYPE_CHECKING:
    from splitgate import AuditResult, ReleaseResult
    from splitgate.spec._model import Spec


def audit_texts(result: AuditResult, train: str, test: str, flags: Mapping[str, Any]) -> Texts:
    places = [
        place
        for m in (*result.matches, *result.reported)
        for place in (("test", m.test), ("train", m.train))
    ]
    options = ReadOptions(flags["encoding"], flags["delimiter"], flags["header"])
    return _read(places, {"train": train, "test": test}, result.policy["key"], options, Path())


def release_texts(result: ReleaseResult, spec: Spec, base: Path) -> Texts:
    places = [
        place
        for m in (*result.matches, *result.reported)
        for place in ((m.split, m.row), (m.earlier_split, m.earlier_row))
    ]
    return _read(places, spec.data.locations, spec.columns.key, spec.data.options, base)


def _read(
    places: Iterable[tuple[str, int]],
    locations: Mapping[str, str],
    key: Sequence[str],
    options: ReadOptions,
    base: Path,
) -> Texts:
    texts = {}
    with start_engine(EngineSettings()):
        for split, wanted in groupby(sorted(set(places)), key=lambda place: place[0]):
            rows = [row for _, row in wanted]
            table = read_input(split, locations[split], options, base, key, streamed=True).table
            cells = table.select(key).take(np.array(rows)).to_pylist()
            for row, record in zip(rows, cells, strict=True):
                texts[split, row] = ", ".join(map(repr, record.values()))
    return texts
