"""Choose what an account of a card gets wrong."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from splitgate.gold._wording import means, states
from splitgate.gold.accounts._manifest import Change, Level, Manifest, as_told, passages
from splitgate.gold.cards._card import FACTS, Card

T = TypeVar("T")

_MOVED, _MERGED, _OMITTED, _BRANCHES, _CORRECTIONS = 0.35, 0.5, 0.3, 0.5, 2


@dataclass(frozen=True)
class Dice:
    """Draws by hash, so that they are the same on every machine and Python version."""

    seed: int
    card: str

    def shuffled(self, purpose: str, items: Sequence[T]) -> list[T]:
        def rank(item: T) -> bytes:
            return hashlib.sha256(f"{self.seed}|{self.card}|{purpose}|{item}".encode()).digest()

        return sorted(items, key=rank)

    def count(self, purpose: str, expected: float) -> int:
        """`expected`, rounded up or down by chance."""
        return int(expected + self.shuffled(purpose, range(20))[0] / 20)

    def some(self, purpose: str, items: Sequence[T], share: float) -> list[T]:
        return self.shuffled(purpose, items)[: self.count(f"{purpose} count", share * len(items))]


def damage(card: Card, level: Level, seed: int) -> Manifest:
    """`hard` adds to the damage that `messy` does with the same seed."""
    if level == "clean":
        return ()
    dice = Dice(seed, card.name)
    manifest = (Change("plain_names"), Change("no_lists"), *_reorder(card, dice))
    if level == "hard":
        phrased = (step for step in card.steps if step.colloquial)
        manifest += tuple(Change("colloquial", step.id, value=step.colloquial) for step in phrased)
    omissions = tuple(_omit(card, dice))
    told = as_told(card, manifest + omissions)
    manifest += tuple(_reclassify(change, told, manifest) for change in omissions)
    return manifest + (_correct(card, told, dice) if level == "hard" else ())


def _reorder(card: Card, dice: Dice) -> Iterator[Change]:
    """Afterthoughts and merges, of tasks that can only be reached from one step."""
    tasks = {step.id for step in card.steps if step.type == "task"}
    before = {
        link.target: link.source
        for link in card.transitions
        if link.target in tasks
        and len(card.entering(link.target)) == 1
        and card.sole_successor(link.source) == link.target
    }
    pairs = [id for id in before if before[id] in tasks]
    taken: set[str] = set()
    for second in dice.some("merge", pairs, _MERGED):
        if taken.isdisjoint((before[second], second)):
            taken |= {before[second], second}
            yield Change("merged", before[second], value=second)
    after = {id: card.sole_successor(id) for id in before if id not in taken}
    movable = [id for id in after if after[id] not in (None, before[id])]
    moved: set[str] = set()
    for id in dice.some("move", movable, _MOVED):
        if moved.isdisjoint((before[id], after[id])):
            moved.add(id)
            yield Change("afterthought", id)


def _omit(card: Card, dice: Dice) -> Iterator[Change]:
    for fact in FACTS:
        for id in dice.some(fact, [s.id for s in card.steps if s.values(fact)], _OMITTED):
            yield from (Change("omitted", id, fact, value) for value in card.step(id).values(fact))
    otherwise = {}
    for step in card.steps:
        targets = [link.target for link in card.leaving(step.id)]
        if step.type == "decision" and len(targets) > 1 and targets[-1] not in targets[:-1]:
            otherwise[step.id] = targets[-1]
    for id in dice.some("branch", list(otherwise), _BRANCHES):
        yield Change("omitted", id, "branch", otherwise[id])


def _reclassify(change: Change, told: Card, manifest: Manifest) -> Change:
    assert change.step
    if change.fact not in FACTS:
        return change
    texts = passages(told, manifest, change.step, change.fact)
    stated = any(states(text, change.value or "") for text in texts)
    return replace(change, kind="implied") if stated else change


def _correct(card: Card, told: Card, dice: Dice) -> Manifest:
    """Contradictions of what the account did say, each of another kind and about another step."""
    chosen: dict[str, Change] = {}
    for fact in dice.shuffled("correct", ("actor", "system", "next")):
        for id in dice.shuffled(
            fact + " corrected", [s.id for s in told.steps if s.id not in chosen]
        ):
            original, others = _alternatives(card, told, id, fact)
            if original and others and len(chosen) < _CORRECTIONS:
                correction = dice.shuffled(f"{fact} of {id}", others)[0]
                chosen[id] = Change("correction", id, fact, original, correction)
                break
    return tuple(chosen.values())


def _alternatives(card: Card, told: Card, id: str, fact: str) -> tuple[str | None, list[str]]:
    if fact == "next":
        after = card.sole_successor(id)
        return after, [s.id for s in card.steps if s.id not in (id, after) and s.type != "start"]
    original: str | None = getattr(told.step(id), fact)
    return original, [value for value in card.values(fact) if not means(value, original or value)]
