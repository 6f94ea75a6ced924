"""Confirm the core's verdicts on overlap and on the submission, as a second guard."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd
from great_expectations.core.metric_domain_types import MetricDomainTypes
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider

from splitgate.checks.protocol import Check
from splitgate.competition.problems import CODES, SubmissionProblem
from splitgate.errors import SplitgateError
from splitgate.expectations.inputs import check_inputs
from splitgate.expectations.validation import Outcome, validate
from splitgate.pipeline.expectations import Expectations, check_name, has_run, required_checks
from splitgate.pipeline.state import Run

# It sets its own level to INFO, and Prefect's console would show a line for every gate.
logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)

_RECORDS = "table.splitgate_records"


class TableRecords(TableMetricProvider):
    metric_name = _RECORDS

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls,  # noqa: N805 (Great Expectations calls it with the class)
        execution_engine: PandasExecutionEngine,
        metric_domain_kwargs: dict[str, Any],
        **_: Any,
    ) -> Any:
        domain = execution_engine.get_compute_domain(metric_domain_kwargs, MetricDomainTypes.TABLE)
        return domain[0].to_dict("records")


def _verdict(success: bool, unexpected: int) -> dict[str, Any]:
    return {"success": success, "result": {"unexpected_count": int(unexpected)}}


class ExpectSplitsToShareNothing(BatchExpectation):
    """On a table of checks: all `required` ones ran on some rows, and none that blocks matched.

    A row may count as waived only if the run has `waivers` on its record.
    """

    required: list[str]
    waivers: int = 0

    metric_dependencies: ClassVar[tuple[str, ...]] = (_RECORDS,)
    success_keys: ClassVar[tuple[str, ...]] = ("required", "waivers")

    def _validate(self, metrics: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        checks = metrics[_RECORDS]
        ran = {check["name"] for check in checks if check["ran"]}
        matched = sum(check["rows"] for check in checks if check["action"] != "report")
        matched += 0 if self.waivers else sum(check.get("waived", 0) for check in checks)
        return _verdict(bool(self.required) and ran >= set(self.required) and not matched, matched)


class ExpectSubmissionToBeValid(BatchExpectation):
    """On a table of problem counts: every one of the `codes` was counted, and none occurred."""

    codes: list[str]

    metric_dependencies: ClassVar[tuple[str, ...]] = (_RECORDS,)
    success_keys: ClassVar[tuple[str, ...]] = ("codes",)

    def _validate(self, metrics: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        counts = {record["code"]: record["count"] for record in metrics[_RECORDS]}
        found = sum(counts.values())
        return _verdict(counts.keys() >= set(self.codes) and not found, found)


def confirm_overlap(run: Run, checks: Sequence[Check], found: list[str]) -> None:
    frame = pd.DataFrame(
        {
            "name": check_name(check),
            "action": check.action,
            "rows": check.rows,
            "waived": check.waived,
            "ran": has_run(check),
        }
        for check in checks
    )
    gate = ExpectSplitsToShareNothing(required=required_checks(run), waivers=len(run.used_waivers))
    (outcome,) = validate([gate], frame)
    _require_agreement(run, "the overlap check", outcome, found)


def _require_agreement(run: Run, subject: str, outcome: Outcome, found: list[str]) -> None:
    if outcome.fault or outcome.passed == bool(found):
        raise SplitgateError(
            f"{run.spec.name}: {subject} did not run in full, so there is no verdict; "
            "this is a fault in splitgate, please report it"
        )


def confirm_submission(run: Run, problems: Sequence[SubmissionProblem], found: list[str]) -> None:
    counts = dict.fromkeys(CODES, 0) | {problem.code: problem.count for problem in problems}
    frame = pd.DataFrame({"code": list(counts), "count": list(counts.values())})
    (outcome,) = validate([ExpectSubmissionToBeValid(codes=list(CODES))], frame)
    _require_agreement(run, "the submission check", outcome, found)


EXPECTATIONS = Expectations(check_inputs, confirm_overlap, confirm_submission)
