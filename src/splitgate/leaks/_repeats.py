"""How often keys repeat inside train, which in a table tells chance overlap from copying."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from splitgate.engine._arrays import blocks
from splitgate.keys._rows import KEY, Rows
from splitgate.keys._tokens import stream_texts, text_rules, words
from splitgate.leaks._finding import Finding

_NOTABLE_CHANCE = 0.01
_SENTENCE_TOKENS = 3
_SAMPLE = 1000


@dataclass(frozen=True)
class Repeats:
    rows: int  # beyond the first of each key
    rate: float
    # The share of rows whose key another row has too: how often a fresh row would match.
    chance_overlap: float


def count_repeats(rows: Rows) -> Repeats:
    first, total = rows.codes(KEY), len(rows) - rows.blank_rows
    repeated, repeats = np.zeros(len(rows), bool), 0
    for block in blocks(len(rows)):
        own = first[block]
        originals = own[(own >= 0) & (own != np.arange(block.start, block.stop))]
        repeated[originals], repeats = True, repeats + len(originals)
    return Repeats(repeats, repeats / total, (repeats + int(np.count_nonzero(repeated))) / total)


def chance_notes(equal_keys: Finding, repeats: Repeats) -> list[str]:
    """Sentences do not repeat by chance, so a key that holds them gets no such excuse."""
    check, train = equal_keys.check, equal_keys.earlier
    if not check.rows or repeats.chance_overlap < _NOTABLE_CHANCE:
        return []
    for rule in text_rules(equal_keys.checker.comparison.key):
        texts = stream_texts(train.cells[rule.name].head(_SAMPLE))
        if np.mean([len(words(text)) for text in texts]) >= _SENTENCE_TOKENS:
            return []
    return [
        f"{check.rows / check.compared[1]:.1%} of test rows have a key that is in train; inside "
        f"train, {repeats.rows} rows ({repeats.rate:.1%}) are repeats, so about "
        f"{repeats.chance_overlap:.1%} of rows drawn from the same source would"
    ]
