"""The near join: against MinHash, and on text that tempts it to go quadratic."""

from dataclasses import replace

from benchmarks.bench import PEERS, Bench
from benchmarks.cases.commands import audit_command, matched_test_rows, split_command
from benchmarks.process import Contender, Timing

_THRESHOLD = 0.75
_NEAR = ("--near", _THRESHOLD)
_TEMPLATES = {"cluster": "all near each other", "near_misses": "all just below the threshold"}


def near(bench: Bench) -> None:
    few, many = (_against_rensa(bench, bench.scaled(rows)) for rows in (200_000, 2_000_000))
    bench.report.target("Speed against rensa", many[1].seconds / many[0].seconds, "at least", 3)
    bench.report.target("Growth of the time", many[0].seconds / few[0].seconds, "at most", 15)


def categories(bench: Bench) -> None:
    report, timings = bench.report, []
    for rows in map(bench.scaled, (200_000, 2_000_000)):
        report.heading(f"Twenty columns of categories at {_THRESHOLD}, {rows:,} x {rows // 10:,}")
        data = bench.dataset("categories", rows, rows // 10)
        key = [f"--key={name}" for name in data.truth["key"]]
        command = audit_command("audit", *data.pair, *key, *_NEAR)
        audit, split = bench.race(
            replace(command, answer=matched_test_rows),
            split_command("split", data.pool, *key, *_NEAR),
        )
        report.equal("Matched test rows and those planted", data.truth["matched"], audit)
        report.equal("Groups and those planted", data.truth["split"], split)
        timings.append((audit, split))
    for few, many in zip(*timings, strict=True):
        report.target(f"Growth of {few.name}'s time", many.seconds / few.seconds, "at most", 15)


def templates(bench: Bench) -> None:
    for shape in _TEMPLATES:
        _templated(bench, shape)


def _against_rensa(bench: Bench, rows: int) -> tuple[Timing, Timing]:
    report = bench.report
    report.heading(f"Sentences at {_THRESHOLD}, {rows:,} x {rows // 10:,}")
    data = bench.dataset("near_copies", rows, rows // 10)
    ours, rensa = bench.race(
        replace(audit_command("splitgate", *data.pair, *_NEAR), answer=matched_test_rows),
        Contender("rensa", [PEERS / "rensa_near.py", *data.pair, _THRESHOLD]),
    )
    exact = data.truth["matched"]
    report.equal(f"Matched test rows and the exact {len(exact):,}", exact, ours)
    if not set(rensa.answers[0]) <= set(exact):
        report.failure("rensa verified a match that the exact answer lacks")
    report.line(f"- Recall of rensa: {_recall(rensa, exact):.2f}%")
    report.target("Recall of splitgate", _recall(ours, exact), "at least", 100, "%")
    return ours, rensa


def _templated(bench: Bench, shape: str) -> None:
    report, small = bench.report, bench.scaled(20_000)
    report.heading(f"Templated rows, {_TEMPLATES[shape]}")
    datasets = {rows: bench.dataset(shape, rows, rows // 10) for rows in (small, 10 * small)}
    audits = [
        replace(
            audit_command(f"audit, {rows:,} rows", *data.pair, *_NEAR), answer=matched_test_rows
        )
        for rows, data in datasets.items()
    ]
    splits = [
        split_command(f"split, {rows:,} rows", data.pool, "--key=text", *_NEAR)
        for rows, data in datasets.items()
    ]
    timings = bench.race(*audits, *splits)
    for command, sizes in (("audit", timings[:2]), ("split", timings[2:])):
        for timing, data in zip(sizes, datasets.values(), strict=True):
            report.equal(f"The {timing.name}, and the truth", data.truth[command], timing)
        few, many = sizes
        report.target(f"Growth of {command}'s time", many.seconds / few.seconds, "at most", 12)
        growth = many.megabytes / few.megabytes
        report.target(f"Growth of {command}'s memory", growth, "at most", 12)


def _recall(timing: Timing, exact: list[int]) -> float:
    return 100 * min(len(set(found) & set(exact)) for found in timing.answers) / len(exact)
