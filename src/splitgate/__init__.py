"""Publish versioned train, holdout and test splits only when they share nothing.

The public API is the names in `__all__`, those in `splitgate.tasks.__all__`,
`splitgate.flows.release.release_flow` and `splitgate.flows.gold.gold_flow`.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from splitgate._errors import BlockedError, InputError, SplitgateError

# Imported on first use, so that an audit never pays for Prefect or scikit-learn.
_HOMES = {
    "audit": "_audit",
    "AuditResult": "_audit",
    "init": "drafting._init",
    "InitResult": "drafting._init",
    "split": "_split",
    "SplitResult": "_split",
    "verify": "_verify",
    "VerifyResult": "_verify",
    "load": "_load",
    "log": "_log",
    "LogResult": "_log",
    "diff": "_diff",
    "DiffResult": "_diff",
    "DuplicateAwareKFold": "splitting._cross_validation",
    "release": "flows._launch",
    "ReleaseResult": "stages._result",
    "check_submission": "competition._check",
    "CheckResult": "competition._check",
    "score_submission": "competition._score",
    "ScoreResult": "competition._score",
    "pack": "competition._pack",
    "PackResult": "competition._pack",
    "rehearse": "competition._rehearse",
    "RehearseResult": "competition._rehearse",
    "Board": "competition._board",
    "BoardResult": "competition._standings",
    "ShakeupResult": "competition._standings",
    "SubmitResult": "competition._standings",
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
    from splitgate._diff import DiffResult, diff
    from splitgate._load import load
    from splitgate._log import LogResult, log
    from splitgate._split import SplitResult, split
    from splitgate._verify import VerifyResult, verify
    from splitgate.competition._board import Board
    from splitgate.competition._check import CheckResult, check_submission
    from splitgate.competition._pack import PackResult, pack
    from splitgate.competition._rehearse import RehearseResult, rehearse
    from splitgate.competition._score import ScoreResult, score_submission
    from splitgate.competition._standings import BoardResult, ShakeupResult, SubmitResult
    from splitgate.drafting._init import InitResult, init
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
    "Board",
    "BoardResult",
    "CheckResult",
    "DiffResult",
    "DuplicateAwareKFold",
    "GoldCompareResult",
    "GoldImportResult",
    "GoldRenderResult",
    "GoldRescoreResult",
    "GoldRunResult",
    "GoldScoreResult",
    "InitResult",
    "InputError",
    "LogResult",
    "PackResult",
    "RehearseResult",
    "ReleaseResult",
    "ScoreResult",
    "ShakeupResult",
    "SplitResult",
    "SplitgateError",
    "SubmitResult",
    "VerifyResult",
    "audit",
    "check_submission",
    "diff",
    "gold_compare",
    "gold_import",
    "gold_render",
    "gold_rescore",
    "gold_run",
    "gold_score",
    "init",
    "load",
    "log",
    "pack",
    "rehearse",
    "release",
    "score_submission",
    "split",
    "verify",
]
