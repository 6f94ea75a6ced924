"""The whole flow, against a running Prefect server: growth, a memory limit and fixed cost."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import PEERS, Bench
from benchmarks.cases.commands import audit_command, published, release_command
from benchmarks.process import Contender
from benchmarks.server import prefect_server

_LIMIT = ("--memory-limit", "2GB")
_BANKING77_ROWS = 10_003 + 3_080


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
    both = bench.dataset("customers", rows).folder / "*" / "*.parquet"
    with prefect_server(bench.data) as server, TemporaryDirectory(dir=bench.data) as store:
        first = _pool_spec(bench, rows) | {"store": store}
        second = first | {"data": {"pool": str(both)}}
        for version, spec, size in ((1, first, rows), (2, second, rows + rows // 100)):
            bench.report.heading(f"Release {version}, of {size:,} rows, in 2 GB")
            release = release_command("splitgate release", spec, server, *_LIMIT)
            _within_limit(bench, release, "Rows published and the pool's", published(size))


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


def _within_limit(bench: Bench, command: Contender, what: str, expected: object) -> None:
    (ours,) = bench.race(replace(command, warm_up=False, watch_scratch=True), repeat=1)
    bench.report.equal(what, expected, ours)
    bench.report.target("Peak memory", ours.megabytes, "under", 2000, " MB")
    bench.report.line(f"- Peak scratch disk: {(ours.runs[0].scratch_bytes or 0) / 1e9:.2f} GB")
