"""Stage 1: read and hash the inputs, and see what the store holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from splitgate.adapters import adapter
from splitgate.checks.contamination import BENCHMARK
from splitgate.checks.registry import located
from splitgate.corpus.formats import benchmark_files
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, changed_during_run
from splitgate.inputs.files import (
    FoundFile,
    find_files,
    hash_found,
)
from splitgate.inputs.input import InputFile
from splitgate.inputs.media_tables import LISTED
from splitgate.pipeline.afresh import with_forecast
from splitgate.pipeline.benchmarks import index_benchmarks, read_spec_benchmarks
from splitgate.pipeline.erasure import after_erasures
from splitgate.pipeline.lineage import LineageError, follow_latest
from splitgate.pipeline.own_code import code_inputs, object_notes, require_importable
from splitgate.pipeline.predictions import read_predictions
from splitgate.pipeline.prepare import RELEASE, Request, prepare
from splitgate.pipeline.sample import read_sample
from splitgate.pipeline.set_aside import mark_rows
from splitgate.pipeline.state import Run
from splitgate.releases.counts import IngestCounts
from splitgate.releases.manifest import PREDICTIONS, checksum
from splitgate.results import as_json
from splitgate.scoring.metrics import METRICS
from splitgate.spec import Shrinkage, Spec
from splitgate.splitting.folds import require_no_fold_column
from splitgate.waiver_file import waivers_beside


def ingest(
    spec: Spec, base: Path, workdir: Path, *, new_lineage: bool = False, dry_run: bool = False
) -> Run:
    sources = code_inputs(spec, base)  # first, since it forgets edited modules
    require_importable(spec, base)
    for name in spec.prediction_files:  # a bad file should fail before any work
        read_predictions(spec, base, name)
    benchmarks = read_spec_benchmarks(spec.benchmarks, spec.data.locations.values(), base)
    spec.data.require_no_mixing(base)
    task = METRICS[spec.metric.built_in].task if spec.metric.built_in else spec.task
    columns, policy = spec.all_columns, located(spec.policy, base)
    options = spec.data.options_for(columns)
    request = Request(spec.data.locations, options, columns, policy, task, base, fits_models=True)
    request = replace(request, waivers=waivers_beside(base))
    prepared = prepare(replace(request, key_function=spec.columns.key_function), RELEASE)
    splits, labels, assumed = prepared.splits, prepared.labels, prepared.notes
    tags = spec.columns.label if prepared.comparison.tags else None
    spec.metric.require_fit(prepared.task, tags=tags)
    if spec.split.folds:
        require_no_fold_column(splits)
    if labels.doubts and (spec.data.holdout or "holdout" in spec.carved or spec.cross_validates):
        raise InputError(
            f"{labels.doubts[0]}; write each class as train does, or publish without scores: "
            "set `split: {holdout: 0}`, and give no holdout, folds, metric, candidates or sample"
        )
    if spec.resplits and spec.columns.label and not splits[-1].labelled:
        raise InputError(
            f"{spec.data.test}: has no labels in '{spec.columns.label}', and a resplit would move "
            "its rows into train; label it, or use `repair: drop-from-train`"
        )

    files = {found.name: found.files for found in prepared.inputs}
    for name, places in _side_files(spec).items():
        files[name] = _hash_files(places, base)
    files |= {BENCHMARK + name: benchmark.files for name, benchmark in benchmarks.items()}
    files |= {key: own for key, own in sources.items() if own}
    if (function := prepared.canonicalizer) and function.files:
        files["key_function"] = function.files
    read_sample(spec, base)  # a bad sample should fail now, not after the models are fitted
    hashes = {name: [file.sha256 for file in group] for name, group in files.items()}
    if request.waivers:
        hashes["waivers"] = sorted(checksum(as_json(waiver)) for waiver in request.waivers)
    # The store, the engine and the bounds change nothing in a release; values in folder names do.
    locations = spec.data.locations.values()
    paths = [file.partitions for place in locations for file in find_files(place, base)]
    # Without its defaults, so that a key added in an upgrade does not make a new version.
    essence = replace(spec.without_credentials(), store="", engine=EngineSettings())
    essence = replace(essence, shrinkage=Shrinkage())
    chosen = adapter(Spec).dump_python(essence, exclude_defaults=True)
    fingerprint = checksum(as_json({"spec": chosen, **hashes, "paths": paths}))

    settled = prepared.comparison, prepared.task, prepared.types
    run = Run(spec, base, workdir, files, fingerprint, *settled, dry_run=dry_run).keep(*splits)
    counts: IngestCounts = {
        "files": sum(map(len, files.values())),
        "rows": {rows.name: len(rows) for rows in splits},
        "blank_rows": sum(rows.blank_rows for rows in splits),
    }
    notes = [*assumed.reading, *assumed.task, *assumed.types, *assumed.blanks, *assumed.classes]
    run = mark_rows(run.counted("ingest", counts, [*notes, *object_notes(spec)], labels=labels))

    def placed(own: Run, *, new_lineage: bool) -> Run:
        followed = follow_latest(own, function, new_lineage=new_lineage)
        return followed if followed.release else index_benchmarks(followed, benchmarks)

    def follow(own: Run) -> Run:
        try:
            return placed(own, new_lineage=new_lineage)
        except LineageError as refusal:
            raise with_forecast(refusal, lambda: placed(own, new_lineage=True)) from None

    return after_erasures(run, follow)


def _side_files(spec: Spec) -> dict[str, list[str]]:
    places = {
        "sample": [spec.submission.sample] if spec.submission.sample else [],
        "expectations": [suite.path for suite in spec.expectations],
        **{PREDICTIONS + name: [place] for name, place in spec.prediction_files.items()},
    }
    return {name: listed for name, listed in places.items() if listed}


def _hash_files(
    places: list[str], base: Path, find: Callable[[str, Path], list[FoundFile]] = find_files
) -> tuple[InputFile, ...]:
    files = [file for place in places for file in find(place, base)]
    hashes = hash_found(files)
    return tuple(InputFile(file.shown, sha) for file, sha in zip(files, hashes, strict=True))


def require_same_inputs(run: Run) -> None:
    if path := changed_input(run):
        raise changed_during_run(path)


def changed_input(run: Run) -> str | None:
    """A file that was edited, added or removed since the inputs were read."""
    places = {name: [place] for name, place in run.spec.data.locations.items()}
    benchmarks = {BENCHMARK + name: [entry.path] for name, entry in run.spec.benchmarks.items()}
    for name, listed in (places | benchmarks | _side_files(run.spec)).items():
        find = benchmark_files if name in benchmarks else find_files
        try:
            now = {(file.path, file.sha256) for file in _hash_files(listed, run.base, find)}
        except InputError:
            now = set()
        # The files that a table lists are checked each time that they are read.
        own = (file for file in run.inputs[name] if file.read_as.get("format") != LISTED)
        if different := now ^ {(file.path, file.sha256) for file in own}:
            return min(different)[0]
    return None
