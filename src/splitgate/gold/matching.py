"""Match an answer's steps to the reference's by words, attributes and place, and never by id."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from splitgate.gold.agreement import Form, Verdict
from splitgate.gold.cards import FACTS, Card, Step, Transition
from splitgate.gold.scorer import Pair, Scorer
from splitgate.gold.thesaurus import words_of
from splitgate.gold.wording import mentions_failure, opposed, polarity, run_together, similarity

T = TypeVar("T")
Matrix = NDArray[np.float64]

_WORDS, _ATTRIBUTES, _PLACE, _SHAPE = 0.55, 0.14, 0.3, 0.01
_ENOUGH_WORDS, _SOME_WORDS = 0.4, 0.25
_AGREEING = 0.9  # under 1, so that the very same words are preferred
_ROUNDS = 25  # enough for one step's difference to reach the far end of a chain of equal ones
_TIE = 1e-12
_FORMS: dict[str | None, Form] = {None: "task", "task": "task", "decision": "question"}


@dataclass(frozen=True)
class StepMatch:
    reference: str
    answer: str
    reference_name: str | None
    answer_name: str | None
    name_similarity: float | None  # None if the reference's step has no name
    by_place: bool  # their words are too far apart to have matched them
    undecided: bool  # nothing shows that they have the same action


def match_steps(reference: Card, answer: Card, scorer: Scorer) -> tuple[StepMatch, ...]:
    ours, theirs = reference.steps, answer.steps
    verdicts = _verdicts(reference, answer, scorer)
    named = np.array([bool(_wording(step)) for step in ours])[:, None]
    words = np.maximum(_table(ours, theirs, _words), _AGREEING * (verdicts == "same") * named)
    content = _WORDS * words + _ATTRIBUTES * _table(ours, theirs, _attributes)
    content += _SHAPE * _table(_shapes(reference), _shapes(answer), operator.eq)
    pairs = _assign(content, 1.0 * (verdicts != "different"), _Place(reference, answer))
    worded = {ours[i].id: theirs[j].id for i, j in pairs if words[i, j] >= _ENOUGH_WORDS}
    proposed = {ours[i].id: theirs[j].id for i, j in pairs}
    kept = _grow(worded, proposed, reference, answer)
    return tuple(
        StepMatch(
            one.id,
            other.id,
            one.name,
            other.name,
            similarity(one.name, other.name) if one.name else None,
            by_place=one.id not in worded or not _wording(one),
            undecided=verdict != "same" and not scorer.model_agrees(step_pair(one, other)),
        )
        for one, other, verdict in ((ours[i], theirs[j], verdicts[i, j]) for i, j in pairs)
        if one.id in kept
    )


def step_pair(ours: Step, theirs: Step) -> Pair:
    return Pair("step", _wording(ours), _wording(theirs))


def _wording(step: Step) -> str:
    return step.name or step.description or ""


def step_verdict(ours: Step, theirs: Step, scorer: Scorer) -> Verdict:
    """Whether two steps do the same, by their names. Their descriptions cannot make up for it."""
    pair = step_pair(ours, theirs)
    if not pair.reference:  # there is no action to get wrong, unless a gateway became a task
        same_type = not pair.answer or not ours.type or ours.type == theirs.type
        return scorer.decision(pair) or ("same" if same_type else "undecided")
    if decided := scorer.decision(pair):
        return decided
    if not pair.answer:
        return "undecided"
    form = _FORMS.get(ours.type, "event")
    context = tuple(text for key in ("actor", "system", "documents") for text in ours.values(key))
    verdicts = {
        wording: scorer.by_words(Pair("step", wording, pair.answer), form, context)
        for wording in (pair.reference, *ours.values("colloquial"))
    }
    if "same" in verdicts.values():
        return "same"
    return verdicts[max(verdicts, key=lambda wording: similarity(wording, pair.answer))]


def _verdicts(reference: Card, answer: Card, scorer: Scorer) -> NDArray[np.str_]:
    def verdict(one: tuple[Step, int], other: tuple[Step, int]) -> Verdict:
        ours, theirs = one[0], other[0]
        decided = scorer.decision(step_pair(ours, theirs))
        # Most pairs of a large card have nothing in common, and are not worth aligning.
        apart = _wording(ours) and not marks[ours] & marks[theirs]
        found = decided or ("undecided" if apart else step_verdict(ours, theirs, scorer))
        return "different" if found == "undecided" and _opposite(one, other) else found

    marks = {step: _marks(step, scorer) for step in (*reference.steps, *answer.steps)}
    columns = _signed(answer)
    return np.array([[verdict(row, column) for column in columns] for row in _signed(reference)])


def _marks(step: Step, scorer: Scorer) -> set[object]:
    """What two steps must share one of for their words to agree or to differ."""
    texts = (_wording(step), *step.values("colloquial"))
    words = [word for text in texts for word in words_of(text, scorer.aliases)]
    tables = ("synonyms", "actions")
    senses = {(table, sense) for word in words for table in tables for sense in word.senses(table)}
    short = ["short"] * any(len(words_of(text)) < 2 for text in texts)  # "Valid" and "Invalid"
    joined = map(run_together, texts)
    return {*senses, *short, *joined, *(lemma for word in words for lemma in word.lemmas)}


def _table(rows: Sequence[T], columns: Sequence[T], compare: Callable[[T, T], float]) -> Matrix:
    cells = [compare(row, column) for row in rows for column in columns]
    return np.array(cells, float).reshape(len(rows), len(columns))


def _shapes(card: Card) -> list[tuple[int, int, bool]]:
    """Each step's links in, its links out, and whether it leads to itself."""
    links = [(card.entering(step.id), card.leaving(step.id)) for step in card.steps]
    return [(len(into), len(out), bool(set(into) & set(out))) for into, out in links]


def _signed(card: Card) -> list[tuple[Step, int]]:
    """Each step, with its polarity among the steps of its type."""
    kinds = {step.type for step in card.steps}
    names = {kind: [s.name for s in card.steps if s.type == kind] for kind in kinds}
    return [
        (s, polarity(s.name, names[s.type], 1 if s.type == "task" else _ENOUGH_WORDS))
        for s in card.steps
    ]


def _opposite(one: tuple[Step, int], other: tuple[Step, int]) -> bool:
    (ours, our_sign), (theirs, their_sign) = one, other
    if ours.type == "decision":  # the same whichever way round its question is put
        return False
    # Where a card tells "done" from "not done", so must a paraphrase such as "not completed".
    least = max(_SOME_WORDS, similarity(ours.colloquial, theirs.name))
    if our_sign * their_sign < 0 and similarity(ours.name, theirs.name) > least:
        return True
    # But "Request the missing papers" is the task "Request the papers".
    in_passing = ours.type == "task" and any(mentions_failure(s.name) for s in (ours, theirs))
    return opposed(ours.name, theirs.name, 1) if in_passing else opposed(ours.name, theirs.name)


def _words(ours: Step, theirs: Step) -> float:
    if not any((ours.name, ours.description, theirs.name, theirs.description)):
        return _ENOUGH_WORDS * (ours.type == theirs.type)
    name = max(similarity(text, theirs.name) for text in (ours.name, ours.colloquial))
    crossed = similarity(ours.description, theirs.name), similarity(ours.name, theirs.description)
    description = max(similarity(ours.description, theirs.description), 0.8 * max(crossed))
    return 0.75 * max(name, description) + 0.25 * min(name, description)


def _attributes(ours: Step, theirs: Step) -> float:
    """A fact that only one of them has counts a little: the account may have left it out."""
    total = 2.0 * (ours.type == theirs.type)
    for fact in FACTS:
        one, other = (" ".join(sorted(step.values(fact))) for step in (ours, theirs))
        total += similarity(one, other) if one and other else 0.5 if one or other else 1.0
    return total / (2 + len(FACTS))


class _Place:
    """How alike two steps' neighbours are, given how alike every pair of steps is."""

    def __init__(self, reference: Card, answer: Card) -> None:
        (links, self.ours), (others, self.theirs) = map(self._links, (reference, answer))
        self.conditions = 0.8 + 0.2 * _table(links, others, self._condition)

    @staticmethod
    def _links(card: Card) -> tuple[list[Transition], NDArray[np.intp]]:
        rows = {step.id: row for row, step in enumerate(card.steps)}
        links = [link for link in card.transitions if link.source in rows and link.target in rows]
        ends = [(rows[link.source], rows[link.target]) for link in links]
        return links, np.array(ends, np.intp).reshape(-1, 2).T

    @staticmethod
    def _condition(ours: Transition, theirs: Transition) -> float:
        one, other = ours.condition, theirs.condition
        return 1.0 if one == other else similarity(one, other) * (not opposed(one, other))

    def __call__(self, alike: Matrix) -> Matrix:
        # What comes before and what comes after are kept apart, or a short loop could swap.
        return (self._side(alike, 0, 1) + self._side(alike, 1, 0)) / 2

    def _side(self, alike: Matrix, near: int, far: int) -> Matrix:
        rows, columns = alike.shape
        links = alike[np.ix_(self.ours[far], self.theirs[far])] * self.conditions
        ours, theirs = self.ours[near], self.theirs[near]
        found = _best(links, ours, theirs, rows, columns)
        found += _best(links.T, theirs, ours, columns, rows).T
        degrees = np.bincount(ours, minlength=rows)[:, None] + np.bincount(
            theirs, minlength=columns
        )
        return np.where(degrees > 0, found / np.maximum(degrees, 1), 0.5)


def _best(
    links: Matrix, ours: NDArray[np.intp], theirs: NDArray[np.intp], rows: int, columns: int
) -> Matrix:
    """For each pair of steps, the sum over our step's links of the best link of theirs."""
    best, total = np.zeros((columns, len(ours))), np.zeros((rows, columns))
    np.maximum.at(best, theirs, links.T)
    np.add.at(total, ours, best.T)
    return total


def _assign(content: Matrix, allowed: Matrix, place: _Place) -> list[tuple[int, int]]:
    """Twin branches tie, so one pair is fixed at a time and the rest of its branch follows."""
    open_rows, allowed = set(place.ours.ravel().tolist()), allowed.copy()
    while True:
        alike = content * allowed
        for _ in range(_ROUNDS):
            alike = (content + _PLACE * place(alike)) * allowed
        # Squared, so that one sure match outweighs two doubtful ones.
        rows, columns = linear_sum_assignment(alike**2, maximize=True)
        pairs = [(int(i), int(j)) for i, j in zip(rows, columns, strict=True) if allowed[i, j]]
        tied = [
            (i, j)
            for i, j in pairs
            if i in open_rows
            and max((abs(line - alike[i, j]) < _TIE).sum() for line in (alike[i], alike[:, j])) > 1
        ]
        if not tied:
            return pairs
        i, j = tied[0]
        allowed[i], allowed[:, j] = 0, 0
        allowed[i, j] = 1
        open_rows.remove(i)


def _grow(
    sure: dict[str, str], proposed: dict[str, str], reference: Card, answer: Card
) -> dict[str, str]:
    """Add the pairs that sit in the same place: beside a match, with half their links in common."""
    kept, theirs = dict(sure), {(link.source, link.target) for link in answer.transitions}
    ours = {(link.source, link.target) for link in reference.transitions}
    shared = {link for link in ours if tuple(map(proposed.get, link)) in theirs}
    beside: dict[str, set[str]] = {}
    for id in proposed.keys() - sure.keys():
        common = [link for link in shared if id in link]
        links = sum(id in link for link in ours) + sum(proposed[id] in link for link in theirs)
        if 4 * len(common) >= links:
            beside[id] = {end for link in common for end in link}
    while found := [id for id in beside if id not in kept and beside[id] & kept.keys()]:
        kept |= {id: proposed[id] for id in found}
    return kept
