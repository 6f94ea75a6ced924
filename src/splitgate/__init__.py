"""Publish versioned train, holdout and test splits only when they share nothing.

The public API is the names in `__all__`, those in `splitgate.tasks.__all__`,
`splitgate.flows.release.release_flow` and `splitgate.flows.gold.gold_flow`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from splitgate.errors import BlockedError, InputError, SplitgateError, TransientError

# Imported on first use, so that an audit never pays for Prefect or scikit-learn.
_HOMES = {
    "audit": "api.audit",
    "AuditResult": "api.audit",
    "scan": "api.scan",
    "ScanResult": "api.scan",
    "init": "api.init",
    "InitResult": "api.init",
    "split": "api.split",
    "SplitResult": "api.split",
    "waive": "api.waive",
    "WaiveResult": "api.waive",
    "verify": "api.releases",
    "VerifyResult": "api.releases",
    "load": "api.releases",
    "log": "api.releases",
    "LogResult": "api.releases",
    "diff": "api.releases",
    "DiffResult": "api.releases",
    "erase": "api.erase",
    "EraseResult": "api.erase",
    "DuplicateAwareKFold": "splitting.cross_validation",
    "release": "flows.launch",
    "ReleaseResult": "pipeline.result",
    "Spec": "pipeline.spec_object",
    "StagedRelease": "flows.staged",
    "DryRunResult": "api.dry_run",
    "check_submission": "competition.check",
    "CheckResult": "competition.check",
    "score_submission": "competition.score",
    "ScoreResult": "competition.score",
    "pack": "competition.pack",
    "PackResult": "competition.pack",
    "rehearse": "competition.rehearse",
    "RehearseResult": "competition.rehearse",
    "Board": "competition.board",
    "BoardResult": "competition.standings",
    "InviteResult": "competition.teams",
    "ShakeupResult": "competition.shakeup",
    "SubmitResult": "competition.judging",
    "gold_import": "gold.single",
    "GoldImportResult": "gold.single",
    "gold_render": "gold.single",
    "GoldRenderResult": "gold.single",
    "gold_score": "gold.single",
    "GoldScoreResult": "gold.score",
    "gold_run": "flows.gold",
    "GoldRunResult": "gold.result",
    "gold_rescore": "gold.rescore",
    "GoldRescoreResult": "gold.rescore",
    "gold_compare": "gold.compare",
    "GoldCompareResult": "gold.compare",
    "gold_log": "gold.log",
    "GoldLogResult": "gold.log",
}

if TYPE_CHECKING:
    from splitgate.api.audit import AuditResult, audit
    from splitgate.api.dry_run import DryRunResult
    from splitgate.api.erase import EraseResult, erase
    from splitgate.api.init import InitResult, init
    from splitgate.api.releases import DiffResult, LogResult, VerifyResult, diff, load, log, verify
    from splitgate.api.scan import ScanResult, scan
    from splitgate.api.split import SplitResult, split
    from splitgate.api.waive import WaiveResult, waive
    from splitgate.competition.board import Board
    from splitgate.competition.check import CheckResult, check_submission
    from splitgate.competition.judging import SubmitResult
    from splitgate.competition.pack import PackResult, pack
    from splitgate.competition.rehearse import RehearseResult, rehearse
    from splitgate.competition.score import ScoreResult, score_submission
    from splitgate.competition.shakeup import ShakeupResult
    from splitgate.competition.standings import BoardResult
    from splitgate.competition.teams import InviteResult
    from splitgate.flows.gold import gold_run
    from splitgate.flows.launch import release
    from splitgate.flows.staged import StagedRelease
    from splitgate.gold.compare import GoldCompareResult, gold_compare
    from splitgate.gold.log import GoldLogResult, gold_log
    from splitgate.gold.rescore import GoldRescoreResult, gold_rescore
    from splitgate.gold.result import GoldRunResult
    from splitgate.gold.score import GoldScoreResult
    from splitgate.gold.single import (
        GoldImportResult,
        GoldRenderResult,
        gold_import,
        gold_render,
        gold_score,
    )
    from splitgate.pipeline.result import ReleaseResult
    from splitgate.pipeline.spec_object import Spec
    from splitgate.splitting.cross_validation import DuplicateAwareKFold

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("splitgate")
        if name not in _HOMES:
            raise AttributeError(f"module 'splitgate' has no attribute '{name}'")
        return getattr(import_module(f"splitgate.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "AuditResult",
    "BlockedError",
    "Board",
    "BoardResult",
    "CheckResult",
    "DiffResult",
    "DryRunResult",
    "DuplicateAwareKFold",
    "EraseResult",
    "GoldCompareResult",
    "GoldImportResult",
    "GoldLogResult",
    "GoldRenderResult",
    "GoldRescoreResult",
    "GoldRunResult",
    "GoldScoreResult",
    "InitResult",
    "InputError",
    "InviteResult",
    "LogResult",
    "PackResult",
    "RehearseResult",
    "ReleaseResult",
    "ScanResult",
    "ScoreResult",
    "ShakeupResult",
    "Spec",
    "SplitResult",
    "SplitgateError",
    "StagedRelease",
    "SubmitResult",
    "TransientError",
    "VerifyResult",
    "WaiveResult",
    "audit",
    "check_submission",
    "diff",
    "erase",
    "gold_compare",
    "gold_import",
    "gold_log",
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
    "scan",
    "score_submission",
    "split",
    "verify",
    "waive",
]
