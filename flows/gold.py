"""The gold flow, and the function that runs it from Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from prefect import State, flow
from prefect.states import Failed

from splitgate.errors import without_cells
from splitgate.flows.server import run_flow
from splitgate.gold.result import BlockedGoldRunError, GoldRunResult
from splitgate.gold.spec import spec_with_options
from splitgate.pipeline.notices import Notice, announcing
from splitgate.tasks import gold as tasks
from splitgate.tasks.announcing import announce, crash_hook

__all__ = ["gold_flow", "gold_run"]


@flow(name="splitgate-gold", persist_result=False, retries=0, on_crashed=[crash_hook("gold")])
def gold_flow(
    spec: str = "gold.yaml",
    seeds: list[int] | None = None,
    fresh: int | None = None,
    repeats: int | None = None,
) -> GoldRunResult | State:
    """Measure the model that `spec` names on its reference cards.

    `seeds` and `repeats` stand in for the spec's keys. `fresh` takes that many unused seeds.
    """
    with announcing("gold", Path(spec), announce) as tell, without_cells():
        try:
            run = tasks.write_accounts(Path(spec), seeds, fresh, repeats)
            run = tasks.check_overlap(run)
            run = tasks.ask_model(run)
            run = tasks.score(run)
        except BlockedGoldRunError as blocked:
            tell(Notice.of_gold(blocked.result))
            return Failed(name="Blocked", message=str(blocked), data=blocked)
        assert run.result is not None
        tell(Notice.of_gold(run.result))
        return run.result


def gold_run(
    spec: str | os.PathLike[str] = "gold.yaml",
    *,
    seed: int | Sequence[int] | None = None,
    fresh: int | None = None,
    repeats: int | None = None,
) -> GoldRunResult:
    """Measure a model on a gold set: write accounts, ask the model, and score its answers.

    Parameters
    ----------
    spec
        The path of the gold spec.
    seed
        One seed or several, in place of the spec's `seeds`.
    fresh
        Take this many seeds that the store has never used.
    repeats
        How often each account is asked, in place of the spec's `repeats`.

    Returns
    -------
    GoldRunResult
        Its `status` is `finished`, `blocked` or `incomplete`. A blocked run is no exception.

    Examples
    --------
    >>> splitgate.gold_run("gold.yaml", seed=[0, 1]).status
    'finished'
    """
    seeds = [seed] if isinstance(seed, int) else list(seed or ())
    spec_with_options(Path(spec), seeds, fresh, repeats)  # a mistake should not wait for a server
    outcome = run_flow(gold_flow, tasks.score.name, os.fspath(spec), seeds, fresh, repeats)
    if isinstance(outcome, BlockedGoldRunError):
        return outcome.result
    assert isinstance(outcome, GoldRunResult)
    return outcome
