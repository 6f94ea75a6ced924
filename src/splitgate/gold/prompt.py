"""The prompt: an instruction, two worked examples and the account."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from splitgate.gold.accounts import write_account
from splitgate.gold.cards import Card, read_prose
from splitgate.gold.languages import Language, language_file
from splitgate.gold.spec import GoldSpec

_OPEN, _CLOSE = "<account>\n", "\n</account>"


def instruction_file(language: Language) -> dict[str, str]:
    """The shipped instruction's pieces, with each rule under its name."""
    pieces: dict[str, str] = language_file(f"instruction.{language}")
    return pieces


def compose_instruction(spec: GoldSpec, base: Path, language: Language) -> str:
    shipped = instruction_file(language)
    text = read_prose(base / spec.instruction) if spec.instruction else shipped["instruction"]
    rules = [shipped[rule] for rule, on in asdict(spec.rules).items() if on]
    return "\n".join([text.strip(), *rules])


def worked_example(card: Card, language: Language) -> str:
    """On a clean account, so that it teaches no rule that was switched off."""
    answer = replace(card, process="", steps=tuple(replace(s, colloquial=None) for s in card.steps))
    shown = json.dumps(answer.to_dict() | {"questions": []}, ensure_ascii=False)
    return f"{_OPEN}{write_account(card, (), 0, language)}{_CLOSE}\n{shown}"


def compose_prompt(
    instruction: str, examples: Sequence[str], account: str, language: Language
) -> str:
    shipped = instruction_file(language)
    worked = [f"{shipped['example'].format(number=n)}\n{e}" for n, e in enumerate(examples, 1)]
    return "\n\n".join([instruction, *worked, f"{shipped['task']}\n{_OPEN}{account}{_CLOSE}\n"])


def account_in(prompt: str) -> str:
    return prompt.rpartition(_OPEN)[2].rpartition(_CLOSE)[0]
