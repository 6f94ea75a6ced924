"""The scan command."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from typing import Annotated

from cyclopts import Parameter

import splitgate
from splitgate.cli.flags import HERE, Engine, ReadFlags, Whole
from splitgate.cli.summaries import waived
from splitgate.cli.terminal import show
from splitgate.engine.settings import limit_notes
from splitgate.errors import InputError

_SHOWN = 5  # matches of each benchmark
_CONTEXT = 40  # characters on each side of a shared span


@dataclass(frozen=True, kw_only=True)
class ScanFlags:
    text: list[str] | None = None
    """The path of a text of the corpus, such as messages.content. Repeatable; by default, all."""
    field: list[str] | None = None
    """The same for the benchmarks, each of which uses those that it has. Repeatable."""
    contained: Whole = 13
    """A shared run of this many words is a match."""
    out: str | None = None
    """A new or empty folder, or an S3 prefix, for the corpus without its matched rows."""
    matches: str | None = None
    """Write every pair of a row and an item to this .parquet or .csv file."""
    report: str | None = None
    """Write a report to this .html file."""
    show_text: bool = False
    """Show the shared text, here and in the report."""
    waivers: str | None = None
    """A waivers.yaml, as `splitgate waive` writes it."""
    junit: str | None = None
    """Write JUnit XML to this file, with one test case for each benchmark."""
    markdown: str | None = None
    """Write a Markdown summary to this file, such as $GITHUB_STEP_SUMMARY."""
    json: bool = False
    """Print one JSON object and nothing else."""


_NO_FLAGS, _PLAIN_READING = ScanFlags(), ReadFlags()


def scan(
    corpus: str,
    /,
    *benchmarks: str,
    own: Annotated[ScanFlags, Parameter(name="*")] = _NO_FLAGS,
    flags: Annotated[ReadFlags, Parameter(name="*")] = _PLAIN_READING,
    engine: Engine = HERE,
) -> int:
    """Find the rows of a corpus that hold an item of a benchmark. Exits 1 if there are any.

    CORPUS and each of the BENCHMARKS is a file, a folder, a glob or a URL.

    Example: splitgate scan chats/ evals/gsm8k.jsonl evals/humaneval.jsonl --out clean
    """
    run = partial(_scan_and_show, corpus, benchmarks, own, flags, engine)
    if own.junit is None and own.markdown is None:
        return int(run().verdict != "clean")
    from splitgate.cli.ci_reports import with_reports

    names = {"--junit": own.junit, "--markdown": own.markdown}
    return int(with_reports(run, [corpus, *benchmarks], names, "scan").verdict != "clean")


def _scan_and_show(
    corpus: str, benchmarks: tuple[str, ...], own: ScanFlags, flags: ReadFlags, engine: Engine
) -> "splitgate.ScanResult":
    from splitgate.releases.outputs import place_of

    options = asdict(own) | flags.arguments() | asdict(engine)
    for flag in ("junit", "markdown"):
        taken = (place_of(place) for place in (own.matches, own.report) if place)
        if (name := options.pop(flag)) and place_of(name) in taken:
            raise InputError(f"{name}: is named for two outputs; give --{flag} another path")
    del options["json"], options["date_order"]  # dates are searched as they are written
    result = splitgate.scan(corpus, benchmarks, **options)
    show(result, own.json, _lines(result), (*result.notes, *limit_notes(engine.memory_limit)))
    return result


def _lines(result: "splitgate.ScanResult") -> Iterator[str]:
    for benchmark in result.benchmarks:
        for m in islice((m for m in result.matches if m.benchmark == benchmark.name), _SHOWN):
            yield f"MATCH {m.file}[{m.row}] -> {m.benchmark}[{m.item}] ({m.kind})"
            for side, (before, shared, after) in zip(
                ("row", "item"), result.excerpts(m), strict=False
            ):
                before = "…" * (len(before) > _CONTEXT) + before[-_CONTEXT:]
                after = after[:_CONTEXT] + "…" * (len(after) > _CONTEXT)
                yield f"  {side:<5}{before}>>{shared}<<{after}"
            yield f"  id {m.id}"
        if benchmark.matched_rows > _SHOWN:
            yield f"and {benchmark.matched_rows - _SHOWN} more row(s), which --matches lists"
    heads = ("items", "matched items", "matched rows", "templates", "only whole")
    width = max(len("benchmark"), *(len(benchmark.name) for benchmark in result.benchmarks))
    yield "  ".join(["benchmark".ljust(width), *(f"{head:>7}" for head in heads)])
    for b in result.benchmarks:
        counts = (b.items, b.matched_items, b.matched_rows, b.templates, b.whole_only)
        cells = (str(n).rjust(max(7, len(head))) for n, head in zip(counts, heads, strict=True))
        yield "  ".join([b.name.ljust(width), *cells])
    if result.out:
        yield f"Wrote the other {result.rows - result.matched_rows} row(s) to {result.out}"
    yield from waived(result.waived)
    yield result.summary


COMMANDS = (scan,)
