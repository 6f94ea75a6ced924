import math
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from splitgate import SplitgateError, audit
from splitgate.checks import target
from splitgate.checks.contained import ContainedText
from splitgate.checks.equal import EqualValues
from splitgate.checks.near import NearDuplicates
from splitgate.checks.time import OutOfOrder
from splitgate.engine import compile as _compile
from splitgate.keys import fold
from splitgate.keys import normalize as _normalize
from splitgate.policy import DEFAULT_STEPS, STEPS

TRAIN = pa.table({"text": ["ılık", "שלום"], "who": ["a", "b"]})
TEST = pa.table({"text": ["other"], "who": ["c"]})


def test_controls_pass_under_every_policy():
    for steps in (steps for size in range(len(STEPS) + 1) for steps in combinations(STEPS, size)):
        assert audit(TRAIN, TEST, group="who", normalize=steps).verdict == "clean"


# Compiled code collapses whitespace itself, and learns the other steps from these functions.
@pytest.mark.parametrize(
    ("step", "loading"), [*((step, math.inf) for step in STEPS), *((s, -1) for s in STEPS[:-1])]
)
def test_a_step_that_does_nothing_is_caught(monkeypatch, step, loading):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", loading)
    monkeypatch.setattr(fold, "_tables", cache(fold.FoldTables))
    monkeypatch.setitem(_normalize._STEPS, step, str)
    with pytest.raises(SplitgateError, match="a reformatted copy"):
        # Removing accents normalizes too.
        audit(TRAIN, TEST, normalize=DEFAULT_STEPS if step == "renormalize" else STEPS)


@pytest.mark.parametrize("kind", ["normalized", "near", "contained", "group", "id", "time"])
@pytest.mark.parametrize("fault", ["nothing", "everything"])
def test_each_check_is_caught_finding(monkeypatch, kind, fault):
    for checker in (EqualValues, NearDuplicates, ContainedText, OutOfOrder):

        def broken(self, earlier, later, compare=checker.compare):
            found = compare(self, earlier, later)
            rows = np.arange(len(later) if fault == "everything" else 0)
            return replace(found, matched=rows) if self.kind == kind else found

        monkeypatch.setattr(checker, "compare", broken)
    train, test = (t.append_column("n", [range(len(t))]) for t in (TRAIN, TEST))
    with pytest.raises(SplitgateError, match=f"the {kind} check got its planted control wrong"):
        audit(train, test, group="who", id="n", time="n", near=0.8, contained=5)


@pytest.mark.parametrize("score", [0.0, 1.0])
def test_a_broken_target_check_is_caught(monkeypatch, score):
    monkeypatch.setattr(target, "skill", lambda *_, **__: score)
    with pytest.raises(SplitgateError, match="the target check got its planted control wrong"):
        audit(TRAIN, TEST, label="who")


@pytest.mark.parametrize("tokenizer", ["words", "characters"])
@pytest.mark.parametrize("size", [0.001, 0.55, 11 / 14, 0.987654, 1])
def test_controls_pass_at_every_setting(tokenizer, size):
    options = {"near": size, "tokenizer": tokenizer, "contained": max(1, int(size * 10))}
    train, test = (pa.table({"text": [t]}) for t in ("one text of five words", "a b c d"))
    assert audit(train, test, normalize=STEPS, **options).verdict == "clean"


def test_a_check_that_matches_everything_is_caught(monkeypatch):
    monkeypatch.setitem(_normalize._STEPS, "casefold", lambda text: "same")
    with pytest.raises(SplitgateError, match="an unrelated row"):
        audit(TRAIN, TEST)
