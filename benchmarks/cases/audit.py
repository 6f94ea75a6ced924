"""The exact overlap check: against its peers, at start-up, and on Dask."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.bench import PEERS, Bench
from benchmarks.cases.commands import audit_command
from benchmarks.process import Contender

_TRAIN_ROWS = 5_000_000
_CORPORA = {
    "mostly_ascii": ("90% ASCII rows", 4 * _TRAIN_ROWS),
    "rarely_ascii": ("1% ASCII rows", _TRAIN_ROWS),
    "cjk": ("CJK", _TRAIN_ROWS),
    "documents": ("5 KB documents", 100_000),
    "table": ("20-column table", _TRAIN_ROWS),
}
_HEADLINE = ("mostly_ascii", "rarely_ascii")


def audit(bench: Bench, corpora: Sequence[str]) -> None:
    report = bench.report
    for corpus in corpora:
        title, rows = _CORPORA[corpus]
        rows = bench.scaled(rows)
        report.heading(f"{title}, {rows:,} x {rows // 10:,}")
        data = bench.dataset(corpus, rows, rows // 10)
        key = [f"--key={column}" for column in data.truth["key"]]
        scripts = {"Polars, tuned": ["polars_audit.py"], "DuckDB, tuned": ["duckdb_audit.py"]}
        if corpus in _HEADLINE:
            scripts["Polars, plain"] = ["polars_audit.py", "--plain"]
        _, ours, *peers = bench.race(
            Contender("decoding only", [PEERS / "decode.py", *data.pair]),
            audit_command("splitgate", *data.pair, *key),
            # The first two have brought the files into memory, and these compile nothing.
            *(
                Contender(name, [PEERS / script, *data.pair, *flags], warm_up=False)
                for name, (script, *flags) in scripts.items()
            ),
        )
        planted = data.truth["pairs"]
        report.equal(f"Matches and the {len(planted):,} planted", planted, ours, *peers)
        peer = min(peers, key=lambda timing: timing.seconds)
        speed = f"Speed against {peer.name}", peer.seconds / ours.seconds
        if corpus in _HEADLINE:
            report.target(*speed, "at least", 2.5)
            if rows <= _TRAIN_ROWS:
                report.target("Peak memory", ours.megabytes, "under", 700, " MB")
            report.line(
                f"- Speed against {peers[-1].name}: {peers[-1].seconds / ours.seconds:.2f}x"
            )
        else:
            report.target(*speed, "over", 1)


def text_files(bench: Bench) -> None:
    report, rows = bench.report, bench.scaled(_TRAIN_ROWS)
    for suffix, title in ((".csv", "CSV"), (".jsonl", "JSON Lines")):
        report.heading(f"{title}, {rows:,} x {rows // 10:,}")
        data = bench.dataset("text_files", rows, rows // 10)
        given = [*(file.with_suffix(suffix) for file in data.pair), "--key=text"]
        ours, polars = bench.race(
            audit_command("splitgate", *given),
            Contender(
                "Polars, plain", [PEERS / "polars_audit.py", *given, "--plain"], warm_up=False
            ),
        )
        report.equal("Matches and those planted", data.truth["pairs"], ours, polars)
        report.target("Speed against plain Polars", polars.seconds / ours.seconds, "at least", 2.5)
        report.target("Peak memory", ours.megabytes, "under", 700, " MB")


def wide(bench: Bench) -> None:
    """splitgate also settles each column's type and precision, and looks for the label in it."""
    report, timings = bench.report, []
    for columns in (bench.scaled(2000) // 10, bench.scaled(2000)):
        report.heading(f"1,000 x 100 rows of {columns:,} columns and a label")
        data = bench.dataset("wide", 1000, 100, columns)
        files = [file.with_suffix(".csv") for file in data.pair]
        key = [f"--key={name}" for name in data.truth["key"] if name != "label"]
        ours, polars = bench.race(
            audit_command("splitgate", *files, "--label", "label"),
            Contender("Polars, the join alone", [PEERS / "polars_audit.py", *files, *key]),
        )
        report.equal("Matches and those planted", data.truth["pairs"], ours, polars)
        timings.append(ours.seconds)
    report.target("Time", timings[1], "at most", 5, " s")
    report.target("Growth of the time", timings[1] / timings[0], "at most", 10)


def startup(bench: Bench) -> None:
    data = bench.dataset("small_files", 200, 100)
    audits = [
        audit_command(
            f"audit of {kind}", data.folder / f"train.{kind}", data.folder / f"test.{kind}"
        )
        for kind in ("json", "csv")
    ]
    importing = Contender("import pyarrow.parquet", ["-c", "import pyarrow.parquet"])
    # Runs this short are noisy and cheap.
    floor, *ours = bench.race(importing, *audits, repeat=3 * bench.repeat)
    bench.report.equal("Matches and those planted", data.truth["pairs"], *ours)
    for timing in ours:
        ratio = timing.seconds / floor.seconds
        bench.report.target(f"Time of the {timing.name} against the import", ratio, "at most", 4)


def dask(bench: Bench) -> None:
    rows = bench.scaled(_TRAIN_ROWS)
    bench.report.heading(f"90% ASCII rows on Dask, {rows:,} x {rows // 10:,}")
    data = bench.dataset("mostly_ascii", rows, rows // 10)
    audits = (
        audit_command("one process", *data.pair),
        audit_command("--dask local", *data.pair, "--dask", "local"),
    )
    local, cluster = bench.race(*(replace(each, answer=_digest) for each in audits))
    bench.report.equal("The whole JSON and the local run's", local.answers[0], local, cluster)
    bench.report.line(f"- Time against one process: {cluster.seconds / local.seconds:.2f}x")
    bench.report.line("- Peak memory is that of the largest process, not of the cluster.")


def _digest(result: object) -> str:
    if not isinstance(result, dict):
        raise TypeError("the audit printed no result")
    return hashlib.sha256(json.dumps(result, sort_keys=True).encode()).hexdigest()
