import pandas as pd

from splitgate.expectations.validation import built_in, validate


def test_a_verdict_owes_nothing_to_the_frame_before_it():
    suite = built_in("ids")

    def unexpected(frame):
        return [outcome.fault or outcome.unexpected for outcome in validate(suite, frame)]

    frames = [{"id": ["a", "b"]}, {"id": ["a", "a"]}, {"other": ["a", "b"]}, {"id": ["a", None]}]
    absent = "it could not be computed; check its columns and types"
    expected = [[0, 0], [0, 2], [absent, absent], [1, 0]]
    frames = list(map(pd.DataFrame, frames))
    assert list(map(unexpected, frames)) == expected
