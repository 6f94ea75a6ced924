"""The `serve` command, and the lines of its log."""

import datetime as dt
import signal
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from cyclopts import Parameter

from splitgate.cli.flow_output import flow_progress
from splitgate.cli.options import HERE, Engine, Verbose
from splitgate.cli.terminal import say, warn

if TYPE_CHECKING:
    from splitgate.pipeline.notices import Notice


def serve(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    cron: Annotated[str, Parameter(help="Minute, hour, day, month and weekday, in quotes.")],
    timezone: Annotated[str, Parameter(help="The zone of --cron, such as Europe/Oslo.")] = "UTC",
    port: Annotated[int | None, Parameter(help="For Prefect's UI, if not 4200.")] = None,
    now: Annotated[bool, Parameter(help="Also release once at the start.")] = False,
    time_limit: Annotated[
        float | None, Parameter(help="Stop a run after this many seconds.")
    ] = None,
    engine: Engine = HERE,
    show_text: Annotated[bool, Parameter(help="Put matched text in each run's report.")] = False,
    verbose: Verbose = False,
) -> int:
    """Release on a schedule, with Prefect's UI on 127.0.0.1, until Ctrl-C or SIGTERM.

    Example: splitgate serve splitgate.yaml --cron "0 2 * * *" --now
    """
    from splitgate.spec import load_spec

    load_spec(spec)  # before Prefect's slow import
    flags = asdict(engine.settings())
    hangup = signal.getsignal(signal.SIGHUP)
    if hangup == signal.SIG_DFL:  # nohup has it ignored
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with flow_progress(verbose, warn, in_a_run=False):
            from splitgate.flows import serve as _serve

            _serve.serve(
                spec,
                _Log(cron, timezone),
                cron=cron,
                timezone=timezone,
                port=port,
                now=now,
                time_limit=time_limit,
                verbose=verbose,
                show_text=show_text,
                **flags,
            )
    except KeyboardInterrupt:
        say(["stopped"])
    finally:
        signal.signal(signal.SIGHUP, hangup)
    return 0


@dataclass(frozen=True)
class _Log:
    cron: str
    timezone: str

    def ready(self, name: str, ui: str | None) -> None:
        self._say(f"serving {name} on '{self.cron}' ({self.timezone}); Ctrl-C stops it")
        if ui:
            self._say(f"Prefect UI: {ui}")

    def waiting(self, until: dt.datetime | None) -> None:
        self._say(f"next run: {self._local(until) if until else 'none is scheduled in Prefect'}")

    def ended(self, notice: "Notice") -> None:
        said = notice.problems[0] if notice.problems else notice.figures
        if len(notice.problems) > 1:
            said += f" (and {len(notice.problems) - 1} more)"
        if notice.path and notice.status != "unchanged":
            said += f"; {'evidence' if notice.problems else 'folder'}: {notice.path}"
        version = f" v{notice.version}" if notice.version else ""
        time = self._local(dt.datetime.fromisoformat(notice.time))
        self._say(f"{time} {notice.status.upper()} {notice.name}{version}: {said}")

    def _local(self, time: dt.datetime) -> str:
        return f"{time.astimezone(ZoneInfo(self.timezone)):%Y-%m-%d %H:%M:%S %Z}"

    def _say(self, line: str) -> None:
        say([line])
        sys.stdout.flush()  # a log in a file or a pipe must not lag behind
