"""The commands that write and read releases."""

from dataclasses import asdict
from pathlib import Path

import splitgate
from splitgate.cli import _summaries
from splitgate.cli._options import HERE, Engine, Json, ShowText, Verbose
from splitgate.cli._terminal import flow_output, say, show
from splitgate.engine._memory import limit_notes


def release(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    engine: Engine = HERE,
    show_text: ShowText = False,
    verbose: Verbose = False,
    json: Json = False,
) -> int:
    """Check, split, score and publish a dataset. Exits 1 if the release is blocked.

    Example: splitgate release splitgate.yaml
    """
    from splitgate.cli._cell_text import release_texts
    from splitgate.spec._load import load_spec

    loaded = load_spec(spec)  # before Prefect's slow import
    with flow_output(verbose):
        result = splitgate.release(spec, **asdict(engine))
    texts = release_texts(result, loaded, spec.parent) if show_text else {}
    notes = (*result.notes, *limit_notes(engine.memory_limit or loaded.engine.memory_limit))
    show(result.to_dict() if json else None, _summaries.release(result, texts), notes)
    return int(result.status == "blocked")


def verify(release: str, /, *, engine: Engine = HERE, json: Json = False) -> int:
    """Rehash a release and audit its splits again. Exits 1 on any damage.

    Example: splitgate verify releases/tickets/v1
    """
    result = splitgate.verify(release, **asdict(engine))
    show(result.to_dict() if json else None, _summaries.verify(result, release))
    return int(not result.ok)


def demo(folder: Path = Path("splitgate-demo"), /, *, verbose: Verbose = False) -> int:
    """Release made-up support tickets: blocked first, then repaired and published.

    Example: splitgate demo
    """
    from splitgate.cli._demo import write_demo

    leaky, repaired = write_demo(folder)
    say([f"$ splitgate release {leaky} --show-text"])
    blocked = release(leaky, show_text=True, verbose=verbose)
    say(["", f"$ splitgate release {repaired}"])
    if release(repaired, verbose=verbose) or not blocked:
        raise splitgate.SplitgateError(f"{folder}: the demo should block once, then publish")
    return 0


COMMANDS = (release, verify, demo)
