"""Work out which columns of a table of answers are the id and the label, and of what kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from splitgate.competition.answers import (
    USAGE,
    USAGE_GROUP,
    USAGES,
    Answers,
    one_hot_classes,
    texts_for,
    usage_column,
    with_classes,
    with_plain_numbers,
)
from splitgate.competition.cells import marks_in, matching
from splitgate.competition.form import require_column
from splitgate.competition.references import id_column_among, require_header
from splitgate.competition.rules import Rules
from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text
from splitgate.inputs.derived import is_flat_list
from splitgate.inputs.input import Input
from splitgate.inputs.spelling import gist
from splitgate.scoring.metrics import METRICS


def answers_in(
    found: Input, rules: Rules, header: Sequence[str], *, sampled: bool = True
) -> Answers:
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
    if not all(part.column or part.columns for part in rules.parts):
        found, rules = _with_label(found, rules, header, sampled)
    found = with_one_hot_label(found, rules)
    names = found.table.column_names
    for name in (str(rules.id), *rules.answer_columns, *rules.row_columns):
        require_column(name, names, origin)
    if rules.id in rules.answer_columns:
        raise InputError(f"{origin}: '{rules.id}' cannot be both the id and the answer")
    found, rules = with_plain_numbers(found, rules), with_evident_lists(rules, found.table)
    table = pa.table(texts_for(rules, found.table, origin))
    return with_classes(Answers(table, rules, origin, found.notes))


def with_evident_lists(rules: Rules, table: Frame) -> Rules:
    """A label of real lists, or of spaced numbers, cannot be meant as classes. Spaced words can."""
    if rules.lists is not None or rules.label not in table.columns or rules.classes:
        return rules
    column = table[str(rules.label)]
    if pa.types.is_nested(column.type):
        return replace(rules, lists=is_flat_list(column.type) or None)
    cells = as_text(column.load()).drop_null()
    spaced = matching(r"\d\s+\d", cells).any() and matching(r"^[\d\s]+$", cells).all()
    return (
        replace(rules, lists=True) if spaced and any(p.classifies for p in rules.parts) else rules
    )


def _answer_choices(table: Frame, rules: Rules) -> list[str]:
    def is_usage(name: str) -> bool:
        firsts = table[name].head(1).to_pylist() if name.casefold() == USAGE else ()
        return any(gist(str(cell)) in USAGES for cell in firsts)

    others = [name for name in table.columns if name not in (rules.id, USAGE_GROUP)]
    return [name for name in others if not is_usage(name)] or others


def _marked_columns(table: Frame, rules: Rules) -> list[str]:
    """Those that hold mostly 0 and 1. A slip among them is named when they are read."""

    def is_marked(name: str) -> bool:
        marks = marks_in(as_text(table[name].load()).unique().drop_null())
        return bool(len(marks)) and 2 * np.isnan(marks).sum() <= len(marks)

    flat = (n for n in _answer_choices(table, rules) if not pa.types.is_nested(table[n].type))
    return [name for name in flat if name not in rules.row_columns and is_marked(name)]


def with_one_hot_label(found: Input, rules: Rules, names: Sequence[str] = ()) -> Input:
    """Add the label, if the answers have a column of 0 and 1 for each class in its place."""
    table, label = found.table, rules.label
    if label in table.columns or not any(p.classifies and p.column == label for p in rules.parts):
        return found
    names = names or [name for name in rules.classes if name in table.columns]
    names = names or _marked_columns(table, rules)
    if not label or (classes := one_hot_classes(table, names, rules)) is None:
        return found
    note = f"{found.origin}: read its {len(names)} columns of 0 and 1 as one class a row"
    table = table.with_column(label, table.any.beside(lambda at: classes[at]))
    return replace(found, table=table, notes=(*found.notes, note))


def _with_label(
    found: Input, rules: Rules, header: Sequence[str], sampled: bool
) -> tuple[Input, Rules]:
    """Find the label: one column, one for each class or tag, or several targets."""
    table, choices = found.table, _answer_choices(found.table, rules)
    shared = [name for name in choices if name in header]
    others = shared or choices
    if len(others) > 1:
        others = [name for name in others if name != usage_column(others, rules)]
    if len(others) == 1:
        return found, replace(rules, label=others[0])
    part = next(part for part in rules.parts if not part.column and not part.columns)
    metric, marked = METRICS[part.metric_name], _marked_columns(table, rules)
    several = [name for name in others if name in shared]
    if part.classifies and set(others) <= set(marked):
        # With no sample, a file must not escape a class by leaving out its column.
        names = others if sampled else marked
        several = names if several else []
        per_tag = part.metric_name == "mean_column_auc" or not metric.probabilities
        if not (several and per_tag):
            given = [name for name in header if name not in table.columns]
            label = given[-1] if len(header) == 2 and given else "label"
            while label in table.columns:
                label += "_"
            labelled = replace(rules, label=label)
            if (read := with_one_hot_label(found, labelled, names)) is not found:
                return read, replace(labelled, classes=rules.classes or tuple(names))
    elif part.classifies:
        several = []
    if len(several) < 2:
        raise InputError(
            f"{found.origin}: {len(others)} columns could hold the answers; give it an id column "
            "and an answer column, and name them with --id and --label"
        )
    for name in header if sampled and not rules.subtasks else ():
        # One that the answers lack would go unscored. The first may be their id, renamed.
        if name != header[0] or rules.id in header:
            require_column(name, table.column_names, found.origin)
    kind = "tags, of which a row may have any number" if part.classifies else "targets"
    note = f"{found.origin}: read {len(several)} columns as {kind}: {', '.join(several)}"
    return replace(found, notes=(*found.notes, note)), replace(rules, labels=tuple(several))
