"""How a run ended, in counts: the payload of its event, and what a notification says."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from splitgate.results import as_json, figure
from splitgate.tasks.markup import chat_text

if TYPE_CHECKING:
    from splitgate.gold.result import GoldRunResult
    from splitgate.pipeline.result import ReleaseResult

Kind = Literal["release", "gold"]

FORMAT_VERSION = 1
_MOST_PROBLEMS, _MOST_CHARACTERS = 5, 300  # a message to Discord holds 2,000


def _now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Notice:
    flow: Kind
    name: str
    status: str
    version: int | None = None
    counts: dict[str, int | float] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    path: str | None = None
    flow_run_id: str | None = None
    url: str | None = None
    time: str = field(default_factory=_now)

    @classmethod
    def of_release(cls, result: ReleaseResult) -> Notice:
        rows = {name: split.rows for name, split in result.splits.items()}
        rows = rows or result.stages["ingest"]["rows"]
        counts = {f"{name}_rows": count for name, count in rows.items()}
        counts |= {} if result.overlap is None else {"overlap": result.overlap}
        name, path = result.name, str(result.path)
        return cls("release", name, result.status, result.version, counts, result.problems, path)

    @classmethod
    def of_gold(cls, result: GoldRunResult) -> Notice:
        known = {"score": result.score, "invented": result.invented}
        counts = {name: value for name, value in known.items() if value is not None}
        path = str(result.path)
        return cls("gold", result.name, result.status, None, counts, result.problems, path)

    @property
    def event(self) -> str:
        return f"splitgate.{self.flow}.{self.status}"

    @property
    def subject(self) -> str:
        name = re.sub(r"[^\w.-]", "-", self.name)
        version = f" v{self.version}" if self.version else ""
        return f"splitgate {self.flow} {name}{version}: {self.status}"

    @property
    def figures(self) -> str:
        return ", ".join(
            f"{name.replace('_', ' ')} {figure(value) if isinstance(value, float) else value}"
            for name, value in self.counts.items()
        )

    @property
    def body(self) -> str:
        lines = [self.figures, *(f"- {chat_text(problem)}" for problem in self._first_problems())]
        if (more := len(self.problems) - _MOST_PROBLEMS) > 0:
            lines.append(f"- and {more} more")
        if self.path:
            lines.append(f"{'Evidence' if self.problems else 'Folder'}: {chat_text(self.path)}")
        return "\n".join(filter(None, [*lines, self.url]))

    def payload(self) -> dict[str, Any]:
        problems = {"problems": self._first_problems(), "problem_count": len(self.problems)}
        return {"format_version": FORMAT_VERSION, "event": self.event} | as_json(self) | problems

    def _first_problems(self) -> list[str]:
        return [
            text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 3] + "..."
            for text in self.problems[:_MOST_PROBLEMS]
        ]
