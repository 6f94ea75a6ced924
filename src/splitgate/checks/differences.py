"""Spot the small differences that change what two similar texts mean."""

from __future__ import annotations

import re
from collections.abc import Iterator

from splitgate.checks.protocol import Explanation
from splitgate.keys.comparison import Comparison
from splitgate.keys.normalize import normalizer
from splitgate.keys.rows import Rows
from splitgate.keys.tokens import stream_texts
from splitgate.policy import DEFAULT_STEPS

_NUMBER = re.compile(
    r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|twenty|thirty|forty|fifty|hundred|thousand|million|once|twice)\b"
)
# English, Russian, Spanish, French, German, Portuguese, Hebrew, Chinese and Japanese.
_NEGATION = re.compile(
    r"n['’]t\b|\b(?:(?:do|does|did|is|was|are|were|has|have|ca|wo|could|would|should)nt|cannot"
    r"|no|not|never|none|nothing|nobody|neither|nor|without|unable"
    r"|не|нет|ни|без|никогда|nunca|nada|sin|pas|jamais|sans|nicht|nie|kein\w{0,2}|ohne|não|sem"
    r"|לא|אין|בלי)\b|[不没沒未无無别]|ない|ません"
)


def key_texts(rows: Rows, comparison: Comparison) -> Iterator[str]:
    columns = (stream_texts(rows.cells[rule.name].load()) for rule in comparison.key)
    return map(" ".join, zip(*columns, strict=True))


def differences(earlier: Rows, later: Rows, comparison: Comparison) -> list[Explanation]:
    """For rows that match one for one, whether they differ in a number or a negation."""
    fold = normalizer(DEFAULT_STEPS)
    texts = (map(fold, key_texts(rows, comparison)) for rows in (earlier, later))
    fields: list[Explanation] = []
    for pair in zip(*texts, strict=True):
        numbers = [_NUMBER.findall(text) for text in pair]
        negations = [len(_NEGATION.findall(text)) for text in pair]
        marks = {"number": numbers[0] != numbers[1], "negation": negations[0] != negations[1]}
        fields.append({"differs_in": tuple(mark for mark, differs in marks.items() if differs)})
    return fields
