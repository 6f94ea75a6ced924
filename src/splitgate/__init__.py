"""Publish versioned train, holdout and test splits only when they share nothing.

The public API is the names in `__all__`, `splitgate.flows.release.release_flow` and
`splitgate.flows.gold.gold_flow`.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from splitgate._errors import BlockedError, InputError, SplitgateError

# Imported on first use, so that an audit never pays for Prefect or scikit-learn.
_HOMES = {
    "audit": "_audit",
    "AuditResult": "_audit",
    "split": "_split",
    "SplitResult": "_split",
    "verify": "_verify",
    "VerifyResult": "_verify",
    "DuplicateAwareKFold": "splitting._cross_validation",
    "release": "flows._launch",
    "ReleaseResult": "stages._result",
    "gold_import": "gold._single",
    "GoldImportResult": "gold._single",
    "gold_render": "gold._single",
    "GoldRenderResult": "gold._single",
    "gold_score": "gold._single",
    "GoldScoreResult": "gold.scoring._score",
    "gold_run": "flows._gold_launch",
    "GoldRunResult": "gold.runs._result",
    "gold_rescore": "gold.runs._rescore",
    "GoldRescoreResult": "gold.runs._rescore",
    "gold_compare": "gold.runs._compare",
    "GoldCompareResult": "gold.runs._compare",
}

if TYPE_CHECKING:
    from splitgate._audit import AuditResult, audit
    from splitgate._split import SplitResult, split
    from splitgate._verify import VerifyResult, verify
    from splitgate.flows._gold_launch import gold_run
    from splitgate.flows._launch import release
    from splitgate.gold._single import (
        GoldImportResult,
        GoldRenderResult,
        gold_import,
        gold_render,
        gold_score,
    )
    from splitgate.gold.runs._compare import GoldCompareResult, gold_compare
    from splitgate.gold.runs._rescore import GoldRescoreResult, gold_rescore
    from splitgate.gold.runs._result import GoldRunResult
    from splitgate.gold.scoring._score import GoldScoreResult
    from splitgate.splitting._cross_validation import DuplicateAwareKFold
    from splitgate.stages._result import ReleaseResult
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'splitgate' has no attribute '{name}'")
        return getattr(_import_module(f"splitgate.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "AuditResult",
    "BlockedError",
    "DuplicateAwareKFold",
    "GoldCompareResult",
    "GoldImportResult",
    "GoldRenderResult",
    "GoldRescoreResult",
    "GoldRunResult",
    "GoldScoreResult",
    "InputError",
    "ReleaseResult",
    "SplitResult",
    "SplitgateError",
    "VerifyResult",
    "audit",
    "gold_compare",
    "gold_import",
    "gold_render",
    "gold_rescore",
    "gold_run",
    "gold_score",
    "release",
    "split",
    "verify",
]
