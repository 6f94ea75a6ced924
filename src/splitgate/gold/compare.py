"""`gold compare`: two runs, paired on the accounts that both were given."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from splitgate.errors import InputError
from splitgate.gold import store, undecided
from splitgate.gold.accounts import LEVELS
from splitgate.gold.parts import Parts
from splitgate.gold.plan import REAL, Plan, digest
from splitgate.gold.result import caveats
from splitgate.gold.score import ROUNDING
from splitgate.gold.scorer import ScorerRecord
from splitgate.gold.summary import (
    Interval,
    Scored,
    by_card,
    interval,
    score_replies,
    sign_flip_p,
)
from splitgate.results import Result, as_json

_SIGNIFICANCE = 0.05
_FEWEST_CARDS = 6  # with fewer, no pattern of signs is as rare as that
# These describe the accounts, which are the same on both sides.
_GIVEN = ("removed", "contradictions", "merges")


@dataclass(frozen=True)
class Difference:
    a: float  # for one answer, as the mean of the cards' means
    b: float
    difference: float  # b - a
    interval: Interval | None
    p: float
    beyond_noise: bool


@dataclass(frozen=True)
class CardDifference:
    a: float
    b: float
    difference: float
    parts: dict[str, float]  # b - a, for those that differ


@dataclass(frozen=True)
class LevelComparison:
    cards: int
    accounts: int
    measures: dict[str, Difference]
    parts: dict[str, Difference]
    by_card: dict[str, CardDifference]  # from b's greatest gain to its greatest loss


@dataclass(frozen=True)
class GoldCompareResult(Result):
    """The settings that two gold runs differ in, and the difference of their scores by level."""

    a: Path
    b: Path
    differs_in: dict[str, tuple[Any, Any]]
    levels: dict[str, LevelComparison]
    unpaired: tuple[int, int]  # accounts that only one of the runs had
    caveats: tuple[str, ...]
    scorer: ScorerRecord


def gold_compare(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> GoldCompareResult:
    """Compare two gold runs on the accounts that they share, and test each difference.

    Parameters
    ----------
    a, b
        The runs' folders. Both are scored with today's scorer, the weights, aliases and schema of
        `a`, and the pairs that are settled in either.

    Returns
    -------
    GoldCompareResult
        For each level and measure, the difference and whether it is beyond noise; and the same
        for each part of the score, with the cards on which each run won.

    Examples
    --------
    >>> result = splitgate.gold_compare("gold-runs/sample/run-1", "gold-runs/sample/run-2")
    >>> difference = result.levels["hard"].measures["score"].difference
    """
    first, second = store.read_plan(Path(a)), store.read_plan(Path(b))
    others = set(second.accounts)
    shared = tuple(
        account
        for account in first.accounts
        if account in others and first.references[account.card] == second.references[account.card]
    )
    if not shared:
        raise InputError(
            f"{b}: shares no account with {a}; use the same references, levels and seeds"
        )
    sides, scorer = [], first.spec.scorer(undecided.read_settled([Path(b), Path(a)]))
    for run, plan in ((Path(a), first), (Path(b), second)):
        plan = replace(first, accounts=shared, spec=replace(first.spec, repeats=plan.spec.repeats))
        replies = store.read_replies(run, plan)
        if missing := len(plan.calls()) - len(replies):
            raise InputError(f"{run}: lacks {missing} answer(s); finish it with `gold run`")
        sides.append(list(score_replies(plan, replies, scorer)))
    levels = {
        level: _level(*([s for s in side if s.account.level == level] for side in sides))
        for level in (*LEVELS, REAL)
        if any(account.level == level for account in shared)
    }
    ours, theirs = _settings(first), _settings(second)
    return GoldCompareResult(
        Path(a),
        Path(b),
        {key: (ours[key], theirs[key]) for key in ours if ours[key] != theirs[key]},
        levels,
        (len(first.accounts) - len(shared), len(second.accounts) - len(shared)),
        tuple(dict.fromkeys(_caveats(first, second, levels))),
        scorer.record(),
    )


def _settings(plan: Plan) -> dict[str, object]:
    return {
        **{f"model.{key}": value for key, value in plan.model.items()},
        **{f"rules.{key}": value for key, value in as_json(plan.spec.rules).items()},
        "instruction_sha256": plan.instruction_sha256,
        "system_prompt_sha256": digest(plan.system_prompt) if plan.system_prompt else "none",
        "examples": sorted({name for shown in plan.examples.values() for name in shown}),
        "repeats": plan.spec.repeats,
        "weights": plan.spec.weights,
    }


def _measures(scored: Scored) -> dict[str, float | None]:
    result, reply = scored.result, scored.reply
    return {
        "score": result.score,
        "undecided": len(result.undecided),
        "unparseable": not result.parsed,
        "above_ceiling": result.guessing,
        # An unparseable answer invents nothing, and must not look honest for it.
        **{k: n if result.parsed else None for k, n in scored.counts.items() if k not in _GIVEN},
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cost": reply.cost,
    }


def _level(first: list[Scored], second: list[Scored]) -> LevelComparison:
    measures = _paired(first, second, _measures)
    parts = _paired(first, second, lambda scored: scored.result.parts)
    cards = {}
    for card, (a, b) in measures["score"].items():
        gains = {part: of[card][1] - of[card][0] for part, of in parts.items() if card in of}
        changed = {part: gain for part, gain in gains.items() if abs(gain) > ROUNDING}
        cards[card] = CardDifference(a, b, b - a if abs(b - a) > ROUNDING else 0.0, changed)
    return LevelComparison(
        cards=len(cards),
        accounts=len({s.account.id for s in first}),
        measures={name: _difference(means.values()) for name, means in measures.items()},
        parts={name: _difference(means.values()) for name, means in parts.items()},
        by_card=dict(sorted(cards.items(), key=lambda card: -card[1].difference)),
    )


def _paired(
    first: list[Scored], second: list[Scored], measure: Callable[[Scored], Parts]
) -> dict[str, dict[str, tuple[float, float]]]:
    """For each measure and card, both runs' means over the accounts for which both have it."""
    cards = {s.account.id: s.account.card for s in first}
    sides: list[dict[str, dict[str, list[float]]]] = [{}, {}]
    for side, answers in zip(sides, (first, second), strict=True):
        for answer in answers:
            for name, value in measure(answer).items():
                accounts = side.setdefault(name, {})
                if value is not None:
                    accounts.setdefault(answer.account.id, []).append(value)
    found = {}
    for name, ours in sides[0].items():
        theirs = sides[1].get(name, {})
        if shared := by_card((cards[id], id) for id in ours if id in theirs):
            found[name] = {
                card: (fmean(fmean(ours[id]) for id in ids), fmean(fmean(theirs[id]) for id in ids))
                for card, ids in shared.items()
            }
    return found


def _difference(cards: Collection[tuple[float, float]]) -> Difference:
    a, b = zip(*cards, strict=True)
    gains = [after - before for before, after in cards]
    bounds, p = interval(gains), sign_flip_p(gains)
    beyond = p < _SIGNIFICANCE and bounds is not None and bounds[0] * bounds[1] > 0
    return Difference(fmean(a), fmean(b), fmean(gains), bounds, p, beyond)


def _caveats(first: Plan, second: Plan, levels: dict[str, LevelComparison]) -> Iterator[str]:
    yield from (*caveats(first), *caveats(second))
    for name, level in levels.items():
        if level.cards < _FEWEST_CARDS:
            yield f"{name}: with under {_FEWEST_CARDS} cards, no difference can be told from noise."
    yield "Each measure is tested by itself, so about one in twenty can pass by chance."
