"""Comparison: everything needed to decide whether two rows match."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import BloomFilter
from splitgate.errors import InputError, require_choice
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.columns import Columns, require_names
from splitgate.inputs.input import Input
from splitgate.inputs.paths import is_path
from splitgate.inputs.schema import Schema
from splitgate.keys.encoding import TRIM
from splitgate.keys.fingerprints import fingerprint_rows
from splitgate.keys.key_function import KeyFunction
from splitgate.keys.parts import (
    multiset_fingerprints,
    settle_part,
    stock_prompts,
    text_fingerprints,
)
from splitgate.keys.passages import stock_texts
from splitgate.keys.precision import require_unrounded_ids
from splitgate.keys.rows import (
    FOLD,
    FORMER_GROUP,
    KEY,
    MULTISET,
    PINNED,
    TAGGED,
    TEXTS,
    TIES,
    TIME,
    TOKENS,
    Mask,
    Rows,
    group_tie,
)
from splitgate.keys.rules import REVISION, ColumnRule, settle_group, settle_key
from splitgate.keys.tags import TagRule, with_empty_cells
from splitgate.keys.times import TimeRule, settle_time
from splitgate.keys.token_sets import token_sets
from splitgate.keys.waivers import Waiver
from splitgate.policy import ROW_ORDER, Policy


@dataclass(frozen=True)
class Comparison:
    policy: Policy
    key: tuple[ColumnRule, ...]
    groups: tuple[ColumnRule, ...] = ()
    id: str | None = None
    label: str | None = None
    time: TimeRule | None = None
    revision: int = 1
    stock: tuple[str, ...] = ()  # digests of the templates that `contained` sets aside
    paths: tuple[str, ...] = ()  # derived columns, which the rows have and their files do not
    key_function: KeyFunction | None = None  # that derived the key's columns
    stock_prompts: tuple[str, ...] = ()  # and of the system prompts that `match: any` does
    waivers: tuple[Waiver, ...] = ()
    tags: TagRule | None = None  # if a row may have several labels

    @property
    def columns(self) -> list[str]:
        """The columns that `index` needs."""
        return [rule.name for rule in (*self.key, *self.groups, self.time) if rule]

    @property
    def single(self) -> list[str]:
        """The columns that hold one value a row."""
        return [name for name in (self.id, self.label, self.time and self.time.name) if name]

    def index(self, name: str, table: Frame, sought: BloomFilter | None = None) -> Rows:
        """Work out the attributes of each row. Keys that may be `sought` are kept at hand."""
        named = [column for column in table.columns if column in (self.id, self.label)]
        needed = table.select([*self.columns, *named])
        like, nothing, label = table.any, pa.scalar(None, pa.large_string()), f"keying {name}"
        attributes = {
            "source": like.repeat(pa.scalar(name)),
            "row": like.row_numbers(),
            "id": like.repeat(nothing),
            "label": like.repeat(nothing),
            "reason": like.repeat(pa.scalar(None, pa.string())),
            FORMER_GROUP: like.repeat(pa.scalar(None, pa.int32())),
            PINNED: like.repeat(pa.scalar(None, pa.uint8())),
            FOLD: like.repeat(pa.scalar(None, pa.int64())),
            TIES: like.repeat(nothing),
        }
        if sought:
            made, table = needed.skim(partial(self._attributes_and_sought, sought), plain, label)
        else:
            made = needed.map(self._attributes, label)
        attributes |= made.columns
        # Neither is kept as text, which would take as much scratch as the fingerprints do.
        if self.id and self.id in named and "id" not in made.columns:
            attributes["id"] = needed[self.id].view(as_text)
        if "label" in made.columns and not self.tags:
            attributes["label"] = made["label"].view(plain)
        if self.tags:
            attributes[TAGGED] = like.repeat(pa.scalar(True))
            if self.label and self.label in named:
                attributes["label"] = with_empty_cells(needed[self.label], attributes["label"])
        return Rows(name, table, Frame(attributes))

    def _attributes_and_sought(self, sought: BloomFilter, table: pa.Table) -> tuple[pa.Table, Mask]:
        attributes = self._attributes(table)
        return attributes, sought.passes(attributes[KEY])

    def _attributes(self, table: pa.Table) -> pa.Table:
        attributes = {KEY: fingerprint_rows(table, self.key, self.policy.normalize)}
        if self.id in table.column_names and not _is_quick_to_spell(table[self.id].type):
            attributes["id"] = as_text(table[self.id])
        if self.label in table.column_names:
            labels = table[self.label]
            attributes["label"] = (
                self.tags.read(labels) if self.tags else as_text(labels).dictionary_encode()
            )
        if self.time:
            attributes[TIME] = self.time.read(table[self.time.name])
        if self.policy.near:
            attributes[TOKENS] = token_sets(
                table, self.key, self.policy.normalize, self.policy.near
            )
        steps = self.policy.normalize
        if self.policy.match == "unordered":
            attributes[MULTISET] = multiset_fingerprints(table, self.key, steps)
        if self.policy.match == "any":
            attributes[TEXTS] = text_fingerprints(table, self.key, steps, self.stock_prompts)
        for rule in self.groups:
            attributes[group_tie(rule.name)] = fingerprint_rows(table, [rule], TRIM)
        return pa.table(attributes)


def _is_quick_to_spell(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or is_text(kind))


def settle_comparison(
    schema: Schema, columns: Columns, policy: Policy
) -> tuple[Comparison, list[str]]:
    inputs = schema.inputs
    _require_subjects(inputs, columns, policy)
    settle = settle_key if policy.match == "all" else partial(settle_part, policy=policy)
    key = [settle(schema[name]) for name in columns.key]
    groups = [settle_group(schema[name]) for name in columns.group]
    if columns.id and policy.id.action == "block":
        ids = [(found, found.table[columns.id]) for found in inputs]
        require_unrounded_ids(columns.id, ids)
    time, dated = settle_time(schema[columns.time], policy.time) if columns.time else (None, [])
    comparison = Comparison(
        policy,
        tuple(rule for rule, _ in key),
        tuple(rule for rule, _ in groups),
        columns.id,
        columns.label,
        time,
        REVISION,
        stock_texts(inputs, [rule for rule, _ in key], policy),
        stock_prompts=stock_prompts(inputs, [rule for rule, _ in key], policy),
    )
    notes = [note for found in inputs for note in found.notes]
    notes += [note for _, assumed in (*key, *groups) for note in assumed]
    return comparison, list(dict.fromkeys([*notes, *dated]))


def _require_subjects(inputs: Sequence[Input], columns: Columns, policy: Policy) -> None:
    """A setting with no column to apply to would leave its check unrun, and unnoticed."""
    for check, is_set, role in (
        ("time", policy.time.gap or policy.time.zone, "time"),
        ("id", policy.id.action == "block", "id"),
        ("target", policy.target.action == "block", "label"),
    ):
        if is_set and not getattr(columns, role):
            raise InputError(f"{check}: this check has settings but no {role} column; name one")
    known = [*inputs[0].table.column_names, ROW_ORDER]
    for name in policy.target.ignore:
        if is_path(name):
            require_names(inputs[0], [name])
        require_choice("policy.target.ignore", name, known)


def _index(found: Input, comparison: Comparison, sought: BloomFilter | None = None) -> Rows:
    try:
        return comparison.index(found.name, found.table, sought)
    except UnicodeDecodeError:
        raise InputError(
            f"{found.origin}: a text column holds bytes that are not UTF-8; write it again as "
            "valid text, or as binary"
        ) from None


def _index_all(inputs: Sequence[Input], comparison: Comparison) -> list[Rows]:
    """A streamed first input goes last, so that one pass can keep the keys that may match."""
    first, *others = inputs
    later = [_index(found, comparison) for found in others]
    sought = None
    if later and any(piece.stream for piece in first.table[comparison.key[0].name].pieces):
        sought = BloomFilter.of(Column.joined([rows.attributes[KEY] for rows in later]))
    return [_index(first, comparison, sought), *later]


def _empty_column(name: str, found: Input, inputs: Sequence[Input]) -> str:
    """A note, if the column is sparse enough for that to be chance. Else no row could match."""
    empty, rows = f"{found.origin}: the key column '{name}' is empty in every row", len(found.table)
    for other in inputs:
        if rows > 2 and (other.table[name].null_count / len(other.table)) ** rows < 0.001:
            raise InputError(
                f"{empty}, but not in {other.origin}, so no copy could match; fill it, or leave it "
                "out of the key"
            )
    return empty


def index_inputs(inputs: Sequence[Input], comparison: Comparison) -> tuple[list[Rows], list[str]]:
    """Index each input, refusing one whose keys could never match anything."""
    indexed, notes = _index_all(inputs, comparison), []
    key = ", ".join(rule.name for rule in comparison.key)
    for found, rows in zip(inputs, indexed, strict=True):
        if rows.blank_rows == len(rows):
            raise InputError(
                f"{found.origin}: the key ({key}) is blank in every row, so nothing can be "
                "checked; name the columns that hold the example"
            )
        if rows.blank_rows:
            first = rows.attributes[KEY].first(pc.is_null)
            blanks = f"{found.origin}: {rows.blank_rows} row(s) have a blank key, first row {first}"
            if comparison.policy.blank == "error":
                raise InputError(f"{blanks}; fill or remove them, or set blank to 'warn'")
            notes.append(f"{blanks}; they match nothing")
        if comparison.time and rows.attributes[TIME].null_count:
            first = rows.attributes[TIME].first(pc.is_null)
            raise InputError(
                f"{found.origin}: row {first} has no readable time in column "
                f"'{comparison.time.name}'; give every row a number, or a time such as "
                "2025-03-04 or 2025-03-04T12:00:00+01:00"
            )
        for rule in comparison.key:
            if comparison.policy.match != "any" and not rows.cells[rule.name].has_values:
                notes.append(_empty_column(rule.name, found, inputs))
        for rule in comparison.groups:
            if blank := rows.attributes[group_tie(rule.name)].null_count:
                notes.append(
                    f"{found.origin}: {blank} of {len(rows)} rows have no value in the group "
                    f"column '{rule.name}', so it ties them to nothing"
                )
    return indexed, notes
