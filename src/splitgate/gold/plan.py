"""The plan of a run: its prompts, and all else that is decided before a model is asked."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, cast

from splitgate.errors import InputError
from splitgate.gold.accounts import Manifest, damage, write_account
from splitgate.gold.cards import Card, Reference, read_bytes, read_prose, read_set, shipped_folder
from splitgate.gold.languages import Language, fold, language_file, language_of
from splitgate.gold.models import as_one_text
from splitgate.gold.records.damage import damaged
from splitgate.gold.records.files import Record, RecordSet, read_records, read_schema
from splitgate.gold.records.prompts import (
    Giveaways,
    record_instruction,
    record_prompt,
    worked_record,
)
from splitgate.gold.records.score import require_fields
from splitgate.gold.spec import GoldSpec
from splitgate.results import as_json

REAL = "real"
_EXAMPLES = 2

_OPEN, _CLOSE = "<account>\n", "\n</account>"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Account:
    id: str
    card: str
    level: str  # or REAL
    seed: int | None
    text: str
    manifest: Manifest | None


class ModelRecord(TypedDict):
    """The model, as a run's report and its artifacts record it."""

    kind: str
    name: str
    source: str | None
    parameters: dict[str, Any]  # the user's own, sent to the endpoint as they are
    controlled: bool


class PolicyRecord(TypedDict):
    """The settings that decide the accounts and the gates, as a run's report records them."""

    references: str  # "cards" or "records"
    language: str
    fresh: bool
    levels: list[str]
    seeds: list[int]
    repeats: int
    rules: dict[str, bool]
    weights: dict[str, float]
    min_score: float | None
    max_invented: int | None


@dataclass(frozen=True)
class Plan:
    spec: GoldSpec  # with the seeds and repeats of this run
    fresh: bool
    language: Language
    instruction: str
    instruction_sha256: str  # with the system prompt
    sha256: dict[str, str]
    cards: dict[str, Card]
    examples: dict[str, dict[str, str]]  # for each card, its worked examples by name
    accounts: tuple[Account, ...]
    system_prompt: str = ""
    records: RecordSet | None = None  # in place of cards

    def prompt(self, account: Account) -> str:
        examples = list(self.examples[account.card].values())
        compose = record_prompt if self.records else compose_prompt
        return compose(self.instruction, examples, account.text, self.language)

    @property
    def references(self) -> Mapping[str, Card | Record]:
        return self.records.by_key if self.records else self.cards

    def calls(self) -> dict[str, Account]:
        """The account of each call, by the name under which its answer is stored."""
        repeats = range(1, self.spec.repeats + 1)
        return {f"{account.id}.{n}": account for account in self.accounts for n in repeats}

    @property
    def model(self) -> ModelRecord:
        """What decides the answers, without the settings that only decide whether they come."""
        model = self.spec.model
        # A command line may hold a key, and this record is printed and logged.
        command = model.command and f"sha256:{digest(' '.join(model.command))[:16]}"
        return {
            "kind": model.kind,
            "name": model.name or model.kind,
            "source": model.endpoint or model.folder or command or None,
            "parameters": model.parameters,
            "controlled": model.kind != "folder",
        }

    def fingerprint(self) -> str:
        """A hash that is equal for plans whose answers are interchangeable."""
        prompts = {name: self.prompt(account) for name, account in self.calls().items()}
        return digest(json.dumps([self.model, self.system_prompt, prompts], sort_keys=True))

    def policy(self) -> PolicyRecord:
        spec = as_json(self.spec)
        spec["references"] = "records" if self.records else "cards"
        spec |= {"language": self.language, "fresh": self.fresh}
        return cast(PolicyRecord, {key: spec[key] for key in PolicyRecord.__annotations__})


def make_plan(spec: GoldSpec, base: Path, *, fresh: bool = False) -> Plan:
    if spec.records:
        return _plan_records(spec, base, spec.records, fresh=fresh)
    references = read_set(
        base / spec.cards if spec.cards else shipped_folder(spec.language or "en")
    )
    names = " ".join(name for found in references for name in found.card.values("name"))
    language = spec.language or language_of(names)
    accounts = tuple(
        account for found in references for account in _accounts(found, spec, language)
    )
    if not accounts:
        raise InputError(f"{spec.cards or 'levels'}: with no levels, a run needs real accounts")
    if len({account.id for account in accounts}) < len(accounts):
        raise InputError(f"{spec.cards}: two accounts get the same name; rename their files")
    pools = [references, read_set(shipped_folder(language))]
    if spec.examples:
        pools = [read_set(base / spec.examples)]
    instruction, system = compose_instruction(spec, base, language), read_system_prompt(spec, base)
    return Plan(
        spec=spec,
        fresh=fresh,
        language=language,
        instruction=instruction,
        instruction_sha256=digest(as_one_text(system, instruction)),
        sha256={name: sha256 for found in references for name, sha256 in found.sha256.items()},
        cards={found.key: found.card for found in references},
        examples={found.key: _examples(found, pools, spec, language) for found in references},
        accounts=accounts,
        system_prompt=system,
    )


def _plan_records(spec: GoldSpec, base: Path, file: str, *, fresh: bool) -> Plan:
    schema = read_schema(base / spec.schema) if spec.schema else None
    records = RecordSet(read_records(base / file), schema)
    require_fields(spec.weights, records.fields())
    language = spec.language or language_of(" ".join(r.text[:500] for r in records.by_key.values()))
    instruction = compose_instruction(spec, base, language, records)
    system, files = read_system_prompt(spec, base), filter(None, (file, spec.schema))
    if spec.examples:
        given = {key: worked_record(r) for key, r in read_records(base / spec.examples).items()}
        examples = dict.fromkeys(records.by_key, given)
    else:
        choose = Giveaways(records).examples
        examples = {key: choose(key, as_one_text(system, instruction)) for key in records.by_key}
    return Plan(
        spec=spec,
        fresh=fresh,
        language=language,
        instruction=instruction,
        instruction_sha256=digest(as_one_text(system, instruction)),
        sha256={Path(f).name: hashlib.sha256(read_bytes(base / f)).hexdigest() for f in files},
        cards={},
        examples=examples,
        accounts=tuple(_record_accounts(records, spec)),
        system_prompt=system,
        records=records,
    )


def _record_accounts(records: RecordSet, spec: GoldSpec) -> Iterator[Account]:
    for key, record in records.by_key.items():
        name = re.sub(r"^\.|[^\w.-]", lambda found: "%" + found[0].encode().hex(), key)  # a file's
        for level in spec.levels:
            if level == "clean":  # the same for every seed
                yield Account(f"{name}.{level}", key, level, None, record.text, ())
                continue
            for seed in spec.seeds:
                text, manifest = damaged(record, level, seed)
                yield Account(f"{name}.{level}-{seed}", key, level, seed, text, manifest)


def _accounts(reference: Reference, spec: GoldSpec, language: Language) -> Iterator[Account]:
    key, card = reference.key, reference.card
    for level in spec.levels:
        for seed in spec.seeds:
            manifest = damage(card, level, seed)
            text = write_account(card, manifest, seed, language)
            yield Account(f"{key}.{level}-{seed}", key, level, seed, text, manifest)
    for name, text in reference.real_accounts.items():
        yield Account(f"{name}.{REAL}", key, REAL, None, text, None)


def _examples(
    tested: Reference, pools: Sequence[list[Reference]], spec: GoldSpec, language: Language
) -> dict[str, str]:
    """Choose worked examples: of two other processes if there are two, from the first pool."""
    others = [
        r for pool in pools for r in pool if fold(r.card.process) != fold(tested.card.process)
    ]
    firsts: dict[str, Reference] = {}
    for other in others:
        firsts.setdefault(fold(other.card.process), other)
    chosen: dict[str, Card] = {}
    for other in (*firsts.values(), *others):
        if len(chosen) < _EXAMPLES:
            chosen.setdefault(other.key, other.card)
    if len(chosen) < _EXAMPLES:
        raise InputError(f"{spec.examples}: needs two cards of other processes than {tested.key}'s")
    return {key: worked_example(card, language) for key, card in chosen.items()}


def instruction_file(language: Language) -> dict[str, str]:
    """The shipped instruction's pieces, with each rule under its name."""
    pieces: dict[str, str] = language_file(f"instruction.{language}")
    return pieces


def compose_instruction(
    spec: GoldSpec, base: Path, language: Language, records: RecordSet | None = None
) -> str:
    own = read_prose(base / spec.instruction) if spec.instruction else None
    if records:
        return record_instruction(own, records, language, leave_empty=spec.rules.leave_empty)
    shipped = instruction_file(language)
    text = own or shipped["instruction"]
    rules = [shipped[rule] for rule, on in asdict(spec.rules).items() if on]
    return "\n".join([text.strip(), *rules])


def read_system_prompt(spec: GoldSpec, base: Path) -> str:
    try:
        return read_prose(base / spec.system_prompt) if spec.system_prompt else ""
    except InputError as error:
        raise InputError(f"system_prompt: names a text file, but {error}") from None


def worked_example(card: Card, language: Language) -> str:
    """Write a worked example on a clean account, so that it teaches no rule that is off."""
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
