"""Write how a run ended: as a record, and as a page of the same name."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from splitgate.errors import writing
from splitgate.gold import store
from splitgate.gold.plan import Plan
from splitgate.gold.result import GoldRunResult
from splitgate.gold.summary import Scored
from splitgate.report.page import write_gold_report


def save_report(
    path: Path, plan: Plan, result: GoldRunResult, scored: Sequence[Scored], **more: Any
) -> None:
    """With every answer's matching, classed facts and questions."""
    answers = {s.call: {"account": s.account.id, **s.result.to_dict()} for s in scored}
    record = {k: v for k, v in result.to_dict().items() if k != "path"} | {"answers": answers}
    with writing(page := path.with_suffix(".html")):
        write_gold_report(page, record, plan.sha256)
    if result.status != "incomplete":  # a run that has its record is never resumed
        store.save(path, record | more)
