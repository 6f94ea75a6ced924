"""The `gold` commands."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import splitgate
from splitgate.cli import gold_summaries as summaries
from splitgate.cli.flow_output import flow_output
from splitgate.cli.options import Json, Verbose, command_group
from splitgate.cli.terminal import show
from splitgate.errors import InputError

Level = Literal["clean", "messy", "hard"]
Language = Annotated[Literal["en", "ru"] | None, Parameter(help="If not that of the card.")]

gold = command_group(
    "gold", "Measure a model on a few reference cards.\n\nExample: splitgate gold run gold.yaml"
)


@gold.command(name="import")
def import_(
    bpmn: Path,
    /,
    *,
    out: Annotated[Path, Parameter(help="The card to write.")],
    process: Annotated[str | None, Parameter(help="The process that the card is part of.")] = None,
    json: Json = False,
) -> int:
    """Turn a BPMN 2.0 model into a card, and say what was left out.

    Example: splitgate gold import refund.bpmn --out cards/refund.json
    """
    result = splitgate.gold_import(bpmn, out, process=process)
    show(result, json, summaries.imported(result))
    return 0


@gold.command
def render(
    card: Path,
    /,
    *,
    level: Annotated[Level, Parameter(help="How much damage to do.")] = "clean",
    seed: Annotated[int, Parameter(help="Another seed gives other damage.")] = 0,
    language: Language = None,
    json: Json = False,
) -> int:
    """Write an account of a card, which is a file or the name of a shipped card.

    Example: splitgate gold render returns-refund --level hard --seed 1
    """
    result = splitgate.gold_render(card, level=level, seed=seed, language=language)
    notes = [] if json else [summaries.rendered(result)]
    show(result, json, result.text.splitlines(), notes)
    return 0


@gold.command
def score(
    gold: Path,
    answer: Path,
    /,
    *,
    level: Annotated[Level | None, Parameter(help="The account's, to judge honesty too.")] = None,
    seed: Annotated[int | None, Parameter(help="The account's seed, if not 0.")] = None,
    language: Language = None,
    weights: Annotated[str, Parameter(help="Such as steps=2,deadlines=0. Others are 1.")] = "",
    json: Json = False,
) -> int:
    """Score a model's answer against a reference card, and show the matching.

    Example: splitgate gold score refund.json answer.json --level hard --seed 1
    """
    try:
        pairs = (item.split("=") for item in weights.replace(",", " ").split())
        given = {part: float(weight) for part, weight in pairs}
    except ValueError:
        raise InputError("--weights: expected PART=NUMBER, with commas between") from None
    result = splitgate.gold_score(
        gold, answer, level=level, seed=seed, language=language, weights=given
    )
    notes = [] if result.parsed else [f"{answer}: holds no card with steps, so it scores 0"]
    show(result, json, summaries.scored(result), notes)
    return 0


@gold.command
def run(
    spec: Path = Path("gold.yaml"),
    /,
    *,
    seed: Annotated[list[int] | None, Parameter(help="In place of the spec's. Repeatable.")] = None,
    fresh: Annotated[int | None, Parameter(help="Take this many seeds that are unused.")] = None,
    repeats: Annotated[int | None, Parameter(help="Ask about each account this often.")] = None,
    show_text: Annotated[bool, Parameter(help="Print the unrecognised questions.")] = False,
    verbose: Verbose = False,
    json: Json = False,
) -> int:
    """Write accounts, ask the model and score it. Exits 1 if blocked or incomplete.

    Example: splitgate gold run gold.yaml --fresh 2 --repeats 3
    """
    from splitgate.gold.spec import settle_spec
    from splitgate.gold.store import unrecognised_questions

    settle_spec(spec, seed, fresh, repeats)  # before Prefect's slow import
    with flow_output(verbose):
        result = splitgate.gold_run(spec, seed=seed, fresh=fresh, repeats=repeats)
    questions = unrecognised_questions(result.path) if show_text and result.levels else None
    show(result, json, summaries.ran(result, questions))
    return int(result.status != "finished")


@gold.command
def rescore(runs: Path = Path("gold-runs"), /, *, json: Json = False) -> int:
    """Score a store's runs again with today's scorer. No model is called.

    Example: splitgate gold rescore gold-runs
    """
    result = splitgate.gold_rescore(runs)
    notes = [f"{run}: lacks answers, so it was skipped" for run in result.skipped]
    show(result, json, summaries.rescored(result), notes)
    return 0


@gold.command
def compare(a: Path, b: Path, /, *, json: Json = False) -> int:
    """Pair two runs on the same accounts, and say which differences are beyond noise.

    Example: splitgate gold compare gold-runs/small/run-1 gold-runs/large/run-1
    """
    result = splitgate.gold_compare(a, b)
    show(result, json, summaries.compared(result))
    return 0


COMMANDS = (gold,)
