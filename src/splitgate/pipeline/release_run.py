"""What a release's tasks hand each other: the core's record, and the gates that it has passed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow as pa

from splitgate.errors import BlockedError, InputError, suggest, without_cells
from splitgate.pipeline.state import Run

# Each stage after `ingest`, in the only order allowed, with the name of its task.
STAGES = {
    "expectations": "check_expectations",
    "group": "group",
    "overlap": "check_overlap",
    "holdout": "carve_holdout",
    "scoring": "score_candidates",
    "submission": "write_submission",
    "publish": "publish",
}


class StageBlockedError(BlockedError):
    """Raised, because a flow carries on past a task that only returns a failed state."""

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(run.problems))


def block_of(run: ReleaseRun) -> BlockedError | None:
    return StageBlockedError(run._record) if run._record.problems else None


@dataclass
class Attempt:
    """Shared by all that came from one `ingest`, so that catching a block does not undo it."""

    blocked: Run | None = None
    after_publish: Run | None = None
    closed: bool = False


class ReleaseRun:
    """A release under way. Only `run_stages` makes one, and each task returns the next."""

    def __init__(self, record: Run, attempt: Attempt, to_come: tuple[str, ...]) -> None:
        self._record, self._attempt, self._to_come = record, attempt, to_come

    @property
    def counts(self) -> dict[str, dict[str, Any]]:
        """What each stage so far has counted, as under `stages` in the manifest."""
        return deepcopy(self._record.counts)

    def read(self, split: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Load a split as it is at this stage, with all its columns or the named ones."""
        record = self._require_open()
        if split not in record.splits:
            raise InputError(
                f"{record.spec.name}: has no split '{split}' at this stage, only "
                + ", ".join(record.splits)
            )
        with without_cells():
            cells = record.load(split).cells
            wanted = [columns] if isinstance(columns, str) else list(columns or cells.column_names)
            for name in wanted:
                if name not in cells.column_names:
                    advice = suggest(name, cells.column_names)
                    raise InputError(f"{split}: has no column '{name}'; {advice}")
            return cells.select(wanted).load()

    def block(self, problem: str) -> NoReturn:
        """Stop the release. `problem` is recorded and sent out, so keep cell text out of it."""
        record = self._require_unpublished()
        self._attempt.blocked = record.blocked_by([str(problem)])
        raise StageBlockedError(self._attempt.blocked)

    def __repr__(self) -> str:
        return f"<ReleaseRun of {self._record.spec.name}>"

    def _through(self, stage: str, work: Callable[[Run], Run]) -> ReleaseRun:
        if self._to_come == (stage,) and self._attempt.after_publish:  # the task is being retried
            return ReleaseRun(self._attempt.after_publish, self._attempt, ())
        record = self._require_unpublished()
        if self._attempt.blocked:
            raise StageBlockedError(self._attempt.blocked)
        if stage != self._to_come[0]:
            raise InputError(
                f"{record.spec.name}: {STAGES[stage]} was given a run whose next task is "
                f"{STAGES[self._to_come[0]]}; give each task the run that the one before it "
                f"returned, in the order {', '.join(STAGES.values())}"
            )
        record = work(record)
        if record.problems:
            self._attempt.blocked = record
        elif stage == "publish":
            self._attempt.after_publish = record
        return ReleaseRun(record, self._attempt, self._to_come[1:])

    def _require_open(self) -> Run:
        if self._attempt.closed:
            raise InputError(
                f"{self._record.spec.name}: this run is over; use it only inside the function "
                "that run_stages calls"
            )
        return self._record

    def _require_unpublished(self) -> Run:
        if self._attempt.after_publish:
            raise InputError(f"{self._record.spec.name}: publish has run, and it must come last")
        return self._require_open()
