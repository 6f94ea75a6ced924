import random
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitgate.engine import compile as _compile
from splitgate.engine.hashing import _hash_with_numpy
from splitgate.keys import fold, token_sets
from splitgate.keys.normalize import normalizer
from splitgate.keys.token_sets import hash_tokens
from splitgate.keys.tokens import UNSPACED_RANGES, character_ngrams, words
from splitgate.policy import DEFAULT_STEPS, STEPS

ALPHABET = "aaB1  .'_\t\0éя\u0301\u200b中中文か・กั가😀\U00020000𝐀ﷺ"
TEXTS = st.lists(st.none() | st.text(ALPHABET, max_size=24), max_size=12)


@pytest.fixture(autouse=True)
def only_compiled(monkeypatch):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", -1)
    monkeypatch.setattr(token_sets, "normalizer", None)


def assert_same_sets(texts, steps=DEFAULT_STEPS, ngram=None, skipped=0):
    hashes, counts = hash_tokens(pa.array(texts, pa.large_string())[skipped:], steps, ngram)
    folded = map(normalizer(steps), (text or "" for text in texts[skipped:]))
    sets = [set(character_ngrams(text, ngram) if ngram else words(text)) for text in folded]
    assert (hashes.dtype, counts.dtype) == (np.uint64, np.int64)
    assert counts.tolist() == list(map(len, sets))
    expected = _hash_with_numpy(pa.array([t for s in sets for t in s], pa.large_string()))[:, 0]
    rows = np.repeat(np.arange(len(sets)), counts)
    np.testing.assert_array_equal(*(h[np.lexsort((h, rows))] for h in (hashes, expected)))


@pytest.mark.parametrize("ngram", [None, 1, 3, 10**30])
@pytest.mark.parametrize("batch", [1, 7, 2**16])
@settings(max_examples=40)
@given(TEXTS, st.sampled_from([(), DEFAULT_STEPS, STEPS]), st.integers(0, 2))
def test_tokens_match_wherever_a_batch_ends(monkeypatch, ngram, batch, texts, steps, skipped):
    monkeypatch.setattr(token_sets, "_BATCH_TOKENS", batch)
    assert_same_sets(texts, steps, ngram, min(skipped, len(texts)))
    assert len(token_sets.CUT_TOKENS.variants) <= 1
    assert len(token_sets.KEEP_DISTINCT.variants) <= 1


def test_every_assigned_character_is_classed_alike(monkeypatch):
    monkeypatch.setattr(fold, "_fold_by_reference", None)
    characters = map(chr, range(sys.maxunicode + 1))
    assigned = [c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    assert_same_sets([f"a{c}中" for c in assigned], ())


def test_no_unspaced_script_has_characters_of_under_three_bytes():
    assert min(len(first.encode()) for first, _ in UNSPACED_RANGES) == 3


def test_a_text_that_the_tables_cannot_fold_is_cut_alike():
    assert_same_sets(["one, two", " a" + "\u0301" * 20 + ",  b!", None])


@pytest.mark.parametrize("ngram", [None, 4])
def test_long_documents_on_several_threads(ngram):
    def check(seed):
        draw = random.Random(seed)
        document = " ".join(str(draw.randrange(30_000)) for _ in range(70_000))
        assert_same_sets(["short one", document, "", document[:999], "中文" * 40_000], ngram=ngram)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(3)))


def test_the_plain_path_gives_the_same_hashes(monkeypatch):
    texts = pa.array(["One two, one", None, "中文字"], pa.large_string())
    hashes, counts = hash_tokens(texts, DEFAULT_STEPS, None)
    monkeypatch.undo()
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", float("inf"))
    plain_hashes, plain_counts = hash_tokens(texts, DEFAULT_STEPS, None)
    assert (sorted(hashes), list(counts)) == (sorted(plain_hashes), list(plain_counts))
