"""Splitting: many groups against scikit-learn, and many rows in bounded memory."""

from dataclasses import replace
from statistics import median

from benchmarks.bench import PEERS, Bench
from benchmarks.cases.commands import split_command
from benchmarks.process import Contender, run


def splitter(bench: Bench) -> None:
    _many_groups(bench)
    _many_rows(bench)


def _many_groups(bench: Bench) -> None:
    report, groups = bench.report, bench.scaled(100_000)
    report.heading(f"{groups:,} groups, timed inside one process")
    both = run(Contender("splitters", [PEERS / "splitters.py", groups, bench.repeat]), bench.data)
    report.line("| call | median | test share | worst class's miss |\n|---|--:|--:|--:|")
    for name, call in both.answer.items():
        seconds, share, miss = median(call["seconds"]), call["share"], call["class_miss"]
        report.line(f"| {name} | {seconds:.4f} s | {share:.2%} | {100 * miss:.2f} points |")
    report.line(f"\n- Peak memory of the process: {both.peak_bytes / 1e6:,.0f} MB")
    ours, theirs = both.answer["splitgate"], both.answer["StratifiedGroupKFold"]
    report.target("Miss of the test size", 100 * ours["size_miss"], "at most", 1, "%")
    speed = median(theirs["seconds"]) / median(ours["seconds"])
    report.target("Speed against StratifiedGroupKFold", speed, "at least", 50)


def _many_rows(bench: Bench) -> None:
    report, rows = bench.report, bench.scaled(10_000_000)
    report.heading(f"A pool of {rows:,} rows")
    data = bench.dataset("pool", rows)
    command = split_command("splitgate split", data.pool, "--id", "id", "--label", "label")
    (ours,) = bench.race(replace(command, warm_up=False), repeat=1)
    expected = {"rows": rows, "groups": data.truth["distinct"]}
    report.equal("Rows and groups, and those planted", expected, ours)
    report.target("Peak memory", ours.megabytes, "under", 2000, " MB")
