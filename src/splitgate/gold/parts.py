"""The eight parts of a score. Each is the F1 of one kind of fact, over the matched steps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import permutations
from numbers import Real

from splitgate.errors import InputError, require_choice
from splitgate.gold.cards import Card
from splitgate.gold.languages import vocabulary
from splitgate.gold.wording import fold, means, opposed, polarity, similarity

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
_RELATED = 0.15  # about one root in common
Parts = dict[str, float | None]  # None where neither card has a fact of the kind
Pairs = Mapping[str, str]  # the answer's id for each matched step of the reference


def checked_weights(given: Mapping[str, float]) -> dict[str, float]:
    for part, weight in given.items():
        require_choice("weights", part, PARTS)
        if not isinstance(weight, Real) or not 0 <= weight < math.inf:
            raise InputError(f"weights: {part} must be a number of 0 or more")
    weights = {part: float(given.get(part, 1)) for part in PARTS}
    if not any(weights.values()):
        raise InputError("weights: at least one must be above 0")
    return weights


def weighted(parts: Parts, weights: Mapping[str, float]) -> float:
    present = [(weights[part], value) for part, value in parts.items() if value is not None]
    total = sum(weight for weight, _ in present)
    return sum(weight * value for weight, value in present) / total if total else 0.0


def score_parts(reference: Card, answer: Card, pairs: Pairs) -> Parts:
    ours, theirs = ({(t.source, t.target) for t in c.transitions} for c in (reference, answer))
    found = sum(tuple(map(pairs.get, link)) in theirs for link in ours)
    return {
        "steps": _f1(len(pairs), len(reference.steps), len(answer.steps)),
        "transitions": _f1(found, len(ours), len(theirs)),
        "types": _types(reference, answer, pairs),
        "actors": _facts(reference, answer, pairs, "actor"),
        "systems": _facts(reference, answer, pairs, "system"),
        "documents": _facts(reference, answer, pairs, "documents"),
        "conditions": _conditions(reference, answer, pairs),
        "deadlines": _facts(reference, answer, pairs, "deadline"),
    }


def _f1(right: int, wanted: int, given: int) -> float | None:
    return 2 * right / (wanted + given) if wanted + given else None


def _count_right(wanted: Sequence[str], given: Sequence[str], rivals: Sequence[str]) -> int:
    unused, right = list(given), 0
    for value in wanted:
        if fitting := [other for other in unused if means(other, value, rivals)]:
            unused.remove(value if value in fitting else fitting[0])
            right += 1
    return right


def _types(reference: Card, answer: Card, pairs: Pairs) -> float | None:
    """Every step has a type, so one that the reference does not give is not an invention."""
    typed = [step for step in reference.steps if step.type]
    right = sum(answer.step(pairs[s.id]).type == s.type for s in typed if s.id in pairs)
    unjudged = {pairs.get(step.id) for step in reference.steps if not step.type}
    return _f1(right, len(typed), sum(bool(s.type) for s in answer.steps if s.id not in unjudged))


def _facts(reference: Card, answer: Card, pairs: Pairs, fact: str) -> float | None:
    rivals = reference.values(fact)
    right = sum(
        _count_right(reference.step(ours).values(fact), answer.step(theirs).values(fact), rivals)
        for ours, theirs in pairs.items()
    )
    wanted, given = (sum(len(s.values(fact)) for s in card.steps) for card in (reference, answer))
    return _f1(right, wanted, given)


def _conditions(reference: Card, answer: Card, pairs: Pairs) -> float | None:
    right = 0
    for id, partner in pairs.items():
        yes, no = _replies(reference, id)
        turned = opposed(reference.step(id).name, answer.step(partner).name)
        ours = _branches(reference, id, yes, no)
        theirs = _branches(answer, partner, *((no, yes) if turned else (yes, no)))
        rivals = [condition for conditions in ours.values() for condition in conditions]
        for target, conditions in ours.items():
            right += _count_right(conditions, theirs.get(pairs.get(target, ""), []), rivals)
    wanted, given = (sum(bool(t.condition) for t in c.transitions) for c in (reference, answer))
    return _f1(right, wanted, given)


def _replies(card: Card, id: str) -> tuple[str, str]:
    """The conditions that a bare yes and a bare no to this step's question stand for."""
    if not (question := card.step(id).name):
        return "yes", "no"
    plain = question, f"not {question}"
    conditions = [c for found in _branches(card, id, *plain).values() for c in found]
    if len(conditions) == 2:
        for yes, no in permutations(conditions):
            if means(question, yes, conditions) or means(plain[1], no, conditions):
                return yes, no
        for yes, no in permutations(conditions):
            # "Is anything wrong?" says nothing of which of "valid" and "not valid" is its yes.
            related = similarity(question, yes) >= _RELATED and opposed(yes, no)
            if related and polarity(yes, [no]) == (polarity(question) or 1):
                return yes, no
    return plain


def _branches(card: Card, id: str, yes: str, no: str) -> dict[str, list[str]]:
    """The conditions on the way to each target."""
    bare = dict.fromkeys(vocabulary("affirmative"), yes) | dict.fromkeys(vocabulary("negative"), no)
    found: dict[str, list[str]] = {}
    for link in card.leaving(id):
        if condition := link.condition:
            word = fold(condition).strip(" .\"'«»()[]")
            found.setdefault(link.target, []).append(bare.get(word, condition))
    return found
