"""The page of a gold run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from splitgate.report._charts import against_ceilings
from splitgate.report._page import write_page

_MOST_ANSWERS = 500


def write_gold_report(path: Path, run: dict[str, Any], hashes: dict[str, str]) -> Path:
    """`run` is what report.json holds. Of its text, only the steps' names are shown."""
    worst_first = sorted(run["answers"].items(), key=lambda answer: answer[1]["score"])
    return write_page(
        path,
        "gold.html",
        run=run,
        hashes=hashes,
        charts={name: against_ceilings(level["cards"]) for name, level in run["levels"].items()},
        answers=worst_first[:_MOST_ANSWERS],
    )
