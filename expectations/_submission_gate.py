"""The gate for a valid submission."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from splitgate.competition._form import SUBMISSION
from splitgate.competition._problems import CODES, Problem
from splitgate.expectations._custom import ExpectSubmissionToBeValid
from splitgate.expectations._gates import gate
from splitgate.expectations._suites import validate
from splitgate.stages._run import Run


def expect_valid_submission(run: Run, problems: Sequence[Problem]) -> Run:
    counts = dict.fromkeys(CODES, 0) | {problem.code: problem.count for problem in problems}
    frame = pd.DataFrame({"code": list(counts), "count": list(counts.values())})
    (outcome,) = validate([ExpectSubmissionToBeValid(codes=list(CODES))], frame)
    found = [f"{SUBMISSION}: {problem}" for problem in problems]
    return gate(run, "the submission check", outcome, found)
