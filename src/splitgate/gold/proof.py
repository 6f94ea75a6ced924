"""The scorer proves itself on a run's own cards, before any model is asked.

A card that is reworded and renumbered must score 1, and one with a broken fact must score less.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from splitgate.errors import InputError, SplitgateError
from splitgate.gold.cards import TYPES, Card, Step, Transition
from splitgate.gold.languages import language_file, language_of
from splitgate.gold.matching import step_verdict
from splitgate.gold.parts import PARTS, checked_weights
from splitgate.gold.score import ROUNDING, score_answer
from splitgate.gold.scorer import Scorer
from splitgate.gold.thesaurus import words_of
from splitgate.gold.values import parse_value, read


def prove(cards: Mapping[str, Card], model: str | None = None) -> int:
    """Run the controls, and count them. Aliases and settled pairs are the user's to judge."""
    scorer, weights = Scorer(model=model), checked_weights({})
    unproved, controls = list(PARTS), 0
    for key, card in sorted(cards.items(), key=lambda item: len(item[1].steps)):
        wrong = {part: answer for part in unproved for answer in islice(broken(card, part), 1)}
        for part, answer in {"": reworded(card), **wrong}.items():
            score = score_answer(card, renumbered(answer), weights, scorer=scorer).score
            if (score > 1 - ROUNDING) == bool(part):
                change = f"with one of its {part} broken" if part else "in other words"
                failure = f"the scorer failed its control: the card {change} scored {score:.3f}"
                if model:
                    raise InputError(f"{key}: with {model}, {failure}; choose another scorer_model")
                raise SplitgateError(f"{key}: {failure}; this is a fault in splitgate")
        unproved = [part for part in unproved if part not in wrong]
        controls += 1 + len(wrong)
    return controls


def renumbered(card: Card) -> Card:
    """The same card backwards, with other ids."""
    ids = {step.id: f"step {number}" for number, step in enumerate(reversed(card.steps))}
    steps = (replace(step, id=ids[step.id]) for step in reversed(card.steps))
    links = (replace(t, source=ids[t.source], target=ids[t.target]) for t in card.transitions)
    return replace(card, steps=tuple(steps), transitions=tuple(links)[::-1])


def _template(name: str, text: str) -> str:
    return str(language_file(language_of(text))["controls"][name])


def _say(template: str, text: str) -> str:
    return _template(template, text).format(text)


def reworded(card: Card) -> Card:
    """The card with its colloquial names, its durations in seconds, and words that add nothing."""

    def padded(text: str | None) -> str | None:
        longer = _say("padded", text or "")
        # An article before a number or a lone letter could change what it means.
        harmless = text and len(text) > 2 and read(longer)[1:] == read(text) and words_of(longer)
        return longer if harmless and len(harmless) == len(words_of(text or "")) else text

    def in_seconds(deadline: str | None) -> str | None:
        value = parse_value(deadline or "")
        if not deadline or not value or (value.unit, value.relation) != ("s", ""):
            return deadline
        return _template("seconds", deadline).format(value.amount)

    def named(step: Step) -> str | None:
        """A phrasing that fits another step as well would be another card."""
        spoken = replace(step, name=step.colloquial)
        others = (other for other in card.steps if other is not step)
        if not step.colloquial or any(step_verdict(o, spoken, Scorer()) == "same" for o in others):
            return step.name
        return step.colloquial if step.name and step.type != "decision" else step.name

    steps = (
        replace(
            step,
            name=named(step),
            colloquial=None,
            actor=padded(step.actor),
            system=padded(step.system),
            documents=tuple(padded(name) or name for name in reversed(step.documents)),
            deadline=in_seconds(step.deadline),
        )
        for step in card.steps
    )
    return replace(card, steps=tuple(steps))


def broken(card: Card, part: str) -> Iterator[Card]:
    """The card with one fact of a part made wrong, for each such fact that it has."""
    if part in ("transitions", "conditions"):
        for link in card.transitions:
            others = tuple(other for other in card.transitions if other != link)
            if wrong := _wrong_link(card, link, part):
                yield replace(card, transitions=(*others, wrong))
        return
    for step in card.steps:
        for changes in _wrong_facts(step, part):
            wrong_step = replace(step, **changes)
            yield replace(card, steps=tuple(wrong_step if s is step else s for s in card.steps))


def _wrong_link(card: Card, link: Transition, part: str) -> Transition | None:
    if part == "conditions":
        return replace(link, condition=_say("negated", link.condition)) if link.condition else None
    # A new loop changes the shape of the flow, so no other matching can undo it.
    alone = [
        other for other in card.leaving(link.source) if other.target in (link.source, link.target)
    ]
    return (
        replace(link, target=link.source)
        if alone == [link] and link.source != link.target
        else None
    )


def _wrong_facts(step: Step, part: str) -> Iterator[dict[str, Any]]:
    if part == "steps" and step.name:
        own = words_of(f"{step.name} {step.colloquial}")
        first, second = _template("action", step.name).split()
        verb = second if any(words_of(first)[0].means(word) for word in own) else first
        yield {"name": f"{verb} {step.name.partition(' ')[2]}".strip(), "colloquial": None}
    elif part == "types" and step.type:
        yield {"type": next(kind for kind in TYPES if kind != step.type)}
    elif part == "documents":
        for name in step.documents:
            kept = (other for other in step.documents if other != name)
            yield {"documents": (*kept, _say("other", name))}
    elif part in ("actors", "systems", "deadlines"):
        fact = part.removesuffix("s")
        due = parse_value(step.deadline or "")
        late = "late" if due and not due.relation else "other"
        template = {"actor": "deputy", "system": "other", "deadline": late}[fact]
        yield from ({fact: _say(template, value)} for value in step.values(fact))
