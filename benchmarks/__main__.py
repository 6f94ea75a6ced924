"""Time splitgate against its targets. Exits 1 on a miss, a wrong result or a failed run."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.bench import REPOSITORY, Bench
from benchmarks.cases import audit, board, images, near, release, scan, splitter, submission
from benchmarks.process import RunError
from benchmarks.report import describe_machine

CASES: dict[str, Callable[[Bench], None]] = {
    "audit": partial(audit.audit, corpora=["mostly_ascii", "table"]),
    "corpora": partial(audit.audit, corpora=["rarely_ascii", "cjk", "documents"]),
    "text_files": audit.text_files,
    "wide": audit.wide,
    "startup": audit.startup,
    "near": near.near,
    "categories": near.categories,
    "templates": near.templates,
    "images": images.images,
    "scan": scan.scan,
    "splitter": splitter.splitter,
    "tags": splitter.tags,
    "labelled": release.labelled,
    "unchanged": release.unchanged,
    "growth": release.growth,
    "scaling": release.scaling,
    "limit": release.limit,
    "lineage": release.lineage,
    "overhead": release.overhead,
    "dask": audit.dask,
    "submission": submission.submission,
    "board": board.board,
}


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    bench = Bench(options.data.resolve(), options.scale, options.repeat)
    bench.report.heading("Benchmarks", level=1)
    bench.report.line(describe_machine())
    bench.report.line(f"- Scale {options.scale:g}; the targets are set for 1.")
    for name in options.names or CASES:
        bench.report.heading(name, level=2)
        try:
            CASES[name](bench)
        except RunError as error:
            bench.report.failure(str(error))
    return bench.report.finish()


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(CASES)}; all by default")
    add("--scale", type=float, default=1.0, metavar="X", help="multiplies the rows (default 1)")
    add("--repeat", type=int, default=3, metavar="N", help="timed runs of each (default 3)")
    cache = REPOSITORY / "build" / "benchmarks"
    add("--data", type=Path, default=cache, metavar="DIR", help="for cached inputs and scratch")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"no benchmark is named {unknown[0]!r}; choose from {', '.join(CASES)}")
    if options.scale <= 0 or options.repeat < 1:
        parser.error("--scale and --repeat must be positive")
    return options


if __name__ == "__main__":
    sys.exit(main())
