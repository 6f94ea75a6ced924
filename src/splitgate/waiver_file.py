"""waivers.yaml: read it strictly, and edit it without losing a comment or another's entry."""

from __future__ import annotations

import datetime as dt
import io
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import SoftFileLock, Timeout
from ruamel.yaml import YAML

from splitgate.documents import load_document
from splitgate.errors import InputError, newer_format, reading, suggest, writing
from splitgate.keys.waivers import MATCH_ID, TEXT_DIGEST, Waiver
from splitgate.results import as_json

WAIVERS = "waivers.yaml"

_FORMAT_VERSION = 1
_PATIENCE_SECONDS = 60
_FORMS = {
    "text": (TEXT_DIGEST, "a digest; `splitgate waive --text` writes one for a text"),
    "match": (MATCH_ID, "the id of a match; copy it whole from the run's output"),
}
_NEW_FILE = f"""\
# Matches that are no leak. `splitgate waive` adds an entry; delete one to withdraw it.
format_version: {_FORMAT_VERSION}
waivers:
"""


def waivers_beside(folder: Path) -> tuple[Waiver, ...]:
    """Those of the specs in this folder, which need have none."""
    return read_waivers(folder / WAIVERS) if os.path.lexists(folder / WAIVERS) else ()


def read_waivers(path: str | os.PathLike[str]) -> tuple[Waiver, ...]:
    """An entry that two branches both added counts once."""
    document = load_document(Path(path), os.fspath(path))
    if document is None:
        return ()
    if not isinstance(document, dict) or "waivers" not in document:
        raise InputError(
            f"{path}: has no `waivers` list; give the file that `splitgate waive` keeps"
        )
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path}: needs the line `format_version: {_FORMAT_VERSION}`")
    if version > _FORMAT_VERSION:
        raise newer_format(path, version, _FORMAT_VERSION)
    _require_keys(str(path), document, ("format_version", "waivers"))
    entries = [] if document["waivers"] is None else document["waivers"]
    if not isinstance(entries, list):
        raise InputError(f"{path}: `waivers` is not a list; start each entry with `- `")
    by_name: dict[str, Waiver] = {}
    for number, entry in enumerate(entries, start=1):
        waiver = _parsed(f"{path}: waiver {number}", entry)
        by_name.setdefault(waiver.name, waiver)
    return tuple(by_name.values())


def _require_keys(place: str, mapping: dict[Any, Any], known: tuple[str, ...]) -> None:
    for key in (key for key in mapping if key not in known):
        raise InputError(f"{place}: '{key}' is not a known key; {suggest(str(key), known)}")


def _parsed(place: str, entry: object) -> Waiver:
    """No message quotes a value, since one that was typed by hand may be a cell."""
    if not isinstance(entry, dict):
        raise InputError(f"{place}: needs `text` or `match`, and a `reason`, each on its own line")
    _require_keys(place, entry, (*_FORMS, "reason", "date"))
    if len(kinds := [kind for kind in _FORMS if kind in entry]) != 1:
        raise InputError(f"{place}: needs either `text` or `match`")
    name, (form, wanted) = entry[kinds[0]], _FORMS[kinds[0]]
    if not isinstance(name, str) or not form.fullmatch(name):
        raise InputError(f"{place}: its `{kinds[0]}` is not {wanted}")
    reason, date = entry.get("reason"), entry.get("date")
    if not isinstance(reason, str) or not reason.strip():
        raise InputError(f"{place}: needs a `reason`, in words, why this is no leak")
    try:
        date = None if date is None else dt.date.fromisoformat(str(date)[:10]).isoformat()
    except ValueError:
        raise InputError(f"{place}: its `date` is not one such as 2025-03-04") from None
    return Waiver(**{kinds[0]: name}, reason=reason.strip(), date=date)


def add_waiver(path: Path, waiver: Waiver) -> tuple[Waiver, bool]:
    """Returns the file's waiver of that name, and whether it is the new one."""
    path = path.resolve() if path.is_symlink() else path
    with writing(path), _locked(path):
        known = read_waivers(path) if path.exists() else ()
        if same := [old for old in known if old.name == waiver.name]:
            return same[0], False
        _edit(path, {}, [waiver])
    return waiver, True


def replace_waivers(path: Path, left: Mapping[str, Waiver | None]) -> None:
    """Take out the entries with these names, and add what is left of each, if anything."""
    if left:
        with writing(path := path.resolve()), _locked(path):
            _edit(path, left, [*filter(None, left.values())])


def _edit(path: Path, removed: Collection[str], added: Sequence[Waiver]) -> None:
    known = read_waivers(path) if path.exists() else ()
    kept = {old.name: old for old in known if old.name not in removed}
    added = list({new.name: new for new in added if new.name not in kept}.values())
    with reading(path):
        data = path.read_bytes() if path.exists() else b""
    unfinished = path.with_name(f".{path.name}.new")
    try:
        with unfinished.open("wb") as file:
            file.write(_with_entries(data, removed, added))
            file.flush()
            os.fsync(file.fileno())
        assert read_waivers(unfinished) == (*kept.values(), *added)
        if path.exists():
            shutil.copymode(path, unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """By a file that is then removed, so that nothing is left in the user's repository."""
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder; check the path")
    lock = path.with_name(f".{path.name}.lock")
    try:
        with SoftFileLock(lock, timeout=_PATIENCE_SECONDS):
            yield
    except Timeout:
        raise InputError(
            f"{lock}: another command holds it; if none is running, delete it"
        ) from None


def _with_entries(data: bytes, removed: Collection[str], added: Sequence[Waiver]) -> bytes:
    yaml = YAML(pure=True)
    yaml.preserve_quotes, yaml.width = True, 2**20
    yaml.indent(mapping=2, sequence=4, offset=2)
    is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = data.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")
    if yaml.load(text) is None:  # it is new, or has only comments
        text = (text.rstrip() + "\n").lstrip() + _NEW_FILE
    document = yaml.load(text)
    entries = document["waivers"] or []
    for at, entry in reversed(list(enumerate(entries))):
        if any(entry.get(kind) in removed for kind in _FORMS):
            del entries[at]
    entries.extend(as_json(w) | {"date": w.date and dt.date.fromisoformat(w.date)} for w in added)
    document["waivers"] = entries or None
    yaml.dump(document, written := io.StringIO())
    return written.getvalue().replace("\n", "\r\n" if b"\r\n" in data else "\n").encode()
