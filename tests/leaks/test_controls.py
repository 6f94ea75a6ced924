from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from splitgate import SplitgateError, audit
from splitgate._policy import STEPS
from splitgate.keys import _normalize
from splitgate.leaks import _equal

TRAIN = pa.table({"text": ["ılık", "שלום"], "who": ["a", "b"]})
TEST = pa.table({"text": ["other"], "who": ["c"]})


def test_controls_pass_under_every_policy():
    for steps in (steps for size in range(len(STEPS) + 1) for steps in combinations(STEPS, size)):
        assert audit(TRAIN, TEST, group="who", normalize=steps).verdict == "clean"


@pytest.mark.parametrize("step", STEPS)
def test_a_step_that_does_nothing_is_caught(monkeypatch, step):
    monkeypatch.setitem(_normalize._STEPS, step, str)
    with pytest.raises(SplitgateError, match="a reformatted copy"):
        audit(TRAIN, TEST, normalize=STEPS)


@pytest.mark.parametrize("blind_to", ["key", "group:who"])
def test_a_check_that_finds_nothing_is_caught(monkeypatch, blind_to):
    join, nothing = _equal._join, (*[np.empty(0, np.int64)] * 3, (1, 1))
    monkeypatch.setattr(_equal, "_join", lambda *a: nothing if a[2] == blind_to else join(*a))
    with pytest.raises(SplitgateError, match="an exact copy"):
        audit(TRAIN, TEST, group="who")


def test_a_check_that_matches_everything_is_caught(monkeypatch):
    monkeypatch.setitem(_normalize._STEPS, "casefold", lambda text: "same")
    with pytest.raises(SplitgateError, match="an unrelated row"):
        audit(TRAIN, TEST)
