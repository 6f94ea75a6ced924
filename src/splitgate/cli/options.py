"""What the parsers of several commands share."""

from typing import Annotated

from cyclopts import App, Parameter

from splitgate.cli.flags import EngineFlags, TableFlags
from splitgate.errors import InputError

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
