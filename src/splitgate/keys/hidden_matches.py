"""Refuse a key that splitgate chose, if it hides a match that no column or group can express."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, permutations

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Indices, one_array
from splitgate.engine.joins import join_equal
from splitgate.errors import InputError
from splitgate.inputs.cells import any_match, is_text, plain
from splitgate.inputs.columns import Columns, sequence_column
from splitgate.inputs.default_key import names_a_reply, stock_rivals
from splitgate.inputs.derived import has_several, is_flat_list
from splitgate.inputs.input import Input
from splitgate.inputs.schema import Schema
from splitgate.keys.comparison import Comparison
from splitgate.keys.fingerprints import fingerprint_rows
from splitgate.keys.normalize import normalizer
from splitgate.keys.rows import KEY, Rows
from splitgate.policy import DEFAULT_STEPS

Reading = Callable[[object], list[str]]  # the texts of a cell that are compared

_ROLE_FIELDS = ("role", "from", "speaker", "author", "sender")
_OTHER_ROLES = {
    *("assistant", "gpt", "chatgpt", "bot", "chatbot", "model", "agent", "ai"),
    *("system", "developer", "tool", "function"),
}
_SPEAKER = re.compile(r"(?im)^(?:#+ *)?(human|user|customer|assistant|agent|bot|ai|system): ")
_GAP = re.compile(r"[-.*]")
_RARE_ROWS = 3  # a text in more is a stock phrase
_SAMPLE_ROWS, _BATCH_ROWS = 20, 256


def require_no_hidden_match(schema: Schema, columns: Columns, option: str) -> None:
    """`option` is how the user names a key."""
    with suppress(UnicodeDecodeError):  # indexing names the file and the row
        for name in (n for n in columns.key if n not in schema.inputs[0].derived):
            _check_parts(schema.inputs, columns, name, option)
        _check_stock_texts(schema, columns, option)
        _check_alignments(schema.inputs, columns, option)


def require_no_match_of_an_item(
    inputs: Sequence[Input], splits: Sequence[Rows], comparison: Comparison
) -> None:
    """Refuse a lone text that is one of several in another row, as a turn of a chat is.

    Whole lists are compared, so it would pass, or in a pool might land on the other side.
    """
    if comparison.policy.match == "any":
        return
    for name in (rule.name for rule in comparison.key):
        is_listed = all(is_flat_list(found.table[name].type) for found in inputs)
        if not is_listed or not any(name in found.derived for found in inputs):
            continue
        names = [rule.name for rule in comparison.key]
        work = partial(_keys_by_item, comparison, name)
        items = [found.table.select(names).map(work).any for found in inputs]
        for lone, several in list(permutations(range(len(inputs)), 2)) or [(0, 0)]:
            keys = splits[lone].attributes[KEY]
            is_item = join_equal(items[several], keys)[1] >= 0
            if lone != several:  # else it is found as it is
                is_item &= join_equal(splits[several].attributes[KEY], keys)[1] < 0
            if is_item.any():
                raise InputError(
                    f"{inputs[lone].origin}: the key of {is_item.sum()} row(s), first row "
                    f"{is_item.argmax()}, is one of several texts at '{name}' in a row of "
                    f"{inputs[several].origin}, and only whole lists are compared; add --match any "
                    "(policy.match) to match each text, or name one of them with [0]"
                )


def _keys_by_item(comparison: Comparison, name: str, table: pa.Table) -> pa.Table:
    """The keys that rows with several items in a list would have with each of them alone."""
    table = table.filter(has_several(table[name]))
    lists = one_array(table[name])
    items = pa.LargeListArray.from_arrays(np.arange(len(lists.flatten()) + 1), lists.flatten())
    others = {
        n: table[n].take(lists.value_parent_indices()) for n in table.column_names if n != name
    }
    keys = fingerprint_rows(
        pa.table(others | {name: items}), comparison.key, comparison.policy.normalize
    )
    return pa.table({KEY: keys})


def _check_parts(inputs: Sequence[Input], columns: Columns, name: str, option: str) -> None:
    """Of a column that holds both the prompt and the reply."""
    kind = plain(inputs[0].table[name].head(0)).type
    if not is_text(kind) and not pa.types.is_nested(kind):
        return
    sample = list(map(_parsed, plain(inputs[0].table[name].head(_SAMPLE_ROWS)).to_pylist()))
    readings: list[tuple[Reading, int | None]] = []
    if any(map(_prompts, sample)):
        readings.append((_prompts, None))
    elif any(isinstance(cell, dict) for cell in sample):
        fields = {
            f for cell in sample if isinstance(cell, dict) for f in cell if _is_prose(cell[f])
        }
        readings += [
            (partial(_field, f), _RARE_ROWS) for f in sorted(fields) if not names_a_reply(f)
        ]
    for read, most_rows in readings:
        if row := _hidden(inputs, columns, name, read, most_rows):
            raise InputError(
                f"{row} has the same prompt or text in '{name}' as an earlier row, and differs in "
                f"a reply or another part; name that text, by its path or in a column of its own, "
                f"as {option}, or name '{name}' to compare whole cells"
            )


def _check_stock_texts(schema: Schema, columns: Columns, option: str) -> None:
    inputs = schema.inputs
    used = {*columns.key, *columns.group, columns.id, columns.label, columns.time}
    spare = [
        name
        for name in inputs[0].table.columns
        if name not in used and all(name in found.table.columns for found in inputs)
    ]
    for name in stock_rivals(schema, columns.key[0], spare):
        if row := _hidden(inputs, columns, name, _texts, _RARE_ROWS):
            raise InputError(
                f"{row} has the same '{name}' as an earlier row, and another '{columns.key[0]}'; "
                f"either may be the main text, so name it as {option}"
            )


def _check_alignments(inputs: Sequence[Input], columns: Columns, option: str) -> None:
    """Of FASTA, where one tool writes gaps and stop marks, and another leaves them out."""
    name = "sequence"
    if sequence_column(inputs) != name or columns.key != (name,):
        return
    if not any(any_match(found.table[name], _GAP.pattern) for found in inputs):
        return
    if row := _hidden(inputs, columns, name, _residues):
        raise InputError(
            f"{row} has the same residues as an earlier row, and other gaps or stop marks (- . *); "
            f"drop those with a key function, or name '{name}' as {option} to compare as written"
        )


def _hidden(
    inputs: Sequence[Input],
    columns: Columns,
    name: str,
    read: Reading,
    most_rows: int | None = None,
) -> str | None:
    """The first row that equals an earlier one in this reading of a column, and not in the key."""
    readings = [_hashes(found, [name], read) for found in inputs]
    if most_rows:
        values, counts = np.unique(readings[0], return_counts=True)
        readings = [own * ~np.isin(own, values[counts > most_rows]) for own in readings]
    keys = [_hashes(found, columns.key, _texts) for found in inputs]
    for earlier, later in list(combinations(range(len(inputs)), 2)) or [(0, 0)]:
        if earlier == later:  # a pool
            _, firsts, places = np.unique(readings[0], return_index=True, return_inverse=True)
            hidden = keys[0] != keys[0][firsts[places]]
        else:
            hidden = np.isin(readings[later], readings[earlier])
            hidden &= ~np.isin(keys[later], keys[earlier])
        if (hidden := hidden & (readings[later] != 0)).any():
            return f"{inputs[later].origin}: row {hidden.argmax()}"
    return None


def _hashes(found: Input, names: Sequence[str], read: Reading) -> Indices:
    """0 for a row with no text. They hold only within this process."""
    normalize, hashes = normalizer(DEFAULT_STEPS), np.zeros(len(found.table), np.int64)
    for name in names:
        row = 0
        for piece in found.table[name].each(plain):
            for start in range(0, len(piece), _BATCH_ROWS):
                for cell in piece.slice(start, _BATCH_ROWS).to_pylist():
                    if texts := tuple(filter(None, map(normalize, read(cell)))):
                        hashes[row] = hash((int(hashes[row]), *texts))
                    row += 1
    return hashes


def _residues(cell: object) -> list[str]:
    return [_GAP.sub("", text) for text in _texts(cell)]


def _is_prose(cell: object) -> bool:
    return isinstance(cell, str) and cell.count(" ") > 1


def _field(name: str, cell: object) -> list[str]:
    cell = _parsed(cell)
    return _texts(cell.get(name)) if isinstance(cell, dict) else []


def _parsed(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(("[{", '{"')):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _prompts(cell: object) -> list[str]:
    """What the user says in a chat, which is a transcript, or a list of records or of turns."""
    turns, said = _parsed(cell), []
    if isinstance(turns, str) and len(parts := _SPEAKER.split(turns)) > 3:
        turns = [{"role": r, "text": t} for r, t in zip(parts[1::2], parts[2::2], strict=True)]
    if isinstance(turns, list) and len(turns) > 1 and all(map(_is_prose, turns[-2:])):
        return _texts(turns[:-1])
    for turn in turns if isinstance(turns, list) else ():
        fields = {k.lower(): v for k, v in turn.items()} if isinstance(turn, dict) else {}
        role = next((fields.pop(name) for name in _ROLE_FIELDS if name in fields), None)
        if isinstance(role, str) and role.lower() not in _OTHER_ROLES:
            said += _texts(
                next(filter(None, map(fields.get, ("content", "value", "text"))), fields)
            )
    return said


def _texts(cell: object) -> list[str]:
    cell = _parsed(cell)
    if isinstance(cell, dict):
        cell = [cell[name] for name in sorted(cell, key=str.casefold)]
    if isinstance(cell, list | tuple):
        return [text for item in cell for text in _texts(item)]
    return [] if cell is None else [str(cell)]
