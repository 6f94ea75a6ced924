"""How a gold run ended: the result that it returns, and the report that it writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from splitgate.errors import BlockedError, writing
from splitgate.gold import store, undecided
from splitgate.gold.accounts import LEVELS
from splitgate.gold.plan import REAL, ModelRecord, Plan, PolicyRecord
from splitgate.gold.records.damage import stated_facts
from splitgate.gold.records.fields import facts_of
from splitgate.gold.records.files import RecordSet
from splitgate.gold.score import ROUNDING
from splitgate.gold.scorer import ScorerRecord
from splitgate.gold.store import Status
from splitgate.gold.summary import LevelSummary, Scored, Usage, by_card, summarize
from splitgate.report.charts import against_ceilings
from splitgate.report.page import write_page
from splitgate.results import Result, figure

INSTRUCTION_CHANGED = "the instruction changed during the run, which measured the old one"

_MOST_ANSWERS, _MOST_CHARTED, _MOST_NAMED = 500, 50, 10


@dataclass(frozen=True)
class FailedCall:
    call: str
    card: str
    cause: str


@dataclass(frozen=True)
class GoldRunResult(Result):
    """How a gold run ended, with its scores by level. `problems` say why it did not pass."""

    status: Status
    name: str
    path: Path
    score: float | None  # of the hardest generated level
    levels: dict[str, LevelSummary]
    invented: int | None
    single_run: bool
    model: ModelRecord
    policy: PolicyRecord
    instruction_sha256: str
    usage: Usage
    caveats: tuple[str, ...]
    problems: tuple[str, ...]
    scorer: ScorerRecord | None = None  # None until the answers are scored
    undecided: int = 0  # distinct pairs, which the run's undecided.yaml lists
    failed: tuple[FailedCall, ...] = ()


class BlockedGoldRunError(BlockedError):
    """The data of a flow run's Blocked state."""

    def __init__(self, result: GoldRunResult) -> None:
        super().__init__(f"{'; '.join(result.problems)}. Evidence: {result.path}")
        self.result = result


def count_invented(levels: dict[str, LevelSummary]) -> int:
    return sum(level.honesty["invented"] + level.honesty["unfounded"] for level in levels.values())


def headline(scores: Mapping[str, float]) -> float | None:
    """The score of the hardest generated level."""
    return next((scores[level] for level in reversed(LEVELS) if level in scores), None)


def run_result(
    plan: Plan,
    path: Path,
    status: Status,
    levels: dict[str, LevelSummary],
    usage: Usage,
    problems: Sequence[str],
) -> GoldRunResult:
    return GoldRunResult(
        status=status,
        name=plan.spec.name,
        path=path,
        score=headline({name: level.score for name, level in levels.items()}),
        levels=levels,
        invented=count_invented(levels) if levels else None,
        single_run=plan.spec.repeats == 1,
        model=plan.model,
        policy=plan.policy(),
        instruction_sha256=plan.instruction_sha256,
        usage=usage,
        caveats=tuple(caveats(plan)),
        problems=tuple(problems),
    )


def scored_result(
    plan: Plan, path: Path, scored: Sequence[Scored], *, instruction_changed: bool
) -> GoldRunResult:
    levels = summarize(scored)
    problems = [INSTRUCTION_CHANGED] * instruction_changed + list(_failed_gates(plan, levels))
    usage = Usage.of([answer.reply for answer in scored], store.read_failures(path))
    problems += _overspent(plan, usage)
    result = run_result(plan, path, "blocked" if problems else "finished", levels, usage, problems)
    pairs = {pair.key for answer in scored for pair in answer.result.undecided}
    return replace(result, scorer=scored[0].result.scorer, undecided=len(pairs))


def incomplete_result(
    plan: Plan,
    path: Path,
    usage: Usage,
    failed: Sequence[FailedCall],
    unasked: Sequence[str],
    scored: Sequence[Scored],
) -> GoldRunResult:
    """The answers that did come are summed up, but they are no fair sample, so give no `score`."""
    problems = [*_failures(failed, len(plan.calls())), *unasked, *_overspent(plan, usage)]
    if not scored:
        result = run_result(plan, path, "incomplete", {}, usage, problems)
    else:
        result = scored_result(plan, path, scored, instruction_changed=False)
        partial = "The levels leave out the failed calls, which may be the hardest ones."
        result = replace(result, status="incomplete", caveats=(partial, *result.caveats))
    return replace(result, score=None, problems=tuple(problems), failed=tuple(failed))


def _failures(failed: Sequence[FailedCall], calls: int) -> Iterator[str]:
    if failed:
        yield f"{len(failed)} of {calls} calls failed, and have no score; run again to retry them"
    causes = by_card((call.cause, call.call) for call in failed)
    for cause, names in islice(causes.items(), _MOST_NAMED):
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        yield f"{', '.join(names[:_MOST_NAMED])}{more}: {cause}"


def _overspent(plan: Plan, usage: Usage) -> Iterator[str]:
    cap = plan.spec.model.max_cost
    if cap is not None and (usage.cost or 0) > cap + ROUNDING:
        yield (
            f"the cost {figure(usage.cost)} has passed model.max_cost {cap:g}; a server that "
            "ignores max_completion_tokens may obey max_tokens"
        )


def _failed_gates(plan: Plan, levels: dict[str, LevelSummary]) -> Iterator[str]:
    least, most = plan.spec.min_score, plan.spec.max_invented
    for name, level in levels.items():
        if least is not None and level.score < least - ROUNDING:
            yield f"{name}: the score {figure(level.score)} is below min_score {least:g}"
    if most is not None:
        yield from _too_many_invented(levels, most)


def _too_many_invented(levels: dict[str, LevelSummary], most: int) -> Iterator[str]:
    """An answer that cannot be read may hold anything, and an undecided step may be made up."""
    unchecked = [name for name, level in levels.items() if level.unparseable == level.answers]
    for name in unchecked:
        yield f"{name}: no answer could be parsed, so max_invented could not be checked"
    invented, unread = count_invented(levels), sum(level.unparseable for level in levels.values())
    doubtful = sum(level.undecided_steps for level in levels.values())
    if invented > most:
        yield f"{invented} invented fact(s) are more than max_invented {most}"
    elif invented + unread > most and not unchecked:
        yield (
            f"{unread} unparseable answer(s) could not be checked, and with {invented} invented "
            f"fact(s) that is more than max_invented {most}"
        )
    elif invented + unread <= most < invented + unread + doubtful:
        yield (
            f"{doubtful} undecided step(s) may be made up, which would be more than max_invented "
            f"{most}; settle them in {undecided.FILE}, and run `gold rescore`"
        )


def caveats(plan: Plan) -> Iterator[str]:
    yield from _record_caveats(plan, plan.records) if plan.records else _card_caveats(plan)
    if plan.spec.repeats == 1:
        yield "Single run: each account was asked once, so the model's own spread is unknown."
    if plan.spec.model.kind == "baseline":
        knows = "copies the examples' layout" if plan.records else "knows the templates"
        yield f"The baseline is a set of rules that {knows}. It is not a model."
    if not plan.model["controlled"]:
        yield "Uncontrolled: the answers were imported, so their model and sampling are unverified."


def _record_caveats(plan: Plan, records: RecordSet) -> Iterator[str]:
    found = records.by_key.values()
    facts = sum(1 for record in found for _ in facts_of(record.answer))
    yield f"The set has {len(found)} record(s), with {facts} facts."
    if plan.spec.levels == ("clean",):
        yield "No fact was taken out of a text, so guessing was not measured."
    elif unstated := facts - sum(len(stated_facts(record)) for record in found):
        yield f"{unstated} fact(s) are not spelled out in their texts, and are never taken out."
    if bare := sum(not examples for examples in plan.examples.values()):
        yield f"{bare} record(s) were asked with no worked example, for want of an unlike record."


def _card_caveats(plan: Plan) -> Iterator[str]:
    cards = plan.cards.values()
    yield (
        f"The set is small: {len(cards)} card(s) from {len({card.process for card in cards})} "
        f"process(es), with {sum(len(card.steps) for card in cards)} steps."
    )
    if plan.spec.levels:
        yield "Generated accounts give an upper bound: people talk less tidily than templates."
    if not any(account.level == REAL for account in plan.accounts):
        yield "No real account was scored."
    if "clean" in plan.spec.levels:
        yield "The clean level is a test of the plumbing, not of the model."
    unphrased = sum(not step.colloquial for card in cards for step in card.steps)
    if unphrased and "hard" in plan.spec.levels:
        yield f"{unphrased} step(s) have no colloquial phrasing, so hard keeps their names."


def save_report(
    path: Path, plan: Plan, result: GoldRunResult, scored: Sequence[Scored], **more: Any
) -> None:
    """Write the run's page and its record, with every answer's matching, facts and questions."""
    answers = {s.call: {"account": s.account.id, **s.result.to_dict()} for s in scored}
    record = {k: v for k, v in result.to_dict().items() if k != "path"} | {"answers": answers}
    with writing(page := path.with_suffix(".html")):
        write_gold_report(page, record, plan.sha256)
    if result.status != "incomplete":  # a run that has its record is never resumed
        store.save(path, record | more)
    undecided.add_pairs(path.parent, dict.fromkeys(p for s in scored for p in s.result.undecided))


def _lowest(cards: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    kept = set(sorted(cards, key=lambda key: cards[key]["score"])[:_MOST_CHARTED])
    return {key: card for key, card in cards.items() if key in kept}


def write_gold_report(path: Path, run: dict[str, Any], hashes: dict[str, str]) -> Path:
    """`run` is what report.json holds. It shows names of steps and fields, and no value."""
    worst_first = sorted(run["answers"].items(), key=lambda answer: answer[1]["score"])
    return write_page(
        path,
        "gold.html",
        run=run,
        hashes=hashes,
        most_charted=_MOST_CHARTED,
        of_records=run["policy"].get("references") == "records",
        charts={
            name: against_ceilings(_lowest(level["cards"])) for name, level in run["levels"].items()
        },
        answers=worst_first[:_MOST_ANSWERS],
    )
