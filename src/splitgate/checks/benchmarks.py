"""Index the items of benchmarks once, and find them in any rows of a corpus.

docs/reference/benchmarks.md has the rules. A row's result depends on that row alone, and a
benchmark's on no other benchmark.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.checks.protocol import control_failed
from splitgate.engine.arrays import Mask, as_arrow
from splitgate.engine.compile import pays_to_compile
from splitgate.engine.hashing import Bytes, Places, Words
from splitgate.engine.runtime import current
from splitgate.errors import InputError, require_count
from splitgate.keys.garbled import mend
from splitgate.keys.item_fields import Role, roles_of
from splitgate.keys.marks import marks_of_texts
from splitgate.keys.normalize import normalizer
from splitgate.keys.runs import (
    DISTINCTIVE_WORDS,
    EQUAL,
    INSIDE,
    RUN,
    Pairs,
    PassageIndex,
    Passages,
    Sought,
    Stretches,
)
from splitgate.keys.templates import (
    MANY_ROWS,
    Candidates,
    count_distinct,
    distinct_templates,
    duplicates,
    licences,
    shared_in,
)
from splitgate.keys.texts import ASSISTANT, SYSTEM, USER, Texts, text_array, texts_of
from splitgate.keys.tokens import blank_separators
from splitgate.keys.waivers import WaivedPairs
from splitgate.keys.words import PROSE, words_of
from splitgate.policy import DEFAULT_STEPS

KINDS = ("equal", "inside", "run")  # strongest first
_FEWEST_WORDS, _FEWEST_LETTERS = 4, 8  # of a question that is looked for inside longer texts
_SEQUENCE = 48  # letters that are enough with fewer words, as in a gene
_PART = re.compile(r".{1,4096}[^ \n]*[ \n]?", re.DOTALL)  # which ends at a space
_SECONDS_A_BYTE = 1e-5  # of a search that is not compiled


class Hits(NamedTuple):
    """Pairs of a row and an item, sorted, each once."""

    row: Places
    benchmark: NDArray[np.int32]
    item: Places
    kind: Bytes  # into KINDS

    def where(self, kept: Mask | Places) -> Hits:
        return Hits(self.row[kept], self.benchmark[kept], self.item[kept], self.kind[kept])

    @classmethod
    def joined(cls, parts: Sequence[Hits]) -> Hits:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Sifted(NamedTuple):
    """Hits, apart from those that waivers cover."""

    hits: Hits
    waived: Hits
    waivers: frozenset[str] = frozenset()  # the names of those that were used


class SharedSpan(NamedTuple):
    """The texts as they were written, a line apart, and the characters that they share."""

    row_text: str
    row_start: int
    row_end: int
    item_text: str
    item_start: int
    item_end: int


@dataclass(frozen=True)
class Coverage:
    """How the items of one benchmark are searched. It holds no text of theirs."""

    items: int
    templates: int
    templated_items: int
    whole_only: int
    unsearched: tuple[int, ...]
    ignored_fields: tuple[str, ...]

    def notes(self, name: str) -> list[str]:
        notes = []
        if self.ignored_fields:
            notes.append(f"left out as metadata: {', '.join(self.ignored_fields)}")
        if self.templates:
            notes.append(
                f"{self.templates} template(s), such as a shared instruction or a licence, were "
                f"set aside in {self.templated_items} item(s)"
            )
        if self.whole_only:
            notes.append(
                f"{self.whole_only} item(s) have too little text of their own for a run of words, "
                "so they were searched for only whole"
            )
        if self.unsearched:
            notes.append(
                f"{len(self.unsearched)} item(s) have no text to search for, first item "
                f"{self.unsearched[0]}"
            )
        return [f"{name}: {note}" for note in notes]


class BenchmarkIndex:
    """Tables of items by name, plain or nested. It pickles, and threads may share it.

    `words` is the length of a run. Of the benchmarks that are `chosen`, no field is metadata.
    """

    def __init__(
        self, benchmarks: Mapping[str, pa.Table], words: int = 13, chosen: Collection[str] = ()
    ) -> None:
        require_count("contained", words)
        if not benchmarks:
            raise InputError("there is no benchmark to search for; name at least one")
        self.expect(sum(table.nbytes for table in benchmarks.values()))
        self.names, self.words, self.controls = tuple(benchmarks), words, _prove(words)

        def prepare(name: str) -> tuple[Texts, Sought, Coverage]:
            return _prepare(name, benchmarks[name], words, chosen=name in chosen)

        with ThreadPoolExecutor(1 if current().remote else current().width) as threads:
            self._texts, sought, coverage = zip(*threads.map(prepare, self.names), strict=True)
        self.coverage: tuple[Coverage, ...] = coverage
        self._index = PassageIndex(sought)

    @staticmethod
    def expect(size: int) -> None:
        """Say how many bytes are to come, so that many are compiled for from the first."""
        if size * _SECONDS_A_BYTE > 1:
            pays_to_compile(size * _SECONDS_A_BYTE)

    def search(self, piece: pa.Table | pa.RecordBatch, *, every_pair: bool = False) -> Hits:
        """Each row's best item in each benchmark and each item's best row, or else `every_pair`.

        The best is of the strongest kind, and then the first.
        """
        self.expect(piece.nbytes)
        pairs = _search(self._index, piece, every_pair=every_pair)
        _prove(self.words)
        benchmark = self._index.table_of(pairs.owner)
        item = pairs.owner - self._index.first_owners[benchmark]
        return Hits(pairs.row, benchmark.astype(np.int32), item, pairs.kind)

    def marks(self, piece: pa.Table, hits: Hits) -> tuple[Words, Words]:
        """Of the item and of the row of each hit, for its id."""
        rows, places = np.unique(hits.row, return_inverse=True)
        items = np.zeros(len(hits.row), np.uint64)
        for number in np.unique(hits.benchmark).tolist():
            own = hits.benchmark == number
            items[own] = self.item_marks(number, hits.item[own])
        return items, marks_of_texts(texts_of(piece.take(as_arrow(rows))))[places]

    def item_marks(self, benchmark: int, items: Places) -> Words:
        (wanted, places), texts = np.unique(items, return_inverse=True), self._texts[benchmark]
        own = texts.take(np.flatnonzero(np.isin(texts.row, wanted)))
        numbered = replace(own, row=np.searchsorted(wanted, own.row), rows=len(wanted))
        return marks_of_texts(numbered)[places]

    def sift(self, piece: pa.Table, hits: Hits, waivers: WaivedPairs) -> Sifted:
        """Divide these very hits."""
        covered, used = np.zeros(len(hits.row), bool), set[str]()
        for at, names in (
            waivers.covering(*self.marks(piece, hits)) if waivers and len(covered) else ()
        ):
            covered[at] = True
            used.update(names)
        return Sifted(hits.where(~covered), hits.where(covered), frozenset(used))

    def unwaived(self, piece: pa.Table, best: Hits, waivers: WaivedPairs) -> Sifted:
        """What `search` would give if the waived pairs did not match, from what it gave.

        A waived pair may have been the best of its row or of its item, so both are sought again.
        """
        if not len(waived := (sifted := self.sift(piece, best, waivers)).waived.row):
            return sifted
        rows = np.unique(best.row)
        named = waivers.names_row(marks_of_texts(texts_of(piece.take(as_arrow(rows)))))
        parts = [best.where(waived[:0])]
        for some, every_pair in ((rows[named], True), (rows[~named], False)):
            if len(some):
                hits = self.search(piece.take(as_arrow(some)), every_pair=every_pair)
                parts.append(hits._replace(row=some[hits.row]))
        hits = Hits.joined(parts)
        return self.sift(piece, hits.where(np.argsort(hits.row, kind="stable")), waivers)

    def shared_span(
        self, row: pa.Table | pa.RecordBatch, benchmark: int, item: int
    ) -> SharedSpan | None:
        """The longest passage that a table of one row shares with an item, if they match."""
        texts, items = texts_of(row), self._texts[benchmark]
        owner = int(self._index.first_owners[benchmark]) + item
        for ours in (texts.values, _with_turns_joined(texts).values):
            here, there, lengths = self._index.shared_with(words_of(ours, DEFAULT_STEPS), owner)
            if len(here):
                break
        else:
            return None
        first, last = np.searchsorted(items.row, [item, item + 1]).tolist()
        length, start, its_start = _longest(here, there, lengths)
        theirs = items.values[first:last]
        return SharedSpan(
            *_as_written(ours, start, length), *_as_written(theirs, its_start, length)
        )


def _search(index: PassageIndex, piece: pa.Table | pa.RecordBatch, *, every_pair: bool) -> Pairs:
    texts = _with_turns_joined(texts_of(piece))
    words = words_of(texts.values, DEFAULT_STEPS)
    return (index.all_pairs if every_pair else index.best_pairs)(words, words.firsts[texts.firsts])


def _with_turns_joined(texts: Texts) -> Texts:
    """Where replies come between a user's turns, those turns follow the row again, end to end."""
    is_reply = texts.speaker == ASSISTANT
    is_user = texts.speaker == USER
    interrupted = texts.row[1:][is_reply[:-1] & is_user[1:] & (np.diff(texts.row) == 0)]
    if not len(interrupted):
        return texts
    again = np.flatnonzero(is_user & np.isin(texts.row, interrupted))
    both = np.concatenate([np.arange(len(texts)), again])
    return texts.take(both[np.argsort(texts.row[both], kind="stable")])


def _prepare(
    name: str, table: pa.Table, length: int, *, chosen: bool
) -> tuple[Texts, Sought, Coverage]:
    texts = texts_of(table)
    roles = roles_of(texts, chosen=chosen)
    role = np.array(roles, np.uint8)[texts.field]
    ignored = np.unique(texts.field[role == Role.METADATA]).tolist()
    kept = np.flatnonzero(role != Role.METADATA)
    items = _Items(texts.take(kept) if ignored else texts, role[kept], length)
    templates = items.set_templates_aside()
    sought = items.sought()
    searched, by_runs = items.owning(sought), items.holding(items.runs.begin)
    if not searched.any():
        raise InputError(f"{name}: none of its {len(table)} items has any text to search for")
    coverage = Coverage(
        items=len(table),
        templates=templates,
        templated_items=int(items.templated.sum()),
        whole_only=int((searched & ~by_runs).sum()),
        unsearched=tuple(np.flatnonzero(~searched).tolist()),
        ignored_fields=tuple(".".join(texts.paths[field]) for field in ignored),
    )
    return items.texts, items.passages.sought(items.owners, sought), coverage


class _Items:
    """The texts of one benchmark, and what of them to look for."""

    runs: Stretches
    templated: Mask

    def __init__(self, texts: Texts, role: Bytes, length: int) -> None:
        words = words_of(texts.values, DEFAULT_STEPS)
        self.texts, self.length, self.owners = texts, length, words.firsts[texts.firsts]
        self.each = Stretches.between(words.firsts)
        self.is_filled = self.each.begin < self.each.end
        self.role = role = role.copy()
        role[texts.speaker == ASSISTANT] = Role.ANSWER
        is_system = (texts.speaker == SYSTEM) | (role == Role.SYSTEM)
        is_asked = self._items_with(~is_system & (role <= Role.OTHER))
        role[is_system] = np.where(is_asked[texts.row[is_system]], Role.SYSTEM, Role.QUESTION)
        # A list of sentences, words or turns is read on from one to the next.
        goes_on = (np.diff(texts.row) == 0) & (np.diff(texts.field) == 0)
        goes_on &= (role[1:] == role[:-1]) & (role[1:] <= Role.OTHER)
        groups = np.flatnonzero(np.concatenate([[True], ~goes_on, [True]])[: len(texts) + 1])
        self.passages = Passages(words, groups, prose=True)

    def _items_with(self, texts: Mask) -> Mask:
        return np.bincount(self.texts.row[texts & self.is_filled], minlength=self.texts.rows) > 0

    def holding(self, words: NDArray[np.signedinteger]) -> Mask:
        """The items with any of these words, which are in order."""
        return np.diff(np.searchsorted(words, self.owners)) > 0

    def owning(self, sought: list[tuple[int, Stretches]]) -> Mask:
        parts = [self.holding(np.sort(part.begin, kind="stable")) for _, part in sought]
        return np.logical_or.reduce(parts)  # type: ignore[no-any-return]

    def set_templates_aside(self) -> int:
        """Returns how many different ones there are."""
        passages, texts = self.passages, self.texts
        # The same question with another answer is a duplicate, unless no item has its own.
        same = duplicates(passages.words, texts.row, self.role <= Role.OPTION, texts.rows)
        if count_distinct(same) == 1:
            whole = duplicates(passages.words, texts.row, self.role <= Role.ANSWER, texts.rows)
            same = whole if count_distinct(whole) >= MANY_ROWS else same
        shared = shared_in(passages, Candidates.of(passages), self.owners, same)
        templates = Stretches.joined(
            shared.stretches.pick(shared.is_common),
            licences(passages),
            self.each.pick((self.role == Role.SYSTEM) & self.is_filled),
        )
        passages.set_aside(templates)
        # That many items have the answer B is no news.
        text = np.searchsorted(self.each.end, templates.begin, "right")
        is_answer = (self.role[text] == Role.OPTION) | (self.role[text] == Role.ANSWER)
        templates = templates.pick(~is_answer | (passages.size(templates) >= DISTINCTIVE_WORDS))
        self.templated = self.holding(np.sort(templates.begin))
        return len(distinct_templates(passages, templates).begin)

    def sought(self) -> list[tuple[int, Stretches]]:
        passages, groups = self.passages, self.passages.groups
        self.runs = passages.runs(self.length)
        # Each text, and then each group of several.
        several = np.flatnonzero(np.diff(groups) > 1)
        wholes = Stretches.joined(self.each, Stretches.between(passages.bounds).pick(several))
        text = np.concatenate([np.arange(len(self.texts)), groups[several]])
        role, item = self.role[text], self.texts.row[text]
        rests = passages.without_templates(wholes)
        is_sought = self.runs.within(wholes)
        is_sought |= (role == Role.QUESTION) & self._stands_out(rests, _FEWEST_WORDS)
        is_sought |= (role == Role.OTHER) & self._stands_out(rests, DISTINCTIVE_WORDS)
        is_cut = (rests.begin != wholes.begin) | (rests.end != wholes.end)

        is_left = np.ones(self.texts.rows, bool)
        is_left[item[is_sought & (role == Role.QUESTION)]] = False
        is_short = is_left[item] & (role == Role.QUESTION) & (self._letters(rests) >= 4)
        is_short &= (passages.size(rests) >= 2) | ~self.templated[item]
        is_short[: len(self.texts)] &= np.repeat(np.diff(groups) == 1, np.diff(groups))
        guesses = passages.other_starts(wholes.pick(role == Role.QUESTION))
        return [
            (RUN, self.runs),
            (EQUAL, guesses.pick(self._stands_out(guesses, _FEWEST_WORDS))),
            (INSIDE, rests.pick(is_sought)),
            (INSIDE, wholes.pick(is_sought & is_cut)),
            (EQUAL, rests.pick(is_short)),
            *self._whole_items(is_left),
        ]

    def _whole_items(self, wanted: Mask) -> list[tuple[int, Stretches]]:
        """For items with no question to look for: what they ask, templates and options included."""
        asked, everything = self._joined(Role.OPTION), self._joined(Role.ANSWER)
        is_asked = asked.begin < asked.end
        is_inside = self._stands_out(asked, _FEWEST_WORDS)
        # Without its signs, 2+2 would equal every 22, so it is sought with its answer.
        is_word = is_asked & (np.append(self.passages.kinds, 0)[asked.begin] == PROSE)
        is_equal = ~is_inside & (is_word | (self._letters(asked) >= 4))
        # A bare answer such as B, of an item with no question, would match every other B.
        is_last = ~is_inside & ~is_equal & (is_asked | (self._letters(everything) >= 4))
        return [
            (INSIDE, asked.pick(wanted & is_inside)),
            (EQUAL, asked.pick(wanted & is_equal)),
            (EQUAL, everything.pick(wanted & is_last)),
        ]

    def _joined(self, last_role: Role) -> Stretches:
        """Of each item, from the first to the last text with this role or an earlier one."""
        texts = np.flatnonzero((self.role <= last_role) & self.is_filled)
        firsts = np.searchsorted(self.texts.row[texts], np.arange(self.texts.rows + 1))
        begin, end = (np.append(side[texts], 0) for side in self.each)
        has_any = np.diff(firsts) > 0
        return Stretches(begin[firsts[:-1]] * has_any, end[firsts[1:] - 1] * has_any)

    def _letters(self, stretches: Stretches) -> NDArray[np.int32]:
        starts, ends = self.passages.spans(stretches)
        return ends - starts

    def _stands_out(self, stretches: Stretches, words: int) -> Mask:
        letters = self._letters(stretches)
        has_words = self.passages.size(stretches) >= min(words, self.length)
        is_sequence = (stretches.end - stretches.begin < _FEWEST_WORDS) & (letters >= _SEQUENCE)
        return (has_words & (letters >= _FEWEST_LETTERS)) | is_sequence


def _longest(here: Places, there: Places, lengths: Places) -> tuple[int, int, int]:
    """Join the passages that overlap on both sides. The longest: its length, and its starts."""
    best, shift, start, end = (0, 0, 0), None, 0, 0
    for offset, at, length in sorted(np.stack([there - here, here, lengths], 1).tolist()):
        if offset != shift or at > end:
            shift, start, end = offset, at, at
        end = max(end, at + length)
        if end - start > best[0]:
            best = end - start, start, start + offset
    return best


def _as_written(values: pa.Array, start: int, length: int) -> tuple[str, int, int]:
    """The texts a line apart, and which of their characters give these bytes of the letters."""
    cells = [cell.decode(errors="replace") for cell in values.cast(pa.large_binary()).to_pylist()]
    normalize = normalizer(step for step in DEFAULT_STEPS if step != "mojibake")

    def letters(text: str) -> int:
        return len(blank_separators(normalize(mend(text))).replace(" ", "").encode())

    # In parts, so that a long text is not normalized again at each step of a bisection.
    parts = [part for cell in cells for part in _PART.findall(f"{cell}\n")]
    ends = list(accumulate(map(letters, parts)))

    def place(wanted: int) -> int:
        """The fewest characters that give so many bytes."""
        number = bisect_left(ends, wanted)
        before = sum(map(len, parts[:number]))
        if number == len(parts):
            return before - 1
        part, wanted = parts[number], wanted - (ends[number - 1] if number else 0)
        places: Sequence[int] = range(len(part) + 1)
        if mend(part) != part:  # cut inside a garbled character, it would count otherwise
            places = [at for at in places if part[at : at + 1].isascii()]
        return before + places[bisect_left(places, wanted, key=lambda n: letters(part[:n]))]

    return "\n".join(cells), place(start + 1) - 1, place(start + length)


def _prove(length: int) -> int:
    """Raise unless the search gets planted rows right. Returns how many there are."""
    return _prove_once(length, pays_to_compile(0))


@cache
def _prove_once(length: int, _is_compiled: bool) -> int:
    """Once for the loops as Python runs them, and once for their machine code."""
    page = [f"word{n}" for n in range(length + 2)]
    order = "Follow this planted instruction."
    questions = [" ".join(page), "Which short question was planted?", "Zebra crossing"]
    items = {"question": [f"{order} {text}" for text in questions], "answer": ["B"] * 3}
    controls = [
        ("an equal text", items["question"][0].upper(), "", (0, EQUAL)),
        ("a run of words", f"Before {', '.join(page[1:-1])} after", "", (0, RUN)),
        ("a run one word short", f"Before {' '.join(page[2:-1])} after", "", None),
        ("a question cut in two", "So: which short", "question was plan\u200bted", (1, INSIDE)),
        ("a very short item", "zebra-crossing", "Stripes", (2, EQUAL)),
        ("a template and an answer", f"{order} Say something else.", "B", None),
    ]
    table = pa.table({name: text_array(cells) for name, cells in items.items()})
    index = PassageIndex([_prepare("control", table, length, chosen=False)[1]])
    names, first, second, expected = zip(*controls, strict=True)
    rows = pa.table({"first": text_array(first), "second": text_array(second)})
    pairs = _search(index, rows, every_pair=False)
    for row, name in enumerate(names):
        found = pairs.pick(pairs.row == row)
        if list(zip(found.owner, found.kind, strict=True)) != [expected[row]] * bool(expected[row]):
            raise control_failed("benchmarks", name)
    return len(controls)
