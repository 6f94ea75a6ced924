from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitgate import audit, split
from splitgate.checks import near as _near
from splitgate.checks.overlap import find_overlap
from splitgate.engine import frame, joins
from splitgate.engine.runtime import sized
from splitgate.engine.settings import Sizes
from splitgate.keys.comparison import Comparison
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tokens import words
from splitgate.policy import blocking_policy
from splitgate.splitting.groups import group_rows


def texts(*cells):
    return pa.table({"text": cells})


def numbered(first, last):
    return " ".join(f"t{n}" for n in range(first, last + 1))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("don't pay_1.50!", ["don", "t", "pay", "1", "50"]),
        ("हिन्दी e\u0301", ["हिन्दी", "e\u0301"]),
        ("iphone15を買う。猫", ["iphone15", "を買", "買う", "猫"]),
        ("ไทย", ["ไท", "ทย"]),
        ("한국어 문장", ["한국어", "문장"]),
        ("?! 🙂", []),
    ],
)
def test_tokens(text, tokens):
    assert words(text) == tokens


@pytest.mark.parametrize(
    ("ours", "theirs", "threshold", "similarity"),
    [
        ("Reset my password", "Please reset my password", 0.75, 0.75),
        (numbered(1, 9), numbered(2, 10), 0.8, 0.8),
        (numbered(1, 100), numbered(1, 55), 0.55, 0.55),
        ("我想取消昨天下午提交的订单", "我想要取消昨天下午提交的订单", 0.75, 11 / 14),
    ],
)
def test_a_pair_matches_up_to_its_similarity_and_no_further(ours, theirs, threshold, similarity):
    for near in (threshold, similarity):
        (match,) = audit(texts(ours), texts(theirs), near=near).matches
        assert (match.kind, match.similarity) == ("near", similarity)
    assert audit(texts(ours), texts(theirs), near=similarity + 0.001).verdict == "clean"


def test_texts_with_no_tokens_are_near_nothing():
    assert audit(texts("?!", "yes"), texts("...", "no"), near=0.1).verdict == "clean"


def test_short_texts_form_their_own_groups():
    assert split(texts("yes", "no", "yes"), "out", test=1, near=0.8).groups["groups"] == 2


def test_a_chain_is_one_group_and_is_shown(cli, write):
    pool = [numbered(1, 10), numbered(2, 11), numbered(3, 12), "other"]
    ran = cli("split", write("pool.json", pool), "--out", "out", "--test", "1", "--near", "0.8")
    assert "groups: 2, the largest of 3 row(s)" in ran.out
    assert "chained as pool[0] -(near 0.82)- pool[1] -(near 0.82)- pool[2]\n" in ran.out


def test_character_tokens_catch_typos():
    pair = texts("cancel my subscription"), texts("cancel my subscriptoin")
    assert audit(*pair, near=0.7).verdict == "clean"
    assert audit(*pair, near=0.7, tokenizer="characters").matches[0].similarity == 17 / 23


@pytest.mark.parametrize(
    ("theirs", "marks"),
    [
        ("please, I can pay the 1.50 fee today", ()),
        ("I can pay the 50.1 fee today", ("number",)),
        ("I can pay the -1.50 fee today", ("number",)),
        ("I can't pay the 1.50 fee today", ("negation",)),
        ("I can never pay the two 1.50 fee today", ("number", "negation")),
    ],
)
def test_a_changed_number_or_negation_is_marked(theirs, marks):
    (match,) = audit(texts("I can pay the 1.50 fee today"), texts(theirs), near=0.7).matches
    assert match.differs_in == marks


def test_columns_are_compared_one_by_one_and_a_number_is_one_token():
    train = pa.table({"q": ["a b"], "r": ["c"], "n": [1.5]})
    test = pa.table({"q": ["c", "b a"], "r": ["a b", "c"], "n": [1.5, 5.1]})
    (match,) = audit(train, test, key=["q", "r", "n"], near=0.5).matches
    assert (match.test, match.similarity) == (1, 3 / 5)


@st.composite
def similar_sets(draw):
    """Sets of any length, each a few edits from one of a few others, so many sit at a threshold."""
    tokens = st.integers(0, draw(st.sampled_from([5, 20, 80])))
    bases = draw(st.lists(st.frozensets(tokens, max_size=60), min_size=1, max_size=3))
    edited = st.builds(frozenset.__xor__, st.sampled_from(bases), st.frozensets(tokens, max_size=5))
    return [draw(st.lists(edited, min_size=1, max_size=12)) for _ in range(2)]


@settings(max_examples=150)
@given(similar_sets(), st.integers(1, 20), st.sampled_from([2, 10**6]))
def test_the_join_equals_brute_force(sides, twentieths, block):
    threshold = Fraction(twentieths, 20)
    policy = blocking_policy((), near=float(threshold))
    comparison = Comparison(policy, (ColumnRule("text", "text", False),))

    def index(name, sets):
        # The dots keep keys distinct and not blank, and add no token.
        cells = [" ".join(map(str, tokens)) + "." * (i + 1) for i, tokens in enumerate(sets)]
        return comparison.index(name, frame.Frame.of(texts(*cells)))

    def near(ours, theirs):
        return np.array(
            [[bool(a) and len(a & b) >= threshold * len(a | b) for b in theirs] for a in ours]
        )

    ours, theirs = sides
    with sized(Sizes(piece_rows=block)), pytest.MonkeyPatch.context() as patch:
        patch.setattr(_near, "_BLOCK_BYTES", 100 * block)
        patch.setattr(joins, "_RUN_BYTES", 300 * block)
        found = (
            find_overlap([index("train", ours), index("test", theirs)], comparison, inputs=False)
            .findings[1]
            .found
        )
        groups = group_rows(index("pool", ours + theirs), comparison).of_row
    pairs = near(ours, theirs)
    assert found.matched.tolist() == np.flatnonzero(pairs.any(axis=0)).tolist()
    assert found.leaking.tolist() == pairs.any(axis=1).tolist()
    assert found.partners.tolist() == pairs.argmax(axis=0)[found.matched].tolist()
    for j, i, similarity in zip(found.matched, found.partners, found.similarity, strict=True):
        assert similarity == len(ours[i] & theirs[j]) / len(ours[i] | theirs[j])
    chained = near(ours + theirs, ours + theirs) | np.eye(len(groups), dtype=bool)
    assert (np.linalg.matrix_power(chained, len(groups)) == (groups[:, None] == groups)).all()


@pytest.mark.parametrize(("threshold", "rows"), [(0.75, 732), (0.9, 121), (1.0, 60)])
def test_banking77(real_data, threshold, rows):
    folder = real_data / "banking77"
    result = audit(folder / "train.csv", folder / "test.csv", near=threshold)
    assert result.matched_test_rows == len(result.matches) == rows
    assert sum(match.kind == "normalized" for match in result.matches) == 7
