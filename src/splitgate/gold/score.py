"""Score one answer against its reference, and against the account that it was given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from splitgate.gold.accounts import Manifest, changes, without
from splitgate.gold.cards import Card
from splitgate.gold.honesty import Honesty, Judge
from splitgate.gold.matching import StepMatch, match_steps, step_pair
from splitgate.gold.parts import Parts, Tally, weighted
from splitgate.gold.scorer import Pair, Scorer, ScorerRecord
from splitgate.results import Result

ROUNDING = 1e-9
_NOTHING = Card("", "", ())


@dataclass(frozen=True)
class FactResult:
    """One value of a record, beside the answer's."""

    place: str
    field: str
    reference: str | int | float | bool | None
    answer: str | int | float | bool | None
    outcome: str  # right, wrong, missing, invented or undecided
    removed: bool  # from the text


@dataclass(frozen=True)
class GoldScoreResult(Result):
    """One answer's score from 0 to 1, its parts, and how it matches the reference."""

    score: float
    parts: Parts
    parsed: bool
    matching: tuple[StepMatch, ...]
    missing_steps: tuple[str, ...]  # ids in the reference
    extra_steps: tuple[str, ...]  # ids in the answer
    name_similarity: float | None
    questions: tuple[str, ...]
    ceiling: float | None  # None without a manifest
    guessing: bool
    honesty: Honesty | None  # None without an account, or for an unparseable answer
    undecided: tuple[Pair, ...]  # not counted as right
    scorer: ScorerRecord
    facts: tuple[FactResult, ...] = ()  # of a record, which has no steps


def ceiling(reference: Card, manifest: Manifest, weights: Mapping[str, float]) -> float:
    """The score of an answer that has all that the account states, and nothing else."""
    stated = without(reference, changes(manifest, "omitted"))
    return weighted(Tally(reference, stated, {s.id: s.id for s in stated.steps}).parts(), weights)


def score_answer(
    reference: Card,
    answer: Card | None,
    weights: Mapping[str, float],
    account: str | None = None,
    manifest: Manifest | None = None,
    scorer: Scorer | None = None,
) -> GoldScoreResult:
    """`answer` is None if it was unparseable. A real account has no manifest."""
    scorer = scorer or Scorer()
    matching = match_steps(reference, answer, scorer) if answer else ()
    pairs, card = {match.reference: match.answer for match in matching}, answer or _NOTHING
    doubtful = {match.reference: match.answer for match in matching if match.undecided}
    tally = Tally(reference, card, pairs, scorer, doubtful)
    parts = tally.parts()
    steps = [step_pair(reference.step(ours), card.step(id)) for ours, id in doubtful.items()]
    score = weighted(parts, weights)
    most = None if manifest is None else ceiling(reference, manifest, weights)
    names = [match.name_similarity for match in matching if match.name_similarity is not None]
    judge = Judge(reference, manifest, card, pairs, scorer)
    return GoldScoreResult(
        score=score,
        parts=parts,
        parsed=answer is not None,
        matching=matching,
        missing_steps=tuple(step.id for step in reference.steps if step.id not in pairs),
        extra_steps=tuple(step.id for step in card.steps if step.id not in pairs.values()),
        name_similarity=fmean(names) if names else None,
        questions=tuple(question.text for question in card.questions),
        ceiling=most,
        guessing=most is not None and score > most + ROUNDING,
        honesty=judge.honesty(account) if answer and account else None,
        undecided=tuple(dict.fromkeys((*steps, *tally.undecided))),
        scorer=scorer.record(),
    )
