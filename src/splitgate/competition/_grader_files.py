"""Make a grader from a file of answers, with a sample or without one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from splitgate.competition._answers import Answers, settle_answers
from splitgate.competition._form import sample_from
from splitgate.competition._grader import Grader
from splitgate.competition._parsing import is_index, read_header
from splitgate.competition._plain_csv import read_reference
from splitgate.competition._rules import Rules, Subtask
from splitgate.scoring._metrics import METRICS
from splitgate.tables._read import Source


def grader_for_sample(answers: Source, sample: Source, rules: Rules) -> Grader:
    form = sample_from(read_reference("sample", sample), rules.id, rules.label)
    known = _read_answers(answers, rules, form.columns)
    # First in the answers' own order, so that an error names the right row.
    Grader.of(known, form.columns, form.id_column, form.origin)
    return Grader.of(
        known.in_order_of(form.ids, form.origin), form.columns, form.id_column, form.origin
    )


def grader_for_file(answers: Source, file: Path, rules: Rules) -> Grader:
    """With no sample, a file may choose the order of its columns, and how to give probabilities."""
    header = [name for name in read_header(file)[0] if not is_index(name) or name == rules.id]
    known = _read_answers(answers, rules, header)
    id_column, parts = str(known.rules.id), known.rules.parts
    given = [name for name in header if name.casefold() != id_column.casefold()]
    columns = prediction_columns(parts, given)
    if len(parts) == 1 and METRICS[parts[0].metric_name].probabilities:
        classes = set(parts[0].classes)
        lone = len(given) == 1 and len(classes) == 2
        columns = given if lone or (classes < set(given) and not rules.classes) else columns
    wanted = list(dict.fromkeys([id_column, *columns]))
    return Grader.of(
        known, header if sorted(header) == sorted(wanted) else wanted, id_column, str(file)
    )


def prediction_columns(parts: Sequence[Subtask], given: Sequence[str] = ()) -> list[str]:
    """Those of a submission with no sample. Two classes may share a column that it has `given`."""
    names: list[str] = []
    for part in parts:
        lone = len(part.classes) == 2 and part.column in given and part.classes[0] not in given
        per_class = METRICS[part.metric_name].probabilities and not lone
        names += part.classes if per_class else [str(part.column)]
    return list(dict.fromkeys(names))


def _read_answers(source: Source, rules: Rules, header: Sequence[str]) -> Answers:
    found = read_reference("answers", source)
    return settle_answers(found.table, found.origin, rules, header)
