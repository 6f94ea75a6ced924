"""The one way from files to keyed rows, which `audit`, `split` and `release` all take.

The inputs are opened, their columns get roles, the schema and the rules of comparison are settled
over all of them, and each row gets its fingerprints and its label.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from splitgate.checks.registry import checks_more_than_keys
from splitgate.checks.similar import SIMILAR, settle_similar
from splitgate.engine.runtime import require_room
from splitgate.errors import InputError
from splitgate.inputs.columns import ColumnFlags, Columns, Task, as_names, require_columns
from splitgate.inputs.default_key import choose_columns
from splitgate.inputs.default_paths import with_default_paths
from splitgate.inputs.derived import (
    DECODED,
    SUMMARY,
    THUMBNAIL,
    as_features,
    canonical_name,
    decoded_name,
    is_decoded,
    shaped_alike,
    stored_paths,
)
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.media import media_in, with_decoded
from splitgate.inputs.media_tables import naming_columns, require_listed_files
from splitgate.inputs.paths import is_path
from splitgate.inputs.read import Source, copied_together, open_inputs, read_inputs
from splitgate.inputs.ready_made import NAME_THE_SPLITS, require_no_rows
from splitgate.inputs.schema import ColumnTypes, Schema
from splitgate.inputs.stored_types import assign_types, settle_task
from splitgate.keys.comparison import Comparison, index_inputs, settle_comparison
from splitgate.keys.hidden_matches import require_no_hidden_match, require_no_match_of_an_item
from splitgate.keys.key_function import Canonicalizer, Function
from splitgate.keys.labels import Labels, settle_labels
from splitgate.keys.rows import Rows
from splitgate.keys.tags import TagRule, separator_of, settle_tags
from splitgate.keys.waivers import Waiver
from splitgate.policy import DEFAULT_STEPS, ROW_ORDER, Policy


class Command(NamedTuple):
    """What the rows are prepared for, and the least memory that it takes."""

    name: str
    stores_rows: bool  # else a column that nothing compares need not be read
    predicts: bool  # the label, with a model or from one column
    base_bytes: int
    row_bytes: int


AUDIT = Command("audit", stores_rows=False, predicts=True, base_bytes=350 * 10**6, row_bytes=10)
SPLIT = Command("split", stores_rows=True, predicts=False, base_bytes=450 * 10**6, row_bytes=24)
RELEASE = Command("release", stores_rows=True, predicts=True, base_bytes=700 * 10**6, row_bytes=24)


@dataclass(frozen=True)
class Request:
    """What the user gave, in flags or in a spec."""

    sources: Mapping[str, Source]  # by split, the earliest first
    options: ReadOptions
    columns: Columns | ColumnFlags  # flags may leave the key to be chosen
    policy: Policy
    task: Task | None = None
    base: Path = Path()  # that paths are relative to
    strays: Sequence[FoundFile] = ()  # files beside the splits, which must hold no rows
    key_function: str | Function | None = None
    fits_models: bool = False
    waivers: tuple[Waiver, ...] = ()


class Notes(NamedTuple):
    """What was assumed, by subject, since not every subject bears on every command."""

    key: list[str]
    reading: list[str]
    task: list[str]
    types: list[str]
    blanks: list[str]
    classes: list[str]


@dataclass(frozen=True)
class Prepared:
    inputs: list[Input]
    splits: list[Rows]  # one for each input
    columns: Columns
    types: ColumnTypes  # of the columns that the label may be predicted from
    comparison: Comparison
    task: Task
    labels: Labels
    notes: Notes
    canonicalizer: Canonicalizer | None = None


def prepare(request: Request, command: Command) -> Prepared:
    """Raises InputError for any input in which a match could go unseen."""
    function = _key_function(request)
    schema = Schema(_open(request, command))
    rows = sum(len(found.table) for found in schema.inputs)
    require_room(schema.inputs[0].origin, rows, command.base_bytes, command.row_bytes)
    schema, columns, chosen = _columns(request, command, schema)
    require_listed_files(schema.inputs, columns.key, request.options)
    require_no_rows(request.strays, schema, columns.key, request.options, NAME_THE_SPLITS)
    if not command.stores_rows:
        narrowed = _narrowed(request, schema.inputs, columns)
        schema = schema.over(shaped_alike(narrowed, columns.key))

    compared, policy = columns, request.policy
    if function:
        schema = schema.over(function.applied_to(schema.inputs, columns.key))
        compared = replace(columns, key=tuple(map(canonical_name, columns.key)))
        columns = replace(columns, key_function=function.identity.name)
        policy = replace(policy, normalize=())
    modelled = columns.model_inputs if request.fits_models and columns.label else ()
    schema, compared, policy = _decoded(schema, compared, policy, modelled)
    policy = _without_folder_leaks(policy, schema.inputs[0])
    comparison, assumed = settle_comparison(schema, compared, policy)
    comparison = replace(comparison, key_function=function.identity if function else None)
    comparison = replace(comparison, waivers=request.waivers)
    if command.stores_rows:
        comparison = replace(comparison, paths=stored_paths(schema.inputs))
    else:
        comparison = replace(comparison, paths=schema.inputs[0].derived)
    tags = settle_tags(schema.inputs, columns.label, request.options.label_separator)
    comparison = replace(comparison, tags=tags)
    task, guessed = _task(request.task, schema.inputs[0], columns.label, tags)
    clashes: list[str] = []
    # To compare, numbers need not be stored as numbers. To predict the label, they must.
    if command.stores_rows or columns.label:
        schema, clashes = assign_types(schema, columns, task)
    inputs = schema.inputs
    splits, blanks = index_inputs(inputs, comparison)
    require_no_match_of_an_item(inputs, splits, comparison)
    splits, labels, classes = settle_labels(inputs, splits, columns.label, task)
    types = _predictor_types(schema, columns) if command.predicts and columns.label else {}
    notes = Notes(chosen, assumed, guessed, clashes, blanks, classes)
    return Prepared(inputs, splits, columns, types, comparison, task, labels, notes, function)


def _decoded(
    schema: Schema, columns: Columns, policy: Policy, modelled: Sequence[str]
) -> tuple[Schema, Columns, Policy]:
    """Images and clips are compared by what they decode to."""
    media = media_in(schema.inputs, (*columns.key, *columns.group, *modelled))
    pictures = [name for name in columns.key if media.get(name) == "image"]
    policy = settle_similar(policy, has_images=bool(pictures))
    if not media:
        return schema, columns, policy
    names = {name: decoded_name(DECODED[medium], name) for name, medium in media.items()}
    thumbnails = (decoded_name(THUMBNAIL, name) for name in pictures if SIMILAR.is_on(policy))
    wanted = [*names.values(), *thumbnails]
    wanted += [decoded_name(SUMMARY[media[name]], name) for name in modelled if name in media]
    key, group = (tuple(names.get(n, n) for n in own) for own in (columns.key, columns.group))
    inputs = [with_decoded(found, wanted) for found in schema.inputs]
    return schema.over(inputs), replace(columns, key=key, group=group), policy


def _without_folder_leaks(policy: Policy, found: Input) -> Policy:
    """Class folders name and order their files by the label. `pack` gives out neither."""
    if not found.is_media_folder:
        return policy
    ignore = dict.fromkeys((*policy.target.ignore, ROW_ORDER, *naming_columns(found.table)))
    return replace(policy, target=replace(policy.target, ignore=tuple(ignore)))


def _task(
    given: Task | None, found: Input, label: str | None, tags: TagRule | None
) -> tuple[Task, list[str]]:
    if tags and given == "regression":
        raise InputError(
            f"{found.origin}: '{label}' holds tags, so the task is classification; leave out "
            "the task, and any metric of regression"
        )
    task, notes = settle_task(given or ("classification" if tags else None), found, label)
    if label and not tags and (mark := separator_of(found.table[label])):
        notes.append(
            f"if '{label}' holds several tags with '{mark}' between them, set --label-separator "
            "(data.label_separator); now each combination is one label"
        )
    return task, notes


def _key_function(request: Request) -> Canonicalizer | None:
    if request.key_function is None:
        return None
    if request.policy.normalize not in (DEFAULT_STEPS, ()):
        raise InputError("normalize: a key function takes its place, so leave one of them out")
    return Canonicalizer.load(request.key_function, request.base)


def _predictor_types(schema: Schema, columns: Columns) -> ColumnTypes:
    """Of the features, and the columns of single values that may give the label away."""
    features = columns.model_inputs
    schema = schema.over([replace(f, table=as_features(f.table, f.derived)) for f in schema.inputs])
    names = dict.fromkeys(name for found in schema.inputs for name in found.table.columns)
    others = (name for name in names if name != columns.label and not is_decoded(name))
    return schema.types(name for name in others if name in features or not schema[name].is_nested)


def _open(request: Request, command: Command) -> list[Input]:
    sources, options, named = request.sources, request.options, request.columns
    ignored = filter(is_path, request.policy.target.ignore)
    options = replace(options, names=(*options.names, *ignored))
    if command.stores_rows:
        return read_inputs(sources, options, request.base)
    # With a label, every column is searched for leaks of it.
    only = options.names if named.key and not named.label else None
    return open_inputs(sources, options, request.base, only, _streamed(named, request.policy))


def _streamed(columns: Columns | ColumnFlags, policy: Policy) -> list[str]:
    """Keys alone take one pass over train, which is cheaper than copying it."""
    others = any((columns.id, columns.label, columns.group, columns.time))
    return [] if others or checks_more_than_keys(policy) else ["train"]


def _columns(
    request: Request, command: Command, schema: Schema
) -> tuple[Schema, Columns, list[str]]:
    named, policy = request.columns, request.policy
    if isinstance(named, Columns):
        require_columns(schema.inputs, named)
        return schema, named, []
    fuzzy = bool(policy.near or policy.contained)
    columns, notes = choose_columns(schema, command.name, named, fuzzy=fuzzy)
    if not named.key and policy.match != "all":
        _require_whole_key(schema, columns, named, policy)
    elif not named.key and not request.key_function:  # which is written for whole cells
        whole = columns
        schema, columns = with_default_paths(schema, whole, sides=not fuzzy)
        if columns != whole:
            notes = [f"key: {columns.key[0]}", *(n for n in notes if not n.startswith("key: "))]
            notes += [f"'{n}' is checked as a group" for n in columns.group[len(whole.group) :]]
    if not named.key and policy.match != "any":  # which finds a shared prompt by itself
        require_no_hidden_match(schema, columns, "--key")
    return schema, columns, notes


def _require_whole_key(
    schema: Schema, columns: Columns, named: ColumnFlags, policy: Policy
) -> None:
    """A key that splitgate chose may lack the column that a text has moved to."""
    used = {*columns.key, *named.group, named.id, named.label, named.time}
    for found in schema.inputs:
        if left := [name for name in found.table.columns if name not in used]:
            raise InputError(
                f"{found.origin}: --match {policy.match} reads only the key, which would leave out "
                f"'{left[0]}'; name each column of the key with --key"
            )


def _narrowed(request: Request, inputs: list[Input], columns: Columns) -> list[Input]:
    """Only the columns that a check reads, decoded once unless one pass will do."""
    if not columns.label:
        needed = {*columns.key, *columns.group, *as_names(columns.id), *request.options.names}
        inputs = [found.with_only(needed) for found in inputs]
    return copied_together(inputs, _streamed(columns, request.policy))
