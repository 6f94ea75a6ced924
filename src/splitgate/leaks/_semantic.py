"""Paraphrases, by the cosine of sentence embeddings.

This only ever reports: embeddings can rate a changed order number above a reformatted copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from splitgate._policy import SemanticCheck
from splitgate.engine._arrays import positions, valid
from splitgate.engine._progress import tracked
from splitgate.keys._rows import KEY, Indices, Rows
from splitgate.keys._tokens import text_rules
from splitgate.leaks._controls import plant
from splitgate.leaks._differences import differences, key_texts
from splitgate.leaks._embeddings import load_embedder
from splitgate.leaks._finding import Checker, Control, Matches

_SCORES_AT_ONCE = 8_000_000
_ROUNDING = 1e-5  # in float32, a text's cosine with itself can fall just short of 1


@dataclass(frozen=True, kw_only=True)
class Paraphrases(Checker):
    settings: SemanticCheck

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        """A row's partner is the most similar one, since that is the one worth reading."""
        ours, theirs = (positions(r.facts[KEY].gather(valid, bool)) for r in (earlier, later))
        asked, threshold = self._embed(later, theirs), self.settings.threshold - _ROUNDING
        best, partner = np.full(len(theirs), -np.inf), np.zeros(len(theirs), np.int64)
        leaking = np.zeros(len(earlier), bool)
        step = max(1, min(4096, _SCORES_AT_ONCE // len(theirs)))
        starts = range(0, len(ours), step)
        for start in tracked(starts, len(starts), f"embedding {earlier.name}"):
            block = ours[start : start + step]
            scores = asked @ self._embed(earlier, block).T
            better = scores.max(axis=1) > best + _ROUNDING
            best[better] = scores.max(axis=1)[better]
            partner[better] = block[scores.argmax(axis=1)][better]
            leaking[block] = scores.max(axis=0) >= threshold
        found, compared = best >= threshold, (len(ours), len(theirs))
        similarity = np.minimum(best[found], 1).round(4)
        return Matches(theirs[found], partner[found], leaking, compared, similarity)

    def explain(self, earlier: Rows, later: Rows) -> list[dict[str, Any]]:
        return differences(earlier, later, self.comparison)

    def controls(self, rows: Rows) -> Iterator[Control]:
        name = text_rules(self.comparison.key)[0].name
        texts = ["How do I reset my password?", "Glaciers carved these valleys long ago."]
        # How unrelated texts score depends on the model, but never as high as a copy.
        strict = self.settings.threshold >= 0.95
        later = plant(self.comparison, {name: texts if strict else texts[:1]})
        yield Control("a copy", plant(self.comparison, {name: texts[:1]}), later, (0,))

    def _embed(self, rows: Rows, which: Indices) -> Any:
        texts = list(key_texts(rows.pick(which), self.comparison))
        return load_embedder(self.settings.model).embed(texts)
