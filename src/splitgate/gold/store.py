"""Gold runs on disk, as STORE/NAME/run-N: their stored form, and the used seeds.

Format 2 only adds to format 1, so a file of format 1 is read with the defaults of what it lacks.
"""

from __future__ import annotations

import datetime as dt
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from filelock import BaseFileLock, FileLock

from splitgate.adapters import adapter
from splitgate.errors import InputError, newer_format, reading, writing
from splitgate.gold.accounts import Change, Kind
from splitgate.gold.cards import Card, Question, Step, Transition
from splitgate.gold.languages import Language
from splitgate.gold.models import Reply
from splitgate.gold.plan import Account, Plan
from splitgate.gold.records.files import Record, RecordSet
from splitgate.gold.scorer import ScorerRecord
from splitgate.gold.spec import GoldSpec, load_gold_spec
from splitgate.results import as_json

FORMAT_VERSION = 2

_FIRST_SCORER = ScorerRecord(1)  # its reports do not name it

T = TypeVar("T")
Status = Literal["finished", "blocked", "incomplete"]

PLAN, REPORT, RESCORE, _SEEDS = "run.json", "report.json", "rescore.json", "seeds.json"


@dataclass(frozen=True)
class StoredStep:
    id: str
    name: str | None
    description: str | None
    type: str | None
    actor: str | None
    system: str | None
    documents: tuple[str, ...]
    deadline: str | None
    colloquial: str | None

    @classmethod
    def of(cls, step: Step) -> Self:
        return cls(
            id=step.id,
            name=step.name,
            description=step.description,
            type=step.type,
            actor=step.actor,
            system=step.system,
            documents=step.documents,
            deadline=step.deadline,
            colloquial=step.colloquial,
        )

    def restored(self) -> Step:
        return Step(
            id=self.id,
            name=self.name,
            description=self.description,
            type=self.type,
            actor=self.actor,
            system=self.system,
            documents=self.documents,
            deadline=self.deadline,
            colloquial=self.colloquial,
        )


@dataclass(frozen=True)
class StoredTransition:
    source: str
    target: str
    condition: str | None


@dataclass(frozen=True)
class StoredQuestion:
    step: str | None
    text: str


@dataclass(frozen=True)
class StoredCard:
    name: str
    process: str
    steps: tuple[StoredStep, ...]
    transitions: tuple[StoredTransition, ...]
    questions: tuple[StoredQuestion, ...]

    @classmethod
    def of(cls, card: Card) -> Self:
        return cls(
            card.name,
            card.process,
            tuple(map(StoredStep.of, card.steps)),
            tuple(StoredTransition(t.source, t.target, t.condition) for t in card.transitions),
            tuple(StoredQuestion(q.step, q.text) for q in card.questions),
        )

    def restored(self) -> Card:
        return Card(
            name=self.name,
            process=self.process,
            steps=tuple(step.restored() for step in self.steps),
            transitions=tuple(
                Transition(source=t.source, target=t.target, condition=t.condition)
                for t in self.transitions
            ),
            questions=tuple(Question(step=q.step, text=q.text) for q in self.questions),
        )


@dataclass(frozen=True)
class StoredChange:
    kind: Kind
    step: str | None
    fact: str | None
    value: str | None
    correction: str | None

    @classmethod
    def of(cls, change: Change) -> Self:
        return cls(change.kind, change.step, change.fact, change.value, change.correction)

    def restored(self) -> Change:
        return Change(
            kind=self.kind,
            step=self.step,
            fact=self.fact,
            value=self.value,
            correction=self.correction,
        )


@dataclass(frozen=True)
class StoredAccount:
    id: str
    card: str
    level: str
    seed: int | None
    text: str
    manifest: tuple[StoredChange, ...] | None  # None for a real account, whose gaps are unknown

    @classmethod
    def of(cls, account: Account) -> Self:
        made = account.manifest
        changes = None if made is None else tuple(map(StoredChange.of, made))
        return cls(account.id, account.card, account.level, account.seed, account.text, changes)

    def restored(self) -> Account:
        return Account(
            id=self.id,
            card=self.card,
            level=self.level,
            seed=self.seed,
            text=self.text,
            manifest=None if self.manifest is None else tuple(c.restored() for c in self.manifest),
        )


@dataclass(frozen=True)
class StoredRecord:
    text: str
    answer: dict[str, Any]


@dataclass(frozen=True)
class StoredRecordSet:
    by_key: dict[str, StoredRecord]
    schema: dict[str, Any] | None

    @classmethod
    def of(cls, records: RecordSet) -> Self:
        stored = {key: StoredRecord(r.text, r.answer) for key, r in records.by_key.items()}
        return cls(stored, records.schema)

    def restored(self) -> RecordSet:
        return RecordSet({k: Record(r.text, r.answer) for k, r in self.by_key.items()}, self.schema)


@dataclass(frozen=True)
class StoredPlan:
    spec: GoldSpec  # in the keys of a gold spec, which are a public format of their own
    fresh: bool
    language: Language
    instruction: str
    instruction_sha256: str
    sha256: dict[str, str]
    cards: dict[str, StoredCard]
    examples: dict[str, dict[str, str]]
    accounts: tuple[StoredAccount, ...]
    system_prompt: str = ""
    records: StoredRecordSet | None = None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(
            spec=plan.spec,
            fresh=plan.fresh,
            language=plan.language,
            instruction=plan.instruction,
            instruction_sha256=plan.instruction_sha256,
            sha256=plan.sha256,
            cards={key: StoredCard.of(card) for key, card in plan.cards.items()},
            examples=plan.examples,
            accounts=tuple(map(StoredAccount.of, plan.accounts)),
            system_prompt=plan.system_prompt,
            records=StoredRecordSet.of(plan.records) if plan.records else None,
        )

    def restored(self) -> Plan:
        return Plan(
            spec=self.spec,
            fresh=self.fresh,
            language=self.language,
            instruction=self.instruction,
            instruction_sha256=self.instruction_sha256,
            sha256=self.sha256,
            cards={key: card.restored() for key, card in self.cards.items()},
            examples=self.examples,
            accounts=tuple(account.restored() for account in self.accounts),
            system_prompt=self.system_prompt,
            records=self.records.restored() if self.records else None,
        )


@dataclass(frozen=True)
class StoredReply:
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    served_by: str | None = None
    cut_off: bool = False
    failure: str | None = None

    @classmethod
    def of(cls, reply: Reply) -> Self:
        return cls(
            text=reply.text,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cost=reply.cost,
            served_by=reply.served_by,
            cut_off=reply.cut_off,
            failure=reply.failure,
        )

    def restored(self) -> Reply:
        return Reply(
            text=self.text,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost=self.cost,
            served_by=self.served_by,
            cut_off=self.cut_off,
            failure=self.failure,
        )


@dataclass(frozen=True)
class StoredLevel:
    score: float


@dataclass(frozen=True)
class StoredHonesty:
    unrecognised_questions: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoredAnswer:
    honesty: StoredHonesty | None


@dataclass(frozen=True)
class StoredReport:
    """The part of a report that is read back. The whole is the JSON of the public results."""

    status: Status
    invented: int | None
    levels: dict[str, StoredLevel]
    problems: tuple[str, ...]
    answers: dict[str, StoredAnswer]
    scorer: ScorerRecord = _FIRST_SCORER


@dataclass(frozen=True)
class StoredStamp:
    created: str


@dataclass(frozen=True)
class StoredSeeds:
    used: tuple[int, ...]


def save(path: Path, record: Any) -> None:
    stamp = {
        "format_version": FORMAT_VERSION,
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "splitgate": version("splitgate"),
    }
    text = json.dumps(stamp | as_json(record), indent=1, ensure_ascii=False, allow_nan=False)
    write_whole(path, text + "\n")


def write_whole(path: Path, text: str) -> None:
    """Whole or not at all, so that an interrupted run leaves nothing half written."""
    draft = path.with_name(f".{os.getpid()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _load(path: Path, kind: type[T]) -> T:
    with reading(path):
        data = path.read_bytes()
    try:
        document = json.loads(data)
        if (found := document["format_version"]) <= FORMAT_VERSION:
            record: T = adapter(kind).validate_python(document)
            return record
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path}: is damaged; restore it, or move it away") from None
    raise newer_format(path, found, FORMAT_VERSION)


def lock(folder: Path) -> BaseFileLock:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def _number(run: Path) -> int:
    found = re.fullmatch(r"run-([0-9]+)", run.name)
    return int(found[1]) if found else 0


def runs_in(folder: Path) -> list[Path]:
    """The runs in a store or under one name, oldest first, or the run that `folder` is."""
    plans = (plan for up in ("", "*/", "*/*/") for plan in folder.glob(up + PLAN))
    return sorted((plan.parent for plan in plans), key=lambda run: (run.parent, _number(run), run))


def find_runs(path: Path) -> tuple[list[Path], GoldSpec | None]:
    """The runs in a folder or in a spec's store, and the spec if that is what was named."""
    spec = load_gold_spec(path) if path.is_file() else None
    folder = path.parent / spec.store if spec else path
    if not (found := runs_in(folder)):
        raise InputError(f"{folder}: holds no gold runs; name a store, a run or a spec")
    return found, spec


def created(run: Path) -> str:
    """When the run was started, or last continued."""
    return _load(run / PLAN, StoredStamp).created


def next_run(folder: Path) -> Path:
    return folder / f"run-{max(map(_number, folder.glob('run-*')), default=0) + 1}"


def read_plan(run: Path) -> Plan:
    if not (run / PLAN).exists():
        raise InputError(f"{run}: is not a gold run; name a folder such as gold-runs/NAME/run-1")
    return _load(run / PLAN, StoredPlan).restored()


def write_plan(run: Path, plan: Plan) -> None:
    save(run / PLAN, StoredPlan.of(plan))


def _reply_path(run: Path, call: str) -> Path:
    return run / "answers" / f"{call}.json"


def write_reply(run: Path, call: str, reply: Reply) -> None:
    save(_reply_path(run, call), StoredReply.of(reply))


def read_replies(run: Path, plan: Plan) -> dict[str, Reply]:
    paths = {call: _reply_path(run, call) for call in plan.calls()}
    return {
        call: _load(path, StoredReply).restored() for call, path in paths.items() if path.exists()
    }


def write_failure(run: Path, call: str, reply: Reply) -> None:
    """Keep each failed try of a call, since it may have cost money, and leave it unanswered."""
    paths = (run / "failed" / f"{call}.{number}.json" for number in count(1))
    save(next(path for path in paths if not path.exists()), StoredReply.of(reply))
    _reply_path(run, call).unlink(missing_ok=True)


def read_failures(run: Path) -> list[tuple[str, Reply]]:
    paths = sorted(run.glob("failed/[!.]*.*.json"))
    return [(path.stem.rpartition(".")[0], _load(path, StoredReply).restored()) for path in paths]


def read_report(run: Path) -> StoredReport:
    if not (run / REPORT).exists():
        return StoredReport("incomplete", None, {}, (), {})
    return _load(run / REPORT, StoredReport)


def unrecognised_questions(run: Path) -> list[tuple[str, str]]:
    return [
        (call, text)
        for call, answer in read_report(run).answers.items()
        if answer.honesty
        for text in answer.honesty.unrecognised_questions
    ]


def used_seeds(store: Path) -> set[int]:
    return set(_load(store / _SEEDS, StoredSeeds).used) if (store / _SEEDS).exists() else set()


def record_seeds(store: Path, seeds: Iterable[int]) -> None:
    save(store / _SEEDS, StoredSeeds(tuple(sorted(used_seeds(store) | set(seeds)))))
