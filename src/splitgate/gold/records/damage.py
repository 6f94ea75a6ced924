"""Find a record's facts in its text, and take some of them out."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, lru_cache

from splitgate.gold.accounts import Change, Dice, Level, Manifest
from splitgate.gold.languages import fold
from splitgate.gold.records.agreement import is_blank, readings, value_of
from splitgate.gold.records.fields import Fact, Scalar, facts_of, shown
from splitgate.gold.records.files import Record
from splitgate.gold.values import Value

Span = tuple[int, int]

# The share of the values that go, and what stands in their place.
_DAMAGE = {"messy": (0.3, "[…]"), "hard": (0.5, "  ")}

# Scripts without spaces count each character as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_CELL = re.compile(r"[^\s|;]+(?:[^\S\t\r\n][^\s|;]+)*")
_CHUNK = re.compile(r"[^\s\"'“”«»*\[\]{}.,:!?](?:\S*[^\s\"'“”«»*\[\]{}.,:!?])?")
_NUMBER = re.compile(r"\d+(?:[.,'’]\d+)*")
_DIGITS = re.compile(r"[-−]?\d(?:.*\d)?")
_LONGEST_VALUE = 5  # in words


def words_in(text: str) -> list[str]:
    return [fold(word) for word in _WORD.findall(unicodedata.normalize("NFC", text))]


class Passage:
    """A text in which values can be looked up, however they are written."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFC", text)
        self.spans = [found.span() for found in _WORD.finditer(self.text)]
        self.words = words_in(self.text)
        self.starts: dict[str, list[int]] = {}
        for index, word in enumerate(self.words):
            self.starts.setdefault(word, []).append(index)

    def mentions(self, fact: Scalar) -> list[Span]:
        if isinstance(fact, bool) or is_blank(fact):
            return []
        if value := value_of(fact):
            return self._of_value(value)
        wanted = words_in(shown(fact))
        starts, size = self.starts.get(wanted[0], ()) if wanted else (), len(wanted)
        found = (n for n in starts if self.words[n : n + size] == wanted)
        return [(self.spans[n][0], self.spans[n + size - 1][1]) for n in found]

    def _of_value(self, value: Value) -> list[Span]:
        """The shortest spans, so that the currency stays when an amount goes."""
        near = {found for key in readings(value) for found in self._values.get(key, ())}
        # A date's day is no mention of that number.
        near = {(span, v) for span, v in near if v.kind != "number" or span[0] not in self._dated}
        ranked = sorted(
            (value.agrees(v) is None, b - a, a, b) for (a, b), v in near if _may(value, v)
        )
        kept, taken = [], set[int]()
        for *_, start, end in ranked:
            if taken.isdisjoint(range(start, end)):
                kept.append((start, end))
                taken.update(range(start, end))
        return sorted(kept)

    @cached_property
    def _dated(self) -> set[int]:
        found = (item for items in self._values.values() for item in items)
        dates = (span for span, value in found if value.kind == "date" and _is_whole(value))
        return {position for span in dates for position in range(*span)}

    @cached_property
    def _values(self) -> dict[Hashable, list[tuple[Span, Value]]]:
        found: dict[Hashable, list[tuple[Span, Value]]] = {}
        for start, end in set(self._candidates()):
            if value := value_of(self.text[start:end]):
                for key in readings(value):
                    found.setdefault(key, []).append(((start, end), value))
        return found

    def _candidates(self) -> Iterator[Span]:
        """Each number, and each run of a few words in one cell that starts or ends with one."""
        text = self.text
        yield from (found.span() for found in _NUMBER.finditer(text))
        for cell in _CELL.finditer(text):
            chunks = list(_CHUNK.finditer(text, *cell.span()))
            counts = [bool(_NUMBER.search(c[0]) or value_of(c[0].lower())) for c in chunks]
            for first in range(len(chunks)):
                for last in range(first, min(first + _LONGEST_VALUE, len(chunks))):
                    if counts[first] or counts[last]:
                        yield (span := (chunks[first].start(), chunks[last].end()))
                        if digits := _DIGITS.search(text, *span):
                            yield digits.span()

    def stated(self, facts: Sequence[Fact]) -> dict[Fact, list[Span]]:
        """The facts that the text gives, each with the spans to cut, or none if it must stay."""
        mentions = {fact: self.mentions(fact.value) for fact in facts}
        nested, reach = set(), 0
        for span in sorted({s for spans in mentions.values() for s in spans}, key=_outer_first):
            if span[1] <= reach:
                nested.add(span)
            reach = max(reach, span[1])
        found: dict[Fact, list[Span]] = {}
        for fact, spans in mentions.items():
            # "Leeds Paper Ltd" gives the city away, but "2 Mill Lane" gives no quantity.
            if not value_of(fact.value) and not nested.isdisjoint(spans):
                found[fact] = []
            elif own := [span for span in spans if span not in nested]:
                found[fact] = own
        return found


def _may(value: Value, other: Value) -> bool:
    return value.agrees(other) is not False


def _is_whole(date: Value) -> bool:
    """Unlike "May 5", which may be a month and a quantity."""
    return bool(re.match(r"\d+-\d+-\d", str(date.amount)))


def _outer_first(span: Span) -> Span:
    return span[0], -span[1]


@lru_cache(maxsize=64)
def passage(text: str) -> Passage:
    return Passage(text)


def stated_facts(record: Record) -> dict[Fact, list[Span]]:
    return passage(record.text).stated(list(facts_of(record.answer)))


def damaged(record: Record, level: Level, seed: int) -> tuple[str, Manifest]:
    """The text without some facts, and which are gone. `hard` takes all that `messy` does."""
    if level == "clean":
        return record.text, ()
    (share, gap), stated = _DAMAGE[level], stated_facts(record)
    dice = Dice(seed, hashlib.sha256(record.text.encode()).hexdigest())
    # Facts of one value share their mentions, and so go together.
    values = list(dict.fromkeys(tuple(spans) for spans in stated.values() if spans))
    text, pieces, end = passage(record.text).text, [], 0
    for start, stop in sorted(span for spans in dice.some("omit", values, share) for span in spans):
        pieces += [text[end:start], gap] if start >= end else []
        end = max(end, stop)
    text = "".join([*pieces, text[end:]])
    # A cut can take a neighbour along, so the manifest is read off the text that is left.
    left = passage(text).stated(list(stated))
    gone = (fact for fact in stated if fact not in left)
    return text, tuple(Change("omitted", f.place, f.field, shown(f.value)) for f in gone)
