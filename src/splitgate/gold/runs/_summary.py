"""Score a run's stored answers, and sum them up for each level."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import TypeVar

from splitgate.gold.accounts._manifest import LEVELS
from splitgate.gold.cards._parsing import parse_answer
from splitgate.gold.models._reply import Reply
from splitgate.gold.runs._plan import REAL, Account, Plan
from splitgate.gold.runs._statistics import Interval, by_card, card_means, interval
from splitgate.gold.scoring._honesty import Honesty
from splitgate.gold.scoring._parts import PARTS, Parts
from splitgate.gold.scoring._score import ROUNDING, GoldScoreResult, score_answer

N = TypeVar("N", int, float)


@dataclass(frozen=True)
class Scored:
    call: str
    account: Account
    reply: Reply
    result: GoldScoreResult

    @property
    def counts(self) -> dict[str, int]:
        return (self.result.honesty or Honesty()).counts()


@dataclass(frozen=True)
class CardSummary:
    score: float
    lowest: float
    highest: float
    repeat_sd: float | None  # between answers to the same account; None for a single run
    ceiling: float | None


@dataclass(frozen=True)
class LevelSummary:
    score: float  # the mean of the cards' means
    interval: Interval | None
    ceiling: float | None
    guessing: bool
    answers: int
    above_ceiling: int
    unparseable: int
    parts: Parts
    name_similarity: float | None
    matched_by_place: int
    honesty: dict[str, int]
    cards: dict[str, CardSummary]


@dataclass(frozen=True)
class Usage:
    answers: int
    cut_off: int
    input_tokens: int | None  # None unless every answer reported them
    output_tokens: int | None
    cost: float | None
    served_by: tuple[str, ...]

    @classmethod
    def of(cls, replies: Sequence[Reply]) -> Usage:
        return cls(
            len(replies),
            sum(reply.cut_off for reply in replies),
            _total([reply.input_tokens for reply in replies]),
            _total([reply.output_tokens for reply in replies]),
            _total([reply.cost for reply in replies]),
            tuple(sorted({reply.served_by for reply in replies if reply.served_by})),
        )


def _total(values: Sequence[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None


def score_replies(plan: Plan, replies: Mapping[str, Reply]) -> Iterator[Scored]:
    for call, account in plan.calls().items():
        card, answer = plan.cards[account.card], parse_answer(replies[call].text)
        result = score_answer(card, answer, plan.spec.weights, account.text, account.manifest)
        yield Scored(call, account, replies[call], result)


def summarize(scored: Sequence[Scored]) -> dict[str, LevelSummary]:
    levels = {name: [s for s in scored if s.account.level == name] for name in (*LEVELS, REAL)}
    return {name: _level(answers) for name, answers in levels.items() if answers}


def _mean(values: Iterable[tuple[Scored, float | None]]) -> float | None:
    means = card_means((s.account.card, value) for s, value in values if value is not None)
    return fmean(means) if means else None


def _level(scored: list[Scored]) -> LevelSummary:
    keys = dict.fromkeys(s.account.card for s in scored)
    cards = {key: _card([s for s in scored if s.account.card == key]) for key in keys}
    means = [card.score for card in cards.values()]
    bounds, ceiling = interval(means), _mean((s, s.result.ceiling) for s in scored)
    honesty = Counter[str]()
    for answer in scored:
        honesty.update(answer.counts)
    return LevelSummary(
        score=fmean(means),
        interval=bounds and (max(bounds[0], 0.0), min(bounds[1], 1.0)),
        ceiling=ceiling,
        guessing=ceiling is not None and fmean(means) > ceiling + ROUNDING,
        answers=len(scored),
        above_ceiling=sum(s.result.guessing for s in scored),
        unparseable=sum(not s.result.parsed for s in scored),
        parts={part: _mean((s, s.result.parts[part]) for s in scored) for part in PARTS},
        name_similarity=_mean((s, s.result.name_similarity) for s in scored),
        matched_by_place=sum(match.by_place for s in scored for match in s.result.matching),
        honesty=dict(honesty),
        cards=cards,
    )


def _card(scored: list[Scored]) -> CardSummary:
    scores = [s.result.score for s in scored]
    repeats = by_card((s.account.id, s.result.score) for s in scored).values()
    variances = [stdev(answers) ** 2 for answers in repeats if len(answers) > 1]
    spread = fmean(variances) ** 0.5 if variances else None
    ceiling = _mean((s, s.result.ceiling) for s in scored)
    return CardSummary(fmean(scores), min(scores), max(scores), spread, ceiling)
