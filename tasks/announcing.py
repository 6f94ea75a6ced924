"""Say how a run ended: as a Prefect event, and to whomever its spec names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prefect import Flow, State, runtime
from prefect.client.schemas import FlowRun
from prefect.events import emit_event
from prefect.settings import get_current_settings

from splitgate.errors import SplitgateError, crash, without_credentials
from splitgate.spec.load import load_document, validated
from splitgate.spec.model import Notify
from splitgate.tasks.delivery import deliver
from splitgate.tasks.notice import Kind, Notice
from splitgate.tasks.progress import progress, warn


@dataclass(frozen=True)
class Audience:
    name: str
    notify: Notify | None = None
    known: bool = True  # False if the spec is too broken to say

    @classmethod
    def of(cls, spec: Path) -> Audience:
        """Read only these two keys, so that a mistake in any other can still be reported."""
        name = spec.stem
        with suppress(SplitgateError):
            if isinstance(document := load_document(spec, str(spec)), dict):
                name, keys = str(document.get("name") or name)[:100], document.get("notify")
                return cls(name, None if keys is None else validated(keys, Notify, spec))
        return cls(name, known=False)


@contextmanager
def announcing(flow: Kind, spec: Path) -> Iterator[Callable[[Notice], Notice]]:
    """Announce an error that leaves the block, and yield the way to announce any other ending."""
    audience = Audience.of(spec)
    try:
        yield lambda notice: announce(notice, audience.notify)
    except Exception as error:
        said = str(error if isinstance(error, SplitgateError) else crash(error))
        notice = Notice(flow, audience.name, "crashed", problems=tuple(said.split("\n")))
        announce(notice, audience.notify)
        raise


def crash_hook(kind: Kind) -> Callable[..., None]:
    """For a run that is stopped from outside. A worker calls it when a run's process is killed."""

    def announce_crash(flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
        if isinstance(state.data, KeyboardInterrupt):  # whoever pressed Ctrl-C knows
            return
        audience = Audience.of(Path(flow_run.parameters.get("spec") or _DEFAULT_SPECS[kind]))
        problems = ("the run's process was stopped before it reached a verdict",)
        notice = Notice(kind, audience.name, "crashed", problems=problems)
        announce(replace(notice, flow_run_id=str(flow_run.id)), audience.notify)

    return announce_crash


_DEFAULT_SPECS = {"release": "splitgate.yaml", "gold": "gold.yaml"}


def announce(notice: Notice, notify: Notify | None) -> Notice:
    """A failure to deliver is reported, and is never an error."""
    run = notice.flow_run_id or runtime.flow_run.id
    ui = ui_address()
    notice = replace(notice, flow_run_id=run, url=ui and run and f"{ui}/runs/flow-run/{run}")
    _emit(notice.event, notice, notice.payload())
    if notify:
        tell(notice, notify)
    progress.debug("announced", extra={"notice": notice})
    return notice


def tell(notice: Notice, notify: Notify) -> None:
    for failure in deliver(notice, notify):
        warn(failure)
        _emit("splitgate.notification.failed", notice, {"about": notice.event, "cause": failure})


def ui_address() -> str | None:
    """None for the embedded server, which has no UI."""
    address = get_current_settings().ui_url
    return without_credentials(address).rstrip("/") if address else None


def _emit(event: str, notice: Notice, payload: dict[str, Any]) -> None:
    resource = {
        "prefect.resource.id": f"splitgate.{notice.flow}.{notice.name}",
        "prefect.resource.name": notice.name,
    }
    run = {
        "prefect.resource.id": f"prefect.flow-run.{notice.flow_run_id}",
        "prefect.resource.role": "flow-run",
    }
    # Inside a run, Prefect relates the event to it, and to its flow and deployment.
    outside = notice.flow_run_id and not runtime.flow_run.id
    emit_event(event, resource, related=[run] if outside else None, payload=payload)
