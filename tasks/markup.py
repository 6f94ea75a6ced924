"""Keep users' names, ids and paths plain text where markup would be rendered."""

from __future__ import annotations

import re

from splitgate.releases.markdown import code
from splitgate.results import visible

# Whatever could open a tag, a link, emphasis, code or a block, and so not be shown as it is.
_MARKUP = re.compile(
    r"[`*<>~|\\&@$]|\][(\[:]|(?<![^\W_])_|_(?![^\W_])|(?i:https?:|ftp:|www\.)"
    r"|^(\s|#|[-+=]+(\s|$)|\d+[.)](\s|$))|---"
)


def code_if_needed(text: str) -> str:
    """For a table artifact, whose cells Prefect's V1 UI renders as Markdown, and V2 as text."""
    return code(text) if _MARKUP.search(text) or visible(text) != text else text


def table_cell(text: object) -> str:
    """A code span for `table`. In Prefect's UI, a backslash would undo the escape of a bar."""
    return re.sub(r"(\\+)\|", r"\1\1|", code(text))
