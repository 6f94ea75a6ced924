"""The gold flow."""

from pathlib import Path

from prefect import State, flow
from prefect.states import Failed

from splitgate.errors import without_cells
from splitgate.gold.result import BlockedGoldRunError, GoldRunResult
from splitgate.pipeline.notices import Notice, announcing
from splitgate.tasks import gold as tasks
from splitgate.tasks.announcing import announce, crash_hook

__all__ = ["gold_flow"]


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
