import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitgate.report.marking import is_unseen, legible, marked


def differing(spans):
    return [span.text for span in spans if span.differs]


@pytest.mark.parametrize(
    ("a", "b", "in_a", "in_b"),
    [
        ("same", "same", [], []),
        ("pay 10 euros now", "pay 100 euros now", ["10"], ["100"]),
        ("Track it", "track it", ["Track"], ["track"]),
        ("a  b", "a b", [" "], []),
        ("a b\n", "a b", ["LF"], []),
        ("a\u00a0b", "a b", ["U+00A0"], [" "]),
        ("ok\u200b", "ok", ["U+200B"], []),
        ("ok \u2764\ufe0f", "ok \u2764", ["U+FE0F"], []),
        ("我想退款", "我不想退款", [], ["不"]),
    ],
)
def test_only_what_differs_is_marked(a, b, in_a, in_b):
    assert list(map(differing, marked(a, b))) == [in_a, in_b]


def test_a_look_alike_letter_is_named():
    (span,) = (span for span in marked("p\u0430y now", "pay now")[0] if span.differs)
    assert span.hint == "U+0430 CYRILLIC SMALL LETTER A"


def test_a_difference_deep_in_a_long_text_is_shown():
    same = "word " * 100_000
    a, b = marked(f"{same}yes {same}", f"{same}no {same}")
    assert (differing(a), differing(b)) == (["yes"], ["no"])
    assert [span.text for span in a if span.kind == "cut"] == ["499,800 more", "499,801 more"]


def test_a_contained_passage_is_brought_into_view():
    passage = "the quick brown fox jumps over the dog"
    _, document = marked(passage, f"{'before ' * 1000}{passage}{' after' * 1000}")
    assert passage in "".join(span.text for span in document if not span.differs)


TEXTS = st.lists(st.sampled_from([*"ab A\t\u200b\u202e中é", "long " * 170])).map("".join)


@given(TEXTS, TEXTS)
def test_every_character_is_shown_or_counted_and_unequal_texts_never_look_equal(a, b):
    sides = marked(a, b)
    for text, spans in zip((a, b), sides, strict=True):
        written = "".join(span.text for span in spans if span.kind in ("text", "spaces"))
        cut = sum(int(s.text.split()[0].replace(",", "")) for s in spans if s.kind == "cut")
        assert len(written) + cut + sum(span.kind == "unseen" for span in spans) == len(text)
        assert not any(map(is_unseen, written))
    assert any(differing(spans) for spans in sides) == (a != b)


def test_a_name_cannot_reorder_the_text_around_it():
    assert legible("é\u202ecba\x1b") == "é\\u202ecba\\x1b"
