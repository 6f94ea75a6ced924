"""The flags that commands share. Each docstring is that flag's help."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from typing import Annotated, Any, Literal, get_origin

from cyclopts import App, Parameter, Token, convert

from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError
from splitgate.policy import DEFAULT_STEPS, STEPS, Blank, MatchMode, Tokenizer

_OTHER_STEPS = ", ".join(step for step in STEPS if step not in DEFAULT_STEPS)
_STEPS_HELP = f"Steps, with commas, or none. Also: {_OTHER_STEPS}."


def _whole(kind: object, tokens: Sequence[Token]) -> int | list[int]:
    """The parser's own conversion would round 2.5, and withdraw submission 2 for it."""
    numbers: list[int] = convert(list[int], tokens)
    for number, token in zip(numbers, tokens, strict=True):
        if number != Fraction(token.value):
            raise ValueError("give a whole number.")
    return numbers if get_origin(kind) is list else numbers[0]


WHOLE = Parameter(converter=_whole)
Whole = Annotated[int, WHOLE]


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    encoding: str | None = None
    """The encoding of text files, if not UTF-8; for some files only, PATTERN=ENCODING."""
    delimiter: str | None = None
    """The delimiter of text files, if it is not found by itself; `none` keeps lines whole."""
    header: bool = False
    """Text files have a header, whatever it looks like."""
    no_header: bool = False
    """Text files have no header; their columns are named 0, 1, ..."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Whether 03/04/2025 has the day or the month first."""
    quoting: Literal["csv", "none"] | None = None
    """Whether quotes in TSV files enclose cells, as in CSV, or are text."""
    format: Literal["conll", "fasta"] | None = None
    """The format of text files whose extension and content do not show it."""

    def arguments(self) -> dict[str, Any]:
        if self.header and self.no_header:
            raise InputError("--header: it contradicts --no-header; give one of them")
        named = asdict(self)
        named["header"] = False if named.pop("no_header") else self.header or None
        return named


@dataclass(frozen=True, kw_only=True)
class DataFlags(ReadFlags):
    path_columns: str | None = None
    """Columns from the names of images or clips, as in '{label}_{speaker}_{take}.wav'."""
    media_root: str | None = None
    """The folder where a table's paths of images or clips start; `none` compares only names."""


@dataclass(frozen=True, kw_only=True)
class TableFlags(DataFlags):
    key: list[str] | None = None
    """A column, or a path such as pair.en, that makes two rows the same example. Repeatable."""
    key_function: str | None = None
    """MODULE:NAME of your function from a key's cell to its canonical text."""
    match: MatchMode = "all"
    """Keys match in all their columns, in any one text, or unordered, as swapped pairs do."""
    id: str | None = None
    """The id column."""
    label: str | None = None
    """The label column. A list in it is the row's tags."""
    label_separator: str | None = None
    """What stands between the tags of a label, such as a comma."""
    group: list[str] | None = None
    """A column, such as a customer, whose values must stay on one side. Repeatable."""
    time: str | None = None
    """A time column. Test must come after train."""
    gap: str | None = None
    """The time to leave between splits, such as 7d or 12h."""
    timezone: str | None = None
    """The zone, such as Europe/Oslo, of times that name none."""
    near: float | None = None
    """Match keys whose token sets have at least this Jaccard similarity."""
    tokenizer: Tokenizer = "words"
    """The tokens of --near. Character trigrams also catch typos."""
    contained: Annotated[int | None, WHOLE] = None
    """Match a text that shares a run of this many tokens with another."""
    similar: float | Literal["off"] | None = None
    """How alike an image and an edited copy must be, or off. For images the default is 0.9."""
    task: Literal["classification", "regression"] | None = None
    """Whether labels are classes or quantities. Inferred from them."""
    normalize: str = field(default=",".join(DEFAULT_STEPS), metadata={"help": _STEPS_HELP})
    blank: Blank = "warn"
    """What to do about a row whose key is blank."""
    waivers: str | None = None
    """A waivers.yaml, as `splitgate waive` writes it."""

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"normalize": self.normalize.replace(",", " ").split()}


@dataclass(frozen=True, kw_only=True)
class EngineFlags:
    memory_limit: str | None = None
    """The most memory to use, such as 2GB."""
    dask: str | None = None
    """Run on the Dask scheduler at this address, or on a `local` cluster."""
    scratch: str | None = None
    """The folder that rows spill to, which Dask workers must share."""

    def settings(self) -> EngineSettings:
        return EngineSettings(**asdict(self))


Json = Annotated[bool, Parameter(help="Print one JSON object and nothing else.")]
ShowText = Annotated[bool, Parameter(help="Print the keys of matched rows.")]
Verbose = Annotated[bool, Parameter(help="Print Prefect's log.")]

Table = Annotated[TableFlags, Parameter(name="*")]
Engine = Annotated[EngineFlags, Parameter(name="*")]

NO_FLAGS, HERE = TableFlags(), EngineFlags()


def command_group(name: str, help: str) -> App:
    group = App(name=name, help=help)

    @group.default
    def refuse() -> int:
        raise InputError(f"splitgate {name}: name a command; see splitgate {name} --help")

    return group


def parse_size(flag: str, text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{flag}: '{text}' is not a fraction or a row count") from None
