"""The user's own steps, which send rows to the quarantine before any check sees them.

A reason is the step's name in the spec. A step only says yes or no, so no cell can reach a record.
"""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Indices, Mask, valid
from splitgate.errors import InputError
from splitgate.inputs.code import failing_line
from splitgate.inputs.derived import own_columns
from splitgate.inputs.objects import resolve
from splitgate.keys.rows import QUARANTINE, Rows
from splitgate.pipeline.carving import set_aside
from splitgate.pipeline.own_code import code_beside
from splitgate.pipeline.state import Run
from splitgate.releases.manifest import checksum
from splitgate.spec import SetAside


def mark_rows(run: Run) -> Run:
    """Give each row the reason of the first step that picks it, and add that to the fingerprint.

    So a step that consults something outside, such as a database, is never wrongly `unchanged`.
    """
    if not run.spec.set_aside:
        return run
    picked = {}
    with code_beside(run.spec, run.base):
        for rows in run.load_all():
            codes = np.zeros(len(rows), np.int32)
            for code, (reason, step) in enumerate(run.spec.set_aside.items(), start=1):
                if rows.name in (step.splits or [rows.name]):
                    codes[_picked(run, rows, reason, step) & (codes == 0)] = code
            run = run.keep(_with_reasons(rows, list(run.spec.set_aside), codes))
            picked[rows.name] = hashlib.sha256(codes.astype("<i4").tobytes()).hexdigest()
    outcome = {"inputs": run.fingerprint, "reasons": list(run.spec.set_aside), "rows": picked}
    return replace(run, fingerprint=checksum(outcome))


def _with_reasons(rows: Rows, reasons: list[str], codes: Indices) -> Rows:
    names = pa.array([None, *reasons], pa.string())
    column = rows.attributes.any.beside(lambda span: names.take(codes[span]))
    return rows.with_attribute("reason", column)


def _picked(run: Run, rows: Rows, reason: str, step: SetAside) -> Mask:
    import pandas as pd  # late, as a run with no step may need neither it nor scikit-learn

    from splitgate.scoring.features import as_read
    from splitgate.scoring.fitting import redact

    place = f"set_aside.{reason}: on {rows.name}"
    own = own_columns(rows.cells, run.comparison.paths)
    if lacking := [name for name in step.columns if name not in own.columns]:
        raise InputError(
            f"{place}: there is no column '{lacking[0]}'; check its `columns`, or name the inputs "
            "that have it in its `splits`"
        )
    cells = own.select(step.columns or own.column_names).load()
    try:
        with warnings.catch_warnings(action="ignore"):  # they can quote cells
            said = resolve(step.function)(as_read(cells))
    except (Exception, SystemExit) as error:
        cause = f"{redact(error, cells.columns)} ({failing_line(error)})"
        if isinstance(error, KeyError) and rows.name == "test" and not rows.labelled:
            cause += "; test has no labels, so a step that reads them needs `splits: [train]`"
        raise InputError(f"{place}: {cause}") from None
    if fault := _fault(said, len(rows)):
        raise InputError(f"{place}: it must return True or False for each row, and {fault}")
    return np.asarray(said.sort_index() if isinstance(said, pd.Series) else said, bool)


def _fault(said: object, rows: int) -> str | None:
    import pandas as pd

    is_sequence = isinstance(said, list | tuple) or getattr(said, "ndim", 0) == 1
    if not is_sequence:
        return f"returned {type(said).__name__}"
    if len(marks := pd.Series(said)) != rows:
        return f"returned {len(marks)} value(s) for {rows} rows"
    if not np.array_equal(marks.index.sort_values(), np.arange(rows)):
        return "returned a Series with another index than the rows'"
    if marks.isna().any():
        return f"returned {marks.isna().sum()} missing value(s)"
    kind = pd.api.types.infer_dtype(marks)
    return None if kind == "boolean" else f"returned values of the kind {kind}"


def set_marked_aside(run: Run) -> Run:
    """Move the rows that `mark_rows` gave a reason to the quarantine."""
    leaving = []
    for rows in run.load_all() if run.spec.set_aside else ():
        marked = rows.attributes["reason"].gather(valid, bool)
        if marked.all():
            return run.blocked_by([f"{rows.name}: every row would be set aside by `set_aside`"])
        if marked.any():
            run = run.keep(rows.pick(~marked))
            leaving.append(rows.pick(marked, QUARANTINE))
    return set_aside(run, leaving, "expectations")
