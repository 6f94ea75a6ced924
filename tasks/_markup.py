"""Keep users' names, ids and paths plain text where markup would be rendered."""

from __future__ import annotations

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Tags, mentions, entities, the end of a code span, and the placeholders of Prefect's templates.
_LOOK_ALIKES = str.maketrans("<>@&`{}", "‹›＠＆'｛｝")
# Whatever could open a tag, a link, emphasis, code or a block, and so not be shown as it is.
_MARKUP = re.compile(
    r"[`*<>~|\\&@$]|\][(\[:]|(?<![^\W_])_|_(?![^\W_])|(?i:https?:|ftp:|www\.)"
    r"|^(\s|#|[-+=]+(\s|$)|\d+[.)](\s|$))|---"
)


def _one_line(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def code(text: object) -> str:
    """A Markdown code span. Backslashes would not do, since a bare address still becomes a link."""
    line = _one_line(str(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    space = " " * (not line or line != line.strip("` "))  # Markdown takes one off each end
    return f"{fence}{space}{line}{space}{fence}"


def code_if_needed(text: str) -> str:
    """For a table artifact, whose cells Prefect's V1 UI renders as Markdown, and V2 as text."""
    return code(text) if _MARKUP.search(text) or _CONTROL.search(text) else text


def table_cell(text: object) -> str:
    """A code span in a Markdown table, where a bar ends the cell even inside one."""
    return re.sub(r"(\\*)\|", r"\1\1\\|", code(text))


def chat_text(text: str) -> str:
    """For a reader that may take Markdown, Slack's markup or HTML, which share no way to escape."""
    return f"`{_one_line(text).translate(_LOOK_ALIKES)}`"
