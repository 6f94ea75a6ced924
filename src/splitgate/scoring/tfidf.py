"""scikit-learn's TF-IDF to the last bit, counted in arrays in place of a dict for each text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from splitgate.engine.arrays import Indices

_Terms = tuple[pa.Array, Iterable[int]]  # of some texts in turn, and how many each has

_CHARACTERS_AT_ONCE = 2**18  # whose terms are Python's strings, at some sixty bytes each


class QuickTfidf(TfidfVectorizer):  # type: ignore[misc]
    """For a vectorizer that keeps every term and counts its repeats. It is saved as `plain()`."""

    def fit(self, raw_documents: Iterable[str], y: Any = None) -> QuickTfidf:
        self.fit_transform(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[str], y: Any = None) -> Any:
        terms, counts = self._count(raw_documents)
        if not len(terms):
            raise ValueError("empty vocabulary; perhaps the documents only contain stop words")
        order = np.asarray(pc.sort_indices(terms))
        self.terms_ = terms.take(order)
        # The order of a row's terms is that of its sums, and so decides their last bits.
        counts.sort_indices()
        counts = _renumbered(counts, np.argsort(order), len(terms))
        weighing = {name: getattr(self, name) for name in TfidfTransformer().get_params()}
        self.weights_ = TfidfTransformer(**weighing).fit(counts)
        return self.weights_.transform(counts, copy=False)

    def transform(self, raw_documents: Iterable[str]) -> Any:
        terms, counts = self._count(raw_documents)
        # The table is built of the batch's terms, which are the fewer.
        places = np.asarray(pc.index_in(self.terms_, terms).fill_null(-1))
        known = np.flatnonzero(places >= 0)
        counts = _renumbered(counts[:, places[known]], known, len(self.terms_))
        counts.sort_indices()
        return self.weights_.transform(counts, copy=False)

    def plain(self) -> TfidfVectorizer:
        """scikit-learn's own vectorizer, as fitted as this one is."""
        plain = TfidfVectorizer(**self.get_params())
        if hasattr(self, "terms_"):
            terms = self.terms_.to_pylist()
            plain.vocabulary_ = dict(zip(terms, range(len(terms)), strict=True))
            plain.fixed_vocabulary_, plain.idf_ = False, self.weights_.idf_
        return plain

    def _count(self, documents: Iterable[str]) -> tuple[pa.Array, csr_array]:
        if self.analyzer != "char_wb":
            return _count_terms(list(documents), partial(_analyzed, self.build_analyzer()))
        # These n-grams lie inside words, so each distinct word is cut up only once.
        preprocess = self.build_preprocessor()
        split = partial(_analyzed, lambda text: preprocess(text).split())
        words, uses = _count_terms(list(documents), split)
        terms, spellings = _count_terms(words.to_pylist(), partial(_ngrams, *self.ngram_range))
        return terms, uses @ spellings


def _analyzed(analyze: Callable[[str], list[str]], texts: Sequence[str]) -> _Terms:
    found = list(map(analyze, texts))
    return pa.array(list(chain.from_iterable(found)), pa.large_string()), list(map(len, found))


def _ngrams(shortest: int, longest: int, words: Sequence[str]) -> _Terms:
    """Of each word with a space on both sides: the short ones first, each from left to right."""
    assert shortest <= len(" a ")  # or scikit-learn would count a shorter word whole
    characters = pa.array(list("".join(f" {word} " for word in words)), pa.large_string())
    owners = np.repeat(np.arange(len(words)), np.fromiter(map(len, words), np.int64) + 2)
    grams, of_word, nothing = [], [], pa.scalar("", pa.large_string())
    for size in range(shortest, longest + 1):
        count = max(len(owners) - size + 1, 0)
        inside = owners[:count] == owners[size - 1 :]
        shifted = (characters[at : at + count] for at in range(size))
        grams.append(pc.binary_join_element_wise(*shifted, nothing).filter(inside))
        of_word.append(owners[:count][inside])
    order = np.argsort(owners := np.concatenate(of_word), kind="stable")
    return pa.concat_arrays(grams).take(order), np.bincount(owners, minlength=len(words))


def _count_terms(
    texts: Sequence[str], analyze: Callable[[Sequence[str]], _Terms]
) -> tuple[pa.Array, csr_array]:
    """The distinct terms in order of first use, and how often each text has each."""
    batches = np.cumsum(np.fromiter(map(len, texts), np.int64)) // _CHARACTERS_AT_ONCE
    edges = [0, *(np.flatnonzero(np.diff(batches)) + 1), len(texts)]
    own_terms, own_counts = [], []
    for start, stop in pairwise(edges):
        found, sizes = analyze(texts[start:stop])
        coded, ends = found.dictionary_encode(), np.cumsum([0, *sizes], dtype=np.int32)
        cells = np.ones(len(coded)), np.array(coded.indices), ends
        counts = csr_array(cells, (stop - start, len(coded.dictionary)))
        counts.sum_duplicates()
        own_terms.append(coded.dictionary)
        own_counts.append(counts)
    coded = pa.concat_arrays(own_terms).dictionary_encode()
    codes = np.split(np.asarray(coded.indices), np.cumsum(list(map(len, own_terms)))[:-1])
    width = len(coded.dictionary)
    parts = [_renumbered(*own, width) for own in zip(own_counts, codes, strict=True)]
    return coded.dictionary, vstack(parts, format="csr")


def _renumbered(counts: csr_array, columns: Indices, width: int) -> csr_array:
    """With column `i` as `columns[i]`, and each row's cells in the order that they were."""
    indices = columns.astype(counts.indices.dtype)[counts.indices]
    return csr_array((counts.data, indices, counts.indptr), (counts.shape[0], width))
