"""The prompt for a record, and how much of the record it gives away."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from splitgate.gold.languages import Language, fold, language_file
from splitgate.gold.records.damage import passage, stated_facts, words_in
from splitgate.gold.records.fields import Json, Scalar, facts_of, shown
from splitgate.gold.records.files import Record, RecordSet

OPEN, CLOSE = "<text>\n", "\n</text>"
PASSAGE_WORDS = 8

_EXAMPLES, _CANDIDATES = 2, 20
_SHORTEST, _MOST_HOLDERS, _COPIED = 4, 2, 0.8


def pieces(language: Language) -> dict[str, str]:
    found: dict[str, str] = language_file(f"records.{language}")
    return found


def record_instruction(
    own: str | None, records: RecordSet, language: Language, *, leave_empty: bool
) -> str:
    """The user's own instruction describes the keys itself, unless there is a schema."""
    shipped = pieces(language)
    lines = [(own or shipped["instruction"]).strip()]
    if not own:
        lines.append(f"{shipped['keys']} {_json(records.outline())}")
    if records.schema:
        lines.append(f"{shipped['schema']} {_json(records.schema)}")
    return "\n".join([*lines, *[shipped["leave_empty"]] * leave_empty])


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def worked_record(record: Record) -> str:
    return f"{OPEN}{record.text}{CLOSE}\n{_json(record.answer)}"


def record_prompt(instruction: str, examples: Sequence[str], text: str, language: Language) -> str:
    shipped = pieces(language)
    worked = [f"{shipped['example'].format(number=n)}\n{e}" for n, e in enumerate(examples, 1)]
    return "\n\n".join([instruction, *worked, f"{shipped['task']}\n{OPEN}{text}{CLOSE}\n"])


@dataclass(frozen=True)
class PromptOverlap:
    """How much of one card or record is in its prompts."""

    steps: int  # that have words to look for; or a record's telling facts
    steps_found: int
    passages: int
    passages_found: int
    problem: str | None


class Giveaways:
    """Looks for a record in a prompt: for its text, and for the facts that few others have."""

    def __init__(self, records: RecordSet) -> None:
        self.records = records.by_key
        distinct = {_json(record.answer): record.answer for record in self.records.values()}
        self.holders = Counter(value for answer in distinct.values() for value in _values(answer))
        self.choices = _values(records.schema)

    def _telling(self, record: Record) -> list[Scalar]:
        values = {fold(shown(fact.value)): fact.value for fact in stated_facts(record)}
        rare = (v for v in values if self.holders[v] <= _MOST_HOLDERS and v not in self.choices)
        return [values[text] for text in rare if len(text) >= _SHORTEST]

    def overlap(self, key: str, material: Mapping[str, str]) -> PromptOverlap:
        record = self.records[key]
        telling, size = self._telling(record), min(PASSAGE_WORDS, len(words_in(record.text)))
        wanted = _passages(record.text, size)
        facts = {
            source: {n for n, value in enumerate(telling) if passage(text).mentions(value)}
            for source, text in material.items()
        }
        copied = {source: wanted & _passages(text, size) for source, text in material.items()}
        found, repeated = (len(set[object]().union(*by.values())) for by in (facts, copied))
        problem = None
        # Documents of one kind share values and whole paragraphs, so it takes many of them.
        if 0 < len(telling) <= 2 * found or 0 < _COPIED * len(wanted) <= repeated:
            sources = " and ".join(name for name in material if facts[name] or copied[name])
            problem = (
                f"{key}: the prompt gives the record away: {found} of {len(telling)} facts and "
                f"{repeated} of {len(wanted)} passages of its text are in {sources}"
            )
        return PromptOverlap(len(telling), found, len(wanted), repeated, problem)

    def examples(self, key: str, instruction: str) -> dict[str, str]:
        """The first other records that, with the instruction, do not give this one away."""
        chosen: dict[str, str] = {}
        for other in islice((other for other in self.records if other != key), _CANDIDATES):
            more = chosen | {other: worked_record(self.records[other])}
            if not self.overlap(key, more | {"": instruction}).problem:
                chosen = more
            if len(chosen) == _EXAMPLES:
                break
        return chosen


def _values(document: Json) -> set[str]:
    return {fold(shown(fact.value)) for fact in facts_of(document)}


@lru_cache(maxsize=64)
def _passages(text: str, size: int) -> frozenset[str]:
    """A text that was pasted as JSON has its line breaks spelled as escapes."""
    words = words_in(re.sub(r"\\[nrt]", " ", text))
    starts: Iterable[int] = range(len(words) - size + 1) if size else ()
    return frozenset(" ".join(words[start : start + size]) for start in starts)
