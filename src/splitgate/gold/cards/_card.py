"""A process card: its steps, the transitions between them and a model's questions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from splitgate._records import as_json
from splitgate.gold._languages import Language, language_of

TYPES = ("start", "task", "decision", "parallel", "event", "end")
FACTS = ("actor", "system", "documents", "deadline")
MAX_STEPS, MAX_TRANSITIONS = 500, 1000  # matching compares every pair


@dataclass(frozen=True)
class Step:
    id: str
    name: str | None = None
    description: str | None = None
    type: str | None = None
    actor: str | None = None
    system: str | None = None
    documents: tuple[str, ...] = ()
    deadline: str | None = None
    colloquial: str | None = None

    def values(self, fact: str) -> tuple[str, ...]:
        value: str | tuple[str, ...] | None = getattr(self, fact)
        return (value,) if isinstance(value, str) else value or ()


@dataclass(frozen=True)
class Transition:
    source: str
    target: str
    condition: str | None = None


@dataclass(frozen=True)
class Question:
    step: str | None
    text: str


@dataclass(frozen=True)
class Card:
    name: str
    process: str
    steps: tuple[Step, ...]
    transitions: tuple[Transition, ...] = ()
    questions: tuple[Question, ...] = ()

    def step(self, id: str) -> Step:
        return next(step for step in self.steps if step.id == id)

    def leaving(self, id: str) -> list[Transition]:
        return [transition for transition in self.transitions if transition.source == id]

    def entering(self, id: str) -> list[Transition]:
        return [transition for transition in self.transitions if transition.target == id]

    def sole_successor(self, id: str) -> str | None:
        """The step that always follows this one, if there is one."""
        out = self.leaving(id)
        plain = len(out) == 1 and not out[0].condition and self.step(id).type != "decision"
        return out[0].target if plain and out[0].target != id else None

    def values(self, fact: str) -> list[str]:
        return list(dict.fromkeys(value for step in self.steps for value in step.values(fact)))

    @property
    def language(self) -> Language:
        return language_of(" ".join(self.values("name")))

    def to_dict(self) -> dict[str, Any]:
        """As a card's file has it."""
        links = [
            {"from": link.source, "to": link.target, "condition": link.condition}
            for link in self.transitions
        ]
        card = {
            "name": self.name,
            "process": self.process,
            "steps": [_known(as_json(step)) for step in self.steps],
            "transitions": list(map(_known, links)),
            "questions": [as_json(question) for question in self.questions],
        }
        return _known(card)


def _known(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}
