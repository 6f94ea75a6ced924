"""Read records, their schema, and the record in a model's reply."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from splitgate.documents import load_document
from splitgate.errors import InputError, about
from splitgate.gold.cards import decoded, without_thinking
from splitgate.gold.records.fields import Json, facts_of, fields_of, outline, resolve

# Pairing two lists compares every item with every other.
MAX_VALUES, MAX_ANSWER_VALUES, MAX_LEVELS, MAX_RECORDS = 2_000, 10_000, 30, 5_000

_YAML = (".yaml", ".yml")
_MOST_OBJECTS = 2000
_BETWEEN = re.compile(r"[\s,\ufeff]*")


@dataclass(frozen=True)
class Record:
    text: str
    answer: dict[str, Json]


@dataclass(frozen=True)
class RecordSet:
    by_key: dict[str, Record]
    schema: Json = None

    def outline(self) -> dict[str, Json]:
        return outline(record.answer for record in self.by_key.values()) or {}

    def fields(self) -> list[str]:
        # One record may have a value where another has an object.
        facts = (fact for record in self.by_key.values() for fact in facts_of(record.answer))
        return list(dict.fromkeys([*fields_of(self.outline()), *(fact.field for fact in facts)]))


def _number(digits: str) -> float | str:
    """Digits that a float would round stay text, which is compared by value all the same."""
    return float(digits) if len(digits) < 99 and _fits_a_float(digits) else digits


def _fits_a_float(digits: str) -> bool:
    return bool(re.fullmatch(r"[^eE]*(.[-+]?\d{1,3})?", digits)) and (
        Decimal(repr(float(digits))) == Decimal(digits)
    )


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(found := dict(pairs)) < len(pairs):
        raise InputError("an object has one key twice; keep one")
    return found


def _no_constant(name: str) -> None:
    """pandas writes NaN for an empty cell."""
    if name != "NaN":
        raise InputError(f"{name} is not JSON; put it in quotes")


_STRICT = json.JSONDecoder(
    parse_float=_number, parse_constant=_no_constant, object_pairs_hook=_unique
)
_LENIENT = json.JSONDecoder(
    parse_float=_number, parse_constant=lambda name: None if name == "NaN" else name, strict=False
)


def checked(document: Json, most: int = MAX_VALUES) -> dict[str, Json]:
    """The record as plain JSON, whether it came from JSON or YAML, if it is within the limits."""
    seen = 0

    def plain(value: Json, level: int) -> Json:
        nonlocal seen
        if (seen := seen + 1) > most or level > MAX_LEVELS:
            raise InputError(f"a record has at most {most:,} values and {MAX_LEVELS} levels")
        if isinstance(value, dict):
            return {_text(key): plain(item, level + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item, level + 1) for item in value]
        finite = isinstance(value, float) and math.isfinite(value)
        return value if value is None or finite or isinstance(value, int) else _text(value)

    if not isinstance(document, dict):
        raise InputError("expected a record: one JSON object")
    record: dict[str, Json] = plain(document, 0)
    return record


def _text(value: object) -> str:
    # JSON can spell half of a surrogate pair, which no file or pipe would take.
    return str(value).encode(errors="replace").decode()


def _documents(path: Path) -> Iterator[tuple[int, Json]]:
    """Each JSON value in a file, with the line that it starts on."""
    text, end, line, counted = decoded(path), 0, 1, 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            document, end = _STRICT.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}: invalid JSON at line {error.lineno}: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, InputError) else "is too deep, or a number too long"
            raise InputError(f"{path}: line {line}: {cause}") from None
        yield line, document


def read_document(path: Path) -> Json:
    if path.suffix.lower() in _YAML:
        return load_document(path, str(path))
    found = [document for _, document in islice(_documents(path), 2)]
    if len(found) != 1:
        raise InputError(
            f"{path}: {'has several JSON values' if found else 'is empty'}; expected one"
        )
    return found[0]


def record_of(entry: Json) -> Record:
    text = entry.get("text") if isinstance(entry, dict) else None
    if not isinstance(text, str) or not text.strip() or not isinstance(entry.get("answer"), dict):
        raise InputError('expected {"text": "...", "answer": {...}}, with some text')
    return Record(_text(text), checked(entry["answer"]))


def read_records(path: Path) -> dict[str, Record]:
    """JSON Lines, or one JSON list. A record goes by its `id`, or else by its number."""
    records: dict[str, Record] = {}
    taken: set[str] = set()
    for line, document in _documents(path):
        for entry in document if isinstance(document, list) else [document]:
            number = len(records) + 1
            place = f"record {number}" if isinstance(document, list) else f"line {line}"
            with about(f"{path}: {place}"):
                record, id = record_of(entry), entry.get("id")
                key = f"record-{number}" if id in (None, "") else _text(id)
                if len(key.encode()) > 60 or key.casefold() in taken:
                    raise InputError("id: each record needs its own, of at most 60 bytes")
                if number > MAX_RECORDS:
                    raise InputError(f"a gold set has at most {MAX_RECORDS:,} records")
            records[key] = record
            taken.add(key.casefold())
    if not records:
        raise InputError(f"{path}: holds no records")
    return records


def read_schema(path: Path) -> Json:
    from jsonschema import Draft7Validator, SchemaError
    from jsonschema.validators import validator_for

    document = read_document(path)
    with about(path):
        if not isinstance(document, dict) or not isinstance(document.get("$schema", ""), str):
            raise InputError("expected a JSON Schema: one JSON object")
        schema = checked(document, MAX_ANSWER_VALUES)
        check = validator_for(schema, Draft7Validator).check_schema
        references = set(re.findall(r'"\$ref": ("(?:[^"\\]|\\.)*")', json.dumps(schema)))
        try:
            for part in (schema, *(resolve(schema, json.loads(found)) for found in references)):
                check(part)
        except SchemaError as error:
            raise InputError(f"is not a JSON Schema at {error.json_path}") from None
    return schema


def read_reply(path: Path, keys: Collection[str]) -> dict[str, Json] | None:
    if path.suffix.lower() not in _YAML:
        return parse_record(decoded(path), keys)
    document = read_document(path)
    with about(path):
        return checked(document, MAX_ANSWER_VALUES) if isinstance(document, dict) else None


def parse_record(reply: str, keys: Collection[str]) -> dict[str, Json] | None:
    """The last JSON object in a reply. One that has any of the expected `keys` comes first."""
    text, found, end, broken = without_thinking(reply), [], 0, False
    for opening in islice(re.finditer(r"\{", text), _MOST_OBJECTS):
        start = opening.start()
        # A whole object inside a broken one is a fragment, and no answer.
        inside = broken and re.search(
            r"""(["']\s*:|[\[,])\s*$""", text[max(0, start - 200) : start]
        )
        if start < end or inside:
            continue
        try:
            document, end = _LENIENT.raw_decode(text, start)
            found.append(checked(document, MAX_ANSWER_VALUES))
        except (ValueError, RecursionError):
            broken = True
    fitting = [record for record in found if not record.keys().isdisjoint(keys)]
    return (fitting or found)[-1] if found else None
