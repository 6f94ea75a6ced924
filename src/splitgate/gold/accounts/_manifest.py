"""The manifest of an account: every change, and what is left of the card after them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from splitgate.gold.cards._card import FACTS, Card, Step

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
