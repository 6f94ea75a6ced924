"""`submission check`: list every reason why a platform would refuse a file."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from splitgate.competition.cells import BRACKETED, DECIMAL, items_in, matching
from splitgate.competition.form import Kind, Sample, Target, require_column, sample_from
from splitgate.competition.problems import Change, SubmissionProblem
from splitgate.competition.references import read_reference
from splitgate.competition.submission import (
    SubmittedFile,
    chosen_form,
    parse_submission,
    read_submission,
    sample_notes,
    submitted,
    with_layout,
)
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, reading
from splitgate.inputs.memory import is_location
from splitgate.inputs.read import Source
from splitgate.results import Bar, Plot, Result


@dataclass(frozen=True)
class CheckResult(Result):
    """Whether a submission is `valid`, and its `problems` if it is not."""

    valid: bool
    rows: int
    problems: tuple[SubmissionProblem, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    fixed: Path | None = None  # the mended file, which the fields above are then about
    changes: tuple[Change, ...] = ()

    def _plot(self) -> Plot:
        return {"Problems": [Bar(own.code, own.count) for own in self.problems]}


def class_list(classes: str | Sequence[object] | None) -> tuple[str, ...] | None:
    """One text is a row of CSV, so a class with a comma can be quoted."""
    if classes is None:
        return None
    if isinstance(classes, str):
        # In an ASCII locale, arguments come undecoded.
        text = classes.encode(errors="surrogateescape").decode(errors="replace")
        classes = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    names = tuple(dict.fromkeys(map(str, classes)))
    if not names or not all(map(str.strip, names)):
        raise InputError("classes: name each class, with commas between them")
    return names


def check_submission(
    file: Source,
    *,
    sample: Source,
    classes: str | Sequence[object] | None = None,
    numeric: bool = False,
    probability: bool = False,
    lists: bool = False,
    rules: str | os.PathLike[str] | None = None,
    ordered: bool = False,
    id: str | None = None,
    release: str | os.PathLike[str] | None = None,
    fix: str | os.PathLike[str] | None = None,
) -> CheckResult:
    """Check a submission's form against a sample, without the answers.

    At most one of `classes`, `numeric`, `probability` and `rules` says what predictions must be.

    Parameters
    ----------
    file
        The submission, a CSV file that may be zipped or gzipped, or a table in memory.
    sample
        The sample submission, which gives the columns and the ids.
    classes
        The valid classes.
    numeric
        Predictions must be finite numbers.
    probability
        Predictions must be probabilities. They must add up to 1 in each row if the sample's do.
    lists
        Predictions must be lists with spaces between the items, even if the sample shows none.
    rules
        A rules file, such as a pack's rules.json.
    ordered
        Rows must be in the sample's order.
    id
        The sample's id column.
    release
        Warn if the predictions agree no better than chance with this release's chosen candidate.
    fix
        Where to write a copy with the sure repairs made. It is written only if it is valid.

    Returns
    -------
    CheckResult
        An invalid file is a result, and no exception.

    Examples
    --------
    >>> splitgate.check_submission("submission.csv", sample="sample.csv", numeric=True).valid
    True
    """
    names, shown = class_list(classes), file if is_location(file) else "submission"
    if sum(map(bool, (names, numeric, probability, rules))) > 1:
        raise InputError(
            f"{shown}: give only one of --classes, --numeric, --probability and --rules"
        )
    if lists and probability:
        raise InputError(f"{shown}: give only one of --lists and --probability")
    if fix is not None:
        _require_output(Path(fix), [file, sample, rules])
    with submitted(file) as path, start_engine(EngineSettings()):
        found = read_reference("sample", sample)
        if id:
            require_column(id, found.table.column_names, found.origin)
        if rules:
            from splitgate.competition.rules import load_rules, with_flags  # it loads SciPy

            task = with_flags(load_rules(rules), lists=lists or None)
            form = sample_from(found, id or task.id, task.label)
            targets, ordered = task.targets_without_answers(form), ordered or task.ordered
        else:
            form = sample_from(found, id, None)
            targets = _targets(form, names, numeric, probability, lists)
        form = with_layout(form, sample)
        submission = read_submission(path, form, targets, ordered=ordered)
        changes, fixed = list[Change](), None
        judged = {name for target in targets if not target.holds_text for name in target.columns}
        notes, warnings = [*found.notes, *sample_notes(form, targets)], list[str]()
        if fix is not None:
            submission, changes = _fix(path, form, targets, submission, Path(fix))
            fixed = None if submission.problems else Path(fix).absolute()
        if probability and not targets[0].summed:
            notes.append("the sample's rows do not add up to 1, so no row needs to")
        if unjudged := [name for name in form.predictions if name not in judged]:
            advice = "" if rules else "; give --classes, --numeric, --probability or --rules"
            free = any(target.may_be_empty for target in targets if unjudged[0] in target.columns)
            how = "may be empty, as in the sample" if free else "was checked only for empty cells"
            notes.append(f"'{unjudged[0]}' {how}{advice}")
        if release:
            from splitgate.competition.agreement import compare_with_release

            warnings, more = compare_with_release(submission, form, release)
            notes += more
        problems = submission.problems
        said = (*warnings,), (*notes,), fixed, (*changes,)
        return CheckResult(not problems, len(submission.cells), problems, *said)


def _targets(
    form: Sample, classes: tuple[str, ...] | None, numeric: bool, probability: bool, lists: bool
) -> list[Target]:
    if probability:
        return [Target(form.predictions, "probabilities", summed=form.adds_up(form.predictions))]
    return [_target(form, name, classes or (), numeric, lists) for name in form.predictions]


def _target(
    form: Sample, name: str, classes: tuple[str, ...], numeric: bool, lists: bool
) -> Target:
    """The flags say what an item is. The sample says whether a cell has several, or none."""
    cells = form.cells[name].load().unique() if form.cells else pa.array([], pa.large_string())
    blank, shown = bool(cells.null_count), cells.drop_null()
    may_be_empty = blank or lists
    if not lists and matching(r"\S\s+\S", shown).any():
        items = items_in(shown)
        if classes:
            lists = items <= set(classes) and not set(shown.to_pylist()) <= set(classes)
        else:  # words with spaces between them may be a sentence, but numbers and codes are not
            digits = DECIMAL if numeric else r"[\w.+-]*\d[\w.+-]*"
            lists = all(re.fullmatch(digits, item) for item in items)
    if lists:
        kind: Kind = "lists of numbers" if numeric else "lists"
        return Target((name,), kind, classes, may_be_empty=may_be_empty)
    if classes or numeric:
        return Target((name,), "classes" if classes else "numbers", classes)
    spaced = matching(r"\S\s+\S", shown).any() and not matching(BRACKETED, shown).any()
    return Target((name,), "words" if spaced else "text", may_be_empty=blank)


def _require_output(out: Path, inputs: Sequence[object]) -> None:
    given = [Path(one) for one in inputs if isinstance(one, str | os.PathLike)]
    if out.exists() and any(one.exists() and out.samefile(one) for one in given):
        raise InputError(f"{out}: is an input, which is never changed; give --fix another name")
    if out.is_dir() or not out.parent.is_dir() or out.suffix.lower() in (".gz", ".zip"):
        raise InputError(f"{out}: give --fix the name of a CSV file, in a folder that exists")


def _fix(
    path: Path, form: Sample, targets: Sequence[Target], submission: SubmittedFile, out: Path
) -> tuple[SubmittedFile, list[Change]]:
    """The mended file as the validator reads it back, and what was changed."""
    from splitgate.competition.mending import mend  # it loads SciPy

    with reading(out), TemporaryDirectory(dir=out.parent, prefix=".fix-") as folder:
        draft, (chosen, own) = Path(folder, "draft.csv"), chosen_form(path, form, targets)
        if (changes := mend(parse_submission(path, chosen), chosen, own, draft)) is None:
            return submission, []
        if not (mended := read_submission(draft, form, targets)).problems:
            draft.replace(out)
        return mended, changes
