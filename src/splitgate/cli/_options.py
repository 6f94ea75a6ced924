"""The parameter types that commands share."""

from typing import Annotated

from cyclopts import Parameter

from splitgate.cli._flags import EngineFlags, TableFlags

Json = Annotated[bool, Parameter(help="Print one JSON object and nothing else.")]
ShowText = Annotated[bool, Parameter(help="Print the keys of matched rows.")]
Verbose = Annotated[bool, Parameter(help="Print Prefect's log.")]


Table = Annotated[TableFlags, Parameter(name="*")]
Engine = Annotated[EngineFlags, Parameter(name="*")]

NO_FLAGS, HERE = TableFlags(), EngineFlags()
