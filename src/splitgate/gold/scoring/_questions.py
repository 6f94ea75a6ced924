"""Recognise which gap or contradiction a model's question is about."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from splitgate.gold._languages import LANGUAGES, language_file
from splitgate.gold._meaning import fold
from splitgate.gold._wording import echoes, states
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
    reference: Card
    names: dict[str, list[str]]  # all that each step of the reference is called
    named: frozenset[str]  # the steps that the text names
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
        ids = set(re.findall(r"[^\W\d]+\d+", question.text))  # such as s5
        named |= {ours for ours, theirs in pairs.items() if theirs in ids}
        attached = {ours for ours, theirs in pairs.items() if theirs == question.step}
        # A step called "Sign the document" does not make a question one about documents.
        rest = fold(question.text)[:_LONGEST]
        for name in sorted((name for id in named for name in names[id]), key=len, reverse=True):
            rest = rest.replace(fold(name).rstrip("?"), " ")
        topics = frozenset(topic for topic, cue in _cues().items() if cue.search(rest))
        steps = frozenset(attached or named)
        return cls(question.text, reference, names, frozenset(named), steps, topics)

    def is_about(self, change: Change) -> bool:
        if change.kind == "correction":
            return self._is_about_correction(change)
        if change.fact == "branch":
            return self._is_about_branch(change)
        return change.step in self.steps and change.fact in self.topics

    def _is_about_branch(self, change: Change) -> bool:
        if change.value in self.steps and "entry" in self.topics:  # "What leads here?"
            return True
        here, on_facts = change.step in self.steps, self.topics & set(FACTS)
        if here and ("branch" in self.topics or ("next" in self.topics and not on_facts)):
            return True
        links = (t for t in self.reference.leaving(change.step or "") if t.target == change.value)
        echoed = any(echoes(self.text, link.condition or "") for link in links)
        return echoed and (here or not self.steps)

    def _is_about_correction(self, change: Change) -> bool:
        original, correction = (
            self._mentions(change, v) for v in (change.value, change.correction)
        )
        on_topic = change.fact in self.topics
        other_facts = (self.topics & set(FACTS)) - {change.fact}
        if change.step not in self.steps:
            unplaced = not self.steps - {change.value, change.correction}
            if change.step in self.named:
                return (original and correction) or (unplaced and on_topic and not other_facts)
            return unplaced and correction and (original or "conflict" in self.topics)
        if other_facts:  # "Who signs after that?"
            return (original and correction) or (on_topic and change.fact != "next")
        doubted = "conflict" in self.topics or (original and "doubt" in self.topics)
        return correction or on_topic or doubted

    def _mentions(self, change: Change, value: str | None) -> bool:
        wordings = self.names[value or ""] if change.fact == "next" else [value or ""]
        return any(states(self.text, wording) for wording in wordings)
