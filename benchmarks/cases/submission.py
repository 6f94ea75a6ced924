"""Checking a large submission against pandas, and redrawing a leaderboard's public rows."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.bench import PEERS, Bench
from benchmarks.process import Contender, run

_CLI = ("-m", "splitgate")
_CLASSES = ("billing", "delivery", "refund", "account", "other")
_STRIDE = 15_485_863  # a prime, so its multiples visit every row in a scattered order
_FAULTS = ("duplicate_ids", "unknown_ids", "empty_cells", "invalid_classes")


def submission(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir=bench.data) as folder:
        _check(bench, Path(folder))
        _shakeup(bench, Path(folder))


def _write(path: Path, header: str, lines: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.write(f"{header}\n")
        file.writelines(f"{line}\n" for line in lines)
    return path


def _id(row: int) -> str:
    return f"T-{row * 2_654_435_761 % 2**32:010}"


def _faulty(row: int) -> str:
    """The first four rows have a fault each."""
    name = {0: _id(9), 1: "stranger"}.get(row) or _id(row)
    return f"{name},{ {2: '', 3: 'Billing'}.get(row, _CLASSES[row % 5]) }"


def _counts(result: Any) -> dict[str, int]:
    return {problem["code"]: problem["count"] for problem in result["problems"]}


def _check(bench: Bench, folder: Path) -> None:
    report, rows, classes = bench.report, bench.scaled(1_000_000), ",".join(_CLASSES)
    sample = _write(folder / "sample.csv", "id,label", (f"{_id(r)},other" for r in range(rows)))
    files = {
        "valid, in the sample's order": ((f"{_id(r)},{_CLASSES[r % 5]}" for r in range(rows)), {}),
        "shuffled, with four faults": (
            (_faulty(r * _STRIDE % rows) for r in range(rows)),
            {**dict.fromkeys(_FAULTS, 1), "missing_ids": 2},
        ),
    }
    for title, (lines, expected) in files.items():
        report.heading(f"{rows:,} rows, {title}")
        file = _write(folder / "submission.csv", "id,label", lines)
        command = [*_CLI, "submission", "check", file, "--sample", sample, "--classes", classes]
        ours, theirs = bench.race(
            Contender("splitgate", [*command, "--json"], _counts, exits=(0, 1)),
            Contender("pandas and sets", [PEERS / "pandas_check.py", file, sample, classes]),
        )
        report.equal("Problems, and those planted", expected, ours, theirs)
        report.target("Speed against pandas", theirs.seconds / ours.seconds, "over", 1)


def _shakeup(bench: Bench, folder: Path) -> None:
    """The first submission is right most often, and by far more than noise."""
    report, rows, board = bench.report, bench.scaled(100_000), folder / "board"
    report.heading(f"A shakeup of three submissions of {rows:,} rows")
    usage = ("public", "private", "private")
    lines = (f"{_id(r)},{_CLASSES[r % 5]},{usage[r % 3]}" for r in range(rows))
    answers = _write(folder / "answers.csv", "id,label,usage", lines)
    files = []
    for period in (11, 4, 2):
        lines = (f"{_id(r)},{_CLASSES[(r + (r % period == 0)) % 5]}" for r in range(rows))
        files.append(_write(folder / f"wrong-every-{period}.csv", "id,label", lines))
    create = ["--answers", answers, "--sample", files[0], "--metric", "f1_macro", "--limit", 3]
    for verb, *words in [["create", *create], *(["submit", file] for file in files)]:
        run(Contender(f"board {verb}", [*_CLI, "board", verb, board, *words, "--json"]), bench.data)
    command = [*_CLI, "board", "shakeup", board, "--json", "--draws"]
    many, one = bench.race(
        Contender("1,000 draws", [*command, 1000], lambda result: result["wins"][1]),
        Contender("one draw", [*command, 1], lambda result: result["wins"][1]),
    )
    report.equal("The first leads the last", {"a": 1, "b": 3, "share": 1}, many, one)
    report.target("The other 999 draws", many.seconds - one.seconds, "under", 0.5, " s")
