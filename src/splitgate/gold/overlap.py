"""Show that neither the instruction nor a worked example contains the card under test."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

import pyarrow as pa

from splitgate.api.audit import audit
from splitgate.gold.cards import Card, Step
from splitgate.gold.plan import REAL, Plan
from splitgate.gold.wording import fold
from splitgate.keys.tokens import words

PASSAGE_WORDS = 8
_TEXTS = ("name", "description", "colloquial")


@dataclass(frozen=True)
class Overlap:
    card: str
    steps: int  # that have words to look for
    steps_found: int
    passages: int
    passages_found: int
    sources: tuple[str, ...]

    @property
    def problem(self) -> str | None:
        """Processes share a step now and then, so it takes half of them, or a long passage."""
        if not self.steps:
            return f"{self.card}: no step has a name or description, so overlap cannot be ruled out"
        if 2 * self.steps_found < self.steps and not self.passages_found:
            return None
        return (
            f"{self.card}: the prompt gives the card away: {self.steps_found} of {self.steps} "
            f"steps and {self.passages_found} passage(s) of {PASSAGE_WORDS} words are in "
            f"{' and '.join(self.sources)}"
        )


def check_overlap(plan: Plan) -> list[Overlap]:
    return [_check(plan, key, card) for key, card in plan.cards.items()]


def _check(plan: Plan, key: str, card: Card) -> Overlap:
    material = {"the instruction": plan.instruction}
    material |= {f"the example {name}": text for name, text in plan.examples[key].items()}
    spaced = {source: _spaced(_unescaped(text)) for source, text in material.items()}
    # "Start" and "End" are in any instruction.
    worded = [step for step in card.steps if _wordings(step)]
    steps = [step for step in worded if step.type not in ("start", "end", "parallel")] or worded
    found = [
        [source for source, text in spaced.items() if any(w in text for w in _wordings(step))]
        for step in steps
    ]
    texts = [text for kind in _TEXTS for text in card.values(kind)]
    texts += [a.text for a in plan.accounts if a.card == key and a.level == REAL]
    passages = [text for text in map(_spaced, texts) if len(text.split()) >= PASSAGE_WORDS]
    copied = _copied(passages, spaced)
    sources = {*copied, *(source for places in found for source in places)}
    counts = len(steps), sum(map(bool, found)), len(passages), len(copied)
    return Overlap(key, *counts, tuple(sorted(sources)))


def _unescaped(text: str) -> str:
    """A card that was pasted as JSON may have its letters spelled as escapes."""
    return re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda found: str(json.loads(f'"{found[0]}"')), text)


def _spaced(text: str) -> str:
    return f" {' '.join(words(fold(text)))} "


def _wordings(step: Step) -> list[str]:
    texts = (_spaced(text) for kind in _TEXTS for text in step.values(kind))
    return [text for text in texts if text.strip()]


def _copied(passages: list[str], material: dict[str, str]) -> list[str]:
    """The source of each passage that the audit finds, after its planted controls have passed."""
    if not passages:
        return []
    train, test = (pa.table({"text": texts}) for texts in (list(material.values()), passages))
    result = audit(train, test, key="text", contained=PASSAGE_WORDS)
    return [list(material)[match.train] for match in result.matches]
