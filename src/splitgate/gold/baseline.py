"""The baseline: a rule-based reader that sees only the prompt, but knows the templates' wording.

Its score shows what the accounts allow, and says nothing about any model.
"""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import cache
from typing import Any

from splitgate.gold.cards import FACTS, TYPES, Card, Question, Step, Transition
from splitgate.gold.languages import LANGUAGES, Language, language_file
from splitgate.gold.models import Model, Reply
from splitgate.gold.plan import account_in, instruction_file
from splitgate.gold.spec import InstructionRules

_SENTENCE = re.compile(r'(?:\([^()]*\)|"[^"]*"|«[^»]*»|[^.\n]|\.(?=\S))+\.?')
_DESCRIBED = re.compile(r"(.*?) \(((?:[^()]|\([^()]*\))*)\)")
_WAYS_ON = ("otherwise", "default", "branch", "next", "also", "instead")
_QUOTES = '"«»'


class Baseline(Model):
    def ask(self, call: str, system: str, prompt: str) -> Reply:
        return ask_baseline(prompt)


def ask_baseline(prompt: str) -> Reply:
    language = next(name for name in LANGUAGES if instruction_file(name)["task"] in prompt)
    shipped = instruction_file(language)
    reader = _Reader(
        language,
        InstructionRules(**{rule: shipped[rule] in prompt for rule in vars(InstructionRules())}),
    )
    for sentence in _SENTENCE.findall(account_in(prompt)):
        reader.read(sentence.strip())
    return Reply(json.dumps(reader.card().to_dict(), ensure_ascii=False))


@cache
def _pattern(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(template)))


class _Reader:
    """A step's id is its name, since that is how an account points at it."""

    def __init__(self, language: Language, rules: InstructionRules) -> None:
        self.templates, self.rules = language_file(language)["account"], rules
        self.name, self.last = "", ""
        self.steps: dict[str, Step] = {}
        self.links: list[Transition] = []
        self.questions: list[Question] = []

    def read(self, sentence: str) -> None:
        if found := self._fit(sentence, "title", "actors", "systems"):
            self.name = found[1].get("name", self.name).strip(_QUOTES)
        elif found := self._fit(sentence, "corrected_actor", "corrected_system", "corrected_next"):
            step, value = (found[1][key].strip(_QUOTES) for key in ("step", "value"))
            self._correct(found[0].removeprefix("corrected_"), step, value)
        elif found := self._fit(sentence, *_WAYS_ON):
            target, condition = (
                found[1].get(k, "").strip(_QUOTES) for k in ("target", "condition")
            )
            self.links.append(Transition(self.last, target, condition or None))
        elif found := self._fit(sentence, "afterthought"):
            before, after = (found[1][key].strip(_QUOTES) for key in ("before", "after"))
            self.links = [link for link in self.links if link != Transition(before, after)]
            self._add(found[1]["clause"], before)
            self.links.append(Transition(self.last, after))
        elif found := self._fit(sentence, "linked", "unlinked"):
            self._add(found[1]["clause"], self.last if found[0] == "linked" else "")
        elif sentence:  # a real account: the best guess is a step for each sentence
            self._add(sentence.rstrip("."), self.last)

    def card(self) -> Card:
        for step in self.steps.values():
            if step.type == "decision" and sum(t.source == step.id for t in self.links) == 1:
                if self.rules.leave_empty:
                    self._ask(step.id, "branch")
                else:
                    ends = [end.id for end in self.steps.values() if end.type == "end"]
                    self.links += [Transition(step.id, id) for id in ends[-1:]]
        steps, links = tuple(self.steps.values()), tuple(self.links)
        return Card(self.name, "", steps, links, tuple(self.questions))

    def _fit(self, text: str, *kinds: str) -> tuple[str, dict[str, str]] | None:
        for kind in kinds:
            for template in self.templates[kind]:
                if found := _pattern(template).fullmatch(text):
                    return kind, found.groupdict()
        return None

    def _add(self, clause: str, after: str) -> None:
        kind, parts = self._fit(clause, *TYPES) or ("task", {"step": clause})
        told = parts["step"].split(self.templates["merged"][0])
        for text in told if self.rules.split_steps else told[:1]:
            step = self._step(text, kind)
            self.steps[step.id] = step
            self.links += [Transition(after, step.id)] if after else []
            self.last = after = step.id

    def _step(self, text: str, kind: str) -> Step:
        facts: dict[str, Any] = {}
        if described := _DESCRIBED.fullmatch(text):
            text, facts["description"] = described.groups()
        for fact in reversed(FACTS):
            for template in self.templates[fact]:
                if (cue := template.removesuffix("{value}")) in text:
                    text, _, said = text.rpartition(cue)
                    values = [v.strip(_QUOTES) for v in said.split(self.templates["plus"][0])]
                    facts[fact] = tuple(values) if fact == "documents" else values[0]
        name = text.strip(_QUOTES)
        return Step(name, name, type=kind, **facts)

    def _correct(self, fact: str, id: str, value: str) -> None:
        if self.rules.keep_original:
            self._ask(id, fact)
        elif fact == "next":
            self.links = [replace(t, target=value) if t.source == id else t for t in self.links]
        elif id in self.steps:
            corrected: dict[str, Any] = {fact: value}
            self.steps[id] = replace(self.steps[id], **corrected)

    def _ask(self, id: str, topic: str) -> None:
        self.questions.append(Question(id, self.templates[f"ask_{topic}"][0]))
