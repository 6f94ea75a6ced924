"""The whole flow, against a running Prefect server: scoring, reruns, a limit and fixed cost."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import PEERS, Bench
from benchmarks.cases.commands import (
    audit_command,
    published,
    release_command,
    rerun_command,
    scores,
)
from benchmarks.process import Contender, Timing
from benchmarks.server import prefect_server

_LIMIT = ("--memory-limit", "2GB")
_BANKING77_ROWS = 10_003 + 3_080


def labelled(bench: Bench) -> None:
    rows = bench.scaled(300_000)
    bench.report.heading(f"A labelled, grouped release of {rows:,} rows")
    spec = _without(_pool_spec(bench, rows), "candidates")
    with prefect_server(bench.data) as server:
        release = replace(release_command("splitgate", spec, server), answer=scores, warm_up=False)
        ours, *old = bench.race(release, *_of_baseline(bench, release))
    for theirs in old:
        bench.report.equal("Rows and scores", theirs.answers[0], ours, theirs)
        bench.report.target("Speed", theirs.seconds / ours.seconds, "at least", 3)


def unchanged(bench: Bench) -> None:
    bench.report.heading(f"An unchanged release of {bench.scaled(1_000_000):,} rows")
    spec, small = (_pool_spec(bench, rows) for rows in (bench.scaled(1_000_000), 1000))
    inputs = bench.dataset("customers", bench.scaled(1_000_000)).folder / "pool"
    with prefect_server(bench.data) as server, TemporaryDirectory(dir=bench.data) as name:
        new, old, tiny = (Path(name, part) for part in ("new", "old", "tiny"))
        ours, bare, start_up, hashing, *baseline = bench.race(
            rerun_command("splitgate", new, spec, server),
            rerun_command("with --no-prefect", new, spec, {}, "--no-prefect"),
            rerun_command("the same, of 1,000 rows", tiny, small, {}, "--no-prefect"),
            Contender("hashing inputs and release", [PEERS / "hash_files.py", inputs, new]),
            *_of_baseline(bench, rerun_command("splitgate", old, spec, server)),
        )
    bench.report.equal("Statuses", "unchanged", ours, bare, start_up, *baseline)
    for theirs in baseline:
        bench.report.target("Speed", theirs.seconds / ours.seconds, "at least", 1.5)
    floor = start_up.seconds + hashing.seconds
    bench.report.target("Time against start-up and hashing", bare.seconds / floor, "at most", 1)


def growth(bench: Bench) -> None:
    rows = bench.scaled(1_000_000)
    bench.report.heading(f"A week's growth of {rows:,} rows, with no scoring")
    both = bench.dataset("customers", rows).folder / "*" / "*.parquet"
    with TemporaryDirectory(dir=bench.data) as store:
        spec = _without(_pool_spec(bench, rows), "candidates", "scoring")
        spec |= {"store": store, "split": {"holdout": 0}}
        grown = spec | {"data": {"pool": str(both)}}
        releases = (
            replace(release_command(name, own, {}, "--no-prefect"), warm_up=False)
            for name, own in (("the first release", spec), ("with 1% more rows", grown))
        )
        first, second = bench.race(*releases, repeat=1)
    for size, timing in ((rows, first), (rows + rows // 100, second)):
        bench.report.equal("Rows published", published(size) | {"scored": False}, timing)
    bench.report.target("Speed against the first", first.seconds / second.seconds, "at least", 3)


def scaling(bench: Bench) -> None:
    small = bench.scaled(500_000)
    sizes = (small, 10 * small)
    specs = [_pool_spec(bench, rows) for rows in sizes]
    with prefect_server(bench.data) as server:
        short, long = (
            release_command(f"release, {rows:,} rows", spec, server)
            for rows, spec in zip(sizes, specs, strict=True)
        )
        few, many = bench.race(short, replace(long, warm_up=False))
    for rows, timing in zip(sizes, (few, many), strict=True):
        bench.report.equal(f"Rows published and the pool's {rows:,}", published(rows), timing)
    bench.report.target("Growth of the time", many.seconds / few.seconds, "at most", 12)


def limit(bench: Bench) -> None:
    rows = bench.scaled(50_000_000)
    train, test = rows - rows // 10, rows // 10
    bench.report.heading(f"An audit of {train:,} x {test:,} rows in 2 GB")
    data = bench.dataset("sharded", train, test)
    audit = audit_command("splitgate audit", data.folder / "train", data.folder / "test", *_LIMIT)
    _within_limit(bench, audit, "Matches and those planted", data.truth["pairs"])


def lineage(bench: Bench) -> None:
    rows = bench.scaled(50_000_000)
    data = bench.dataset("customers", rows)
    both = data.folder / "*" / "*.parquet"
    with prefect_server(bench.data) as server, TemporaryDirectory(dir=bench.data) as store:
        first = _pool_spec(bench, rows) | {"store": store}
        second = first | {"data": {"pool": str(both)}}
        for version, spec, size in ((1, first, rows), (2, second, rows + rows // 100)):
            bench.report.heading(f"Release {version}, of {size:,} rows, in 2 GB")
            release = release_command("splitgate release", spec, server, *_LIMIT)
            release = replace(release, store=Path(store))
            ours = _within_limit(bench, release, "Rows published and the pool's", published(size))
            scratch = (ours.runs[0].scratch_bytes or 0) / (data.truth["bytes"] * size / rows)
            bench.report.target("Scratch against the uncompressed inputs", scratch, "at most", 2)


def overhead(bench: Bench) -> None:
    public = os.environ.get("SPLITGATE_TEST_DATA", "")
    folder = Path(public, "banking77").resolve()
    if not public or not folder.is_dir():
        bench.report.skip("set SPLITGATE_TEST_DATA to a folder that holds banking77/")
        return
    spec = {
        "name": "banking77",
        "data": {name: str(folder / f"{name}.csv") for name in ("train", "test")},
        "columns": {"key": ["text"], "label": "category"},
        "policy": {"repair": "drop-from-train"},
        "candidates": {"no_fitting": ["sklearn.dummy.DummyClassifier"]},
    }
    with prefect_server(bench.data) as server:
        floor, ours = bench.race(
            Contender("imports and an empty flow", [PEERS / "empty_flow.py"], variables=server),
            release_command("release of Banking77", spec, server),
        )
    bench.report.equal("Rows published and Banking77's", published(_BANKING77_ROWS), ours)
    bench.report.target("Time against the empty flow", ours.seconds / floor.seconds, "at most", 1.5)


def _pool_spec(bench: Bench, rows: int) -> dict[str, object]:
    return {
        "name": "pool",
        "data": {"pool": str(bench.dataset("customers", rows).folder / "pool")},
        "columns": {"id": "id", "key": ["text"], "label": "label", "group": ["customer"]},
        "scoring": {"max_rows": 100_000},
        "candidates": {
            "hashed_words": [
                {"sklearn.feature_extraction.text.HashingVectorizer": {"n_features": 2**18}},
                {"sklearn.linear_model.SGDClassifier": {"max_iter": 5, "tol": None}},
            ]
        },
    }


def _without(spec: dict[str, object], *keys: str) -> dict[str, object]:
    return {key: value for key, value in spec.items() if key not in keys}


def _of_baseline(bench: Bench, command: Contender) -> list[Contender]:
    if python := os.environ.get("BASELINE_PYTHON"):
        return [replace(command, name="splitgate at 58e4abf", python=python)]
    bench.report.skip("set BASELINE_PYTHON to a Python that has splitgate at commit 58e4abf")
    return []


def _within_limit(bench: Bench, command: Contender, what: str, expected: object) -> Timing:
    (ours,) = bench.race(replace(command, warm_up=False, watch_scratch=True), repeat=1)
    bench.report.equal(what, expected, ours)
    bench.report.target("Peak memory", ours.megabytes, "under", 2000, " MB")
    bench.report.line(f"- Peak scratch disk: {(ours.runs[0].scratch_bytes or 0) / 1e9:.2f} GB")
    return ours
