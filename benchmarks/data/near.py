"""Sentences with near copies on both sides of the threshold, and the exact answer."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from benchmarks.data.text import ASCII, Prose, vocabulary

_BLOCK_ROWS = 500


def near_copies(folder: Path, train_rows: int, test_rows: int) -> dict[str, object]:
    """A tenth of test is train rows with up to two words dropped and one to three replaced."""
    random, prose, words = np.random.default_rng(3), Prose({ASCII: 1}), vocabulary(ASCII)
    train, test = prose.draw(random, train_rows), prose.draw(random, test_rows).to_pylist()
    for place in random.choice(test_rows, max(test_rows // 10, 1), replace=False):
        copy = train[random.integers(train_rows)].as_py().split()[random.integers(3) :]
        for position in random.choice(len(copy), random.integers(1, 4), replace=False):
            copy[position] = words[random.integers(len(words))]
        test[place] = " ".join(copy)
    pq.write_table(pa.table({"text": train}), folder / "train.parquet")
    pq.write_table(pa.table({"text": test}), folder / "test.parquet")
    sets = _word_sets(pa.concat_arrays([train, pa.array(test)]))
    return {"matched": _matched_rows(sets[:train_rows], sets[train_rows:])}


def categories(folder: Path, train_rows: int, test_rows: int) -> dict[str, object]:
    """Twenty columns of ten values. A tenth of test is train rows with one to three changed."""
    random, copies = np.random.default_rng(4), max(test_rows // 10, 1)
    train, test = (
        random.integers(10, size=(n, 20), dtype=np.int8) for n in (train_rows, test_rows)
    )
    test[:copies] = train[random.choice(train_rows, copies, replace=False)]
    changed = np.arange(copies) % 3 + 1
    places = random.random((copies, 20)).argsort(1) < changed[:, None]
    test[:copies] = (test[:copies] + places) % 10
    for name, cells in (("train", train), ("test", test), ("pool", np.vstack([train, test]))):
        columns = {f"answer_{n}": cells[:, n] for n in range(20)}
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    # 18 of 22 tokens are shared, or 17 of 23. By chance, one pair in 10^15 is as alike.
    matched, rows = np.flatnonzero(changed < 3).tolist(), train_rows + test_rows
    split = {"rows": rows, "groups": rows - len(matched)}
    return {"key": list(columns), "matched": matched, "split": split}


def _word_sets(texts: pa.Array) -> csr_array:
    """A row for each text, and a column for each word, the rarest first."""
    lists = pc.utf8_split_whitespace(pc.utf8_lower(texts))
    codes = pc.utf8_rtrim(lists.flatten(), ",.").dictionary_encode().indices.to_numpy()
    rarity = np.argsort(np.argsort(np.bincount(codes), kind="stable"))
    rows = pc.list_parent_indices(lists).to_numpy()
    sets = csr_array((np.ones(len(codes), np.int32), (rows, rarity[codes])))
    sets.sum_duplicates()
    sets.data[:] = 1
    return sets


def _matched_rows(train: csr_array, test: csr_array) -> list[int]:
    """The test rows whose Jaccard similarity with some train row is at least 3/4.

    Such a train row lacks at most a quarter of the test row's n words, so it has two of any
    n // 4 + 2 of them. Sparse products find those that have two of the rarest.
    """
    train_sizes, sizes = np.diff(train.indptr), np.diff(test.indptr)
    assert sizes.min() >= 2
    rarest = test.copy()
    position = np.arange(test.nnz) - np.repeat(test.indptr[:-1], sizes)
    rarest.data[position >= np.repeat(sizes // 4 + 2, sizes)] = 0
    rarest.eliminate_zeros()
    postings, matched = train.T.tocsr(), set()
    for start in range(0, len(sizes), _BLOCK_ROWS):
        rows, others = (rarest[start : start + _BLOCK_ROWS] @ postings >= 2).nonzero()
        rows = rows + start
        shared = (test[rows] * train[others]).sum(axis=1)
        union = sizes[rows] + train_sizes[others] - shared
        matched.update(rows[4 * shared >= 3 * union].tolist())
    return sorted(matched)
