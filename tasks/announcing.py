"""Say how a run ended: as a Prefect event, and to whomever its spec names."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from inspect import iscoroutine
from pathlib import Path
from typing import Any

from prefect import Flow, State, get_run_logger, runtime
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.client.schemas import FlowRun
from prefect.events import emit_event
from prefect.exceptions import MissingContextError
from prefect.settings import get_current_settings
from prefect.utilities.asyncutils import run_coro_as_sync

from splitgate.errors import InputError, without_credentials
from splitgate.pipeline.events import Announced, Warned, emit
from splitgate.pipeline.notices import Audience, Kind, Notice, deliver
from splitgate.spec import Notify


def warn(line: str) -> None:
    """Report something that does not change the verdict, in the run's log too."""
    emit(Warned(line))
    with suppress(MissingContextError):
        get_run_logger().warning("%s", line)


def crash_hook(kind: Kind) -> Callable[..., None]:
    """Make the hook that announces a run whose process was stopped from outside."""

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
    """Emit the notice as a Prefect event and deliver it. A failure is never an error."""
    run = notice.flow_run_id or runtime.flow_run.id
    ui = ui_address()
    notice = replace(notice, flow_run_id=run, url=ui and run and f"{ui}/runs/flow-run/{run}")
    _emit(notice.event, notice, notice.payload())
    if notify:
        tell(notice, notify)
    emit(Announced(notice))
    return notice


def tell(notice: Notice, notify: Notify) -> None:
    for failure in deliver(notice, notify, _notify):
        warn(failure)
        _emit("splitgate.notification.failed", notice, {"about": notice.event, "cause": failure})


def load_block(slug: str) -> NotificationBlock:
    import prefect.blocks.notifications  # noqa: F401  (it registers the built-in types)

    try:
        block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise InputError(f"the Prefect server has no usable block {slug}") from None
    if not isinstance(block, NotificationBlock):
        raise InputError(f"{slug} is not a notification block")
    return block


def _notify(notice: Notice, slug: str) -> None:
    block = load_block(slug)
    with block.raise_on_failure():
        sent: object = block.notify(notice.body, subject=notice.subject)
        if iscoroutine(sent):
            run_coro_as_sync(sent)


def ui_address() -> str | None:
    """The address of Prefect's UI, or None for the embedded server, which has none."""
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
