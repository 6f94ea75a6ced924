"""Make a grader from a file of answers, with a sample or without one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.competition._answers import (
    SIDES,
    USAGE,
    USAGE_GROUP,
    Answers,
    settled,
    texts_for,
    usage_column,
    with_plain_numbers,
)
from splitgate.competition._form import require_column, sample_from
from splitgate.competition._grader import Grader
from splitgate.competition._parsing import is_index, read_header
from splitgate.competition._references import id_column_among, read_reference, require_header
from splitgate.competition._rules import Rules, Subtask
from splitgate.engine._frame import Frame
from splitgate.scoring._metrics import METRICS
from splitgate.tables._input import Input
from splitgate.tables._read import Source
from splitgate.tables._spelling import gist


def grader_for_sample(answers: Source, sample: Source, rules: Rules) -> Grader:
    form = sample_from(found := read_reference("sample", sample), rules.id, rules.label)
    table = read_reference("answers", answers, [*rules.named_columns, *form.columns])
    known = _answers_in(replace(table, notes=(*found.notes, *table.notes)), rules, form.columns)
    # First in the answers' own order, so that an error names the right row.
    Grader.of(known, form.columns, form.id_column, form.origin)
    return Grader.of(
        known.in_order_of(form.ids, form.origin), form.columns, form.id_column, form.origin
    )


def grader_for_file(answers: Source, file: Path, rules: Rules) -> Grader:
    """With no sample, a file may choose the order of its columns, and how to give probabilities."""
    header = [name for name in read_header(file)[0] if not is_index(name) or name == rules.id]
    # The answers are the rule here, so they do not take the file's spelling of a column.
    known = _answers_in(read_reference("answers", answers, rules.named_columns), rules, header)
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


def undeclared_classes(given: Rules, grader: Grader) -> list[str]:
    pairs = zip(given.parts, grader.parts, strict=True)
    if any(part.target.kind == "classes" and not asked.classes for asked, part in pairs):
        return ["the valid classes are those in the answers; declare any others with --classes"]
    return []


def prediction_columns(parts: Sequence[Subtask], given: Sequence[str] = ()) -> list[str]:
    """Those of a submission with no sample. Two classes may share a column that it has `given`."""
    names: list[str] = []
    for part in parts:
        lone = len(part.classes) == 2 and part.column in given and part.classes[0] not in given
        per_class = METRICS[part.metric_name].probabilities and not lone
        names += part.classes if per_class else [str(part.column)]
    return list(dict.fromkeys(names))


def _answers_in(found: Input, rules: Rules, header: Sequence[str]) -> Answers:
    """`header` is that of the sample or the submission, which hints at the id and the label."""
    require_header(found, rules.id)
    names, origin = found.table.column_names, found.origin
    spelling = {gist(name): name for name in names}
    header = [name if name in names else spelling.get(gist(name), name) for name in header]
    if not rules.id:
        shared = [name for name in dict.fromkeys(header) if name in names]
        # A lone shared column that does not come first is the label, beside a renamed id.
        has_id = len(shared) > 1 or (shared and shared[0] == header[0])
        choices = found.table.select(shared if has_id else names)
        rules = replace(rules, id=id_column_among(choices, None, rules.label))
    if not all(part.column for part in rules.parts):
        rules = replace(rules, label=_label_among(found.table, rules, header, origin))
    for name in (str(rules.id), *rules.answer_columns, *rules.row_columns):
        require_column(name, names, origin)
    if rules.id in rules.answer_columns:
        raise InputError(f"{origin}: '{rules.id}' cannot be both the id and the answer")
    found = with_plain_numbers(found, rules)
    table = pa.table(texts_for(rules, found.table, origin))
    return settled(Answers(table, rules, origin, found.notes))


def _label_among(table: Frame, rules: Rules, header: Sequence[str], origin: str) -> str:
    def is_usage(name: str) -> bool:
        firsts = table[name].head(1).to_pylist() if name.casefold() == USAGE else ()
        return any(gist(str(cell)) in SIDES for cell in firsts)

    others = [name for name in table.columns if name not in (rules.id, USAGE_GROUP)]
    others = [name for name in others if not is_usage(name)] or others
    others = [name for name in others if name in header] or others
    if len(others) > 1:
        others = [name for name in others if name != usage_column(others, rules)]
    if len(others) != 1:
        raise InputError(
            f"{origin}: {len(others)} columns could hold the answers; give it an id column and an "
            "answer column, and name them with --id and --label"
        )
    return others[0]
