"""Load suites strictly and run them, keeping no cell value from the results."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core.batch_definition import BatchDefinition
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import list_registered_expectation_implementations

from splitgate.documents import load_document
from splitgate.errors import InputError, suggest

EXAMPLE_ROWS = 5
NO_VALUES = "it saw no values"

# A context takes longer to make than a small frame takes to validate, so it is used again.
# Each thread has its own, since a shared one can hand one thread another's frame.
_spare = threading.local()
_MOST_KEPT_CELLS = 10_000  # a context holds on to its last frame


@dataclass(frozen=True)
class Outcome:
    """The allowed fields of a result; the others quote cells."""

    passed: bool
    unexpected: int | None
    rows: tuple[int, ...]  # index values of the first few unexpected rows
    fault: str | None  # why it could not be judged


@cache
def built_in(name: str) -> Sequence[Expectation]:
    with as_file(files("splitgate.expectations.suites") / f"{name}.json") as path:
        return load_suite(path, path.name)


def load_suite(path: Path, shown: str) -> list[Expectation]:
    """Great Expectations' own loader drops what it does not know, and passes an empty suite."""
    document = load_document(path, shown)
    entries = document.get("expectations") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{shown}: expected a suite with a nonempty list of `expectations`")
    return [_expectation(entry, f"{shown}: expectation {i}") for i, entry in enumerate(entries)]


def _expectation(entry: Any, place: str) -> Expectation:
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise InputError(f"{place} needs a `type` and its `kwargs`")
    known = list_registered_expectation_implementations()
    if entry["type"] not in known:
        advice = suggest(entry["type"], known)
        raise InputError(f"{place} has the unknown type '{entry['type']}'; {advice}")
    try:
        configuration = ExpectationConfiguration(
            entry["type"], entry.get("kwargs") or {}, description=entry.get("description")
        )
        return configuration.to_domain_obj()
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{place} ({entry['type']}) has invalid kwargs: {cause}") from None


def validate(expectations: Sequence[Expectation], frame: pd.DataFrame) -> list[Outcome]:
    """One outcome for each expectation, in order."""
    definition = vars(_spare).pop("definition", None) or _batch_definition()
    batch = definition.get_batch({"dataframe": frame})
    wanted = {"result_format": "SUMMARY", "partial_unexpected_count": EXAMPLE_ROWS}
    outcomes = []
    for expectation in expectations:
        try:
            result = batch.validate(expectation, result_format=wanted)
        except Exception as error:
            outcomes.append(Outcome(False, None, (), f"it raised {type(error).__name__}"))
        else:
            outcomes.append(_outcome(bool(result.success), result.result, result.exception_info))
    if frame.size <= _MOST_KEPT_CELLS:
        _spare.definition = definition
    return outcomes


def _batch_definition() -> BatchDefinition[Any]:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("rows").add_dataframe_asset("frame")
    return asset.add_batch_definition_whole_dataframe("whole")


def _outcome(success: bool, result: dict[str, Any], exceptions: dict[str, Any]) -> Outcome:
    # A metric's error comes back in place of the usual flag, keyed by the metric.
    if exceptions and exceptions.get("raised_exception", True):
        return Outcome(False, None, (), "it could not be computed; check its columns and types")
    if "element_count" in result and result["element_count"] == (result.get("missing_count") or 0):
        return Outcome(False, None, (), NO_VALUES)
    count = result.get("unexpected_count")
    rows = [
        row for row in result.get("partial_unexpected_index_list") or () if isinstance(row, int)
    ]
    return Outcome(success, None if count is None else int(count), tuple(rows), None)
