"""`gold import`, `gold render` and `gold score`, which each work on one reference."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from splitgate.errors import InputError, about, require_choice, require_count, writing
from splitgate.gold.accounts import LEVELS, Level, Manifest, damage, write_account
from splitgate.gold.bpmn import read_bpmn
from splitgate.gold.cards import Card, find_card, read_answer, read_card
from splitgate.gold.languages import LANGUAGES, Language, language_of
from splitgate.gold.parts import checked_weights
from splitgate.gold.records.damage import damaged
from splitgate.gold.records.fields import Json, fields_of, outline
from splitgate.gold.records.files import (
    Record,
    checked,
    read_document,
    read_reply,
    read_schema,
    record_of,
)
from splitgate.gold.records.score import RecordScorer, require_fields
from splitgate.gold.score import GoldScoreResult, ceiling, score_answer
from splitgate.gold.scorer import Scorer
from splitgate.gold.spec import load_gold_spec
from splitgate.gold.store import runs_in
from splitgate.gold.undecided import read_settled
from splitgate.results import Result

File = str | os.PathLike[str]


@dataclass(frozen=True)
class GoldImportResult(Result):
    """The card that `gold_import` wrote, and what it left out of the model."""

    path: Path
    steps: int
    transitions: int
    left_out: dict[str, int]


@dataclass(frozen=True)
class GoldRenderResult(Result):
    """An account's text, what it gets wrong, and the best score that an honest answer can reach."""

    text: str
    manifest: Manifest
    ceiling: float
    language: Language


def gold_import(bpmn: File, out: File, *, process: str | None = None) -> GoldImportResult:
    """Write a BPMN 2.0 model as a card.

    Parameters
    ----------
    bpmn
        The model's file.
    out
        The card to write. A different file that is already there is never replaced.
    process
        The process that the card is part of.

    Returns
    -------
    GoldImportResult
        The card's path and size.

    Examples
    --------
    >>> result = splitgate.gold_import("expenses.bpmn", "cards/expenses.json")
    """
    card, left_out = read_bpmn(Path(bpmn))
    card, path = replace(card, process=process or card.process), Path(out)
    data = (json.dumps(card.to_dict(), indent=2, ensure_ascii=False) + "\n").encode()
    with writing(path):
        taken = path.exists() and path.read_bytes() not in (data, b"")
        if not taken:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    if taken:
        raise InputError(f"{path}: exists, and may hold edits; remove it or choose another name")
    return GoldImportResult(path, len(card.steps), len(card.transitions), left_out)


def gold_render(
    card: File, *, level: Level = "clean", seed: int = 0, language: Language | None = None
) -> GoldRenderResult:
    """Write an account of a card: the text that a model is asked to turn back into the card.

    Parameters
    ----------
    card
        A card's file, or the name of a shipped card. Or a file with a record's `text` and `answer`.
    level
        How much damage to do: "clean", "messy" or "hard".
    seed
        Another seed gives other damage.
    language
        "en" or "ru", if not that of the card.

    Returns
    -------
    GoldRenderResult
        The account and its manifest of changes.

    Examples
    --------
    >>> account = splitgate.gold_render("cards/expenses.json", level="hard", seed=1).text
    """
    path, document = _reference(card, language)
    if _is_card(document):
        return _render(read_card(path), level, seed, language)
    record = _with_text(path, document)
    text, manifest = _damaged(record, level, seed)
    most = RecordScorer().ceiling(record.answer, manifest) or 0.0
    return GoldRenderResult(text, manifest, most, language or language_of(text))


def gold_score(
    gold: File,
    answer: File,
    *,
    level: Level | None = None,
    seed: int | None = None,
    language: Language | None = None,
    weights: Mapping[str, float] | None = None,
    spec: File | None = None,
    schema: File | None = None,
) -> GoldScoreResult:
    """Score a model's answer against its reference: a card, or a record of any shape.

    Parameters
    ----------
    gold
        A card's file, or the name of a shipped card. A JSON object with no `steps` is a record.
    answer
        The file with the answer.
    level, seed
        Those of the account that was answered. With them, its honesty is judged too, and a record's
        file must have its `text` and `answer`.
    language
        "en" or "ru", if not that of the card.
    weights
        The weight of each part of the score, such as `{"steps": 2}`. Others are 1.
    spec
        A gold spec whose `aliases` and `scorer_model` to use, with the pairs settled in its store.
        For a record, also its `schema` and `normalize`.
    schema
        A JSON Schema that says which lists of a record are ordered.

    Returns
    -------
    GoldScoreResult
        The score, its parts, and which steps or values were matched.

    Examples
    --------
    >>> result = splitgate.gold_score("cards/expenses.json", "answer.json", level="hard", seed=1)
    """
    if level is None and seed is not None:
        raise InputError("seed: it picks an account, so give that account's level too")
    path, document = _reference(gold, language)
    settings, scorer, base = None, Scorer(), Path(spec or "").parent
    if spec is not None:
        settings = load_gold_spec(Path(spec))
        scorer = settings.scorer(read_settled(runs_in(base / settings.store)))
    if not _is_card(document):
        judge = RecordScorer(scorer, weights=weights or {})
        if settings:
            judge = replace(judge, normalize=settings.normalize)
            schema = schema or (settings.schema and base / settings.schema)
        judge = replace(judge, schema=read_schema(Path(schema)) if schema else None)
        return _score_record(judge, path, document, Path(answer), level, seed or 0)
    if schema:
        raise InputError(f"{path}: has `steps`, so it is a card, and a schema is for records")
    chosen, reference = checked_weights(weights or {}), read_card(path)
    if level is None:
        return score_answer(reference, read_answer(Path(answer)), chosen, scorer=scorer)
    account = _render(reference, level, seed or 0, language)
    return score_answer(
        reference, read_answer(Path(answer)), chosen, account.text, account.manifest, scorer
    )


def _score_record(
    judge: RecordScorer, path: Path, document: Json, answer: Path, level: Level | None, seed: int
) -> GoldScoreResult:
    text, manifest = None, None
    if level:
        record = _with_text(path, document)
        document, (text, manifest) = record.answer, _damaged(record, level, seed)
    with about(path):
        reference = checked(document)
    require_fields(judge.weights, fields_of(outline([reference])))
    return judge.score(reference, read_reply(answer, reference), text, manifest)


def _reference(name: File, language: Language | None) -> tuple[Path, Json]:
    require_choice("language", language or "en", LANGUAGES)
    path = find_card(Path(name), language)
    return path, read_document(path)


def _is_card(document: Json) -> bool:
    return isinstance(document, dict) and "steps" in document


def _with_text(path: Path, document: Json) -> Record:
    with about(f"{path}: has no `steps`, so it is a record"):
        return record_of(document)


def _require_account(level: Level, seed: int) -> None:
    require_choice("level", level, LEVELS)
    require_count("seed", seed, 0)


def _damaged(record: Record, level: Level, seed: int) -> tuple[str, Manifest]:
    _require_account(level, seed)
    return damaged(record, level, seed)


def _render(card: Card, level: Level, seed: int, language: Language | None) -> GoldRenderResult:
    _require_account(level, seed)
    manifest, language = damage(card, level, seed), language or card.language
    text = write_account(card, manifest, seed, language)
    return GoldRenderResult(text, manifest, ceiling(card, manifest, checked_weights({})), language)
