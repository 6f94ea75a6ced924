"""Export a prompt to a folder, and import the answer that somebody has put beside it."""

from __future__ import annotations

import hashlib
from pathlib import Path

from splitgate._errors import InputError, writing
from splitgate.gold.cards._files import read_text
from splitgate.gold.models._reply import Reply


def exchange(folder: Path, name: str, prompt: str) -> Reply | None:
    # With the prompt's hash in the name, an answer to an older prompt is never taken for this one.
    name = f"{name}.{hashlib.sha256(prompt.encode()).hexdigest()[:8]}"
    with writing(folder):
        for part in ("prompts", "answers"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "prompts" / f"{name}.txt").write_bytes(prompt.encode())
    choices = (folder / "answers" / f"{name}{suffix}" for suffix in (".txt", ".json", ".md"))
    found = [path for path in choices if path.exists()]
    if len(found) > 1:
        raise InputError(f"{found[0]}: {found[1].name} answers the same prompt; keep one")
    return Reply(read_text(found[0])) if found else None
