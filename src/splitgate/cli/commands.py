"""Parse the command line. Each command imports what it needs late, to start quickly."""

from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from splitgate.cli import (
    competition_commands,
    erase_command,
    gold_commands,
    release_commands,
    scan_command,
    table_commands,
    waiver_commands,
)
from splitgate.errors import InputError

app = App(
    name="splitgate",
    help="Publish train, holdout and test splits only when they share nothing.",
    version=lambda: version("splitgate"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    help_epilogue="Example: splitgate demo",
)

for module in (
    table_commands,
    scan_command,
    release_commands,
    waiver_commands,
    erase_command,
    competition_commands,
    gold_commands,
):
    for command in module.COMMANDS:
        app.command(command)


def _end_help_with_examples(group: App) -> None:
    """Below the flags, where it is still on the screen."""
    for command in (group[name] for name in group if not name.startswith("-")):
        about, mark, example = command.help.partition("Example:")
        command.help, command.help_epilogue = about.strip(), (mark + example).strip()
        _end_help_with_examples(command)


_end_help_with_examples(app)


def run(arguments: Sequence[str]) -> int:
    if not arguments:
        raise InputError("splitgate: name a command; see splitgate --help")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        refusal = InputError(f"splitgate: {' '.join(str(error).split())} See --help.")
        if arguments[0] in ("audit", "scan"):
            from splitgate.cli.ci_reports import report_bad_usage

            report_bad_usage(arguments[0], arguments[1:], str(refusal))
        raise refusal from None
    return int(command(*bound.args, **bound.kwargs) or 0)
