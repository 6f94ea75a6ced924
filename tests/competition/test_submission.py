from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from splitgate.competition._submission import Sample, check_submission, write_submission
from splitgate.engine._column import kept_column


def ids(*names):
    return kept_column(pa.array(names, pa.large_string()))


SAMPLE = Sample(("id", "y"), "id", ids("A", "B", "007"))
CLASSES = {"x", "y"}


@pytest.mark.parametrize(
    ("content", "classes", "expected"),
    [
        ("id,y\n007,x\nB,y\nA,x\n", CLASSES, {}),
        (
            "id,y\nB,x\nB,y\nD,X\n",
            CLASSES,
            {"duplicate_ids": 1, "missing_ids": 2, "unknown_ids": 1, "invalid_classes": 1},
        ),
        ("id,y\nA,x\nB,y\n7,x\n", CLASSES, {"missing_ids": 1, "unknown_ids": 1}),
        ("id,y\nA,x\nB,\n", CLASSES, {"row_count": 1, "missing_ids": 1, "empty_cells": 1}),
        ("id,y\nA,x,x\nB,y\n007,x\n", CLASSES, {"columns": 1}),
        (",id,y\n0,A,x\n", CLASSES, {"columns": 1}),
        ("", CLASSES, {"columns": 2}),
        ("id,y\nA,1e3\nB,nan\n007,1e999\n", None, {"not_numeric": 2}),
    ],
)
def test_every_problem_is_counted(write, content, classes, expected):
    problems = check_submission(Path(write("submission.csv", content)), SAMPLE, classes)
    assert {problem.code: problem.count for problem in problems} == expected


def test_predictions_follow_their_ids_into_the_samples_order():
    path, sample = Path("submission.csv"), Sample(("y", "id"), "id", SAMPLE.ids)
    write_submission(
        path,
        sample,
        ids("007", "new", "B", "A"),
        np.arange(4),
        ["third", "last", "se,cond", "first"],
    )
    assert path.read_text() == 'y,id\nfirst,A\n"se,cond",B\nthird,007\nlast,new\n'


def test_a_class_with_a_line_break_survives_the_file():
    path = Path("submission.csv")
    write_submission(path, SAMPLE, SAMPLE.ids, np.zeros(3, int), ["x\ry"])
    assert check_submission(path, SAMPLE, {"x\ry"}) == []
