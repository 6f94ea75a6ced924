"""Run the gold flow from Python."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from splitgate.flows.gold import gold_flow
from splitgate.flows.server import run_flow
from splitgate.gold.result import BlockedGoldRunError, GoldRunResult
from splitgate.gold.spec import spec_with_options
from splitgate.tasks.gold import score


def gold_run(
    spec: str | os.PathLike[str] = "gold.yaml",
    *,
    seed: int | Sequence[int] | None = None,
    fresh: int | None = None,
    repeats: int | None = None,
) -> GoldRunResult:
    """Run the flow. A blocked or incomplete run is a result with that status, not an exception."""
    seeds = [seed] if isinstance(seed, int) else list(seed or ())
    spec_with_options(Path(spec), seeds, fresh, repeats)  # a mistake should not wait for a server
    outcome = run_flow(gold_flow, score.name, os.fspath(spec), seeds, fresh, repeats)
    if isinstance(outcome, BlockedGoldRunError):
        return outcome.result
    assert isinstance(outcome, GoldRunResult)
    return outcome
