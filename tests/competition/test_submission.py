import csv
import gzip
import io
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitgate
from splitgate.competition.form import Sample, Target
from splitgate.competition.submission import read_submission
from splitgate.competition.task_files import write_submission
from splitgate.engine.frame import kept_column


def ids(*names):
    return kept_column(pa.array(names, pa.large_string()))


SAMPLE = Sample(("id", "y"), "id", ids("A", "B", "007"))


@pytest.fixture
def check(write):
    def check(content, sample="id,y\nA,x\nB,x\n007,x\n", **options):
        options = options or {"classes": ["x", "y"]}
        file, sample = write("file.csv", content), write("sample.csv", sample)
        return splitgate.check_submission(file, sample=sample, **options).problems

    return check


def counts(problems):
    return {problem.code: problem.count for problem in problems}


def test_three_rows_with_four_kinds_of_problem(write, ask):
    sample, file = write("s.csv", "id,y\nA,x\nB,x\nC,x\n"), write("f.csv", "id,y\nB,x\nB,y\nD,X\n")
    result = ask("submission", "check", file, "--sample", sample, "--classes", "x,y")
    assert (result["exit"], result["valid"]) == (1, False)
    assert [(p["code"], p["count"], p["examples"]) for p in result["problems"]] == [
        ("duplicate_ids", 1, ["B"]),
        ("missing_ids", 2, ["A", "C"]),
        ("unknown_ids", 1, ["D"]),
        ("invalid_classes", 1, ["D"]),
    ]
    assert all(problem["fix"] for problem in result["problems"])


@pytest.mark.parametrize(
    "content",
    [
        "id,y\n007,x\nB,y\nA,x",
        "\ufeffid,y\r\nA,x\r\nB,y\r\n007,x\r\n\r\n",
        '"id","y"\n"A","x"\n"B","y"\n"007","x"\n',
        "\nid,y\nA,x\n\nB,y\n007,x\n",
        "id,y\rA,x\rB,y\r007,x\r",
        "\rid,y\rA,x\rB,y\r007,x\r",
    ],
)
def test_what_platforms_accept_is_valid(check, content):
    assert check(content) == ()


@pytest.mark.parametrize(
    ("content", "expected", "cause"),
    [
        (",id,y\n0,A,x\n1,B,x\n2,007,x\n", {"columns": 1}, "index=False"),
        (",id,y\n0,A,x\n1,B,z\n2,007,x\n", {"columns": 1, "invalid_classes": 1}, "one of 'x', 'y'"),
        ("id;y\nA;x\nB;\n007;x\n", {"columns": 1, "empty_cells": 1}, "semicolons"),
        ("y,id\nx,A\nx,B\nx,007\n", {"columns": 2}, "another order"),
        ("Id,Predicted\nA,x\nB,x\n007,x\n", {"columns": 2}, "start with id,y"),
        ("A,x\nB,x\n007,x\n", {"columns": 2}, "no header"),
        ("sep=,\nid,y\nA,x\nB,x\n007,x\n", {"columns": 2}, "lines above the header"),
        ("id,y,\nA,x,\nB,x,\n007,x,\n", {"columns": 1}, "); lines end with a delimiter"),
        ("id,y,y\nA,x,x\nB,x,x\n007,x,x\n", {"columns": 1}, "not the sample's"),
        ("id,y\nA,x,x\nB,y\n007,x\n", {"columns": 1}, "more cells than the header"),
        ('id,y\nA,x\nB,y\n007,"x', {"columns": 2}, "quote"),
        ("", {"columns": 2}, "empty"),
        ("id,y\nA,é\n".encode("latin-1"), {"columns": 2}, "not UTF-8"),
        ("id,y\nA,x\n".encode("utf-16-le"), {"columns": 2}, "not UTF-8"),
        (gzip.compress(b"id,y\n", mtime=0)[:-5], {"columns": 2}, "cut short"),
        ("id,y\n", {"row_count": 3, "missing_ids": 3}, "has 0 row(s)"),
        ("id,y\nA,x\nB,y\n7,x\n", {"missing_ids": 1, "unknown_ids": 1}, "leading zeros"),
        ("id,y\nA,x\nB,y\n7.0,x\n", {"missing_ids": 1, "unknown_ids": 1}, "a decimal point"),
        ("id,y\nA,x\nb,y\n007,x\n", {"missing_ids": 1, "unknown_ids": 1}, "from 'B' in case"),
        ("id,y\n0,x\n1,y\n2,x\n", {"missing_ids": 3, "unknown_ids": 3}, "row numbers"),
        ("id,y\nA,X\nB,y\n007,x\n", {"invalid_classes": 1}, "'X' differs from 'x' in case;"),
        ("id,y\nA,x \nB,y\n007,x\n", {"invalid_classes": 1}, "in spaces;"),
        ("id,y\nA,Ý\nB,y\n007,x\n", {"invalid_classes": 1}, "in case and accents;"),
        ("id,y\nA,0\nB,1\n007,0\n", {"invalid_classes": 3}, "codes"),
        ("id,y\nA, \n,\n007\n", {"missing_ids": 1, "empty_cells": 4}, "fill every cell"),
    ],
)
def test_every_problem_is_counted_and_its_cause_named(check, content, expected, cause):
    problems = check(content)
    assert counts(problems) == expected
    assert cause in " ".join(map(str, problems))


@pytest.mark.parametrize("cell", ["nan", "inf", "-Infinity", "1e999", "0x1", "1_0", "١", '"1,5"'])
@pytest.mark.parametrize("beside", ["1e3", " +.5"])
def test_only_finite_decimals_are_numbers(check, cell, beside):
    problems = check(f"id,y\nA,{beside}\nB,{cell}\n007,\n", numeric=True)
    assert counts(problems) == {"empty_cells": 1, "not_numeric": 1}


def test_classes_are_read_alike_in_an_ascii_locale_and_told_from_their_other_form(check):
    undecoded = "año".encode().decode("ascii", "surrogateescape")
    (problem,) = check("id,y\nA,año\nB,año\n007,an\u0303o\n", classes=undecoded)
    assert (problem.examples, "its Unicode form" in problem.fix) == (("007",), True)


def test_probabilities_are_in_range_and_add_up(check):
    rows = ["A,.33,.33,.33", "B,.5,.4,.3", "C,1.5,-.5,0", "D,,1,0", "E,nan,1,0"]
    content = "\n".join(["id,a,b,c", *rows])
    problems = check(
        content, sample="id,a,b,c\n" + ",1,0,0\n".join("ABCDE") + ",1,0,0", probability=True
    )
    assert counts(problems) == {"empty_cells": 1, "not_numeric": 1, "not_probability": 3}
    assert problems[-1].examples == ("B", "C")


def test_order_counts_only_when_asked_and_when_the_ids_are_right(check):
    swapped = "id,y\nB,x\nA,x\n007,x\n"
    assert check(swapped, ordered=False) == ()
    assert counts(check(swapped, ordered=True)) == {"id_order": 2}
    assert "id_order" not in counts(check(swapped.replace("007", "C"), ordered=True))


def test_a_file_of_other_data_is_never_quoted(check):
    for content in ("my secret,is this,and this\n", "my secret,is this\n", "id,y\nA,my secret\n"):
        assert "secret" not in str(check(content))


@pytest.mark.parametrize("tiny", [False, True])
@settings(max_examples=60)
@given(
    rows=st.lists(
        st.tuples(st.sampled_from([*"ABCD", "007", "7", ""]), st.sampled_from([*"xz", ""]))
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_counts_equal_those_of_plain_sets(write, tiny_pieces, tiny, rows, quoting):
    if tiny:
        tiny_pieces(2)
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("id", "y"), *rows])
    named, wanted = [name for name, _ in rows if name], {"A", "B", "007"}
    expected = Counter(
        row_count=abs(len(rows) - 3),
        duplicate_ids=len(named) - len(set(named)),
        missing_ids=len(wanted - set(named)),
        unknown_ids=len(set(named) - wanted),
        empty_cells=sum(row.count("") for row in rows),
        invalid_classes=sum(label == "z" for _, label in rows),
    )
    sample = pd.DataFrame({"id": sorted(wanted), "y": "x"})
    result = splitgate.check_submission(write("f.csv", text.getvalue()), sample=sample, classes="x")
    assert counts(result.problems) == +expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv --sample s.csv", "absent.csv: no such file"),
        (". --sample s.csv", "is not a file"),
        ("s.csv --sample twice.csv", "twice.csv: column 'id' must give each id once"),
        ("s.csv --sample s.csv --numeric --classes a", "only one of"),
        ("s.csv --sample s.csv --id Id", "did you mean 'id'"),
    ],
)
def test_bad_usage_is_not_a_verdict(write, refused, arguments, cause):
    write("s.csv", "id,y\nA,x\n")
    write("twice.csv", "id,y\nA,x\nA,x\n")
    assert cause in refused("submission", "check", *arguments.split())


def test_predictions_follow_their_ids_into_the_samples_order():
    path, sample = Path("submission.csv"), Sample(("y", "id"), "id", SAMPLE.ids)
    cells = {"y": np.array(["third", "last", "se,cond", "first"], object)}
    write_submission(path, sample, ids("007", "new", "B", "A"), cells)
    assert path.read_text() == 'y,id\nfirst,A\n"se,cond",B\nthird,007\nlast,new\n'


def test_a_class_with_a_line_break_survives_the_file():
    path = Path("submission.csv")
    write_submission(path, SAMPLE, SAMPLE.ids, {"y": np.full(3, "x\ry", object)})
    assert read_submission(path, SAMPLE, [Target(("y",), "classes", ("x\ry",))]).problems == ()


def test_a_sample_whose_ids_have_no_name_is_valid_itself(check):
    sample = ",y\n0,x\n1,x\n"
    assert check(sample, sample) == ()
