import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitgate import InputError, audit, split, verify
from splitgate.engine.runtime import sized
from splitgate.engine.settings import Sizes

PAGE = "Quiz night! Q7: What is the capital of Upper Volta, and when was it renamed? Answers below."


def texts(*cells):
    return pa.table({"text": cells})


@pytest.mark.parametrize(
    ("question", "matches"),
    [
        ("Tell me: WHAT is the capital of upper volta and why", True),
        ("Tell me: what is the capital of Upper Volta today", False),
        ("When was it renamed?", True),
        ("was it renamed", False),
        ("renamed it was when", False),
    ],
)
def test_a_long_run_or_a_whole_short_text_matches(question, matches):
    result = audit(texts("Nothing here.", PAGE), texts(question, "a b c d"), contained=8)
    assert [(m.train, m.kind) for m in result.matches] == [(1, "contained")] * matches


def test_texts_too_short_to_look_for_are_counted():
    (note,) = audit(texts(PAGE), texts("Upper Volta", "a text of its own"), contained=8).notes
    assert note.startswith("1 test row(s) have fewer than 4 tokens")


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_side_with_no_text_to_look_for_is_no_pass(side):
    sides = {"train": texts(PAGE), "test": texts(PAGE)} | {side: texts("Upper Volta")}
    with pytest.raises(InputError, match=f"^{side}: none of its 1 rows has a text of 4 tokens"):
        audit(*sides.values(), contained=8)


def test_a_short_train_text_inside_a_test_prompt_matches():
    train = texts("Nothing to see here.", "When was it renamed?")
    result = audit(train, texts("Some other prompt entirely.", PAGE), contained=8)
    assert [(m.test, m.train) for m in result.matches] == [(1, 1)]


def chats(*questions):
    turns = [
        [
            {"role": "system", "content": "You are a helpful assistant."},
            {"role": "user", "content": question},
            {"role": "assistant", "content": f"Reply {len(question)}"},
        ]
        for question in questions
    ]
    return pa.table({"messages": turns})


@pytest.mark.parametrize("order", [1, -1])
def test_each_turn_of_a_chat_is_searched_and_a_system_prompt_matches_nothing(order):
    sides = (
        chats("Name a river in Peru.", PAGE),
        chats("Who built it, then?", "When was it renamed?"),
    )
    result = audit(*sides[::order], key="messages", contained=8)
    assert [(m.test, m.train) for m in result.matches] == [(1, 1)]


TOKENS = st.lists(st.text("abc", min_size=1, max_size=12), min_size=1, max_size=6)


@given(TOKENS, TOKENS, st.integers(1, 7))
def test_matches_equal_brute_force(train, test, length):
    def inside(text, document):
        size = min(length, len(text))
        runs = (text[start : start + size] for start in range(len(text) - size + 1))
        return size >= min(4, length) and any(run in document for run in runs)

    def related(text, document):
        return inside(text, document) or inside(document, text)

    train, test = [*train, "wwww"], [*test, "zzzz"]
    ours = texts(*(" ".join(document) + "." for document in train))
    result = audit(ours, texts(*map(" ".join, test)), contained=length)
    found = ((j, [i for i, doc in enumerate(train) if related(t, doc)]) for j, t in enumerate(test))
    assert [(m.test, m.train) for m in result.matches] == [
        (j, hits[0]) for j, hits in found if hits
    ]


def test_a_corpus_is_not_held_in_memory(monkeypatch):
    from splitgate.checks.contained import ContainedText

    pages = [f"page {n} " + "lorem" * 2000 for n in range(2000)]
    pq.write_table(texts(*pages, PAGE), "corpus.parquet", use_dictionary=False)
    before, held, compare = pa.total_allocated_bytes(), [], ContainedText.compare
    monkeypatch.setattr(
        ContainedText, "compare", lambda *a: held.append(pa.total_allocated_bytes()) or compare(*a)
    )
    with sized(Sizes(held_bytes=0)):
        (match,) = audit("corpus.parquet", texts("when was it renamed"), contained=8).matches
    assert match.train == 2000
    assert max(held) - before < sum(map(len, pages)) / 10


def test_contained_text_ties_a_pool():
    pool = texts("when was it renamed", PAGE, "what is the capital", "other")
    (group,) = split(pool, "out", test=1, contained=8).groups["largest_groups"]
    assert (group["rows"], group["tied_by"][0]["by"]) == (3, "contained")


def test_a_key_with_no_text_is_refused():
    with pytest.raises(InputError, match="the key has no text column"):
        audit(pa.table({"n": [1]}), pa.table({"n": [2]}), contained=8)


def test_a_text_that_starts_inside_an_unspaced_stretch_is_found():
    result = audit(texts("他说我用iPhone 15拍照片了吗"), texts("用iPhone 15拍照片"), contained=13)
    assert result.matched_test_rows == 1


def test_spacing_and_punctuation_make_no_difference():
    train = texts("They say: we don't owe 1,000 to the co-op, do we?")
    assert audit(train, texts("we dont owe 1000 to the coop"), contained=13).matched_test_rows == 1


ORDER = "Work through the puzzle below step by step, and end your reply with just one number."
ORDERS = ORDER, "Say what this is about:", "Put the lines that follow into plain modern French."


def own(number, length=16):
    return " ".join(f"r{number}w{word}x" for word in range(length))


def instructed(numbers, orders=(ORDER,), length=16):
    return [f"{orders[n % len(orders)]} {own(n, length)}" for n in numbers]


@pytest.mark.parametrize("orders", [ORDERS[:1], ORDERS])
@pytest.mark.parametrize("length", [5, 16])
def test_a_shared_instruction_is_no_match_and_hides_none(orders, length):
    train = texts(*instructed(range(21), orders, length), f"Seen before: {own(33, length)}")
    result = audit(train, texts(*instructed(range(30, 39), orders, length)), contained=13)
    assert [(m.test, m.train) for m in result.matches] == [(3, 21)]
    assert any(note.startswith(f"{len(orders)} template(s)") for note in result.notes)


def test_a_short_train_text_is_found_without_its_instruction():
    train = texts(*instructed(range(8), length=5))
    result = audit(train, texts(own(20), f"{own(21)} {own(6, 5)}"), contained=13)
    assert [(m.test, m.train) for m in result.matches] == [(1, 6)]


def test_a_row_that_is_all_template_is_matched_whole():
    result = audit(texts(*instructed(range(8))), texts(*instructed([8, 9]), ORDER), contained=13)
    assert [m.test for m in result.matches] == [2]


@pytest.mark.parametrize(("in_train", "in_test"), [(3, 2), (12, 1)])
def test_a_passage_that_some_rows_share_is_still_a_leak(in_train, in_test):
    train = [*(f"{own(0)} {own(n)}" for n in range(1, in_train + 1)), *map(own, range(20, 40))]
    test = [*(f"{own(0)} {own(50 + n)}" for n in range(in_test)), *map(own, range(60, 64))]
    assert audit(texts(*train), texts(*test), contained=13).matched_test_rows == in_test


def test_a_template_ties_no_rows():
    pool = texts(*instructed(range(12)), own(3))
    groups = split(pool, "out", test=0.3, contained=13).groups
    assert [group["rows"] for group in groups["largest_groups"]] == [2]


def test_a_lineage_keeps_its_templates_as_digests(publish):
    options = {"columns": {"key": "text"}, "candidates": None, "policy": {"contained": 13}}
    options["split"] = {"test": 0.5, "holdout": 0}
    first = publish(pool={"text": instructed(range(8))}, **options)
    # Among these, too few rows have the instruction for it to be a template.
    second = publish(pool={"text": [*instructed(range(5)), *map(own, range(20, 40))]}, **options)
    assert (second.status, "quarantine" in second.splits) == ("published", False)
    for release in (first, second):
        manifest = (release.path / "manifest.json").read_text()
        assert json.loads(manifest)["comparison"]["stock"]
        assert "puzzle" not in manifest
        assert verify(release.path).ok


def test_the_known_overlap_of_gsm8k(real_data):
    sides = (real_data / "gsm8k" / f"{name}.jsonl.gz" for name in ("train", "test"))
    assert [m.test for m in audit(*sides, key="question", contained=13).matches] == [581, 602, 632]
