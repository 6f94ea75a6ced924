"""Custom expectations over the results of the core's checks."""

from __future__ import annotations

from typing import Any, ClassVar

from great_expectations.core.metric_domain_types import MetricDomainTypes
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider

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
    """On a table of checks: all `required` ones ran on some rows, and none that blocks matched."""

    required: list[str]

    metric_dependencies: ClassVar[tuple[str, ...]] = (_RECORDS,)
    success_keys: ClassVar[tuple[str, ...]] = ("required",)

    def _validate(self, metrics: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        checks = metrics[_RECORDS]
        ran = {check["name"] for check in checks if check["ran"]}
        matched = sum(check["rows"] for check in checks if check["action"] != "report")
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
