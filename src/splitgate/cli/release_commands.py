"""The commands that write and read releases."""

import datetime as dt
import signal
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from cyclopts import Parameter

import splitgate
from splitgate.cli import summaries
from splitgate.cli.flags import HERE, WHOLE, Engine, Json, ShowText, Verbose
from splitgate.cli.terminal import say, show, warn
from splitgate.engine.settings import limit_notes
from splitgate.errors import without_credentials

if TYPE_CHECKING:
    from splitgate.pipeline.notices import Notice


def release(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    prefect: Annotated[
        bool,
        Parameter(negative="--no-prefect", help="Run as a Prefect flow, with its artifacts."),
    ] = True,
    dry_run: Annotated[
        bool, Parameter(help="Take every gate and show the changes, but write and send nothing.")
    ] = False,
    new_lineage: Annotated[
        bool, Parameter(help="Forget the sides that earlier releases gave their rows.")
    ] = False,
    accept_shrinkage: Annotated[
        bool, Parameter(help="Publish even if an input has lost many rows or a whole class.")
    ] = False,
    engine: Engine = HERE,
    show_text: ShowText = False,
    verbose: Verbose = False,
    json: Json = False,
) -> int:
    """Check, split, score and publish a dataset. Exits 1 if the release is blocked.

    Example: splitgate release splitgate.yaml
    """
    from splitgate.cli.cell_text import release_texts
    from splitgate.cli.flow_output import flow_output
    from splitgate.pipeline.runner import engine_for
    from splitgate.spec import load_spec

    loaded = load_spec(spec)  # before Prefect's slow import
    settings = engine_for(loaded, spec.parent, engine.settings())
    with flow_output(verbose, prefect=prefect and not dry_run):
        result = splitgate.release(
            spec,
            prefect=prefect,
            dry_run=dry_run,
            new_lineage=new_lineage,
            accept_shrinkage=accept_shrinkage,
            show_text=show_text,
            **asdict(engine),
        )
    texts = release_texts(result, loaded, spec.parent, settings) if show_text else {}
    notes = (*result.notes, *limit_notes(settings.memory_limit))
    show(result, json, summaries.release(result, texts), notes)
    return int(result.status == "blocked")


def serve(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    cron: Annotated[str, Parameter(help="Minute, hour, day, month and weekday, in quotes.")],
    timezone: Annotated[str, Parameter(help="The zone of --cron, such as Europe/Oslo.")] = "UTC",
    port: Annotated[int | None, WHOLE, Parameter(help="For Prefect's UI, if not 4200.")] = None,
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
    from splitgate.cli.flow_output import flow_progress
    from splitgate.spec import load_spec

    load_spec(spec)  # before Prefect's slow import
    flags = asdict(engine.settings())
    hangup = signal.getsignal(signal.SIGHUP)
    if hangup == signal.SIG_DFL:  # nohup has it ignored
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with flow_progress(verbose, warn, in_a_run=False):
            import splitgate.flows.serve

            splitgate.flows.serve.serve(
                spec,
                _ServeLog(cron, timezone),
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
class _ServeLog:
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


def verify(release: str, /, *, engine: Engine = HERE, json: Json = False) -> int:
    """Rehash a release, audit it again and check its chain of manifests. Exits 1 on any damage.

    Example: splitgate verify releases/tickets/v1
    """
    result = splitgate.verify(release, **asdict(engine))
    show(result, json, summaries.verify(result, without_credentials(release)), result.notes)
    return int(not result.ok)


def log(source: str = "splitgate.yaml", /, *, json: Json = False) -> int:
    """List the releases and blocked runs of a spec, a dataset's folder or a whole store.

    Example: splitgate log releases/tickets
    """
    result = splitgate.log(source)
    show(result, json, summaries.log(result))
    return 0


def diff(
    a: str,
    b: str,
    /,
    *,
    spec: Annotated[Path, Parameter(help="Whose versions 1, v2 or latest are.")] = Path(
        "splitgate.yaml"
    ),
    engine: Engine = HERE,
    json: Json = False,
) -> int:
    """Say what changed between two releases, and whether their test scores are comparable.

    Example: splitgate diff releases/tickets/v1 releases/tickets/v2
    """
    result = splitgate.diff(a, b, spec=spec, **asdict(engine))
    show(result, json, summaries.diff(result))
    return 0


def demo(folder: Path = Path("splitgate-demo"), /, *, verbose: Verbose = False) -> int:
    """Release made-up support tickets: blocked first, then repaired and published.

    Example: splitgate demo
    """
    from splitgate.cli.demo import write_demo

    leaky, repaired = write_demo(folder)
    say([f"$ splitgate release {leaky} --show-text"])
    blocked = release(leaky, show_text=True, verbose=verbose)
    say(["", f"$ splitgate release {repaired}"])
    if release(repaired, verbose=verbose) or not blocked:
        raise splitgate.SplitgateError(f"{folder}: the demo should block once, then publish")
    return 0


COMMANDS = (release, serve, verify, log, diff, demo)
