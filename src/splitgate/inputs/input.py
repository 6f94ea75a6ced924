"""The records that the readers return, and the most that a file may hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError, require_choice
from splitgate.inputs.names import Medium

MOST_CHARACTERS = 32_000_000  # in a line or a cell
MOST_COLUMNS = 100_000
MOST_LEVELS = 32  # of lists and records inside each other
_FREE_BYTES, _MOST_EXPANSION = 64 * 10**6, 250


def too_long(shown: str, line: int) -> InputError:
    return InputError(
        f"{shown}: the row at line {line} is over the limit of {MOST_CHARACTERS:,} characters; "
        "look for a quote that is never closed, or save the file as Parquet"
    )


def too_deep(shown: str) -> InputError:
    return InputError(
        f"{shown}: its values are nested too deeply, over {MOST_LEVELS} levels; flatten them"
    )


def require_few_columns(count: int, shown: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{shown}: is over the limit of {MOST_COLUMNS:,} columns; keep a vector in one column"
        )


def require_modest_expansion(expanded: int, packed: int, shown: str, fix: str) -> None:
    if expanded > _FREE_BYTES + _MOST_EXPANSION * packed:
        raise InputError(
            f"{shown}: expands to over {_MOST_EXPANSION} times its size, which is the limit; "
            f"if you trust it, {fix}"
        )


NO_DELIMITER = "none"  # each line is one text
NO_MEDIA = "none"  # paths are only text

DateOrder = Literal["dmy", "mdy"]
Quoting = Literal["csv", "none"]
TextFormat = Literal["conll", "fasta"]
ReadAs = dict[str, str | bool | int]
ClassNames = Mapping[str, tuple[str, ...]]  # by column: what its codes 0, 1, ... stand for


@dataclass(frozen=True)
class ReadOptions:
    """What a text file cannot say about itself."""

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = True  # None: the file's first rows decide
    date_order: DateOrder | None = None
    quoting: Quoting | None = None  # of TSV files; None: their quotes decide
    names: tuple[str, ...] = ()  # the columns that the user named, which show where a header is
    verbatim: tuple[str, ...] = ()  # those among them that are never numbers, such as ids
    single: tuple[str, ...] = ()  # those that are one value a row, even at a path through a list
    test_key: tuple[str, ...] = ()  # what the first of `names`, the key, are called in test
    format: TextFormat | None = None  # of the text files whose names do not say
    has_key: bool = False  # the user named one
    path_columns: str | None = None  # a pattern for the names of images and clips
    media_root: str | None = None  # where a table's paths of images and clips start
    label_separator: str | None = None  # between the tags in a label's cell

    def __post_init__(self) -> None:
        if self.date_order is not None:
            require_choice("date_order", self.date_order, get_args(DateOrder))
        if self.quoting is not None:
            require_choice("quoting", self.quoting, get_args(Quoting))
        if self.label_separator == "":
            raise InputError("label_separator: give the text between two tags, such as a comma")
        if self.format is not None:
            require_choice("format", self.format, get_args(TextFormat))

    def of_split(self, split: str) -> ReadOptions:
        """With the names that this split has. A holdout may name its key either way."""
        if not self.test_key or split == "train":
            return self
        others = self.names[len(self.test_key) :]
        names = (*self.test_key, *others) if split == "test" else (*self.names, *self.test_key)
        return replace(self, names=names)


@dataclass(frozen=True)
class Parsed:
    """One file's contents."""

    table: Frame
    read_as: ReadAs
    untyped: frozenset[str] = frozenset()  # columns whose text may stand for numbers or dates
    notes: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # columns that the file has and nothing needs
    doubtful_names: bool = False  # they may be a first row's cells, so no message lists them
    doubt: str | None = None  # the error, unless another file confirms its columns
    guessed_quoting: bool = False
    class_names: ClassNames = field(default_factory=dict)

    @property
    def headerless(self) -> bool:
        return self.read_as.get("header") is False


@dataclass(frozen=True)
class InputFile:
    path: str
    sha256: str
    rows: int | None = None
    read_as: ReadAs = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Input:
    """All the rows of one split or pool, with the files they came from."""

    name: str
    origin: str  # how messages refer to it
    table: Frame
    read_as: tuple[ReadAs, ...] = ()  # for each file
    hashed: Callable[[], tuple[InputFile, ...]] = tuple  # waits, since hashing runs alongside
    untyped: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    doubtful_names: bool = False
    date_order: DateOrder | None = None  # as the user gave it
    class_names: ClassNames = field(default_factory=dict)
    file_rows: tuple[int, ...] = ()  # for each file; empty for a table in memory
    doubt: str | None = None
    guessed_quoting: bool = False
    derived: tuple[str, ...] = ()  # the columns of `table` that are not the input's own
    from_paths: tuple[str, ...] = ()  # the columns that were taken from the names of files

    @property
    def files(self) -> tuple[InputFile, ...]:
        return self.hashed()

    @property
    def width(self) -> int:
        return len({*self.table.columns, *self.unread} - {*self.derived})

    @property
    def headerless(self) -> bool:
        return {how.get("header") for how in self.read_as} == {False}

    @property
    def is_media_folder(self) -> bool:
        return any(how.get("format") in get_args(Medium) for how in self.read_as)

    def with_only(self, names: Collection[str]) -> Input:
        kept = self.table.select(name for name in self.table.columns if name in names)
        spare = (name for name in self.table.columns if name not in names)
        return replace(self, table=kept, unread=(*self.unread, *spare))


Cells = Sequence[tuple[Input, Column]]  # one column, in each input


def with_unconfirmed_names(inputs: Sequence[Input]) -> Input | None:
    """The first whose names may be a row's cells, unless another input has the same ones."""
    for found in (found for found in inputs if found.doubtful_names):
        own = set(found.table.columns)
        others = (set(other.table.columns) for other in inputs if other is not found)
        if not any(own <= names or names < own for names in others):
            return found
    return None


def require_distinct(names: list[str], shown: str) -> list[str]:
    require_few_columns(len(names), shown)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{shown}: the column '{name}' appears {count} times; rename one")
    return names
