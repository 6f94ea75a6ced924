"""Recognise which gap or contradiction a model's question is about."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from splitgate.gold._languages import LANGUAGES, language_file
from splitgate.gold._wording import fold, states
from splitgate.gold.accounts._manifest import Change
from splitgate.gold.cards._card import FACTS, Card, Question
from splitgate.gold.scoring._parts import Pairs

_LONGEST = 2000  # characters of a question that are searched for cues


@cache
def _cues() -> dict[str, re.Pattern[str]]:
    tables = [language_file(language)["questions"] for language in LANGUAGES]
    return {t: re.compile(rf"\b({'|'.join(table[t] for table in tables)})") for t in tables[0]}


@dataclass(frozen=True)
class Heard:
    text: str
    names: dict[str, list[str]]  # all that each step of the reference is called
    steps: frozenset[str]  # those that the question is attached to, else those that it names
    topics: frozenset[str]

    @classmethod
    def of(cls, question: Question, reference: Card, answer: Card, pairs: Pairs) -> Heard:
        names = {
            step.id: [*step.values("name"), *step.values("colloquial")] for step in reference.steps
        }
        for ours, theirs in pairs.items():
            names[ours] += answer.step(theirs).values("name")
        named = {id for id in names if any(states(question.text, name) for name in names[id])}
        attached = {ours for ours, theirs in pairs.items() if theirs == question.step}
        # A step called "Sign the document" does not make a question one about documents.
        rest = fold(question.text)[:_LONGEST]
        for name in sorted((name for id in named for name in names[id]), key=len, reverse=True):
            rest = rest.replace(fold(name).rstrip("?"), " ")
        topics = frozenset(topic for topic, cue in _cues().items() if cue.search(rest))
        return cls(question.text, names, frozenset(attached or named), topics)

    def is_about(self, change: Change) -> bool:
        here = change.step in self.steps
        if change.kind != "correction":
            if change.fact == "branch":
                return here and bool(self.topics & {"branch", "next"})
            return here and change.fact in self.topics
        original, correction = (
            self._mentions(change, v) for v in (change.value, change.correction)
        )
        if not here:
            unplaced = not self.steps - {change.value, change.correction}
            return unplaced and correction and (original or "conflict" in self.topics)
        on_topic = change.fact in self.topics
        other_facts = (self.topics & set(FACTS)) - {change.fact}
        if change.fact == "next" and other_facts:  # "Who signs after that?"
            return original and correction
        return correction or on_topic or ("conflict" in self.topics and not other_facts)

    def _mentions(self, change: Change, value: str | None) -> bool:
        wordings = self.names[value or ""] if change.fact == "next" else [value or ""]
        return any(states(self.text, wording) for wording in wordings)
