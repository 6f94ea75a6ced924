import datetime as dt
import unicodedata
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from splitgate import InputError, audit
from splitgate.engine.runtime import sized
from splitgate.engine.settings import Sizes


def texts(*cells):
    return pa.table({"text": pa.array(cells, pa.string())})


def pairs(result):
    return [(match.test, match.train) for match in result.matches]


def test_overlap_counts_test_rows_not_pairs_or_texts():
    result = audit(texts("Late fee", "late fee"), texts("LATE  fee", "late fee", "Refund"))
    assert (result.verdict, result.matched_test_rows, result.matched_distinct) == ("overlap", 2, 1)
    assert pairs(result) == [(0, 0), (1, 0)]


def test_a_match_says_which_steps_it_needed():
    copies = texts("Late fee", "late fee", "Late  fee", "ｌate fee ", "Late\u00a0fee")
    assert [(m.kind, m.steps) for m in audit(texts("Late fee"), copies).matches] == [
        ("identical", ()),
        ("normalized", ("casefold",)),
        ("normalized", ("whitespace",)),
        ("normalized", ("nfkc", "casefold", "whitespace")),
        ("normalized", ("nfkc",)),
    ]


def test_the_repeat_rate_of_a_table_is_given_beside_its_overlap():
    train = pa.table({"a": [1, 1, 1, 2, 3], "b": [0] * 5})
    result = audit(train, pa.table({"a": [1, 9], "b": [0, 0]}), key=["a", "b"])
    assert result.to_dict()["train_repeats"] == {"rows": 2, "rate": 0.4, "chance_overlap": 0.6}
    assert result.notes[0].startswith("50.0% of test rows have a key that is in train; inside")
    sentences = pa.table({"text": ["please call me back"] * 3, "b": [0] * 3})
    assert audit(sentences, sentences).notes == ()


def test_equal_text_with_different_labels_is_a_match_and_a_conflict():
    train = pa.table({"text": ["Late fee", "Refund"], "y": ["fees", "refund"]})
    test = pa.table({"text": ["Late fee", "Refund"], "y": ["billing", "refund"]})
    result = audit(train, test, label="y")
    assert [match.labels_agree for match in result.matches] == [False, True]
    assert result.label_conflicts == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "matched"),
    [
        ("Straße", "STRASSE", 1),
        ("late fee", "late\u00a0fee", 1),
        ("café", unicodedata.normalize("NFD", "café"), 1),
        ("late fee", "late\x1cfee", 1),
        ("a irmã dele", "A IRMÃ DELE", 1),
        ("výška, píše", "VÝŠKA, PÍŠE", 1),
        ("xvaâštm", "XVAÂŠTM", 1),
        ("Café são", "CAFÉ SÃO".encode().decode("cp1252"), 1),
        ("są", "SĄ".encode().decode("cp1252"), 1),
        ("Pay 1.50", "Pay 150", 0),
        ("C++", "C#", 0),
        ("año", "ano", 0),
        ("1", "1.0", 0),
    ],
)
def test_the_default_policy_on_text(ours, theirs, matched):
    assert audit(texts(ours), texts(theirs)).matched_test_rows == matched


@pytest.mark.parametrize(
    ("step", "ours", "theirs"),
    [
        ("accents", "año", "ano"),
        ("punctuation", "Don't - stop!", "dont stop"),
    ],
)
def test_an_added_step_finds_what_the_default_does_not(step, ours, theirs):
    steps = [step, "whitespace", "casefold", "nfkc"]
    assert audit(texts(ours), texts(theirs)).verdict == "clean"
    assert audit(texts(ours), texts(theirs), normalize=steps).verdict == "overlap"


def garbled(text, encoding):
    return text.encode().decode(encoding, "replace")


@pytest.mark.parametrize(
    ("ours", "theirs", "step"),
    [
        ("café", "ca\u200bfe\u00ad\u0301", "invisible"),
        ("reset it", "\ufeffreset it\u2060", "invisible"),
        ("ταΐζω", "ταΐζω".upper(), "renormalize"),
        ("Größe M", garbled("Größe M", "latin-1"), "mojibake"),
        ("it’s late — again", garbled("it’s late — again", "cp1252"), "mojibake"),
        ("say “no”", garbled("say “no”", "latin-1"), "mojibake"),
        ("dziękuję", garbled("dziękuję", "cp1252"), "mojibake"),
        ("Привет, мир", garbled("Привет, мир", "latin-1"), "mojibake"),
        ("退款 😀", garbled("退款 😀", "latin-1"), "mojibake"),
        ("voilà tout", "voilÃ  tout", "mojibake"),
        ("naïve", garbled(garbled("naïve", "cp1252"), "cp1252"), "mojibake"),
    ],
)
def test_the_default_sees_through_what_three_steps_do_not(ours, theirs, step):
    others = [f"ordinary row {n}" for n in range(50)]
    (match,) = audit(texts(*others, ours), texts("new", theirs)).matches
    assert (match.test, match.train, step in match.steps) == (1, 50, True)
    three = ["nfkc", "casefold", "whitespace"]
    assert audit(texts(ours), texts(theirs), normalize=three).verdict == "clean"


def test_accents_keeps_marks_that_are_spelling():
    assert audit(texts("か", "कुल"), texts("が", "कल"), normalize="accents").verdict == "clean"


NOON = dt.datetime(2025, 3, 4, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("ours", "theirs", "matched"),
    [
        (pa.array(["red"]).dictionary_encode(), pa.array(["red"], pa.string_view()), 1),
        (pa.array([b"red"]), pa.array(["RED"], pa.large_string()), 1),
        ([2**60], [2**60 + 1], 0),
        ([2**60], [float(2**60)], 1),
        ([1], [1.0], 1),
        ([-0.0], [0.0], 1),
        ([Decimal("1.10")], [1.1], 1),
        (pa.array([0.1], pa.float32()), [0.1], 1),
        ([0.1], [0.1 + 1e-16], 0),
        (pa.array([None], pa.string()), [""], 0),
        (pa.array([None], pa.int64()), pa.array([None], pa.string()), 1),
        (pa.array([float("nan")]), pa.array([None], pa.float64()), 1),
        ([dt.date(2025, 3, 4)], pa.array([dt.datetime(2025, 3, 4)], pa.timestamp("ns")), 1),
        ([NOON], pa.array([NOON], pa.timestamp("s", "Asia/Tokyo")), 1),
        ([NOON], ["2025-03-04T13:00:00+01:00"], 1),
        ([["A", "b"]], [["a", "B"]], 1),
        ([["a", "b"]], [["ab"]], 0),
        (pa.array([[0.1]], pa.list_(pa.float32())), [[0.1]], 1),
        (pa.array([0.1], pa.float16()), [0.1], 1),
        ([b"red"], [b"RED"], 1),
        ([b"\xffa"], [b"\xffA"], 0),
        ([{"q": "Hi", "n": 1}], [{"n": 1.0, "q": "hi"}], 1),
    ],
)
def test_values_compare_whatever_their_storage(ours, theirs, matched):
    train, test = (pa.table({"a": column, "b": ["x"]}) for column in (ours, theirs))
    assert audit(train, test, key=["a", "b"]).matched_test_rows == matched


def test_a_dictionary_and_a_null_match_a_string_and_a_null():
    train = pa.table({"a": pa.array(["red"]).dictionary_encode(), "b": [None]})
    assert pairs(audit(train, pa.table({"a": ["red"], "b": [None]}), key=["a", "b"])) == [(0, 0)]


def test_columns_do_not_run_together():
    train, test = pa.table({"a": ["ab"], "b": ["c"]}), pa.table({"a": ["a"], "b": ["bc"]})
    assert audit(train, test, key=["a", "b"]).verdict == "clean"


def test_a_text_file_matches_typed_columns(write):
    typed = {
        "n": [1.0, None],
        "s": ["", "x"],
        "b": [True, False],
        "d": [dt.date(2025, 3, 4), None],
        "big": [2**60 + 1, 2**60],
    }
    test = write("test.csv", f"n,s,b,d,big\nNaN,x,FALSE,,{2**60}\n1,,true,2025-03-04,{2**60 + 1}\n")
    assert pairs(audit(write("train.parquet", typed), test, key=list(typed))) == [(0, 1), (1, 0)]


def test_a_leading_zero_makes_a_code_of_its_own_cell_only(write):
    train = write("train.csv", "n\n7\n1.0\n")
    assert pairs(audit(train, write("test.csv", "n\n007\n1\n"), key="n")) == [(1, 1)]


@pytest.mark.parametrize(
    ("ours", "name", "theirs"),
    [
        ([7], "test.csv", ["007"]),
        ([7], "test.parquet", ["7"]),
        ([[7]], "test.parquet", [["7"]]),
        ([NOON], "test.parquet", [NOON.replace(tzinfo=None)]),
        ([NOON], "test.csv", ["yesterday"]),
        (["2025-03-04"], "test.csv", ["2025-03-04 00:00:00+01:00"]),
    ],
)
def test_columns_that_could_never_match_are_an_error(write, ours, name, theirs):
    with pytest.raises(InputError, match="column 'a'") as caught:
        audit(write("train.parquet", {"a": ours}), write(name, {"a": theirs}))
    assert name in str(caught.value)
    assert "train.parquet" in str(caught.value)


def test_blank_keys_are_counted_and_match_nothing():
    result = audit(texts("a", None, " "), texts("b", None, ""))
    assert (result.verdict, result.blank_rows) == ("clean", 4)
    assert "2 row(s) have a blank key, first row 1" in result.notes[0]
    with pytest.raises(InputError, match="blank key"):
        audit(texts("a", None), texts("b"), blank="error")


def test_an_all_null_key_is_never_a_pass():
    with pytest.raises(InputError, match=r"^test: the key \(text\) is blank in every row"):
        audit(texts("a"), texts(None, None))


def test_one_empty_key_column_is_pointed_out(write):
    result = audit(write("a.csv", "x,y\nred,1\n"), write("b.csv", "x,y\nred,\n"), key=["x", "y"])
    assert result.notes == ("b.csv: the key column 'y' is empty in every row",)


def test_a_key_column_that_one_input_lost_is_never_a_pass():
    train = pa.table({"x": list("abcdef"), "y": [1, 2, 3, 4, None, 6]})
    with pytest.raises(InputError, match=r"^test: the key column 'y' is empty in every row, but"):
        audit(train, pa.table({"x": list("abcde"), "y": [None] * 5}), key=["x", "y"])


def test_a_shared_group_value_blocks_and_each_row_counts_once():
    train = pd.DataFrame({"text": ["a", "b", "c"], "who": ["ann", "bob", None]})
    test = pd.DataFrame({"text": ["b", "x", "y", "z"], "who": ["ann", "bob", None, "ANN"]})
    result = audit(train, test, group="who")
    found = [(m.test, m.train, m.kind) for m in result.matches]
    assert found == [(0, 1, "identical"), (1, 1, "group"), (3, 0, "group")]
    assert [(check.kind, check.rows) for check in result.checks] == [
        ("normalized", 1),
        ("group", 3),
    ]


def test_banking77_has_its_seven_matches(real_data):
    result = audit(real_data / "banking77/train.csv", real_data / "banking77/test.csv")
    assert (result.train_rows, result.test_rows) == (10003, 3080)
    assert dict(pairs(result)) == {
        554: 1722,
        976: 3103,
        977: 3116,
        1432: 4476,
        1474: 4576,
        2149: 6984,
        3070: 9921,
    }


def test_the_hebrew_set_has_its_known_overlap(real_data):
    train, test = (real_data / f"hebrew_sentiment/token_{name}.tsv" for name in ("train", "test"))
    result = audit(train, test, key="0", header=False)
    assert (result.train_rows, result.test_rows, result.matched_test_rows) == (10244, 2560, 1297)


@pytest.mark.parametrize("copies", [0, 30, 600])
def test_repeats_are_counted_where_only_the_keys_hashes_fit_in_a_job(copies):
    texts = [f"row {n}" for n in range(1000)] + [f"ROW {n // 2}" for n in range(copies)] + [""] * 3
    train, test = pa.table({"text": texts}), pa.table({"text": ["another"]})
    with sized(Sizes(piece_rows=100, job_bytes=16_000)):
        repeats = audit(train, test, key="text").train_repeats
    assert repeats.rows == copies
    assert repeats.chance_overlap == (copies + copies // 2) / (1000 + copies)
