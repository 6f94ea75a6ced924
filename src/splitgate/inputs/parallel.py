"""Files that pair by line, such as train.en and train.vi, are the columns of one table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import Parsed
from splitgate.inputs.names import DATA_SUFFIXES, PACKED_SUFFIXES

LANGUAGES = (  # ISO 639-1, the usual mistakes for it, and the commonest codes of three letters
    "af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz "
    "ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id "
    "ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo "
    "lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi "
    "pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te tg th "
    "ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu cn cz jp vn "
    "eng deu ger fra fre spa ita por nld rus ukr pol ces tur ara heb hin ben jpn kor zho cmn vie "
    "english german french spanish italian portuguese dutch russian arabic hindi japanese korean "
    "chinese vietnamese"
)
_ROLES = (
    "src source tgt trg targ target dst in out input output ref reference hyp mt pe lang l "
    "question answer article document summary title prompt response context premise hypothesis "
    "complex simple word token tag text sentence sent label"
)
_SIDE = re.compile(
    rf"(?<![^\W_])(?:[a-z]{{3}}_[A-Z][a-z]{{3}}|(?:{LANGUAGES.replace(' ', '|')})[-_][A-Z]{{2}}"
    rf"|(?i:{LANGUAGES.replace(' ', '|')}|(?:{_ROLES.replace(' ', '|')})s?[0-9]?))(?![^\W_])"
)
_ANY_EXTENSION = re.compile(r"(?<=[^/]\.)[^\W\d][^./]*$")
# Extensions that tell of more rows, as those of adult.test and rt-polarity.neg do.
_MORE_ROWS = re.compile(
    r"(?i).*[0-9].*|a[a-e]|txt|dat|data|train|test|dev|val|valid|neg|negative|spam|old|new|bak"
)


class Side(NamedTuple):
    table: str  # the file's name without the side
    column: str
    known: bool  # as a language or a role, so that the file is prose whatever commas it has


def find_sides(files: Sequence[FoundFile]) -> list[Side | None]:
    """For each file, the column that it would be if it and its fellows hold lines."""
    names = {n: _bare(file.shown) for n, file in enumerate(files) if not file.sheet}
    names = {n: name for n, name in names.items() if not name.lower().endswith(DATA_SUFFIXES)}
    tables: dict[str, dict[int, Side]] = defaultdict(dict)
    for number, name in names.items():
        for side in _readings(name):
            tables[side.table].setdefault(number, side)
    sides: dict[int, Side] = {}
    # The last word first, since train.en-vi.en has three.
    for table in sorted(tables, key=lambda table: len(table) - table.index("\0")):
        free = {n: side for n, side in tables[table].items() if n not in sides}
        known = sum(side.known for side in free.values())
        fellows = {n: s for n, s in free.items() if s.known or not _MORE_ROWS.fullmatch(s.column)}
        if len({side.column for side in fellows.values()}) == len(fellows) > 1 and (
            known > 1 or fellows == free
        ):
            sides |= fellows
    folders = defaultdict(set)
    for number, side in sides.items():
        folders[names[number].rpartition("/")[0]].add(side.table)
    for number, name in names.items():  # as beside seq.in and seq.out
        folder, _, own = name.rpartition("/")
        labels = re.fullmatch(r"(labels?)(\.txt)?", own)
        if labels and number not in sides and len(folders[folder]) == 1:
            sides[number] = Side(min(folders[folder]), labels[1], True)
    return [sides.get(number) for number in range(len(files))]


def _bare(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(PACKED_SUFFIXES) else name


def _readings(name: str) -> Iterator[Side]:
    for pattern in (_SIDE, _ANY_EXTENSION):
        for side in pattern.finditer(name):
            table = f"{name[: side.start()]}\0{name[side.end() :]}"
            yield Side(table, side[0], pattern is _SIDE)


def pair_by_line(
    parts: Sequence[Parsed], files: Sequence[FoundFile], sides: Sequence[Side | None]
) -> list[tuple[Parsed, list[int]]]:
    """The tables that the files make, each with the numbers of its files."""
    groups = defaultdict(list)
    for number, (part, side) in enumerate(zip(parts, sides, strict=True)):
        groups[side.table if side and part.read_as["format"] == "lines" else number].append(number)
    tables = []
    for numbers in groups.values():
        first, columns = parts[numbers[0]], {}
        for number in numbers if len(numbers) > 1 else ():
            part, side = parts[number], sides[number]
            assert side
            if len(part.table) != len(first.table):
                raise InputError(
                    f"{files[number].shown}: has {len(part.table):,} lines and "
                    f"{files[numbers[0]].shown} has {len(first.table):,}, but their names say "
                    "that they pair by line; mend them, or if one holds more rows for the other, "
                    "name them as parts, such as part-1.txt and part-2.txt"
                )
            columns[side.column] = first.table.any.beside(partial(_rows_in, part.table["text"]))
        if columns:
            folders = {name: c for name, c in first.table.columns.items() if name != "text"}
            notes = tuple(note for number in numbers for note in parts[number].notes)
            first = replace(first, table=Frame(columns | folders), notes=notes)
        tables.append((first, numbers))
    return tables


def _rows_in(column: Column, span: slice) -> pa.ChunkedArray:
    return column.take(np.arange(span.start, span.stop))
