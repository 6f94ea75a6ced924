"""Release on a schedule, one run at a time, until interrupted.

Prefect's server keeps the schedule. Its own runner works through every tick that went by, and
leaves its run behind when it is killed, so this loop takes that part. A test holds Prefect to
both faults, and fails once the loop can go.
"""

from __future__ import annotations

import datetime as dt
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import State, get_client, settings
from prefect.events.worker import EventsWorker
from prefect.states import Cancelled, Crashed

from splitgate.errors import InputError, writing
from splitgate.flows.schedule import Queue, deployed, require_schedule
from splitgate.flows.served_run import run_in_process
from splitgate.flows.server import DEFAULT_PORT, require_configured_server, require_free, ui_server
from splitgate.pipeline.notices import Audience, Notice, address_in
from splitgate.spec import load_spec
from splitgate.tasks.announcing import announce, load_block, tell, ui_address, warn

_POLL_SECONDS, _DRAIN_SECONDS = 2.0, 5.0


class Listener(Protocol):
    def ready(self, name: str, ui: str | None) -> None: ...
    def waiting(self, until: dt.datetime | None) -> None: ...
    def ended(self, notice: Notice) -> None: ...


def serve(
    spec: Path,
    listener: Listener,
    *,
    cron: str,
    timezone: str = "UTC",
    port: int | None = None,
    now: bool = False,
    time_limit: float | None = None,
    verbose: bool = False,
    **parameters: Any,
) -> None:
    """Ends only with an exception, such as KeyboardInterrupt. `parameters` are the flow's."""
    loaded, spec = load_spec(spec), spec.absolute()
    require_schedule(cron, timezone)
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"--time-limit: {time_limit:g} is not a number of seconds above 0")
    if loaded.notify and loaded.notify.webhook_env:
        try:
            address_in(loaded.notify.webhook_env)
        except InputError as error:
            raise InputError(f"{spec.name}: notify.webhook_env: {error}") from None
    with _server(loaded.name, port, verbose) as require_running, ExitStack() as stack:
        # The loop tries again anyway, and Prefect's own patience would delay a stop by minutes.
        stack.enter_context(settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 2}))
        client = stack.enter_context(get_client(sync_client=True))
        stack.callback(EventsWorker.drain_all, timeout=_DRAIN_SECONDS)
        parameters["spec"] = str(spec)
        queue = stack.enter_context(deployed(client, loaded.name, cron, timezone, parameters))
        listener.ready(loaded.name, ui_address())
        if loaded.notify and loaded.notify.block:
            try:
                load_block(loaded.notify.block)
            except InputError as error:  # not an error, since the UI is the place to make it
                warn(f"notify.block: {error}; nothing can be sent through it until that is mended")
        loop = _Loop(
            queue, spec, Audience(loaded.name, loaded.notify), listener, time_limit, verbose
        )
        for run in queue.unfinished():
            loop.crashed(run.id, "an earlier `serve` ended during this run")
        if now:
            queue.add()
        loop.run(require_running)


@contextmanager
def _server(name: str, port: int | None, verbose: bool) -> Iterator[Callable[[], None]]:
    current = settings.get_current_settings()
    if not (url := current.api.url):
        require_free(port := DEFAULT_PORT if port is None else port)
    elif port is not None:
        raise InputError("--port: PREFECT_API_URL names a server, so none is started; drop one")
    # Servers that we start share one database, whatever their ports.
    digest = sha256(f"{url} {name}".encode()).hexdigest()[:16]
    lock = FileLock(current.home / f"splitgate-serve-{digest}.lock")
    with ExitStack() as stack:
        with writing(current.home):
            current.home.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                raise InputError(f"{name}: another `serve` has this name; stop it first") from None
        if port is None:
            require_configured_server()
            yield lambda: None
        else:
            yield stack.enter_context(ui_server(port, verbose=verbose))


@dataclass
class _Loop:
    queue: Queue
    spec: Path
    audience: Audience  # as the spec last named it, which is of use once the spec is unreadable
    listener: Listener
    time_limit: float | None
    verbose: bool
    unclosed: dict[UUID, State] = field(default_factory=dict)  # until the server has taken them

    def run(self, require_running: Callable[[], None]) -> None:
        told: list[dt.datetime | None] = []
        answering = True
        while True:
            require_running()
            try:
                self._send_states()
                run = self.queue.take()
                upcoming = None if run else self.queue.next_time()
            except httpx.HTTPError as error:
                require_running()
                if answering:
                    warn(
                        f"Prefect: the server fails ({type(error).__name__}); trying until it works"
                    )
                answering = False
                time.sleep(_POLL_SECONDS)
                continue
            if not answering:
                warn("Prefect: the server works again")
            answering = True
            if run:
                self._release(run)
                continue
            if told != [upcoming]:
                told = [upcoming]
                self.listener.waiting(upcoming)
            left = upcoming.timestamp() - time.time() if upcoming else _POLL_SECONDS
            time.sleep(min(max(left, 0.1), _POLL_SECONDS))

    def _release(self, run: UUID) -> None:
        if (audience := Audience.of(self.spec)).known:
            self.audience = audience
        ended = run_in_process(
            self.queue.client, run, time_limit=self.time_limit, verbose=self.verbose
        )
        if notice := ended.notice:
            if not audience.known and self.audience.notify:  # so the run could tell no one
                notice = replace(notice, name=self.audience.name)
                tell(notice, self.audience.notify)
            self._close(run, Crashed(message=f"{notice.status}, but Prefect was not told in time"))
            self.listener.ended(notice)
        elif ended.stopped == "timeout":
            self.crashed(
                run, f"the run was stopped after {self.time_limit:g} seconds, its --time-limit"
            )
        elif ended.stopped:
            cause = (
                "cancelled in Prefect" if ended.stopped == "cancelled" else "`serve` was stopped"
            )
            self._close(run, Cancelled(message=cause))
            self.listener.ended(
                Notice("release", self.audience.name, "cancelled", problems=(cause,))
            )
        else:
            self.crashed(run, ended.cause)
        if ended.stopped == "interrupted":
            raise KeyboardInterrupt

    def crashed(self, run: UUID, cause: str) -> None:
        name, notify = self.audience.name, self.audience.notify
        self._close(run, Crashed(message=cause))
        notice = Notice("release", name, "crashed", problems=(cause,), flow_run_id=str(run))
        self.listener.ended(announce(notice, notify))

    def _close(self, run: UUID, state: State) -> None:
        self.unclosed[run] = state
        with suppress(httpx.HTTPError):  # the loop tries again
            self._send_states()

    def _send_states(self) -> None:
        for run, state in list(self.unclosed.items()):
            self.queue.close(run, state)
            del self.unclosed[run]
