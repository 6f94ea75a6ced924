"""Make a card of parsed JSON. A reference must be faultless; an answer is taken as it comes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import islice
from typing import Any

from splitgate._errors import InputError, suggest
from splitgate.gold._languages import vocabulary
from splitgate.gold._meaning import fold
from splitgate.gold._wording import is_placeholder
from splitgate.gold.cards._card import (
    MAX_STEPS,
    MAX_TRANSITIONS,
    TYPES,
    Card,
    Question,
    Step,
    Transition,
)

_STEP_KEYS = [field.name for field in fields(Step)]
_THINKING = re.compile(r"\A.*</think>|\A\s*<think>.*", re.DOTALL)
_OBJECT = re.compile(r'\{\s*"')
_MOST_OBJECTS = 2000


class _Parser:
    def __init__(self) -> None:
        self.problems: list[str] = []

    def card(self, document: dict[str, Any], name: str) -> Card:
        self._check_keys(document, [field.name for field in fields(Card)], "")
        steps: dict[str, Step] = {}
        for place, record in self._records(document, "steps", _STEP_KEYS):
            step = self._step(record, place)
            if not step.id or step.id in steps:
                self.problems.append(f"{place}id: each step needs an id of its own")
                step = replace(step, id=place.rstrip("."))
            steps[step.id] = step
        ids = {fold(s.name): s.id for s in steps.values() if s.name} | {id: id for id in steps}
        transitions = []
        for place, record in self._records(document, "transitions", ("from", "to", "condition")):
            ends = {key: self._text(record.get(key), place + key) or "" for key in ("from", "to")}
            self.problems += [
                f"{place}{key}: no step has this id" for key, id in ends.items() if id not in steps
            ]
            source, target = (ids.get(id) or ids.get(fold(id)) or _fact(id) for id in ends.values())
            condition = self._text(record.get("condition"), f"{place}condition")
            if source and target:  # else it is a branch that was left open
                transitions.append(Transition(source, target, _condition(condition)))
        name = self._text(document.get("name"), "name") or name
        process = self._text(document.get("process"), "process") or name
        links, questions = dict.fromkeys(transitions), self._questions(document, ids)
        return Card(name, process, tuple(steps.values()), tuple(links), tuple(questions))

    def _step(self, record: dict[str, Any], place: str) -> Step:
        text = {k: self._text(record.get(k), place + k) for k in _STEP_KEYS if k != "documents"}
        kind = text["type"] and fold(text["type"]).rstrip(".")
        if kind and kind not in TYPES:
            self.problems.append(f"{place}type: expected one of {', '.join(TYPES)}")
        listed = record.get("documents")
        listed = re.split("[,;] ", listed) if isinstance(listed, str) else listed
        documents = [
            _fact(self._text(item, f"{place}documents"))
            for item in (listed if isinstance(listed, list) else [listed])
        ]
        return Step(
            id=text["id"] or "",
            name=text["name"],
            description=text["description"],
            type=kind,
            actor=_fact(text["actor"]),
            system=_fact(text["system"]),
            documents=tuple({fold(name): name for name in documents if name}.values()),
            deadline=_fact(text["deadline"]),
            colloquial=text["colloquial"],
        )

    def _questions(self, document: dict[str, Any], ids: dict[str, str]) -> Iterator[Question]:
        asked = document.get("questions")
        for item in asked if isinstance(asked, list) else [asked]:
            record = item if isinstance(item, dict) else {"text": item}
            step = self._text(record.get("step"), "questions") or ""
            if text := self._text(record.get("text") or record.get("question"), "questions"):
                yield Question(ids.get(step) or ids.get(fold(step)), text)

    def _records(
        self, document: dict[str, Any], key: str, known: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        records = document.get(key) or []
        if not isinstance(records, list):
            self.problems.append(f"{key}: expected a list")
            return
        for number, record in enumerate(records):
            if isinstance(record, dict):
                self._check_keys(record, known, f"{key}.{number}.")
                yield f"{key}.{number}.", record
            else:
                self.problems.append(f"{key}.{number}: expected keys with values")

    def _check_keys(self, record: dict[str, Any], known: Sequence[str], place: str) -> None:
        self.problems += [
            f"{place}{key}: unknown key; {suggest(str(key), known)}"
            for key in record
            if key not in known
        ]

    def _text(self, value: Any, place: str) -> str | None:
        if isinstance(value, list | dict):
            self.problems.append(f"{place}: expected text")
            items = value.values() if isinstance(value, dict) else value
            value = ", ".join(str(item) for item in items if isinstance(item, str | int | float))
        # JSON can spell half of a surrogate pair, which no file or pipe would take.
        text = "" if value is None else str(value).encode(errors="replace").decode()
        return " ".join(text.split()) or None


def _fact(text: str | None) -> str | None:
    return None if is_placeholder(text) else text


def _condition(text: str | None) -> str | None:
    """A bare "otherwise" states nothing, but "no" does."""
    bare = fold(text or "").strip(" .?-–—")
    return text if bare and bare not in vocabulary("unknown") else None


def _fits(card: Card) -> bool:
    return 0 < len(card.steps) <= MAX_STEPS and len(card.transitions) <= MAX_TRANSITIONS


def parse_reference(document: Any, shown: str, name: str) -> Card:
    if not isinstance(document, dict):
        raise InputError(f"{shown}: expected a card, with the keys `steps` and `transitions`")
    parser = _Parser()
    card = parser.card(document, name)
    if not _fits(card):
        parser.problems.append(
            f"steps: a card has 1 to {MAX_STEPS} steps and at most {MAX_TRANSITIONS} transitions"
        )
    if parser.problems:
        raise InputError("\n".join(f"{shown}: {problem}" for problem in parser.problems))
    return replace(card, questions=())


def answer_card(document: Any) -> Card | None:
    card = _Parser().card(document, "") if isinstance(document, dict) else None
    return card if card and _fits(card) else None


def parse_answer(text: str) -> Card | None:
    """The last card in a model's reply, which may wrap it in prose, fences or another object."""
    text, found, end = _THINKING.sub("", text), None, 0
    for opening in islice(_OBJECT.finditer(text), _MOST_OBJECTS):
        if opening.start() >= end:
            try:
                document, stop = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            if card := answer_card(document):
                found, end = card, stop
    return found
