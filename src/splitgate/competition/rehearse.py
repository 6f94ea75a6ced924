"""`rehearse`: run a participant's command on a copy of the task made from train alone."""

from __future__ import annotations

import filecmp
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from splitgate.competition.answers import Answers
from splitgate.competition.form import sample_from
from splitgate.competition.grader import Grader
from splitgate.competition.problems import SubmissionProblem
from splitgate.competition.references import read_reference
from splitgate.competition.rules import Rules, load_rules, with_flags
from splitgate.competition.score import ScoreResult, graded
from splitgate.competition.task_files import (
    RULES,
    SAMPLE,
    known_answers,
    read_table,
    require_checksums,
    write_task,
)
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, SplitgateError, reading
from splitgate.releases.parts import SUBMISSION
from splitgate.releases.staging import new_folder
from splitgate.results import Result

if TYPE_CHECKING:
    from splitgate.competition.sandbox import Report

Status = Literal["scored", "timeout", "download_attempt", "failed", "no_file", "invalid"]

_SANDBOX = Path(__file__).with_name("sandbox.py")


@dataclass(frozen=True)
class RehearseResult(Result):
    """How a rehearsal ended. `network_enforced` says whether the network was switched off."""

    status: Status
    exit_code: int | None  # None if it was stopped
    seconds: float
    time_limit: float
    network_enforced: bool
    network_attempts: int | None  # None if the network stayed on
    train_rows: int
    test_rows: int
    metric: str
    score: float | None
    points: float | None
    problems: tuple[SubmissionProblem, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def rehearse(
    pack: str | os.PathLike[str],
    command: Sequence[str | os.PathLike[str]],
    *,
    time_limit: float | None = None,
    keep: str | os.PathLike[str] | None = None,
    include: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
) -> RehearseResult:
    """Run a solution in a folder like a pack's public/, and score the submission.csv it writes.

    Parameters
    ----------
    pack
        The folder that `pack` wrote.
    command
        The program and its arguments, as separate words. Its output goes to stderr.
    time_limit
        The seconds that it may take, in place of the pack's limit.
    keep
        A new folder to run it in, which is left for you to see.
    include
        Files and folders of the solution to copy into that folder, such as its weights.

    Returns
    -------
    RehearseResult
        A command that fails or runs out of time is a result, and no exception.

    Examples
    --------
    >>> splitgate.rehearse("task", ["python", "solve.py"]).status
    'scored'
    """
    if isinstance(command, str) or not command:
        raise InputError("command: give it as separate words, after `--` on the command line")
    with start_engine(EngineSettings()), ExitStack() as stack:
        public = _public_folder(Path(pack))
        rules = with_flags(load_rules(public / RULES), time_limit=time_limit)
        work = Path(stack.enter_context(TemporaryDirectory(prefix="rehearsal-")))
        folder = Path(keep or work / "task").resolve()
        with new_folder(folder) as staged:
            grader, train_rows, notes = _write_copy(public, rules, staged)
            paths = [include] if isinstance(include, str | os.PathLike) else include or ()
            notes += _bring_along(list(map(Path, paths)), public, staged)
        words = [_located(os.fspath(word), public, folder) for word in command]
        ran = _run(words, folder, rules.time_limit, work / "report.json")
        scored = ScoreResult(False, 0, grader.metric)
        if written := ran["exit_code"] == 0 and (folder / SUBMISSION).is_file():
            scored = graded(grader, grader.read(folder / SUBMISSION))
    attempts, warnings = ran["network_attempts"], list(scored.warnings)
    status: Status = "scored" if scored.valid else "invalid"
    if ran["exit_code"] is None:
        status = "timeout"
    elif not written:
        status = "download_attempt" if attempts else "failed" if ran["exit_code"] else "no_file"
    if attempts is None:
        warnings.append("the network was not switched off: this system allows no network namespace")
    elif attempts and status != "download_attempt":
        warnings.append(f"the command also tried to reach the network {attempts} time(s), in vain")
    return RehearseResult(
        status,
        ran["exit_code"],
        round(ran["seconds"], 3),
        rules.time_limit,
        attempts is not None,
        attempts,
        train_rows,
        len(grader.sample.ids),
        scored.metric,
        scored.score,
        scored.points,
        scored.problems,
        tuple(warnings),
        (*notes, *scored.notes),
    )


def _public_folder(pack: Path) -> Path:
    """A participant has only public/, so that will do."""
    with reading(pack):
        public = next((path for path in (pack / "public", pack) if (path / RULES).is_file()), None)
    if not public:
        raise InputError(f"{pack}: is not a pack; give a folder that `splitgate pack` wrote")
    require_checksums(public)
    return public


def _write_copy(public: Path, rules: Rules, folder: Path) -> tuple[Grader, int, list[str]]:
    """The holdout stands in for test. Its answers stay in memory."""
    known, real = read_table(public, "train"), read_table(public, "test")
    if not rules.holdout_rows or not 0 < rules.holdout_rows < len(known):
        raise InputError(f"{public}: its train has no holdout to rehearse on")
    train, test = Frame.of(known[: -rules.holdout_rows]), Frame.of(known[-rules.holdout_rows :])
    answers = known_answers(test, replace(rules, holdout_rows=None))
    absent = [part.name for part in rules.subtasks if not answers.rows_of(part).any()]
    notes = [f"subtask '{name}' has no rows in the holdout, so it is left out" for name in absent]
    if rules.subtasks and len(absent) == len(rules.subtasks):
        raise InputError(f"{public}: no subtask has rows in the holdout, so none can be rehearsed")
    kept = tuple(part for part in rules.subtasks if part.name not in absent)
    needed = dict.fromkeys([str(rules.id), *rules.answer_columns, *rules.row_columns])
    answers = Answers(
        answers.table.select([*needed]), replace(answers.rules, subtasks=kept), "holdout"
    )
    form = sample_from(read_reference("sample", public / SAMPLE), rules.id, rules.label)
    grader = Grader.of(answers, form.columns, form.id_column, form.origin)
    grader.require_scorable()
    shown = [name for name in real.column_names if name in test.columns]
    notes += [f"train lacks test's column '{n}'" for n in real.column_names if n not in shown]
    write_task(folder, train, test.select(shown), grader)
    notes.append(
        f"the rehearsal has {len(train)} train and {len(test)} test rows, where the task has "
        f"{len(known)} and {len(real)}"
    )
    return grader, len(train), notes


def _bring_along(paths: Sequence[Path], public: Path, folder: Path) -> list[str]:
    """Copy the solution's files, but nothing that has the answers or would pass for its output."""
    own = {*(path.name for path in folder.iterdir()), SUBMISSION}
    real = public.resolve()
    tables = [path for path in real.iterdir() if path.stem == "train"]
    barred, left = {real.parent / "private", folder.resolve()}, []

    def is_barred(path: Path) -> bool:
        return path.resolve() in barred or (
            path.is_file() and any(filecmp.cmp(path, table, shallow=False) for table in tables)
        )

    def copy(source: Path, place: Path) -> None:
        if is_barred(source) or str(place) in own:
            left.extend([] if source.resolve() == folder.resolve() else [str(source)])
        elif source.is_dir():
            (folder / place).mkdir(parents=True, exist_ok=True)
            for inner in sorted(source.iterdir()):
                # A link to a folder, as in a virtual environment, may lead in a circle.
                if not (inner.is_symlink() and source.resolve().is_relative_to(inner.resolve())):
                    copy(inner, place / inner.name)
        elif source.is_file():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, folder / place)

    for path in paths:
        with reading(path):
            path.stat()
            whole = Path(os.path.normpath(path.absolute()))
            inside = whole.is_relative_to(Path.cwd())
            copy(path, whole.relative_to(Path.cwd()) if inside else Path(whole.name))
    why = "the rehearsal has its own, or they hold its answers"
    return [f"not copied, since {why}: {', '.join(left)}"] if left else []


def _located(word: str, public: Path, folder: Path) -> str:
    """The command runs in the copy, yet should find its script here, and not the pack's files."""
    flag, joined, value = word.partition("=") if word.startswith("--") else ("", "", word)
    if not os.path.exists(value) or value in (".", SUBMISSION, *os.listdir(folder)):  # noqa: PTH110, PTH208 (Path raises on a long word)
        return word
    path = Path(value)
    if path.resolve() == public.resolve():
        return f"{flag}{joined}{folder}"
    if path.resolve().parent == public.resolve() and (folder / path.name).exists():
        return f"{flag}{joined}{folder / path.name}"
    if not path.is_absolute() and ".." not in path.parts and (folder / path).exists():
        return word  # it was brought along
    stays = path.is_dir() and os.sep not in value  # a bare word may be a module or a subcommand
    return word if stays or path.name == SUBMISSION else f"{flag}{joined}{path.absolute()}"


def _run(command: list[str], folder: Path, seconds: float, report: Path) -> Report:
    modules = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path.cwd())]))
    variables = os.environ | {"PYTHONPATH": modules, "PWD": str(folder)}
    arguments = [sys.executable, "-I", str(_SANDBOX), str(report), str(seconds), *command]
    sys.stderr.flush()
    with subprocess.Popen(arguments, cwd=folder, env=variables, stdout=2) as sandbox:
        try:
            sandbox.wait()
        finally:
            sandbox.terminate()  # on which it stops the command too
            sandbox.wait()
    if not report.is_file():
        raise SplitgateError(f"{command[0]}: the rehearsal was cut short, so there is no verdict")
    ran: Report = json.loads(report.read_text())
    if "error" in ran:
        raise InputError(f"{command[0]}: cannot be run: {ran['error']}")
    return ran
