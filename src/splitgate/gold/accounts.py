"""Accounts of a card: what each gets wrong, the manifest of that, and its text."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, get_args

from splitgate.gold.cards import FACTS, Card, Step
from splitgate.gold.languages import Language, fold, language_file
from splitgate.gold.wording import overlaps, states

Level = Literal["clean", "messy", "hard"]
LEVELS: tuple[Level, ...] = get_args(Level)
Kind = Literal[
    "plain_names",
    "no_lists",
    "afterthought",
    "merged",  # `value` is the step that joins this one's sentence
    "omitted",
    "implied",  # dropped like an omitted fact, but the step's own words still state it
    "colloquial",
    "correction",
]

T = TypeVar("T")

_MOVED, _MERGED, _OMITTED, _BRANCHES, _CORRECTIONS = 0.35, 0.5, 0.3, 0.5, 2


@dataclass(frozen=True)
class Change:
    kind: Kind
    step: str | None = None
    fact: str | None = None  # one of FACTS; or `branch` or `next`, whose values are ids of steps
    value: str | None = None
    correction: str | None = None


Manifest = tuple[Change, ...]


def changes(manifest: Manifest, *kinds: Kind) -> list[Change]:
    return [change for change in manifest if change.kind in kinds]


def without(card: Card, removed: list[Change]) -> Card:
    gone = {(change.step, change.fact, change.value) for change in removed}

    def strip(step: Step) -> Step:
        kept = {f: tuple(v for v in step.values(f) if (step.id, f, v) not in gone) for f in FACTS}
        facts: dict[str, Any] = {fact: next(iter(values), None) for fact, values in kept.items()}
        facts["documents"] = kept["documents"]
        return replace(step, **facts)

    links = (t for t in card.transitions if (t.source, "branch", t.target) not in gone)
    return replace(card, steps=tuple(map(strip, card.steps)), transitions=tuple(links))


def as_told(card: Card, manifest: Manifest) -> Card:
    """The card with the names that the account uses, and the facts that it spells out."""
    told = without(card, changes(manifest, "omitted", "implied"))
    names = {change.step: change.value for change in changes(manifest, "colloquial")}
    return replace(told, steps=tuple(replace(s, name=names.get(s.id, s.name)) for s in told.steps))


def passages(told: Card, manifest: Manifest, step: str, fact: str) -> list[str]:
    """What a step's own sentence says that a reader may take a fact of this kind from."""
    pairs = [(change.step, change.value) for change in changes(manifest, "merged")]
    sentence = next((pair for pair in pairs if step in pair), (step,))
    steps = (told.step(id) for id in sentence if id)
    return [text for s in steps for key in ("name", "description", fact) for text in s.values(key)]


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
    return original, [
        value for value in card.values(fact) if not overlaps(value, original or value)
    ]


def write_account(card: Card, manifest: Manifest, seed: int, language: Language) -> str:
    """Write an account from a card and a manifest, with a language's templates."""
    return "\n".join(_Writer(card, manifest, seed, language).paragraphs())


def _telling_order(card: Card) -> list[str]:
    """Each step after those that lead to it, loops aside, and a first branch before a second."""
    seen: set[str] = set()

    def visit(id: str) -> list[str]:
        seen.add(id)
        later: list[str] = []
        for link in reversed(card.leaving(id)):
            if link.target not in seen:
                later = visit(link.target) + later
        return [id, *later]

    roots = sorted(card.steps, key=lambda s: (s.type != "start", bool(card.entering(s.id))))
    return [id for root in roots if root.id not in seen for id in visit(root.id)]


class _Writer:
    def __init__(self, card: Card, manifest: Manifest, seed: int, language: Language) -> None:
        self.card, self.manifest, self.told = card, manifest, as_told(card, manifest)
        self.dice, self.templates = Dice(seed, card.name), language_file(language)["account"]
        self.plain = bool(changes(manifest, "plain_names"))
        self.moved = [change.step or "" for change in changes(manifest, "afterthought")]
        self.order = _telling_order(card)
        self.labels = dict(self._labels())

    def paragraphs(self) -> Iterator[str]:
        yield self._say("title", name=self._name(self.card.name))
        for fact in () if changes(self.manifest, "no_lists") else ("actor", "system"):
            if names := self.card.values(fact):
                yield self._say(f"{fact}s", names=", ".join(map(self._name, names)))
        yield from self._body()
        for id in self.moved:
            before, after = self.card.entering(id)[0].source, self.card.leaving(id)[0].target
            around = {"before": self.labels[before], "after": self.labels[after]}
            yield self._say("afterthought", id, clause=self._clause(id), **around)
        for change in changes(self.manifest, "correction"):
            id, value = change.step or "", change.correction or ""
            said = self.labels[value] if change.fact == "next" else self._name(value)
            yield self._say(f"corrected_{change.fact}", id, step=self.labels[id], value=said)

    def _body(self) -> Iterator[str]:
        # Until its afterthought, the account goes straight past a step that it forgot.
        onward = {id: self.card.leaving(id)[0].target for id in self.moved}
        links = [replace(t, target=onward.get(t.target, t.target)) for t in self.told.transitions]
        body = replace(self.told, transitions=tuple(links))
        merged = {change.step: change.value for change in changes(self.manifest, "merged")}
        order = [id for id in self.order if id not in (*self.moved, *merged.values())]
        linked = False
        for id, following in zip(order, [*order[1:], None], strict=True):
            clause, last = self._clause(id), merged.get(id) or id
            if last != id:
                clause += self._say("merged") + self._details(last)
            sentence = self._say("linked" if linked else "unlinked", id, clause=clause)
            linked = following is not None and body.sole_successor(last) == following
            yield " ".join([sentence, *([] if linked else self._ways_on(body, last))])

    def _ways_on(self, body: Card, id: str) -> Iterator[str]:
        links = body.leaving(id)
        chooses = body.step(id).type == "decision"
        whole_choice = chooses and len(links) == len(self.card.leaving(id))
        for number, link in enumerate(links, start=1):
            closes = whole_choice and number == len(links) > 1
            if link.condition:
                kind = "otherwise" if closes else "branch"
            elif closes and links[0].condition:
                kind = "default"
            else:  # a second "from there" would seem to start at the first one's target
                kind = "next" if number == 1 else "instead" if chooses else "also"
            condition = self._name(link.condition or "")
            yield self._say(kind, id, condition=condition, target=self.labels[link.target])

    def _clause(self, id: str) -> str:
        return self._say(self.card.step(id).type or "task", id, step=self._details(id))

    def _details(self, id: str) -> str:
        step, text = self.told.step(id), self.labels[id]
        for fact in FACTS:
            if values := step.values(fact):
                text += self._say(fact, id, value=self._say("plus").join(map(self._name, values)))
        description = (step.description or "").rstrip(".")
        return (
            f"{text} ({description.lower() if self.plain else description})"
            if description
            else text
        )

    def _labels(self) -> Iterator[tuple[str, str]]:
        """Steps that share a name are numbered, so that the account can point at one of them."""
        names = {id: self.told.step(id).name or self._say("unnamed") for id in self.order}
        keys = {id: fold(name).rstrip(".?!") for id, name in names.items()}
        shared, seen = Counter(keys.values()), Counter[str]()
        for id, name in names.items():
            seen[keys[id]] += 1
            if shared[keys[id]] > 1:
                name = self._say("numbered", name=name, number=str(seen[keys[id]]))
            yield id, self._name(name)

    def _name(self, name: str) -> str:
        return name.lower().rstrip(".?!") if self.plain else self._say("quoted", name=name)

    def _say(self, template: str, place: str = "", /, **values: str) -> str:
        wordings: list[str] = self.templates[template]
        return self.dice.shuffled(f"{template} {place}", wordings)[0].format(**values)
