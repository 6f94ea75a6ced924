"""One Prefect task for each stage of a release, and `run_stages` to use them in your own flow."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from splitgate import telemetry

telemetry.switch_off()

if TYPE_CHECKING:
    from splitgate.pipeline.runner import ReleaseRun
    from splitgate.tasks.release import (
        carve_holdout,
        check_expectations,
        check_overlap,
        group,
        publish,
        run_stages,
        score_candidates,
        write_submission,
    )
else:
    # Imported on first use, so that a gold run never pays for Great Expectations.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'splitgate.tasks' has no attribute '{name}'")
        return getattr(_import_module("splitgate.tasks.release"), name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "ReleaseRun",
    "carve_holdout",
    "check_expectations",
    "check_overlap",
    "group",
    "publish",
    "run_stages",
    "score_candidates",
    "write_submission",
]
