"""The eight parts of a score. Each is the F1 of one kind of fact, over the matched steps."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from numbers import Real

from splitgate.errors import InputError, require_choice
from splitgate.gold.cards import Card
from splitgate.gold.languages import fold, vocabulary
from splitgate.gold.scorer import Pair, Scorer
from splitgate.gold.wording import opposed, overlaps, polarity, similarity

PARTS = (
    "steps",
    "transitions",
    "types",
    "actors",
    "systems",
    "documents",
    "conditions",
    "deadlines",
)
_UNDECIDED_SHARE = 0.5  # of its facts, for a step that may be another one
_RELATED = 0.15  # about one root in common
Parts = dict[str, float | None]  # None where neither card has a fact of the kind
Pairs = Mapping[str, str]  # the answer's id for each matched step of the reference


def require_weights(given: Mapping[str, float]) -> None:
    for part, weight in given.items():
        if not isinstance(weight, Real) or not 0 <= weight < math.inf:
            raise InputError(f"weights: {part} must be a number of 0 or more")


def checked_weights(given: Mapping[str, float]) -> dict[str, float]:
    for part in given:
        require_choice("weights", part, PARTS)
    require_weights(given)
    weights = {part: float(given.get(part, 1)) for part in PARTS}
    if not any(weights.values()):
        raise InputError("weights: at least one must be above 0")
    return weights


def weighted(parts: Parts, weights: Mapping[str, float]) -> float:
    present = [(weights[part], value) for part, value in parts.items() if value is not None]
    total = sum(weight for weight, _ in present)
    return sum(weight * value for weight, value in present) / total if total else 0.0


@dataclass(frozen=True)
class Tally:
    """Counts what an answer has right, and collects the values that nothing could decide."""

    reference: Card
    answer: Card
    pairs: Pairs
    scorer: Scorer = field(default_factory=Scorer)
    doubtful: Collection[str] = ()  # the reference's steps whose match is undecided
    undecided: list[Pair] = field(default_factory=list)

    def parts(self) -> Parts:
        sizes = len(self.reference.steps), len(self.answer.steps)
        return {
            "steps": f1(len(self.pairs) - len(self.doubtful), *sizes),
            "transitions": self._transitions(),
            "types": self._types(),
            "actors": self._facts("actor"),
            "systems": self._facts("system"),
            "documents": self._facts("documents"),
            "conditions": self._conditions(),
            "deadlines": self._facts("deadline"),
        }

    def _share(self, *ids: str) -> float:
        return _UNDECIDED_SHARE if any(id in self.doubtful for id in ids) else 1

    def _count_right(
        self,
        kind: str,
        wanted: Sequence[str],
        given: Sequence[str],
        rivals: Sequence[str],
        context: tuple[str, ...] = (),
    ) -> int:
        def pairs(verdict: str) -> list[Pair]:
            found = (Pair(kind, value, other) for value in missed for other in unused)
            return [pair for pair in found if self.scorer.verdict(pair, rivals, context) == verdict]

        missed, unused = list(wanted), list(given)
        for pair in sorted(pairs("same"), key=lambda pair: pair.reference != pair.answer):
            if pair.reference in missed and pair.answer in unused:
                missed.remove(pair.reference)
                unused.remove(pair.answer)
        self.undecided.extend(pairs("undecided"))
        return len(wanted) - len(missed)

    def _transitions(self) -> float | None:
        cards = self.reference, self.answer
        ours, theirs = ({(t.source, t.target) for t in card.transitions} for card in cards)
        found = (link for link in ours if tuple(map(self.pairs.get, link)) in theirs)
        return f1(sum(self._share(*link) for link in found), len(ours), len(theirs))

    def _types(self) -> float | None:
        """Every step has a type, so one that the reference does not give is not an invention."""
        answer, pairs = self.answer, self.pairs
        typed = [step for step in self.reference.steps if step.type]
        right = [s.id for s in typed if s.id in pairs and answer.step(pairs[s.id]).type == s.type]
        unjudged = {pairs.get(step.id) for step in self.reference.steps if not step.type}
        given = sum(bool(s.type) for s in answer.steps if s.id not in unjudged)
        return f1(sum(map(self._share, right)), len(typed), given)

    def _facts(self, fact: str) -> float | None:
        rivals, right = self.reference.values(fact), 0.0
        for id, partner in self.pairs.items():
            ours, theirs = self.reference.step(id), self.answer.step(partner)
            count = self._count_right(fact, ours.values(fact), theirs.values(fact), rivals)
            right += self._share(id) * count
        cards = self.reference, self.answer
        return f1(right, *(sum(len(s.values(fact)) for s in card.steps) for card in cards))

    def _conditions(self) -> float | None:
        reference, answer, right = self.reference, self.answer, 0.0
        for id, partner in self.pairs.items():
            yes, no = _replies(reference, id)
            question, asked = reference.step(id).values("name"), answer.step(partner).values("name")
            turned = bool(question and asked) and self._is_turned(question[0], asked[0])
            ours = _branches(reference, id, yes, no)
            theirs = _branches(answer, partner, *((no, yes) if turned else (yes, no)))
            rivals = [condition for conditions in ours.values() for condition in conditions]
            for target, conditions in ours.items():
                given = theirs.get(self.pairs.get(target, ""), [])
                count = self._count_right("condition", conditions, given, rivals, question)
                right += self._share(id, target) * count
        cards = reference, answer
        return f1(right, *(sum(bool(t.condition) for t in card.transitions) for card in cards))

    def _is_turned(self, question: str, asked: str) -> bool:
        """Whether a yes to one question is a no to the other."""
        verdict = self.scorer.by_words(Pair("step", question, asked), "condition")
        return verdict == "different" or (verdict == "undecided" and opposed(question, asked))


def f1(right: float, wanted: float, given: float) -> float | None:
    return 2 * right / (wanted + given) if wanted + given else None


def _replies(card: Card, id: str) -> tuple[str, str]:
    """The conditions that a bare yes and a bare no to this step's question stand for."""
    if not (question := card.step(id).name):
        return "yes", "no"
    plain = question, f"not {question}"
    conditions = [c for found in _branches(card, id, *plain).values() for c in found]
    if len(conditions) == 2:
        for yes, no in permutations(conditions):
            if _only(question, yes, no) or _only(plain[1], no, yes):
                return yes, no
        for yes, no in permutations(conditions):
            # "Is anything wrong?" says nothing of which of "valid" and "not valid" is its yes.
            related = similarity(question, yes) >= _RELATED and opposed(yes, no)
            if related and polarity(yes, [no]) == (polarity(question) or 1):
                return yes, no
    return plain


def _only(reply: str, condition: str, other: str) -> bool:
    return overlaps(reply, condition) and not overlaps(reply, other)


def _branches(card: Card, id: str, yes: str, no: str) -> dict[str, list[str]]:
    """The conditions on the way to each target."""
    bare = dict.fromkeys(vocabulary("affirmative"), yes) | dict.fromkeys(vocabulary("negative"), no)
    found: dict[str, list[str]] = {}
    for link in card.leaving(id):
        if condition := link.condition:
            word = fold(condition).strip(" .\"'«»()[]")
            found.setdefault(link.target, []).append(bare.get(word, condition))
    return found
