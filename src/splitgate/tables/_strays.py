"""Files that lie beside the splits: may they hold rows that would go unchecked?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from splitgate._errors import InputError, reading
from splitgate.tables._columns import ID_NAME
from splitgate.tables._default_key import Sketch, sketch
from splitgate.tables._files import FoundFile
from splitgate.tables._input import Input, ReadOptions
from splitgate.tables._read import read_files
from splitgate.tables._ready_made import is_no_data


def require_no_rows(
    files: Sequence[FoundFile], train: Input, key: Sequence[str], options: ReadOptions, fix: str
) -> None:
    for file in files:
        if _may_hold_rows(file, train, key, options):
            raise InputError(
                f"{file.shown}: is in no split and may hold rows, which would go unchecked; move "
                f"it away, or {fix}"
            )


def _may_hold_rows(file: FoundFile, train: Input, key: Sequence[str], options: ReadOptions) -> bool:
    """Unless it can be read, and too few of its columns could be the key's under any name."""
    with reading(file.shown):
        if file.path.is_file() and _is_empty_or_a_report(file):
            return False
    suspect = not is_no_data(file.path.name)
    try:
        options = replace(options, names=(), verbatim=())
        stray = read_files("stray", file.shown, [file], options, streamed=True)
    except InputError:
        return suspect
    if not len(stray.table) or (stray.width == 1 and not suspect):
        return False
    keys = {name.casefold() for name in key}
    if 2 * len(keys & {name.casefold() for name in stray.table.columns}) >= len(keys):
        return True
    if not suspect:
        return False
    known = {name.casefold() for name in (*train.table.columns, *train.unread)} - keys
    spare = [
        sketch(stray, name)
        for name in stray.table.columns
        if name.casefold() not in known and not ID_NAME.fullmatch(name)
    ]
    # Whole rows may be inside a line or a record.
    if any(c.kind == "other" or (c.kind == "prose" and stray.width == 1) for c in spare):
        return True
    wanted = [sketch(train, name) for name in key]
    if all(column.kind == "prose" for column in wanted):
        spare = [column for column in spare if column.length > 1]
    return 2 * (Counter(map(_kind, wanted)) & Counter(map(_kind, spare))).total() > len(key)


def _kind(column: Sketch) -> str:
    return "text" if column.kind in ("prose", "word", "other") else "number"


def _is_empty_or_a_report(file: FoundFile) -> bool:
    """`--junit` and `--markdown` may write into the folder."""
    with file.path.open("rb") as opened:
        start = opened.read(300)
    return not start or b'<testsuite name="splitgate audit' in start or b"## splitgate" in start
