"""`submission check`: list every reason why a platform would refuse a file."""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splitgate.competition.form import Sample, Target, require_column, sample_from
from splitgate.competition.problems import SubmissionProblem
from splitgate.competition.references import read_reference
from splitgate.competition.submission import read_submission, require_file
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError
from splitgate.inputs.read import Source
from splitgate.results import Result


@dataclass(frozen=True)
class CheckResult(Result):
    """Whether a submission is `valid`, and its `problems` if it is not."""

    valid: bool
    rows: int
    problems: tuple[SubmissionProblem, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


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
    file: str | os.PathLike[str],
    *,
    sample: Source,
    classes: str | Sequence[object] | None = None,
    numeric: bool = False,
    probability: bool = False,
    rules: str | os.PathLike[str] | None = None,
    ordered: bool = False,
    id: str | None = None,
    release: str | os.PathLike[str] | None = None,
) -> CheckResult:
    """Check a submission's form against a sample, without the answers.

    At most one of `classes`, `numeric`, `probability` and `rules` says what predictions must be.

    Parameters
    ----------
    file
        The submission, a CSV file.
    sample
        The sample submission, which gives the columns and the ids.
    classes
        The valid classes.
    numeric
        Predictions must be finite numbers.
    probability
        Predictions must be probabilities.
    rules
        A rules file, such as a pack's rules.json.
    ordered
        Rows must be in the sample's order.
    id
        The sample's id column.
    release
        Warn if the predictions agree no better than chance with this release's chosen candidate.

    Returns
    -------
    CheckResult
        An invalid file is a result, and no exception.

    Examples
    --------
    >>> splitgate.check_submission("submission.csv", sample="sample.csv", numeric=True).valid
    True
    """
    names = class_list(classes)
    if sum(map(bool, (names, numeric, probability, rules))) > 1:
        raise InputError(
            f"{file}: give only one of --classes, --numeric, --probability and --rules"
        )
    require_file(Path(file))
    with start_engine(EngineSettings()):
        found = read_reference("sample", sample)
        if id:
            require_column(id, found.table.column_names, found.origin)
        if rules:
            from splitgate.competition.rules import load_rules  # it loads SciPy

            task = load_rules(rules)
            form = sample_from(found, id or task.id, task.label)
            targets, ordered = task.targets_without_answers(form), ordered or task.ordered
        else:
            form = sample_from(found, id, None)
            targets = _targets(form, names, numeric, probability)
        submission = read_submission(Path(file), form, targets, ordered=ordered)
        judged = {name for target in targets for name in target.columns}
        notes, warnings = list(found.notes), list[str]()
        if unjudged := [name for name in form.predictions if name not in judged]:
            advice = "" if rules else "; give --classes, --numeric, --probability or --rules"
            notes.append(f"'{unjudged[0]}' was checked only for empty cells{advice}")
        if release:
            from splitgate.competition.agreement import compare_with_release

            warnings, more = compare_with_release(submission, form, release)
            notes += more
        problems = submission.problems
        return CheckResult(not problems, len(submission.cells), problems, (*warnings,), (*notes,))


def _targets(
    form: Sample, classes: tuple[str, ...] | None, numeric: bool, probability: bool
) -> list[Target]:
    if classes:
        return [Target(form.predictions, "classes", classes)]
    if numeric or probability:
        return [Target(form.predictions, "numbers" if numeric else "probabilities")]
    return []
