"""`scan`: against allenai's decon, with fifty benchmarks, and on ten times the corpus."""

import os
from pathlib import Path
from typing import Any

from benchmarks.bench import PEERS, Bench, Dataset
from benchmarks.process import Contender, Timing


def scan(bench: Bench) -> None:
    report, documents, items = bench.report, bench.scaled(100_000), bench.scaled(200_000)
    data = bench.dataset("contaminated", documents, items)
    truth, corpus = data.truth, data.folder / "corpus"
    first, *others = sorted((data.folder / "benchmarks").iterdir())
    report.heading(f"{documents:,} documents of 5 KB, against {truth['benchmark']}")
    one, fifty, tenfold, *decon = bench.race(
        _scan("splitgate", corpus, first),
        _scan(f"{len(others) + 1} benchmarks, {items:,} items", corpus, first, *others),
        _scan("ten times the corpus", data.folder / "tenfold", first),
        *_decon(data),
    )
    planted = len(truth["planted"])
    # Items that share a run with a planted one match too, so there may be more of them.
    items_found = min(answer.pop() for each in (one, fifty, tenfold) for answer in each.answers)
    report.equal("All rows, and the planted ones", [documents, planted], one, fifty)
    report.equal("The same, tenfold", [10 * documents, 10 * planted], tenfold)
    report.target("Items matched", items_found, "at least", planted, "")
    report.target("Memory", one.megabytes, "under", 700, " MB")
    report.target("Time of fifty benchmarks", fifty.seconds / one.seconds, "at most", 2)
    report.target("Time of ten times the corpus", tenfold.seconds / one.seconds, "at most", 11)
    # The peak of a longer run is the highest of more draws, so a tenth is left for chance.
    report.target("Its memory", tenfold.megabytes / one.megabytes, "at most", 1.1)
    if decon:
        report.line(f"- Recall of decon: {_recall(decon[0], truth['planted']):.1f}%")
        report.target("Speed against decon", decon[0].seconds / one.seconds, "at least", 8)
    else:
        report.skip("set DECON_PYTHON to a Python 3.12 that has `decontaminate`, to race it")


def _scan(name: str, *inputs: Path) -> Contender:
    def counts(result: Any) -> list[int]:
        items = sum(benchmark["matched_items"] for benchmark in result["benchmarks"])
        return [result["rows"], result["matched_rows"], items]

    return Contender(name, ["-m", "splitgate", "scan", *inputs, "--json"], counts, exits=(1,))


def _decon(data: Dataset) -> list[Contender]:
    python = os.environ.get("DECON_PYTHON", "")
    arguments = [PEERS / "decon_scan.py", data.folder / "corpus", data.folder / "evals"]
    return [Contender("decon", arguments, warm_up=False, python=python)] if python else []


def _recall(timing: Timing, planted: list[int]) -> float:
    return 100 * min(len(set(found) & set(planted)) for found in timing.answers) / len(planted)
