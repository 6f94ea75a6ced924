"""A cron schedule, and the queue of runs that a Prefect server makes from it."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID
from zoneinfo import available_timezones

import httpx
from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import FlowRun, SetStateStatus
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.responses import FlowRunResponse
from prefect.deployments.runner import EntrypointType  # type: ignore[attr-defined]
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.server.schemas.schedules import CronSchedule
from prefect.states import Cancelled, Pending

from splitgate.errors import InputError, suggest

_UNFINISHED = ["PENDING", "RUNNING", "CANCELLING"]


def require_schedule(cron: str, timezone: str) -> None:
    if timezone not in (zones := available_timezones()):
        raise InputError(f"--timezone: '{timezone}' is not a time zone; {suggest(timezone, zones)}")
    try:
        schedule = CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise InputError(
            f"--cron: '{cron}' is not a cron schedule; give minute, hour, day, month and weekday "
            "in quotes, such as '0 2 * * *' for 02:00 every day"
        ) from None
    with suppress(ValueError):
        if asyncio.run(schedule.get_dates(1)):
            return
    raise InputError(f"--cron: '{cron}' names no time to come; check the day and the month")


@dataclass(frozen=True)
class Queue:
    client: SyncPrefectClient
    deployment: UUID

    def add(self) -> None:
        self.client.create_flow_run_from_deployment(self.deployment)

    def next_time(self) -> dt.datetime | None:
        runs = self.client.get_scheduled_flow_runs_for_deployments([self.deployment], limit=1)
        return runs[0].next_scheduled_start_time if runs else None

    def take(self) -> UUID | None:
        """Claim a run that is due. Of the ticks that went by, only the last is run."""
        due = self.due()
        while len(ticks := [run for run in due if run.auto_scheduled]) > 1:
            for run in ticks[:-1]:
                skipped: State = Cancelled(name="Skipped", message="A later tick was due as well.")
                with suppress(ObjectNotFound):
                    self.client.set_flow_run_state(run.id, skipped, force=True)
            due = self.due()  # the server answers with a page at a time
        for run in due:
            with suppress(ObjectNotFound):
                pending: State = Pending()
                answer = self.client.set_flow_run_state(run.id, pending)
                if answer.status == SetStateStatus.ACCEPT:
                    return run.id
        return None

    def close(self, run: UUID, state: State) -> None:
        """Give the run and its tasks this state, if they ended without one of their own."""
        with suppress(ObjectNotFound):
            if (last := self.client.read_flow_run(run).state) and last.is_final():
                return
            ours = FlowRunFilter(id=FlowRunFilterId(any_=[run]))
            for task in self.client.read_task_runs(flow_run_filter=ours):
                if not (task.state and task.state.is_final()):
                    self.client.set_task_run_state(task.id, state.fresh_copy(), force=True)
            self.client.set_flow_run_state(run, state, force=True)

    def due(self) -> list[FlowRunResponse]:
        now = dt.datetime.now(dt.UTC)
        return self.client.get_scheduled_flow_runs_for_deployments([self.deployment], now)

    def unfinished(self) -> list[FlowRun]:
        return self.client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [self.deployment]}}),
            flow_run_filter=FlowRunFilter.model_validate(
                {"state": {"type": {"any_": _UNFINISHED}}}
            ),
        )


@contextmanager
def deployed(
    client: SyncPrefectClient, name: str, cron: str, timezone: str, parameters: dict[str, Any]
) -> Iterator[Queue]:
    """The release flow's deployment, which has no late runs at first and is paused afterwards."""
    from splitgate.flows.release import release_flow  # slow, so only once the input is known good

    deployment: Any = release_flow.to_deployment(
        name,
        schedule=Cron(cron, timezone=timezone),
        parameters=parameters,
        paused=True,
        description="Runs while `splitgate serve` does.",
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    queue = Queue(client, deployment.apply())
    try:
        while late := queue.due():
            for run in late:
                with suppress(ObjectNotFound):
                    client.delete_flow_run(run.id)
        client.resume_deployment(queue.deployment)
        # The scheduler would come round to it, but perhaps after the first tick.
        client.request("POST", "/deployments/{id}/schedule", path_params={"id": queue.deployment})
        yield queue
    finally:
        with suppress(httpx.HTTPError, ObjectNotFound):
            client.pause_deployment(queue.deployment)
