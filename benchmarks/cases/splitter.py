"""Splitting: many groups and many tags against their peers, and many rows in bounded memory."""

import os
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.bench import PEERS, Bench
from benchmarks.cases.commands import split_command
from benchmarks.process import Contender, run

_SEEDS = 9
_MISSES = ("worst_miss", "mean_miss")


def splitter(bench: Bench) -> None:
    _many_groups(bench)
    _many_rows(bench)


def tags(bench: Bench) -> None:
    report = bench.report
    file = Path(os.environ.get("SPLITGATE_TEST_DATA", ""), "goemotions", "train.tsv.gz").resolve()
    if not file.exists():
        report.skip("set SPLITGATE_TEST_DATA to a folder that holds goemotions/")
        return
    both = run(Contender("tags", [PEERS / "tag_splitters.py", file, _SEEDS]), bench.data).answer
    ours, theirs = figures = [
        {name: median(own[name] for own in runs) for name in runs[0]} for runs in both.values()
    ]
    report.line(
        "| call | median | worst tag's miss | mean miss | rows off the size | leaked rows |"
    )
    report.line("|---|--:|--:|--:|--:|--:|")
    for name, own in zip(both, figures, strict=True):
        misses = " | ".join(f"{100 * own[miss]:.3f} points" for miss in _MISSES)
        counts = f"{own['size_miss']:g} | {own['leaked']:g}"
        report.line(f"| {name} | {own['seconds']:.2f} s | {misses} | {counts} |")
    report.line("")
    for miss in _MISSES:
        worst = max(own[miss] for own in both["splitgate"])
        what = f"The {miss.replace('_', ' ')} of any seed, against the peer's median"
        report.target(what, worst / theirs[miss], "at most", 1)
    speed = theirs["seconds"] / ours["seconds"]
    report.target("Speed against iterative-stratification", speed, "over", 1)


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
    command = split_command("splitgate split", data.pool, "--key=text", "--id=id", "--label=label")
    (ours,) = bench.race(replace(command, warm_up=False), repeat=1)
    expected = {"rows": rows, "groups": data.truth["distinct"]}
    report.equal("Rows and groups, and those planted", expected, ours)
    report.target("Peak memory", ours.megabytes, "under", 2000, " MB")
