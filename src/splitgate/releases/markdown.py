"""Write Markdown in which users' strings stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from splitgate.results import visible

# Whatever could open a tag, a link, emphasis, code or a block, and so not be shown as it is.
_MARKUP = re.compile(
    r"[`*<>~|\\&@$]|\][(\[:]|(?<![^\W_])_|_(?![^\W_])|(?i:https?:|ftp:|www\.)"
    r"|^(\s|#|[-+=]+(\s|$)|\d+[.)](\s|$))|---"
)


def code(text: object) -> str:
    """A code span: unlike escaped text, GitHub makes no link, mention or emoji of it."""
    shown = visible(str(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    padded = shown.strip(" ") and (shown[0] in "` " or shown[-1] in "` ")
    return f"{fence} {shown} {fence}" if padded else f"{fence}{shown or ' '}{fence}"


def codes(names: Iterable[object]) -> str:
    return ", ".join(map(code, names))


def block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([fence + language, *map(visible, text.strip("\n").split("\n")), fence])


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells are Markdown already. A bar would end one even inside a code span."""
    lines = [header, ["---"] * len(header), *rows]
    cells = ([str(cell).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def document(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def code_if_needed(text: str) -> str:
    """Make text inert in a table artifact, which Prefect's V1 UI renders as Markdown."""
    return code(text) if _MARKUP.search(text) or visible(text) != text else text


def table_cell(text: object) -> str:
    """A code span for `table`. In Prefect's UI, a backslash would undo the escape of a bar."""
    return re.sub(r"(\\+)\|", r"\1\1|", code(text))
