"""--show-text: read the keys of matched rows again, since no result holds cell text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from splitgate.cli.summaries import Place, Texts
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.inputs.columns import expecting
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.media import describe_file
from splitgate.inputs.paths import is_path
from splitgate.inputs.read import Source, open_inputs
from splitgate.inputs.ready_made import audit_sources

if TYPE_CHECKING:
    from splitgate import AuditResult, ReleaseResult
    from splitgate.spec import Spec


def audit_texts(
    result: AuditResult,
    train: str,
    test: str | None,
    holdout: str | None,
    flags: Mapping[str, Any],
    engine: EngineSettings,
) -> Texts:
    places = [
        place
        for m in (*result.matches, *result.reported)
        for place in ((m.split, m.test), (m.earlier_split, m.train))
    ]
    reading = ("encoding", "delimiter", "header", "quoting", "format", "path_columns", "media_root")
    options = ReadOptions(**{name: flags[name] for name in reading})
    key = result.policy["key"]
    roles = {role: flags[role] for role in ("key", "id", "label", "group", "time")}
    roles["key"] = flags["key"] or [*filter(is_path, key)]
    options = expecting(options, **roles)
    options = replace(options, test_key=tuple(result.policy.get("test_key", ())))
    sources = audit_sources(train, test, holdout)[0]
    return _read(places, sources, key, options, Path(), engine)


def release_texts(result: ReleaseResult, spec: Spec, base: Path, engine: EngineSettings) -> Texts:
    places = [
        (split, row)
        for m in (*result.matches, *result.reported)
        for split, row in ((m.split, m.row), (m.earlier_split, m.earlier_row))
        if row is not None and split in spec.data.locations
    ]
    options = spec.data.options_for(spec.columns)
    return _read(places, spec.data.locations, spec.columns.key, options, base, engine)


def _read(
    places: Sequence[tuple[str, int]],
    locations: Mapping[str, Source],
    key: Sequence[str],
    options: ReadOptions,
    base: Path,
    engine: EngineSettings,
) -> Texts:
    if not places:
        return {}
    texts: dict[Place, str] = {}
    with start_engine(replace(engine, dask=None)):  # the rows are wanted here
        # All of them, since one input can settle how another's columns are named.
        tables = {
            f.name: f.table for f in open_inputs(locations, options, base, streamed=locations)
        }
        for split, wanted in groupby(sorted(set(places)), key=lambda place: place[0]):
            rows = [row for _, row in wanted]
            cells = tables[split].select(key).take(np.array(rows)).to_pylist()
            for row, record in zip(rows, cells, strict=True):
                texts[split, row] = ", ".join(repr(describe_file(c)) for c in record.values())
    return texts
