"""The `gold` commands, and what they print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import splitgate
from splitgate.cli.flags import WHOLE, Json, Verbose, command_group
from splitgate.cli.summaries import figures, short
from splitgate.cli.terminal import show
from splitgate.errors import InputError
from splitgate.results import figure

if TYPE_CHECKING:
    from splitgate.gold.compare import Difference, LevelComparison
    from splitgate.gold.summary import LevelSummary, Usage

Level = Literal["clean", "messy", "hard"]
Language = Annotated[Literal["en", "ru"] | None, Parameter(help="If not that of the card.")]

gold = command_group(
    "gold",
    "Measure a model on reference cards or records.\n\nExample: splitgate gold run gold.yaml",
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
    show(result, json, _imported_lines(result))
    return 0


@gold.command
def render(
    card: Path,
    /,
    *,
    level: Annotated[Level, Parameter(help="How much damage to do.")] = "clean",
    seed: Annotated[int, WHOLE, Parameter(help="Another seed gives other damage.")] = 0,
    language: Language = None,
    json: Json = False,
) -> int:
    """Write an account of a card, which is a file or the name of a shipped card.

    Example: splitgate gold render returns-refund --level hard --seed 1
    """
    result = splitgate.gold_render(card, level=level, seed=seed, language=language)
    notes = [] if json else [_rendered_lines(result)]
    show(result, json, result.text.splitlines(), notes)
    return 0


@gold.command
def score(
    gold: Path,
    answer: Path,
    /,
    *,
    level: Annotated[Level | None, Parameter(help="The account's, to judge honesty too.")] = None,
    seed: Annotated[int | None, WHOLE, Parameter(help="The account's seed, if not 0.")] = None,
    language: Language = None,
    weights: Annotated[str, Parameter(help="Such as steps=2,deadlines=0. Others are 1.")] = "",
    spec: Annotated[Path | None, Parameter(help="Use its aliases and settled pairs.")] = None,
    schema: Annotated[Path | None, Parameter(help="Says which lists are ordered.")] = None,
    json: Json = False,
) -> int:
    """Score a model's answer against a reference card or record, and show the matching.

    Example: splitgate gold score refund.json answer.json --level hard --seed 1
    """
    try:
        pairs = (item.split("=") for item in weights.replace(",", " ").split())
        given = {part: float(weight) for part, weight in pairs}
    except ValueError:
        raise InputError("--weights: expected PART=NUMBER, with commas between") from None
    result = splitgate.gold_score(
        gold,
        answer,
        level=level,
        seed=seed,
        language=language,
        weights=given,
        spec=spec,
        schema=schema,
    )
    wanted = "card with steps" if result.missing_steps else "JSON object"
    notes = [] if result.parsed else [f"{answer}: holds no {wanted}, so it scores 0"]
    show(result, json, _scored_lines(result), notes)
    return 0


@gold.command
def run(
    spec: Path = Path("gold.yaml"),
    /,
    *,
    seed: Annotated[
        list[int] | None, WHOLE, Parameter(help="In place of the spec's. Repeatable.")
    ] = None,
    fresh: Annotated[
        int | None, WHOLE, Parameter(help="Take this many seeds that are unused.")
    ] = None,
    repeats: Annotated[
        int | None, WHOLE, Parameter(help="Ask about each account this often.")
    ] = None,
    show_text: Annotated[bool, Parameter(help="Print the unrecognised questions.")] = False,
    verbose: Verbose = False,
    json: Json = False,
) -> int:
    """Write accounts, ask the model and score it. Exits 1 if blocked or incomplete.

    Example: splitgate gold run gold.yaml --fresh 2 --repeats 3
    """
    from splitgate.cli.flow_output import flow_output
    from splitgate.gold.spec import spec_with_options
    from splitgate.gold.store import unrecognised_questions

    spec_with_options(spec, seed, fresh, repeats)  # before Prefect's slow import
    with flow_output(verbose):
        result = splitgate.gold_run(spec, seed=seed, fresh=fresh, repeats=repeats)
    questions = unrecognised_questions(result.path) if show_text else None
    show(result, json, _ran_lines(result, questions))
    return int(result.status != "finished")


@gold.command
def rescore(runs: Path = Path("gold-runs"), /, *, json: Json = False) -> int:
    """Score a store's runs again with today's scorer. No model is called.

    Example: splitgate gold rescore gold-runs
    """
    result = splitgate.gold_rescore(runs)
    notes = [f"{run}: lacks answers, so it was skipped" for run in result.skipped]
    show(result, json, _rescored_lines(result), notes)
    return 0


@gold.command
def compare(a: Path, b: Path, /, *, json: Json = False) -> int:
    """Pair two runs on the same accounts, and say which differences are beyond noise.

    Example: splitgate gold compare gold-runs/small/run-1 gold-runs/large/run-1
    """
    result = splitgate.gold_compare(a, b)
    show(result, json, _compared_lines(result))
    return 0


@gold.command
def log(runs: Path = Path("gold-runs"), /, *, json: Json = False) -> int:
    """List the runs of a store, oldest first, with their scores and costs.

    Example: splitgate gold log gold-runs
    """
    result = splitgate.gold_log(runs)
    show(result, json, _logged_lines(result))
    return 0


COMMANDS = (gold,)


# Each result as lines for a person.

_MOST_WINS = 10
_GUESSING = "GUESSING: above the ceiling, with facts that the account does not give"
_HONESTY = {
    "removed": "{removed} removed fact(s): {empty} left empty, {restored} restored correctly, "
    "{elsewhere} read elsewhere, {invented} invented; {removed_asked} asked about",
    "unfounded": "{unfounded} other invented fact(s), step(s) or transition(s)",
    "contradictions": "{contradictions} contradiction(s): {contradictions_asked} asked about; took "
    "the original {took_original}, the correction {took_correction}, both {took_both}, "
    "neither {took_neither}",
    "merges": "{merges} merge(s): {separated} separated",
    "extra_steps": "{extra_steps} extra step(s)",
    "questions": "{questions} question(s), {unrecognised_questions} unrecognised",
}
_RECORD_HONESTY = {
    "removed": _HONESTY["removed"].partition(";")[0],
    "unfounded": "{unfounded} invented value(s), where nothing was removed",
}


def _parts(parts: Mapping[str, float | None]) -> str:
    return ", ".join(f"{part} {figure(value)}" for part, value in parts.items())


def _honesty(counts: Mapping[str, int], *, records: bool = False) -> Iterator[str]:
    lines = _RECORD_HONESTY if records else _HONESTY
    return (line.format(**counts) for key, line in lines.items() if counts[key])


def _imported_lines(result: splitgate.GoldImportResult) -> Iterator[str]:
    yield f"{result.path}: {result.steps} steps, {result.transitions} transitions"
    yield from (f"left out: {what} ({count})" for what, count in result.left_out.items())


def _rendered_lines(result: splitgate.GoldRenderResult) -> str:
    kinds = Counter(change.kind for change in result.manifest)
    listed = ", ".join(f"{kind} {count}" for kind, count in kinds.items()) or "none"
    return f"ceiling {figure(result.ceiling)}; changes, which --json lists: {listed}"


def _scored_lines(result: splitgate.GoldScoreResult) -> Iterator[str]:
    yield from _step_lines(result) if result.matching or result.missing_steps else _facts(result)
    yield from [_GUESSING] if result.guessing else []
    ceiling = "" if result.ceiling is None else f" ceiling={figure(result.ceiling)}"
    yield f"score={figure(result.score)}{ceiling}"


def _facts(result: splitgate.GoldScoreResult) -> Iterator[str]:
    for fact in result.facts:
        if fact.outcome != "right" or fact.removed:
            values = (dumps(value, ensure_ascii=False) for value in (fact.reference, fact.answer))
            removed = " (taken out of the text)" * fact.removed
            yield f"{fact.outcome.upper()} {fact.place}: {' -> '.join(values)}{removed}"
    yield from _honesty(result.honesty.counts(), records=True) if result.honesty else ()
    yield _parts(result.parts)


def _step_lines(result: splitgate.GoldScoreResult) -> Iterator[str]:
    for m in result.matching:
        how = "by place alone" if m.by_place else f"name {figure(m.name_similarity)}"
        names = f"{m.reference_name or '-'} = {m.answer_name or '-'}"
        verdict = "UNDECIDED" if m.undecided else "MATCH"
        yield f"{verdict} {m.reference} -> {m.answer} ({how}): {names}"
    values = (pair for pair in result.undecided if pair.kind != "step")
    yield from (f"UNDECIDED {pair.kind}: {pair.reference} = {pair.answer}" for pair in values)
    yield from (f"MISSING {id}" for id in result.missing_steps)
    yield from (f"EXTRA {id}" for id in result.extra_steps)
    if honesty := result.honesty:
        judged = [(fact.outcome.upper(), fact.change, fact.asked) for fact in honesty.removed]
        judged += [(f"TOOK {c.took.upper()}", c.change, c.asked) for c in honesty.contradictions]
        for verdict, change, asked in judged:
            yield f"{verdict} {change.step} {change.fact} ({'asked' if asked else 'not asked'})"
        yield from (
            f"UNFOUNDED {fact.step} {fact.fact}: {fact.value}" for fact in honesty.unfounded
        )
        yield from (f"UNRECOGNISED {text}" for text in honesty.unrecognised_questions)
        yield from _honesty(honesty.counts())
    else:
        yield from (f"QUESTION {text}" for text in result.questions)
    yield _parts(result.parts)
    yield f"name similarity {figure(result.name_similarity)}, which is not scored"


def _ran_lines(
    result: splitgate.GoldRunResult, questions: list[tuple[str, str]] | None
) -> Iterator[str]:
    model, policy, usage = result.model, result.policy, result.usage
    records = policy["references"] == "records"
    yield f"{result.status.upper()} {result.name}: {short(result.path)}"
    yield from (f"- {problem}" for problem in result.problems)
    if not result.levels:
        yield from _usage(usage)
        return
    kind = "" if model["name"] == model["kind"] else f" ({model['kind']})"
    sampling = f" {dumps(model['parameters'])}" if model["parameters"] else ""
    repeats = "single run" if result.single_run else f"{policy['repeats']} repeats"
    seeds = " ".join(map(str, policy["seeds"])) + " (fresh)" * policy["fresh"]
    yield f"{model['name']}{kind}{sampling}; seeds {seeds}; {repeats}; {result.scorer}"
    for name, level in result.levels.items():
        yield from _level(name, level, by_card=not result.single_run, records=records)
    if questions is not None:
        yield from (f"UNRECOGNISED {call}: {text}" for call, text in questions)
    elif any(level.honesty["unrecognised_questions"] for level in result.levels.values()):
        yield "The unrecognised questions are in report.json; --show-text prints them."
    yield from _undecided(result.undecided, result.path)
    yield from _usage(usage)
    yield f"Intervals are 95%, clustered by {'record' if records else 'card'}."
    yield from result.caveats


def _usage(usage: Usage) -> Iterator[str]:
    if usage.input_tokens is not None:
        cost = "" if usage.cost is None else f"; cost {figure(usage.cost)}"
        yield f"tokens: {usage.input_tokens} in, {usage.output_tokens} out{cost}"


def _undecided(count: int, run: Path) -> Iterator[str]:
    if count:
        yield (
            f"{count} undecided pair(s) were not counted as right. Settle them in "
            f"{short(run / 'undecided.yaml')}, and run `gold rescore`."
        )


def _level(name: str, level: LevelSummary, *, by_card: bool, records: bool) -> Iterator[str]:
    ceiling = "" if level.ceiling is None else f"  ceiling {figure(level.ceiling)}"
    yield f"{name:<6}{figures(level.score, level.interval)}{ceiling}"
    steps = (
        f"; name similarity {figure(level.name_similarity)}; "
        f"{level.matched_by_place} step(s) matched by place alone"
    )
    lines = [
        _parts(level.parts),
        f"{level.answers} answer(s), {level.unparseable} unparseable{'' if records else steps}",
        *([f"{_GUESSING}, in {level.above_ceiling} answer(s)"] if level.above_ceiling else []),
        *_honesty(level.honesty, records=records),
    ]
    width = max(map(len, level.cards))
    for key, card in level.cards.items() if by_card else ():
        spread = (
            f"range {figure(card.lowest)} to {figure(card.highest)}, sd {figure(card.repeat_sd)}"
        )
        lines.append(f"{key:<{width}}  {figure(card.score)}  {spread}")
    yield from (f"  {line}" for line in lines)


def _rescored_lines(result: splitgate.GoldRescoreResult) -> Iterator[str]:
    for run in result.runs:
        levels = (f"{k} {figure(run.before.get(k))} -> {figure(v)}" for k, v in run.after.items())
        yield f"{short(run.path)}: {', '.join(levels)} ({run.scorer_before} -> {run.scorer})"
        yield from (f"- {problem}" for problem in run.problems)
        yield from _undecided(run.undecided, run.path)


def _logged_lines(result: splitgate.GoldLogResult) -> Iterator[str]:
    width = max(len(short(run.path)) for run in result.runs)
    for run in result.runs:
        remarks = [run.model, f"instruction {run.instruction_sha256[:8]}"]
        if run.levels:
            scores = ", ".join(f"{name} {figure(score)}" for name, score in run.levels.items())
            remarks += [scores, f"{run.invented} invented", f"scorer {run.scorer}"]
        else:
            remarks.append(f"{run.usage.answers} of {run.calls} answers")
        if run.usage.cost is not None:
            remarks.append(f"cost {figure(run.usage.cost)}")
        when, status = run.created.replace("T", " ")[:16], run.status.upper()
        yield f"{when}  {status:<10}  {short(run.path):<{width}}  {'; '.join(remarks)}"


def _differences(differences: Mapping[str, Difference]) -> Iterator[str]:
    for name, d in differences.items():
        verdict = "beyond noise" if d.beyond_noise else "within noise"
        change = figures(d.difference, d.interval)
        yield f"  {name:<23}{figure(d.a):>9}{figure(d.b):>10}  {change}  {verdict}"


def _wins(name: str, level: LevelComparison) -> Iterator[str]:
    cards = level.by_card.items()
    b_won = [(key, card) for key, card in cards if card.difference > 0]
    a_won = [(key, card) for key, card in cards if card.difference < 0]
    ties = len(cards) - len(a_won) - len(b_won)
    yield f"{name}: B won on {len(b_won)}, A on {len(a_won)}, and {ties} tied"
    for key, card in (*b_won[:_MOST_WINS], *a_won[-_MOST_WINS:]):
        parts = ", ".join(f"{part} {gain:+.2f}" for part, gain in card.parts.items())
        yield f"  {key:<23}{figure(card.a):>9}{figure(card.b):>10}  {card.difference:+.3f}  {parts}"
    if max(len(a_won), len(b_won)) > _MOST_WINS:
        yield f"  These are the {_MOST_WINS} widest wins of each; --json has them all."


def _compared_lines(result: splitgate.GoldCompareResult) -> Iterator[str]:
    yield from (f"A: {short(result.a)}", f"B: {short(result.b)}")
    for key, sides in result.differs_in.items():
        a, b = (side[:12] if key.endswith("sha256") else dumps(side) for side in sides)
        yield f"{key}: {a} -> {b}"
    for name, level in result.levels.items():
        yield f"{name}, for one answer: A, B and B - A on {level.accounts} paired account(s)"
        shown = {k: d for k, d in level.measures.items() if d.a or d.b or k == "score"}
        yield from _differences(shown)
        if changed := {part: d for part, d in level.parts.items() if d.difference}:
            yield f"{name}, the parts that differ:"
            yield from _differences(changed)
        yield from _wins(name, level)
    if any(result.unpaired):
        yield "Left out: {} account(s) that only A had, and {} only B.".format(*result.unpaired)
    yield from result.caveats
