"""Read CoNLL and CoNLL-U: one token on each line, and a blank line after each sentence."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.input import MOST_CHARACTERS, NO_DELIMITER, Parsed
from splitgate.inputs.text import TextFile, in_batches

_JUDGED_LINES = 5000
_MOSTLY = 0.9
_LONGEST_SENTENCE = 500  # tokens; a longer one shows that blank lines are missing
_CONLLU = ("ids", "tokens", "lemmas", "tags", "xpos", "feats", "heads", "deprels", "deps", "misc")
_CELL = re.compile(r"[^ \t]+")
_CHUNK_TAG = re.compile(r"O|[BI]|[BIESLUM][-_]\S+|\S+-[BI]")
_WORD_CLASS = re.compile(  # of Universal Dependencies and the Penn Treebank
    r"ADJ|ADP|ADV|AUX|[CS]?CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SYM|VERB|X|[^\w\s]+"
    r"|CC|CD|P?DT|EX|FW|IN|JJ[RS]?|MD|NNP?S?|POS|PRP\$?|RB[RS]?|RP|TO|UH|VB[DGNPZ]?|W(DT|P\$?|RB)"
)
_NUMBER = re.compile(r"[\d.:_-]+")
_NO_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's ids of multiword tokens and empty nodes
_COMMENT = re.compile(r"# *([\w.-]+ +=|new(doc|par)\b|(begin|end) document)")
_LIST = pa.list_(pa.large_string())

Sentence = list[tuple[int, str]]  # its lines, each with its number


def _sentences(lines: Iterable[str], shown: str) -> Iterator[Sentence]:
    held: Sentence = []
    size = 0
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").rstrip(" \t\r\n")  # joined files keep their byte order marks
        if line.strip() and not line.startswith("-DOCSTART-"):
            held.append((number, line))
            if (size := size + len(line)) >= MOST_CHARACTERS:
                raise _undivided(shown, held[0][0])
        elif held:
            yield held
            held, size = [], 0
    if held:
        yield held


def _undivided(shown: str, line: int) -> InputError:
    return InputError(
        f"{shown}: no blank line ends the sentence at line {line}; put one after each sentence, "
        "or set the delimiter (--delimiter, data.delimiter) if each line is a row"
    )


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) >= _MOSTLY * len(cells)


@dataclass(frozen=True)
class _Layout:
    """Which columns a file has, judged by its first sentences. Corpora order them differently."""

    sentences: list[list[str]]  # their lines, but for those that may be comments

    @classmethod
    def of(cls, file: TextFile) -> _Layout:
        lines = re.split(r"\r\n|\r|\n", file.head, maxsplit=_JUDGED_LINES)[:_JUDGED_LINES]
        found = _sentences(lines, file.shown)
        kept = ([line for _, line in sentence if line[0] != "#"] for sentence in found)
        return cls(list(filter(None, kept)))

    @cached_property
    def lines(self) -> list[str]:
        return [line for sentence in self.sentences for line in sentence]

    @cached_property
    def has_tabs(self) -> bool:
        return 2 * sum("\t" in line for line in self.lines) > len(self.lines)

    def cells(self, line: str) -> list[str]:
        return line.split("\t") if self.has_tabs and "\t" in line else _CELL.findall(line)

    @cached_property
    def width(self) -> int:
        widths = Counter(len(self.cells(line)) for line in self.lines)
        return max(widths, key=lambda width: widths[width], default=1)

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        rows = [row for row in map(self.cells, self.lines) if len(row) == self.width]
        return list(zip(*rows, strict=True))

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the first column counts the tokens of each sentence."""
        firsts = [[self.cells(line)[0] for line in sentence] for sentence in self.sentences]
        counts = [[cell for cell in own if not _NO_WORD.fullmatch(cell)] for own in firsts]
        starts = (own[:2] in (["1"], ["1", "2"], ["0"], ["0", "1"]) for own in counts)
        return self.width > 1 and sum(starts) >= _MOSTLY * len(counts)

    @cached_property
    def is_conllu(self) -> bool:
        return self.is_numbered and self.width == len(_CONLLU)

    @cached_property
    def chunk_tags(self) -> list[int]:
        """The columns of tags such as B-LOC."""
        return [n for n, cells in enumerate(self.columns) if _mostly(_CHUNK_TAG, cells)]

    @cached_property
    def tokens(self) -> int:
        """The first column that varies as words do: not a count, a tag or a document's name."""
        if self.is_conllu:
            return 1
        variety = {
            n: len(set(cells))
            for n, cells in enumerate(self.columns)
            if n not in self.chunk_tags and not _mostly(_NUMBER, cells)
        }
        varied = (n for n, kinds in variety.items() if 2 * kinds > max(variety.values()))
        return next(varied, int(self.is_numbered))

    @cached_property
    def names(self) -> list[str]:
        if self.is_conllu:
            return list(_CONLLU)
        others = [n for n in range(int(self.is_numbered), self.width) if n != self.tokens]
        tags = ([n for n in others if n in self.chunk_tags] or others or [-1])[-1]
        known = {self.tokens: "tokens", tags: "tags"}
        return [known.get(n, f"column_{n}") for n in range(self.width)]

    def is_comment(self, line: str, cells: list[str]) -> bool:
        """`#` and `#monday` are tokens too, and then their lines look like the others."""
        if line[0] != "#":
            return False
        if self.tokens or len(cells) != self.width or _COMMENT.match(line):
            return True
        return not all(_CHUNK_TAG.fullmatch(cells[n]) for n in self.chunk_tags)

    def rows(self, sentence: Sentence, shown: str) -> Iterator[list[list[str]]]:
        """Its lines as cells. Where a count starts again, the blank line was left out."""
        rows: list[list[str]] = []
        for number, line in sentence:
            if self.is_comment(line, cells := self.cells(line)):
                continue
            spare, at = len(cells) - self.width, self.tokens
            if spare > 0 and not self.has_tabs and self.chunk_tags:  # a token with spaces
                cells[at : at + spare + 1] = [" ".join(cells[at : at + spare + 1])]
            elif spare == -1 and line[0] == " " and not at:  # a token that is a space
                cells.insert(0, " ")
            elif spare:
                raise InputError(
                    f"{shown}: line {number} has {len(cells)} column(s), and most have "
                    f"{self.width}; give every token of a CoNLL file the same columns"
                )
            if self.is_numbered and rows and _starts_again(rows[-1][0], cells[0]):
                yield rows
                rows = []
            rows.append(cells)
        if rows:
            yield rows


def _starts_again(before: str, count: str) -> bool:
    return count.partition("-")[0] in ("0", "1") and before.isdecimal() and before != "0"


def is_conll(file: TextFile, *, may_be_table: bool) -> bool:
    """By its content. Raises InputError if its lines could as well be rows."""
    layout = _Layout.of(file)
    lines, count = len(layout.lines), len(layout.sentences)
    if lines < max(2, 1.5 * count) or len(layout.columns[0]) < _MOSTLY * lines:
        return False
    words, last = layout.columns[layout.tokens], layout.columns[-1]
    if sum(" " in word or word[1:].endswith(",") for word in words) > (1 - _MOSTLY) * lines:
        return False
    if _mostly(_CHUNK_TAG, words):  # tags alone, for sentences that another file holds
        return False
    ends = sum(layout.cells(own[-1])[0] in tuple(".!?。") for own in layout.sentences)
    if layout.width == 1:
        return 2 * ends > count > 1
    if layout.is_conllu and (count > 1 or file.head.startswith("#")):
        return True
    tags = {tag for n in layout.chunk_tags for tag in layout.columns[n]}
    if count == 1 or lines > _LONGEST_SENTENCE * count:  # a blank line may be a stray one
        return "O" in tags and max(map(len, tags)) > 1 and (count > 1 or not may_be_table)
    is_mixed = len(set(last)) > 2 and _mostly(_WORD_CLASS, last)
    if "O" in tags or 2 * ends > count or layout.is_numbered or is_mixed:
        return True
    if count > 2 and 2 * len(set(last)) <= lines and not may_be_table:
        raise InputError(
            f"{file.shown}: its lines may be tagged tokens, with a blank line after each "
            "sentence; set the format (--format, data.format) to conll, or the delimiter "
            f"(--delimiter, data.delimiter), to {NO_DELIMITER} if each line is one text"
        )
    return False


def read_conll(file: TextFile) -> Parsed:
    """A row for each sentence, with a list for each column of the file."""
    layout = _Layout.of(file)
    is_one_block = len(layout.sentences) == 1 and not layout.is_numbered
    if is_one_block and len(layout.lines) > _LONGEST_SENTENCE:
        raise _undivided(file.shown, 1)
    found = _sentences(file.lines(), file.shown)
    sentences = (rows for sentence in found for rows in layout.rows(sentence, file.shown))
    batches = in_batches(islice(sentences, file.most_rows), _weight)
    frames = [Frame.whole(_table(layout, batch)) for batch in batches]
    return Parsed(Frame.joined(frames or [Frame.whole(_table(layout, []))]), {"format": "conll"})


def _weight(rows: list[list[str]]) -> tuple[int, int]:
    return sum(len(cell) for row in rows for cell in row), sum(map(len, rows))


def _table(layout: _Layout, sentences: list[list[list[str]]]) -> pa.Table:
    others = {}
    if layout.is_conllu:
        lines = [["\t".join(row) for row in own if not row[0].isdecimal()] for own in sentences]
        others["other_lines"] = pa.array(lines, _LIST)
        sentences = [[row for row in own if row[0].isdecimal()] for own in sentences]
    columns = {
        name: pa.array([[row[n] for row in own] for own in sentences], _LIST)
        for n, name in enumerate(layout.names)
    }
    return pa.table({"tokens": columns["tokens"]} | columns | others)
