"""Write the parts of the reference that come from the code. `make docs` runs this.

reference/commands.md is the command line's help, and reference/api.md is the public docstrings.
In reference/spec.md, the table's keys, values and defaults come from the spec's schema; its
meanings are written in the page, and are kept.
"""

import dataclasses
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cyclopts import App, Argument

import splitgate
from splitgate.cli.commands import app
from splitgate.spec import schema_text

REFERENCE = Path(__file__).parent / "reference"
SPEC_TABLE = re.compile(r"^\| key \| values \| default \| meaning \|\n(?:\|.*\n)*", re.MULTILINE)
DOCSTRING_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
Schema = dict[str, Any]


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "".join(("| " + cell.replace("|", r"\|")).rstrip() + " " for cell in cells) + "|\n"

    return "".join([line(heading), "|---" * len(heading) + "|\n", *map(line, rows)])


def prose(help_text: str) -> str:
    """Help is plain text, in which a glob's star is no emphasis."""
    return " ".join(help_text.split()).replace("*", r"\*")


def commands(group: App, path: tuple[str, ...] = ()) -> Iterator[tuple[str, App]]:
    """The commands that do something, such as `board show`, and not their groups."""
    for name in (name for name in group if not name.startswith("-")):
        below = list(commands(group[name], (*path, name)))
        yield from below or [(" ".join((*path, name)), group[name])]


def link(command: str) -> str:
    return f"[`{command}`](#{command.replace(' ', '-')})"


def argument_row(argument: Argument) -> tuple[str, str, str]:
    name, default = argument.name, argument.field_info.default
    if name.startswith("-") and not argument.is_flag():
        name += " " + ("|".join(argument.get_choices() or ()) or "VALUE")
    if argument.required:
        default = "required"
    elif default is True:  # the flag to type is the one that turns it off
        name, default = "`, `".join(argument.names), f"`{name}`"
    elif argument.is_flag() or default in (None, "", argument.field_info.empty):
        default = ""
    else:
        default = f"`{default}`"
    return f"`{name}`", default, prose(argument.parameter.help or "")


def command_section(name: str, command: App, described: dict[tuple[str, ...], str]) -> str:
    """`described` names the command under which each flag first appears, so that none repeats."""
    arguments = [a for a in command.assemble_argument_collection(parse_docstring=True) if a.show]
    example = " ".join(command.help_epilogue.removeprefix("Example:").split())
    parts = [
        f"## {name}\n",
        *(prose(paragraph) + "\n" for paragraph in command.help.split("\n\n")),
        f"```sh fragment\n{example}\n```\n",
    ]
    flags: dict[str, list[tuple[str, ...]]] = {}
    for argument in arguments:
        row = argument_row(argument)
        is_shared = argument.name.startswith("-") and not argument.required
        flags.setdefault(described.setdefault(row, name) if is_shared else name, []).append(row)
    if own := flags.pop(name, None):
        parts.append(table(("argument", "default", "meaning"), own))
    for first, rows in flags.items():
        names = ", ".join(f"`{row[0].split()[0].strip('`,')}`" for row in rows)
        parts.append(f"As in {link(first)}: {names}.\n")
    return "\n".join(parts)


def commands_page() -> str:
    found = list(commands(app))
    described: dict[tuple[str, ...], str] = {}
    return "\n".join(
        [
            "# Commands\n",
            "<!-- Written by `make docs` from the commands' help. Edit the help. -->\n",
            "This page is what `--help` prints. [Output](output.md) has the exit codes and JSON.\n",
            ", ".join(link(name) for name, _ in found) + "\n",
            *(command_section(name, command, described) for name, command in found),
        ]
    )


def forms(node: Schema, definitions: Schema) -> Iterator[Schema]:
    """Each way to write a value."""
    if "$ref" in node:
        yield from forms(definitions[node["$ref"].rpartition("/")[2]], definitions)
    elif "anyOf" in node:
        for option in node["anyOf"]:
            yield from forms(option, definitions)
    elif node.get("type") != "null":
        yield node


def values(form: Schema) -> list[str]:
    if "enum" in form or "const" in form:
        return [f"`{value}`" for value in form.get("enum") or [form["const"]]]
    words = {"string": "text", "array": "list", "object": "mapping"}
    kind = form.get("type", "any")
    return ["text" if isinstance(kind, list) else words.get(kind, kind)]


def spec_keys(record: Schema, definitions: Schema, above: str = "") -> Iterator[tuple[str, ...]]:
    """Each key that holds a value, with the values that it takes and its default."""
    for name, node in record["properties"].items():
        options = list(forms(node, definitions))
        nested = next((form for form in options if "properties" in form), None)
        if nested and not any(form.get("type") == "array" for form in options):
            yield from spec_keys(nested, definitions, f"{above}{name}.")
            continue
        if name in record.get("required", ()):
            default = "required"
        elif node.get("default") in (None, []):
            default = ""
        else:
            default = "`" + json.dumps(node["default"]).replace('"', "") + "`"
        taken = dict.fromkeys(value for form in options for value in values(form))
        yield f"`{above}{name}`", ", ".join(taken), default


def meanings(page: str) -> dict[str, str]:
    rows = [line.split("|") for line in SPEC_TABLE.findall(page)[0].splitlines()[2:]]
    return {row[1].strip(): row[-2].strip() for row in rows}


def spec_page(page: str) -> str:
    schema, written = json.loads(schema_text()), meanings(page)
    rows = [(*key, written.get(key[0], "")) for key in spec_keys(schema, schema["$defs"])]
    return SPEC_TABLE.sub(lambda _: table(("key", "values", "default", "meaning"), rows), page)


def call(name: str, target: Any) -> str:
    """How to call it: the parameters and their defaults, whose types the docstring tells."""
    signature = inspect.signature(target)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    bare = inspect.Signature([p for p in parameters if p.name != "self"])
    lines = textwrap.wrap(f"{name}{bare}", 96, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```text", *lines, "```\n"])


def entries(section: str) -> Iterator[tuple[str, str]]:
    """Each unindented line of names in a docstring's section, with the text that is below it."""
    for entry in re.split(r"\n(?=\S)", section.strip()):
        names, _, meaning = entry.partition("\n")
        yield ", ".join(f"`{name}`" for name in names.split(", ")), " ".join(meaning.split())


def docstring_parts(target: Any) -> Iterator[str]:
    about, *rest = DOCSTRING_SECTION.split(inspect.getdoc(target) or "")
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    yield about.strip() + "\n"
    for title, text in sections.items():
        if title == "Examples":
            yield f"```pycon\n{text.strip()}\n```\n"
        elif title in ("Parameters", "Attributes"):
            yield table((title.lower().removesuffix("s"), "meaning"), entries(text))
        elif title in ("Returns", "Raises"):
            yield from (f"**{title}** {name}. {meaning}\n" for name, meaning in entries(text))
        else:
            yield f"**{title}.** {text.strip()}\n"
    if dataclasses.is_dataclass(target) and "Parameters" not in sections:
        listed = sections.get("Attributes", "")
        described = "".join(names for names, _ in entries(listed))
        fields = (f"`{f.name}`" for f in dataclasses.fields(target) if not f.name.startswith("_"))
        if names := ", ".join(name for name in fields if name not in described):
            title = "Other attributes" if listed else "Attributes"
            yield textwrap.fill(f"{title}: {names}.", 100) + "\n"


def api_section(name: str, target: Any, level: int = 3) -> Iterator[str]:
    yield f"{'#' * level} {name}\n"
    if inspect.isroutine(target) or "\nParameters\n" in (inspect.getdoc(target) or ""):
        yield call(name, target)
    yield from docstring_parts(target)
    for member, own in vars(target).items() if inspect.isclass(target) else ():
        is_method = inspect.isfunction(own) or isinstance(own, classmethod | property)
        if is_method and own.__doc__ and not member.startswith("_"):
            yield from api_section(f"{name}.{member}", getattr(target, member), level + 1)


def api_group(target: Any) -> str:
    if not inspect.isclass(target):
        return "Functions"
    if issubclass(target, Exception):
        return "Errors"
    return "Results" if target.__name__.endswith("Result") else "Classes"


def api_page() -> str:
    parts = [
        "# Python API\n",
        "<!-- Written by `make docs` from the docstrings. Edit the docstrings. -->\n",
        "This page describes each name that `splitgate` exports. [Use it from Python](../python.md)"
        "\nis the guide, and [a flow of your own](../own-flow.md) has the Prefect tasks. Every"
        " result has\n`to_dict()`, which gives what `--json` prints.\n",
    ]
    public = {name: getattr(splitgate, name) for name in sorted(splitgate.__all__)}
    for group in ("Functions", "Classes", "Results", "Errors"):
        names = [name for name, target in public.items() if api_group(target) == group]
        parts += [f"## {group}\n", ", ".join(f"[`{n}`](#{n.lower()})" for n in names) + "\n"]
        parts += (part for name in names for part in api_section(name, public[name]))
    return "\n".join(parts)


def pages() -> dict[Path, str]:
    spec = REFERENCE / "spec.md"
    return {
        REFERENCE / "commands.md": commands_page(),
        REFERENCE / "api.md": api_page(),
        spec: spec_page(spec.read_text(encoding="utf-8")),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
