"""The commands that write and read releases."""

import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import splitgate
from splitgate.cli import summaries
from splitgate.cli.flow_output import flow_output
from splitgate.cli.light_start import lasting_imports
from splitgate.cli.options import HERE, Engine, Json, ShowText, Verbose
from splitgate.cli.serve_command import serve
from splitgate.cli.terminal import say, show
from splitgate.engine.runtime import limit_notes
from splitgate.errors import without_credentials


def release(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    prefect: Annotated[
        bool,
        Parameter(negative="--no-prefect", help="Run as a Prefect flow, with its artifacts."),
    ] = True,
    new_lineage: Annotated[
        bool, Parameter(help="Forget the sides that earlier releases gave their rows.")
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
    from splitgate.pipeline.runner import engine_for
    from splitgate.spec import load_spec

    loaded = load_spec(spec)  # before Prefect's slow import
    settings = engine_for(loaded, spec.parent, engine.settings())
    with flow_output(verbose, prefect=prefect):
        if prefect and "prefect" not in sys.modules:  # else this is part of a longer program
            with lasting_imports():
                import_module("splitgate.tasks.release")
        result = splitgate.release(
            spec, prefect=prefect, new_lineage=new_lineage, show_text=show_text, **asdict(engine)
        )
    texts = release_texts(result, loaded, spec.parent, settings) if show_text else {}
    notes = (*result.notes, *limit_notes(settings.memory_limit))
    show(result, json, summaries.release(result, texts), notes)
    return int(result.status == "blocked")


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
