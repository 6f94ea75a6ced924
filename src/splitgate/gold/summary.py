"""Score a run's stored answers, and sum them up for each level.

The unit of intervals and tests is the card, since answers about one card are not independent.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean, stdev
from typing import TypeVar

import numpy as np
from scipy.special import stdtrit

from splitgate.gold.accounts import LEVELS
from splitgate.gold.cards import parse_answer
from splitgate.gold.honesty import Honesty
from splitgate.gold.models import Reply
from splitgate.gold.parts import Parts
from splitgate.gold.plan import REAL, Account, Plan
from splitgate.gold.records.files import RecordSet, parse_record
from splitgate.gold.records.score import RecordScorer
from splitgate.gold.score import ROUNDING, GoldScoreResult, score_answer
from splitgate.gold.scorer import Scorer

Interval = tuple[float, float]

_EXACT_CARDS, _DRAWS, _BLOCK = 16, 50_000, 500

N = TypeVar("N", int, float)
T = TypeVar("T")


def by_card(values: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    grouped: dict[str, list[T]] = {}
    for card, value in values:
        grouped.setdefault(card, []).append(value)
    return grouped


def card_means(values: Iterable[tuple[str, float]]) -> list[float]:
    return list(map(fmean, by_card(values).values()))


def interval(means: Sequence[float]) -> Interval | None:
    """Student's 95%. On so few cards, a bootstrap's is too narrow."""
    if len(means) < 2:
        return None
    half = float(stdtrit(len(means) - 1, 0.975)) * stdev(means) / len(means) ** 0.5
    return fmean(means) - half, fmean(means) + half


def sign_flip_p(differences: Sequence[float]) -> float:
    """How often swapping the two runs, card by card, gives a difference at least this large."""
    count = len(differences)
    if count <= _EXACT_CARDS:
        blocks = iter([np.arange(2**count)[:, None] >> np.arange(count) & 1])
    else:
        draw = np.random.default_rng(0).integers
        draws = (draw(2, size=(_BLOCK, count)) for _ in range(_DRAWS // _BLOCK))
        blocks = chain([np.zeros((1, count), int)], draws)
    totals = np.abs(np.concatenate([(1 - 2 * flips) @ np.array(differences) for flips in blocks]))
    return float(np.mean(totals >= totals[0] - 1e-9))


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
    undecided_steps: int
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
    failed_tries: int = 0  # whose tokens and cost are counted too

    @classmethod
    def of(cls, answers: Collection[Reply], failures: Collection[tuple[str, Reply]] = ()) -> Usage:
        replies = [*answers, *(reply for _, reply in failures if reply.input_tokens != 0)]
        return cls(
            len(answers),
            sum(reply.cut_off for reply in replies),
            _total([reply.input_tokens for reply in replies]),
            _total([reply.output_tokens for reply in replies]),
            _total([reply.cost for reply in replies]),
            tuple(sorted({reply.served_by for reply in replies if reply.served_by})),
            len(failures),
        )


def _total(values: Sequence[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None


def score_replies(plan: Plan, replies: Mapping[str, Reply], scorer: Scorer) -> Iterator[Scored]:
    score = _of_records(plan, plan.records, scorer) if plan.records else _of_cards(plan, scorer)
    for call, account in plan.calls().items():
        if call in replies:
            yield Scored(call, account, replies[call], score(account, replies[call].text))


def _of_cards(plan: Plan, scorer: Scorer) -> Callable[[Account, str], GoldScoreResult]:
    def score(account: Account, reply: str) -> GoldScoreResult:
        card, answer, weights = plan.cards[account.card], parse_answer(reply), plan.spec.weights
        return score_answer(card, answer, weights, account.text, account.manifest, scorer)

    return score


def _of_records(
    plan: Plan, records: RecordSet, scorer: Scorer
) -> Callable[[Account, str], GoldScoreResult]:
    spec, keys = plan.spec, records.outline()
    judge = RecordScorer(scorer, records.schema, spec.normalize, spec.weights, records.fields())

    def score(account: Account, reply: str) -> GoldScoreResult:
        reference, answer = records.by_key[account.card].answer, parse_record(reply, keys)
        return judge.score(reference, answer, account.text, account.manifest)

    return score


def summarize(scored: Sequence[Scored]) -> dict[str, LevelSummary]:
    levels = {name: [s for s in scored if s.account.level == name] for name in (*LEVELS, REAL)}
    return {name: _level(answers) for name, answers in levels.items() if answers}


def _mean(values: Iterable[tuple[Scored, float | None]]) -> float | None:
    means = card_means((s.account.card, value) for s, value in values if value is not None)
    return fmean(means) if means else None


def _level(scored: list[Scored]) -> LevelSummary:
    grouped = by_card((s.account.card, s) for s in scored)
    cards = {key: _card(answers) for key, answers in grouped.items()}
    means = [card.score for card in cards.values()]
    bounds, ceiling = interval(means), _mean((s, s.result.ceiling) for s in scored)
    parts = dict.fromkeys(part for s in scored for part in s.result.parts)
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
        parts={part: _mean((s, s.result.parts.get(part)) for s in scored) for part in parts},
        name_similarity=_mean((s, s.result.name_similarity) for s in scored),
        matched_by_place=sum(match.by_place for s in scored for match in s.result.matching),
        undecided_steps=sum(match.undecided for s in scored for match in s.result.matching),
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
