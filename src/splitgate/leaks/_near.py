"""Near duplicates: keys whose token sets have a Jaccard similarity of at least the threshold."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from splitgate._policy import NearCheck
from splitgate.keys._digests import digest_rows
from splitgate.keys._normalize import normalizer
from splitgate.keys._rows import KEY, Indices, Rows
from splitgate.keys._rules import ColumnRule
from splitgate.keys._tokens import character_ngrams, stream_texts, text_rules, words
from splitgate.leaks._controls import plant
from splitgate.leaks._differences import differences
from splitgate.leaks._equal import link_equal
from splitgate.leaks._finding import Checker, Control, Finding, Links, Matches
from splitgate.leaks._jaccard import as_ratio, similar_pairs

_CONTROL_TOKENS = 100


@dataclass(frozen=True)
class _Sets:
    """The distinct token sets of some rows, so that copies cost the join nothing."""

    matrix: csr_array
    of_row: Indices  # -1 for a row with no tokens
    first_rows: Indices


@dataclass(frozen=True, kw_only=True)
class NearDuplicates(Checker):
    settings: NearCheck

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        ours, theirs = self._token_sets(earlier, later)
        # One slot more than there are sets, for the rows whose set is -1.
        partner = np.full(len(theirs.first_rows) + 1, len(earlier))
        similarity, leaks = np.zeros(len(partner)), np.zeros(len(ours.first_rows) + 1, bool)
        for a, b, scores in similar_pairs(ours.matrix, theirs.matrix, self._threshold):
            leaks[a] = True
            np.minimum.at(partner, b, ours.first_rows[a])
            is_first = partner[b] == ours.first_rows[a]
            similarity[b[is_first]] = scores[is_first]
        matched = np.flatnonzero(partner[theirs.of_row] < len(earlier))
        compared = int((ours.of_row >= 0).sum()), int((theirs.of_row >= 0).sum())
        sets, leaking = theirs.of_row[matched], np.flatnonzero(leaks[ours.of_row])
        return Matches(matched, partner[sets], leaking, compared, similarity[sets])

    def links(self, rows: Rows) -> Links:
        (sets,) = self._token_sets(rows)
        copies, shape = link_equal("near", sets.of_row), (len(rows), len(rows))
        # Weights are 2 - similarity. Keeping only a spanning forest bounds the memory.
        forest = coo_array((np.ones(len(copies.ends)), (copies.starts, copies.ends)), shape)
        for a, b, scores in similar_pairs(sets.matrix, sets.matrix, self._threshold):
            found = coo_array((2 - scores, (sets.first_rows[a], sets.first_rows[b])), shape)
            forest = minimum_spanning_tree(forest + found).tocoo()
        return Links("near", forest.row, forest.col, 2 - forest.data)

    def explain(self, earlier: Rows, later: Rows) -> list[dict[str, Any]]:
        return differences(earlier, later, self.comparison)

    def notes(self, finding: Finding) -> list[str]:
        sides = zip((finding.earlier, finding.later), finding.found.compared, strict=True)
        return [
            f"no key in {rows.name} has a token, so none is near another"
            for rows, n in sides
            if not n
        ]

    def controls(self, rows: Rows) -> Iterator[Control]:
        if not (rules := text_rules(self.comparison.key)):
            row = rows.pick(np.flatnonzero(rows.codes(KEY) >= 0)[-1:])
            yield Control("an exact copy", row, self.comparison.index("control", row.cells), (0,))
            return
        size = min(self._threshold.denominator, _CONTROL_TOKENS)
        enough = math.ceil(self._threshold * size)
        texts = [self._text_of(count) for count in (size, enough, enough - 1)]
        earlier, later = (
            plant(self.comparison, {rules[0].name: t}) for t in (texts[:1], texts[1:])
        )
        yield Control("a text at the threshold, and one just below", earlier, later, (0,))

    def _text_of(self, tokens: int) -> str:
        """A text with this many distinct tokens, which include those of every shorter one."""
        if self.settings.tokenizer == "words" or not tokens:
            return " ".join(f"word{n}" for n in range(tokens))
        return "".join(chr(0x4E00 + n) for n in range(tokens + self.settings.ngram - 1))

    @property
    def _threshold(self) -> Fraction:
        return as_ratio(self.settings.threshold)

    def _token_sets(self, *splits: Rows) -> list[_Sets]:
        # Columns compare one by one, so a token is numbered within its column.
        numbers: dict[tuple[int, object], int] = {}
        collected = []
        for rows in splits:
            distinct: dict[bytes, int] = {}
            of_row = []
            columns = [self._tokens(rows, rule) for rule in self.comparison.key]
            for cells in zip(*columns, strict=True):
                tokens = {
                    numbers.setdefault((column, token), len(numbers))
                    for column, cell in enumerate(cells)
                    for token in cell
                }
                packed = array("q", sorted(tokens)).tobytes()
                of_row.append(distinct.setdefault(packed, len(distinct)) if tokens else -1)
            collected.append((list(distinct), np.array(of_row, np.int64)))
        return [_pack(sets, of_row, len(numbers)) for sets, of_row in collected]

    def _tokens(self, rows: Rows, rule: ColumnRule) -> Iterator[list[Any]]:
        """A cell that is not text, such as a number, is one token."""
        normalize = normalizer(self.comparison.policy.normalize)
        if not text_rules([rule]):
            digests = digest_rows(rows.cells, [rule], normalize).to_pylist()
            return ([digest] if digest else [] for digest in digests)
        cut: Callable[[str], list[str]] = words
        if self.settings.tokenizer == "characters":
            cut = partial(character_ngrams, size=self.settings.ngram)
        return (cut(normalize(text)) for text in stream_texts(rows.cells[rule.name]))


def _pack(sets: list[bytes], of_row: Indices, vocabulary: int) -> _Sets:
    tokens = np.frombuffer(b"".join(sets), np.int64)
    ends = np.cumsum([0, *(len(packed) // 8 for packed in sets)])
    matrix = csr_array((np.ones(len(tokens), bool), tokens, ends), (len(sets), vocabulary))
    values, first_rows = np.unique(of_row, return_index=True)
    return _Sets(matrix, of_row, first_rows[values >= 0])
