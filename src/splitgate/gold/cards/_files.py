"""Read cards, and the real accounts beside them, from a user's files or from the shipped set."""

from __future__ import annotations

import codecs
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from splitgate._errors import InputError, reading
from splitgate.gold._languages import Language
from splitgate.gold.cards._card import Card
from splitgate.gold.cards._parsing import answer_card, parse_answer, parse_reference
from splitgate.spec._load import load_document

_YAML = (".yaml", ".yml")
_MAX_BYTES = 20 * 10**6


@dataclass(frozen=True)
class Reference:
    key: str  # the file's name without its extension
    card: Card
    real_accounts: dict[str, str]  # by the file's name without its extension
    sha256: dict[str, str]  # of the card's file and theirs


def shipped_folder(language: Language) -> Path:
    return Path(__file__).parent.parent / "shipped" / language


def read_bytes(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {_MAX_BYTES // 10**6} MB")
    return data


def read_text(path: Path) -> str:
    data = read_bytes(path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return "\n".join(data.decode("utf-16" if wide else "utf-8-sig").splitlines()).strip()
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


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


def find_card(name: Path, language: Language | None) -> Card:
    """The card in a file or, where there is no such file, the shipped card of that name."""
    shipped = shipped_folder(language or "en") / f"{name.name}.json"
    bare = len(name.parts) == 1 and not name.exists()
    return read_card(shipped if bare and shipped.exists() else name)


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
