"""Process cards: their steps and transitions, and how they are read from JSON and from files."""

from __future__ import annotations

import codecs
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from splitgate.documents import load_document
from splitgate.errors import InputError, reading, suggest
from splitgate.gold.languages import Language, fold, language_of, vocabulary
from splitgate.gold.wording import is_placeholder
from splitgate.results import as_json

TYPES = ("start", "task", "decision", "parallel", "event", "end")
FACTS = ("actor", "system", "documents", "deadline")
MAX_STEPS, MAX_TRANSITIONS = 500, 1000  # matching compares every pair

_THINKING = re.compile(r"\A.*</think>|\A\s*<think>.*", re.DOTALL)
_OBJECT = re.compile(r'\{\s*"')
_MOST_OBJECTS = 2000

_YAML = (".yaml", ".yml")
_MAX_BYTES = 20 * 10**6


@dataclass(frozen=True)
class Step:
    id: str
    name: str | None = None
    description: str | None = None
    type: str | None = None
    actor: str | None = None
    system: str | None = None
    documents: tuple[str, ...] = ()
    deadline: str | None = None
    colloquial: str | None = None

    def values(self, fact: str) -> tuple[str, ...]:
        value: str | tuple[str, ...] | None = getattr(self, fact)
        return (value,) if isinstance(value, str) else value or ()


@dataclass(frozen=True)
class Transition:
    source: str
    target: str
    condition: str | None = None


@dataclass(frozen=True)
class Question:
    step: str | None
    text: str


@dataclass(frozen=True)
class Card:
    name: str
    process: str
    steps: tuple[Step, ...]
    transitions: tuple[Transition, ...] = ()
    questions: tuple[Question, ...] = ()

    def step(self, id: str) -> Step:
        return next(step for step in self.steps if step.id == id)

    def leaving(self, id: str) -> list[Transition]:
        return [transition for transition in self.transitions if transition.source == id]

    def entering(self, id: str) -> list[Transition]:
        return [transition for transition in self.transitions if transition.target == id]

    def sole_successor(self, id: str) -> str | None:
        """The step that always follows this one, if there is one."""
        out = self.leaving(id)
        plain = len(out) == 1 and not out[0].condition and self.step(id).type != "decision"
        return out[0].target if plain and out[0].target != id else None

    def values(self, fact: str) -> list[str]:
        return list(dict.fromkeys(value for step in self.steps for value in step.values(fact)))

    @property
    def language(self) -> Language:
        return language_of(" ".join(self.values("name")))

    def to_dict(self) -> dict[str, Any]:
        """The card as its file has it."""
        links = [
            {"from": link.source, "to": link.target, "condition": link.condition}
            for link in self.transitions
        ]
        card = {
            "name": self.name,
            "process": self.process,
            "steps": [_known(as_json(step)) for step in self.steps],
            "transitions": list(map(_known, links)),
            "questions": [as_json(question) for question in self.questions],
        }
        return _known(card)


def _known(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}


_STEP_KEYS = [field.name for field in fields(Step)]


class _Parser:
    """Makes a card of JSON. A reference must be faultless; an answer is taken as it comes."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    def card(self, document: dict[str, Any], name: str) -> Card:
        self._check_keys(document, [field.name for field in fields(Card)], "")
        steps: dict[str, Step] = {}
        for place, record in self._records(document, "steps", _STEP_KEYS):
            step = self._step(record, place)
            if not step.id or step.id in steps:
                self.problems.append(f"{place}id: each step needs an id of its own")
                step = replace(step, id=place.rstrip("."))
            steps[step.id] = step
        ids = {fold(s.name): s.id for s in steps.values() if s.name} | {id: id for id in steps}
        transitions = []
        for place, record in self._records(document, "transitions", ("from", "to", "condition")):
            ends = {key: self._text(record.get(key), place + key) or "" for key in ("from", "to")}
            self.problems += [
                f"{place}{key}: no step has this id" for key, id in ends.items() if id not in steps
            ]
            source, target = (ids.get(id) or ids.get(fold(id)) or _fact(id) for id in ends.values())
            condition = self._text(record.get("condition"), f"{place}condition")
            if source and target:  # else it is a branch that was left open
                transitions.append(Transition(source, target, _condition(condition)))
        name = self._text(document.get("name"), "name") or name
        process = self._text(document.get("process"), "process") or name
        links, questions = dict.fromkeys(transitions), self._questions(document, ids)
        return Card(name, process, tuple(steps.values()), tuple(links), tuple(questions))

    def _step(self, record: dict[str, Any], place: str) -> Step:
        text = {k: self._text(record.get(k), place + k) for k in _STEP_KEYS if k != "documents"}
        kind = text["type"] and fold(text["type"]).rstrip(".")
        if kind and kind not in TYPES:
            self.problems.append(f"{place}type: expected one of {', '.join(TYPES)}")
        listed = record.get("documents")
        listed = re.split("[,;] ", listed) if isinstance(listed, str) else listed
        documents = [
            _fact(self._text(item, f"{place}documents"))
            for item in (listed if isinstance(listed, list) else [listed])
        ]
        return Step(
            id=text["id"] or "",
            name=text["name"],
            description=text["description"],
            type=kind,
            actor=_fact(text["actor"]),
            system=_fact(text["system"]),
            documents=tuple({fold(name): name for name in documents if name}.values()),
            deadline=_fact(text["deadline"]),
            colloquial=text["colloquial"],
        )

    def _questions(self, document: dict[str, Any], ids: dict[str, str]) -> Iterator[Question]:
        asked = document.get("questions")
        for item in asked if isinstance(asked, list) else [asked]:
            record = item if isinstance(item, dict) else {"text": item}
            step = self._text(record.get("step"), "questions") or ""
            if text := self._text(record.get("text") or record.get("question"), "questions"):
                yield Question(ids.get(step) or ids.get(fold(step)), text)

    def _records(
        self, document: dict[str, Any], key: str, known: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        records = document.get(key) or []
        if not isinstance(records, list):
            self.problems.append(f"{key}: expected a list")
            return
        for number, record in enumerate(records):
            if isinstance(record, dict):
                self._check_keys(record, known, f"{key}.{number}.")
                yield f"{key}.{number}.", record
            else:
                self.problems.append(f"{key}.{number}: expected keys with values")

    def _check_keys(self, record: dict[str, Any], known: Sequence[str], place: str) -> None:
        self.problems += [
            f"{place}{key}: unknown key; {suggest(str(key), known)}"
            for key in record
            if key not in known
        ]

    def _text(self, value: Any, place: str) -> str | None:
        if isinstance(value, list | dict):
            self.problems.append(f"{place}: expected text")
            items = value.values() if isinstance(value, dict) else value
            value = ", ".join(str(item) for item in items if isinstance(item, str | int | float))
        # JSON can spell half of a surrogate pair, which no file or pipe would take.
        text = "" if value is None else str(value).encode(errors="replace").decode()
        return " ".join(text.split()) or None


def _fact(text: str | None) -> str | None:
    return None if is_placeholder(text) else text


def _condition(text: str | None) -> str | None:
    """A bare "otherwise" states nothing, but "no" does."""
    bare = fold(text or "").strip(" .?-–—")
    return text if bare and bare not in vocabulary("unknown") else None


def _fits(card: Card) -> bool:
    return 0 < len(card.steps) <= MAX_STEPS and len(card.transitions) <= MAX_TRANSITIONS


def parse_reference(document: Any, shown: str, name: str) -> Card:
    if not isinstance(document, dict):
        raise InputError(f"{shown}: expected a card, with the keys `steps` and `transitions`")
    parser = _Parser()
    card = parser.card(document, name)
    if not _fits(card):
        parser.problems.append(
            f"steps: a card has 1 to {MAX_STEPS} steps and at most {MAX_TRANSITIONS} transitions"
        )
    if parser.problems:
        raise InputError("\n".join(f"{shown}: {problem}" for problem in parser.problems))
    return replace(card, questions=())


def answer_card(document: Any) -> Card | None:
    card = _Parser().card(document, "") if isinstance(document, dict) else None
    return card if card and _fits(card) else None


def without_thinking(reply: str) -> str:
    return _THINKING.sub("", reply)


def parse_answer(text: str) -> Card | None:
    """The last card in a model's reply, which may wrap it in prose, fences or another object."""
    text, found, end = without_thinking(text), None, 0
    for opening in islice(_OBJECT.finditer(text), _MOST_OBJECTS):
        if opening.start() >= end:
            try:
                document, stop = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            if card := answer_card(document):
                found, end = card, stop
    return found


@dataclass(frozen=True)
class Reference:
    key: str  # the file's name without its extension
    card: Card
    real_accounts: dict[str, str]  # by the file's name without its extension
    sha256: dict[str, str]  # of the card's file and theirs


def shipped_folder(language: Language) -> Path:
    return Path(__file__).parent / "shipped" / language


def read_bytes(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {_MAX_BYTES // 10**6} MB")
    return data


def decoded(path: Path) -> str:
    data = read_bytes(path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path) -> str:
    return "\n".join(decoded(path).splitlines()).strip()


def read_card(path: Path) -> Card:
    if path.suffix.lower() in _YAML:
        return parse_reference(load_document(path, str(path)), str(path), path.stem)
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = (
            f" at line {error.lineno}: {error.msg}" if type(error) is json.JSONDecodeError else ""
        )
        raise InputError(f"{path}: invalid JSON{cause}") from None
    return parse_reference(document, str(path), path.stem)


def find_card(name: Path, language: Language | None) -> Path:
    """A file or, where there is no such file, that of the shipped card of this name."""
    shipped = shipped_folder(language or "en") / f"{name.name}.json"
    bare = len(name.parts) == 1 and not name.exists()
    return shipped if bare and shipped.exists() else name


def read_answer(path: Path) -> Card | None:
    if path.suffix.lower() in _YAML:
        return answer_card(load_document(path, str(path)))
    return parse_answer(read_text(path))


def read_set(folder: Path) -> list[Reference]:
    """Every card in a folder. CARD.txt and CARD.anything.txt are real accounts of CARD."""
    with reading(folder):
        files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    cards: dict[str, Path] = {}
    for path in (path for path in files if path.suffix.lower() in (".json", *_YAML)):
        if cards.setdefault(path.stem, path) != path:
            raise InputError(f"{path}: {cards[path.stem].name} has the same name; rename one")
    if not cards:
        raise InputError(f"{folder}: holds no cards; add .json or .yaml files")
    accounts: dict[str, list[Path]] = {key: [] for key in cards}
    for path in (path for path in files if path.suffix.lower() == ".txt"):
        owners = [key for key in cards if f"{path.stem}.".startswith(f"{key}.")]
        if not owners:
            raise InputError(f"{path}: belongs to no card; name it CARD.txt or CARD.NAME.txt")
        accounts[max(owners, key=len)].append(path)
    return [_reference(path, accounts[key]) for key, path in cards.items()]


def _reference(card: Path, accounts: list[Path]) -> Reference:
    hashes = {p.name: hashlib.sha256(read_bytes(p)).hexdigest() for p in (card, *accounts)}
    return Reference(card.stem, read_card(card), {p.stem: read_prose(p) for p in accounts}, hashes)


def read_prose(path: Path) -> str:
    if not (text := read_text(path)):
        raise InputError(f"{path}: is empty")
    return text
