"""The key that splitgate chooses: the fewest columns that say what an example is.

Every further column can only hide a match, as a timestamp or a reply hides a repeated question.
"""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import valid
from splitgate.engine.batches import Batch, as_mask
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, is_numeric, is_text, matches, number_mask
from splitgate.inputs.columns import (
    ID_NAME,
    ColumnFlags,
    Columns,
    is_a_file_of_lines,
    require_columns,
    require_names,
    sequence_column,
)
from splitgate.inputs.default_paths import paths_for
from splitgate.inputs.input import Input, with_unconfirmed_names
from splitgate.inputs.media import media_in
from splitgate.inputs.schema import (
    GLANCE,
    PROSE_WORDS,
    Field,
    Schema,
    Survey,
    rows_within,
    word_breaks,
)

Kind = Literal["prose", "word", "number", "stamp", "other"]

_TEXT_WORDS = (  # the likeliest first
    *("text", "prompt", "question", "query", "instruction", "sentence", "premise", "utterance"),
    *("review", "tweet", "message", "comment", "body", "content", "document", "article"),
)
# A column with one of these names holds text even if its cells are single words.
SHORT_TEXT_NAMES = {
    "text",
    "sentence",
    "question",
    "query",
    "utterance",
    "prompt",
    "review",
    "tweet",
}
_VAGUE_RANK = _TEXT_WORDS.index("message")  # from here on, a name could be a reply's too
_NESTED_NAMES = {
    *("tokens", "messages", "conversation", "conversations", "dialog", "dialogue"),
    *("chat", "turns", "history"),
}
_MEDIA_NAMES = {"image", "img", "audio"}
_MASK_WORDS = {"mask", "masks", "label", "annotation", "segmentation", "seg", "target", "gt"}
PEOPLE = {"customer", "user", "patient", "subject", "speaker", "author", "participant", "person"}
_REMARK_WORDS = {"note", "notes", "remark", "remarks", "memo"}
_DESCRIPTION_WORDS = {"description", "desc", "comment", "comments", *_REMARK_WORDS}
_HEADING_WORDS = {"title", "subject", "headline", "name", "system", "address", *_REMARK_WORDS}
_REPLY_WORDS = {
    *("reply", "response", "answer", "answers", "output", "completion", "solution", "target"),
    *("chosen", "rejected", "summary", "explanation", "rationale", "resolution"),
}
_TAG_NAMES = {"out", "tags", "slots", "ner_tags", "pos_tags"}  # which different texts share
_STAMP_WORDS = {"timestamp", "ts", "date", "datetime", "epoch", "unix", "created", "updated"}
_MOMENT_WORDS = {"event", "start", "end", "log", "create", "update", "record", "export"}
_COUNTER_WORDS = {"row", "rownum", "line", "lineno", "position", "seq", "serial"}
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "dob", "born"}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Wider than what can be read as a date, since any such column would hide matches.
_DATE_OR_TIME = (
    rf"(?i)^\s*([a-z]+,? )?(\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d+|{_MONTH} +\d\d?[a-z]*,?|\d\d?:\d\d)"
    r"([-+:.,/\dtz ]|[ap]m|\b[a-z]{3,4}\b)*$"
)
_SINCE_1970 = r"^1[0-9]{9}([0-9]{3}){0,3}(\.[0-9]*)?$"  # in seconds, or down to nanoseconds
NAMED_OTHERWISE = (
    "name the key with --key, and with --test-key where test calls it otherwise; or search every "
    "text with `splitgate scan TRAIN TEST`"
)
_SENTENCE_WORDS = 5
_FEWEST_SERIALS = 10
_MOST = 0.8  # of its cells, that say what a column is
_CHANCE_MATCHES = 0.05  # expected among all the pairs of rows, for measurements to be a key


@dataclass(frozen=True)
class Sketch:
    """A column as a candidate for the key, by its name and a glance at its first rows."""

    name: str
    kind: Kind
    rows: int = 0
    filled: int = 0
    distinct: int = 0
    commonest: int = 0  # rows that hold the commonest value
    length: float = 0  # in words
    singles: int = 0  # values that one row holds
    chance: float = 1  # that two rows agree

    @property
    def words(self) -> set[str]:
        return _words(self.name)

    @property
    def varies(self) -> bool:
        return 2 * self.distinct > self.filled

    @property
    def is_stock(self) -> bool:
        return 10 * self.distinct <= self.filled

    @property
    def has_a_stock_phrase(self) -> bool:
        return self.commonest > max(_FEWEST_SERIALS, self.rows // 100)

    @property
    def is_sparse(self) -> bool:
        """Remarks on a few rows do not say what each row is."""
        return 2 * self.filled <= self.rows

    @property
    def is_reply(self) -> bool:
        return self.kind != "number" and names_a_reply(self.name)

    @property
    def rank(self) -> int:
        """Of its name, among those of a main text. Lowest is likeliest."""
        if self.words & _HEADING_WORDS:
            return len(_TEXT_WORDS) + 1
        if self.name.lower() in _NESTED_NAMES | _MEDIA_NAMES:
            return len(_TEXT_WORDS) - 1
        own = self.words - {"text"} or self.words  # `question_text` is a question
        return next((n for n, word in enumerate(_TEXT_WORDS) if word in own), len(_TEXT_WORDS))

    @property
    def is_text(self) -> bool:
        """Free text, as opposed to a class or a template that many rows share."""
        name = self.name.lower()
        if self.kind == "other":
            return name in {*_NESTED_NAMES, *_MEDIA_NAMES, *_TEXT_WORDS, "translation"}
        if self.kind == "prose" and self.rank < len(_TEXT_WORDS):
            return not self.is_stock or name in SHORT_TEXT_NAMES
        if self.kind == "prose":
            is_long = self.length >= _SENTENCE_WORDS and not self.is_stock
            return (self.varies or is_long) and not self.is_sparse
        return self.kind == "word" and name in SHORT_TEXT_NAMES


@dataclass(frozen=True)
class ChosenKey:
    key: tuple[str, ...]
    # Texts that may be the main one. They are checked as groups, so each matches by itself.
    ties: tuple[str, ...]
    is_text: bool
    left_out: dict[str, str]  # of a key of features, each with the reason


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_a_reply(name: str) -> bool:
    return bool(_words(name) & _REPLY_WORDS) or name.lower() in _TAG_NAMES


def sketch(field: Field, found: Input | None = None) -> Sketch:
    """Of one input, by default the first."""
    name, found = field.name, found or field.inputs[0]
    survey, words = field.surveys[found], _words(name)
    stored = survey.cells.type
    is_moment = pa.types.is_temporal(stored) and not pa.types.is_duration(stored)
    if not (is_moment or is_text(stored) or is_numeric(stored)):
        cells = survey.glance.cells
        return Sketch(name, "other", len(cells), len(cells) - cells.null_count, len(cells))
    own = survey.at_a_glance(_sketch_each)
    if not own.filled:
        return Sketch(name, "word", own.rows)
    kind: Kind = "prose" if own.length >= PROSE_WORDS or is_a_file_of_lines(found, name) else "word"
    if own.kind == "number":
        kind = "stamp" if _is_a_serial(name, survey, own.distinct) else "number"
    elif is_moment or survey.at_a_glance(_mostly, _DATE_OR_TIME) or survey.is_time:
        kind = "stamp"
    elif words and words <= {*_STAMP_WORDS, "at", "on", "time"}:
        kind = "stamp" if survey.at_a_glance(_mostly, "[0-9]") else kind
    if kind == "stamp" and words & _BIRTH_WORDS:
        kind = "word"
    return replace(own, name=name, kind=kind)


def _sketch_each(batch: Batch) -> list[Sketch]:
    """With no names, and no kinds but number and word."""
    texts, (count, rows) = batch.through(as_text), batch.codes.shape
    columns, codes, sizes = texts.distinct()
    starts = np.searchsorted(columns, np.arange(count))
    is_filled = valid(texts.values)[codes]
    held = sizes * is_filled
    numbers = held * as_mask(number_mask(texts.values))[codes]
    breaks = np.asarray(word_breaks(texts.values).fill_null(0))[codes]
    filled, distinct, singles, numeric, broken, agreeing = (
        np.add.reduceat(figure, starts, dtype=np.int64)
        for figure in (held, is_filled, held == 1, numbers, breaks, sizes * (sizes - 1))
    )
    kinds = np.where(numeric / np.maximum(filled, 1) >= _MOST, "number", "word")
    commonest, length = np.maximum.reduceat(held, starts), broken / np.maximum(distinct, 1) + 1
    chance = (agreeing + 1) / (rows * (rows - 1) + 1)
    figures = (kinds, filled, distinct, commonest, length, singles, chance)
    by_column = zip(*(figure.tolist() for figure in figures), strict=True)
    return [Sketch("", kind, rows, *own) for kind, *own in by_column]


def _mostly(batch: Batch, pattern: str, share: float = _MOST) -> list[bool]:
    """For each column, whether at least this share of its filled cells fit."""
    texts = as_text(batch.values)
    fitting, filled = batch.count(matches(texts, pattern)), batch.count(valid(texts))
    return list((fitting / np.maximum(filled, 1) >= share).tolist())


def _is_a_serial(name: str, survey: Survey, distinct: int) -> bool:
    """Whether numbers say when or where a row was written."""
    words = _words(name)
    if words & _STAMP_WORDS or name.lower() == "time" or re.search(r"[_ ]at$|[a-z]At$", name):
        return True
    if "time" in words and words & _MOMENT_WORDS:
        return True
    if distinct < _FEWEST_SERIALS:
        return False
    if survey.at_a_glance(_mostly, _SINCE_1970):
        return True
    decimals = "[0-9]*" if "time" in words else "0*"
    if not survey.at_a_glance(_mostly, rf"^[0-9]{{1,15}}(\.{decimals})?$", 1):
        return False
    values = survey.glance.texts.cast(pa.float64())
    precedes = pc.less_equal if "time" in words else pc.less
    rises = pc.all(precedes(values[:-1], values[1:])).as_py()
    return bool(rises or words & _COUNTER_WORDS)


def choose_key(schema: Schema, names: Sequence[str], main: str | None = None) -> ChosenKey:
    """Among these columns, which every input has. `main` is the key if it is given."""
    if not main and (sequence := sequence_column(schema.inputs)) and sequence in names:
        return ChosenKey((sequence,), (), True, {})
    inputs, sketches = schema.inputs, [sketch(schema[name]) for name in names]
    usable = [c for c in sketches if all(found.table[c.name].has_values for found in inputs)]
    texts = [c for c in usable if c.is_text and not c.is_reply]
    features = [c for c in usable if c.kind != "stamp" and not c.is_reply]
    telling = [c for c in features if c.varies or c.kind == "number"]
    if not texts and not telling:
        # The reply is the only text, and the rest are classes.
        texts = [c for c in usable if c.is_text][:1]
    elif not texts and [c.kind for c in telling] == ["word"] and len(features) > 1:
        texts = telling  # a short text, such as a word or a product, beside classes
    texts.sort(key=lambda c: (c.is_stock, c.is_sparse, c.rank))
    ties: tuple[str, ...] = ()
    if first := next((c for c in sketches if c.name == main), texts[0] if texts else None):
        rivals, rest = _rivals(first, texts), [c for c in features if c not in texts]
        is_remark = first.words & _REMARK_WORDS and _count_varying_numbers(rest) > 1
        if is_remark or (not main and first.rank >= _VAGUE_RANK and _measurements(inputs, rest)):
            features = rest  # the measurements are the example, whatever was said of them
        elif not (rest and _has_gaps(schema[first.name], first) and _tell_apart(inputs[0], rest)):
            return ChosenKey((first.name,), rivals, True, {})
        ties = (first.name, *rivals)
    kept = features or sketches
    taken = {c.name for c in kept}
    left_out = {
        c.name: _why(c, c in usable)
        for c in sketches
        if c.name not in taken and c.name not in ties and (c.is_reply or c not in texts)
    }
    key = _measurements(inputs, kept) or kept
    return ChosenKey(tuple(c.name for c in key), ties, False, left_out)


def _count_varying_numbers(columns: Sequence[Sketch]) -> int:
    return sum(c.kind == "number" and c.varies for c in columns)


def _measurements(inputs: Sequence[Input], columns: Sequence[Sketch]) -> list[Sketch]:
    """The numbers alone, or all but the remarks, if two rows would hardly agree so by chance."""
    numbers = [c for c in columns if c.kind == "number"]
    rest = [c for c in columns if c.kind != "prose" and not c.words & _DESCRIPTION_WORDS]
    pairs = sum(len(found.table) for found in inputs) ** 2 / 4
    for key in (numbers, rest) if len(numbers) > 1 else ():
        # Columns may go together, as a shop's latitude and longitude do in each of its reviews.
        if pairs * math.prod(c.chance for c in key) < _CHANCE_MATCHES and _tell_apart(
            inputs[0], key
        ):
            return key
    return []


def _has_gaps(field: Field, text: Sketch) -> bool:
    """Whether it is a field that rows may lack, as opposed to the example itself."""
    if text.name.lower() in SHORT_TEXT_NAMES:
        return False
    sketches = [text, *(sketch(field, found) for found in field.inputs[1:])]
    nulls = (found.table[text.name].null_count for found in field.inputs)
    # It takes two such rows to match.
    return sum(max(c.rows - c.filled, n) for c, n in zip(sketches, nulls, strict=True)) > 1


def _tell_apart(found: Input, columns: Sequence[Sketch]) -> bool:
    return not mostly_repeats(found, [column.name for column in columns])


def _why(column: Sketch, usable: bool) -> str:
    if not usable:
        return "one of the inputs has no value in it"
    return "it is a time or a row number" if column.kind == "stamp" else "it is a reply"


def _may_be_main(text: Sketch, main: Sketch) -> bool:
    """If it has as good a name or is longer. Any may, if some rows lack the main text."""
    worst_rank = max(main.rank, len(_TEXT_WORDS) - (main.rank < _VAGUE_RANK))
    is_a_match = text.rank <= worst_rank or text.length > main.length or main.filled < main.rows
    return text.name != main.name and text.kind == "prose" and is_a_match


def _rivals(main: Sketch, texts: Sequence[Sketch]) -> tuple[str, ...]:
    # A stock phrase would tie unrelated rows together.
    able = (c for c in texts if not c.has_a_stock_phrase and not c.is_stock)
    return tuple(c.name for c in able if _may_be_main(c, main))


def stock_rivals(schema: Schema, main: str, names: Sequence[str]) -> list[str]:
    """Texts that may be the main one, but that a stock phrase keeps from being a group."""
    texts = [name for name in names if is_text(schema[name].first.cells.type)]
    sketches = [c for name in texts if (c := sketch(schema[name])).has_a_stock_phrase]
    able = (c for c in sketches if 2 * c.singles >= c.distinct and not c.is_reply)
    return [c.name for c in able if _may_be_main(c, sketch(schema[main]))]


def mostly_repeats(found: Input, key: Sequence[str]) -> bool:
    if any(pa.types.is_nested(found.table[name].type) for name in key):
        return False
    table = found.table.select(key)
    count = rows_within(table, *GLANCE)
    # One column often tells the rows apart, and more can only do so better.
    if 2 * pc.count_distinct(as_text(table[key[0]].head(count))).as_py() > count:
        return False
    rows = table.head(count)
    cells = pa.table([as_text(column) for column in rows.columns], list(key))
    return 2 * len(cells.group_by(list(key)).aggregate([])) <= len(rows)


def choose_columns(
    schema: Schema, command: str, named: ColumnFlags, *, fuzzy: bool = False
) -> tuple[Columns, list[str]]:
    """With a note if the key had to be inferred. `fuzzy` checks, such as `near`, read only it."""
    inputs, keys, groups = schema.inputs, named.key, named.group
    notes: list[str] = []
    roles = (named.id, named.label, named.time, *groups)
    spare = [name for name in inputs[0].table.columns if name not in roles]
    if not keys and (media := media_key(schema, spare)):
        return _media_columns(inputs, named, media)
    if not keys:
        flags = [
            ("id", named.id),
            ("label", named.label),
            ("time", named.time),
            *(("group", name) for name in groups),
        ]
        keys, ties = _infer_key(schema, command, [(f, n) for f, n in flags if n is not None])
        if fuzzy and (unread := [name for name in ties if name not in keys]):
            raise InputError(
                f"{inputs[0].origin}: both '{keys[0]}' and '{unread[0]}' may be the main text, and "
                "--near and --contained read only the key; name it with --key"
            )
        groups = (*groups, *ties)
        if ties or (keys != ("text",) and any(found.width > 1 for found in inputs)):
            notes.append(f"key: {', '.join(keys)}")
        notes += [
            f"'{name}' may be the main text, so it is also checked as a group; --key settles it"
            for name in ties
        ]
    if named.key and len(inputs) > 1:
        _require_key_in_test(inputs, keys)
    columns = Columns(keys, named.id, named.label, groups, time=named.time)
    require_columns(inputs, columns)
    return columns, notes


def media_key(schema: Schema, names: Sequence[str]) -> ChosenKey | None:
    """If there are images or clips, they are the example, whatever is said of them."""
    shared = (n for n in names if all(n in found.table.columns for found in schema.inputs))
    media = sorted(media_in(schema.inputs, shared), key=lambda n: n.lower() not in _MEDIA_NAMES)
    # Different pictures have the same mask, above all an empty one.
    own = [name for name in media if not _words(name) & _MASK_WORDS] or media[:1]
    return ChosenKey((own[0],), tuple(own[1:]), False, {}) if own else None


def people_in_paths(found: Input) -> tuple[str, ...]:
    """The first column from file names that says whose file it is."""
    return tuple(name for name in found.from_paths if _words(name) & PEOPLE)[:1]


def _media_columns(
    inputs: Sequence[Input], named: ColumnFlags, chosen: ChosenKey
) -> tuple[Columns, list[str]]:
    people = () if named.group else people_in_paths(inputs[0])
    added = [name for name in (*chosen.ties, *people) if name not in (named.id, named.label)]
    taught = [found for found in inputs if found.name != "test"]
    label, id, used = named.label, named.id, (named.id, named.label, *named.group)
    if all(f.is_media_folder and "label" in f.table.columns for f in taught):
        is_plain = not pa.types.is_nested(inputs[0].table["label"].type)
        label = label or ("label" if is_plain and "label" not in used else None)
    if all(found.is_media_folder for found in inputs) and "path" not in used:
        id = id or "path"  # so that a match names its files
    columns = Columns(chosen.key, id, label, (*named.group, *added), time=named.time)
    require_columns(inputs, columns)
    notes = [f"'{name}' is checked as a group, which --key would turn off" for name in added]
    return columns, [f"key: {chosen.key[0]}", *notes]


def _require_key_in_test(inputs: Sequence[Input], key: Sequence[str]) -> None:
    require_names(inputs[0], key)
    try:
        require_names(inputs[-1], key)
    except InputError as error:
        raise InputError(f"{error}; if test has another name for it, give --test-key") from None


def _infer_key(
    schema: Schema, command: str, flags: list[tuple[str, str]]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The key, and other texts that match by themselves."""
    inputs, first = schema.inputs, schema.inputs[0]
    named = [name for _, name in flags]
    require_names(first, named)
    shared = [
        name
        for name in first.table.column_names
        if name not in named and all(name in found.table.columns for found in inputs)
    ]
    if not shared:
        is_json = any(how.get("format") == "json" for how in inputs[-1].read_as)
        cause = "expected nonempty strings, or a field" if is_json else "has no column left"
        raise InputError(
            f"{inputs[-1].origin}: {cause} to compare with {first.origin}; use --no-header if "
            f"the files have no column names, or else {NAMED_OTHERWISE}"
        )
    if all(found.width == 1 for found in inputs):
        return tuple(shared), ()
    if (sequence := sequence_column(inputs)) and sequence in shared:
        return (sequence,), ()
    if shared == ["text"]:
        return ("text",), ()
    if "text" in shared:
        return ("text",), choose_key(schema, shared, main="text").ties
    if doubtful := with_unconfirmed_names(inputs):
        raise InputError(
            f"{doubtful.origin}: name the columns that make two rows the same example with --key; "
            "if its first row is not a header, add --no-header and name them 0, 1, ..."
        )
    _require_no_renaming(inputs, {*shared, *named})
    lines = any(is_a_file_of_lines(first, name) for name in shared)
    ids = [name for name in shared if schema[name].is_id]
    marks = [name for name in shared if schema[name].marks_the_split]
    chosen = choose_key(schema, [name for name in shared if name not in ids + marks] or shared)
    if (flags or (lines and chosen.is_text)) and not ids and not marks:
        if chosen.left_out and mostly_repeats(first, chosen.key):
            (name, why), *_ = chosen.left_out.items()
            raise InputError(
                f"{first.origin}: '{name}' would hide matches as part of the key, since {why}, "
                "but most rows repeat without it; name the columns that make two rows the same "
                "example with --key"
            )
        return chosen.key, chosen.ties
    words = ["splitgate", command, *(found.origin for found in inputs if found.name != "holdout")]
    places = [("holdout", found.origin) for found in inputs if found.name == "holdout"]
    key, ties = [name for name in chosen.key if name not in ids + marks], chosen.ties
    if len(key) == 1:
        key[0], *sides = paths_for(schema, key[0])
        ties += tuple(sides)
    keys = [("key", name) for name in key]
    for flag, name in [*places, *keys, *(("group", name) for name in ties), *flags]:
        words += [f"--{flag}", name]
    causes = [
        *(f"'{name}' looks like an id or an index, which" for name in ids),
        *(f"'{name}' only tells the splits apart, which" for name in marks),
        "an id or a label among them",
    ]
    raise InputError(
        f"{first.origin}: the key would be {', '.join(shared)}, and {causes[0]} would hide every "
        "match; name the columns that make two rows the same example, leaving out any id or "
        f"label: {shlex.join(words)}"
    )


def _require_no_renaming(inputs: Sequence[Input], known: set[str]) -> None:
    """A column with a name of its own in each input would be left out of the key."""
    spare = [
        next((n for n in found.table.columns if n not in known and not ID_NAME.fullmatch(n)), None)
        for found in inputs
    ]
    if len(inputs) > 1 and all(spare):
        raise InputError(
            f"{inputs[-1].origin}: has '{spare[-1]}' where {inputs[0].origin} has '{spare[0]}', "
            f"and neither would be compared; {NAMED_OTHERWISE}"
        )
