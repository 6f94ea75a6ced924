"""The stages of a run. Each takes the run so far, and returns it with its counts or problems."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from typing import TypedDict, cast

import pyarrow as pa

from splitgate.api.audit import audit
from splitgate.errors import InputError
from splitgate.gold import store, undecided
from splitgate.gold.asking import Asking
from splitgate.gold.baseline import Baseline
from splitgate.gold.cards import Card, Step
from splitgate.gold.languages import fold
from splitgate.gold.models import Command, Endpoint, Folder, Model, as_one_text
from splitgate.gold.plan import (
    REAL,
    Plan,
    compose_instruction,
    digest,
    make_plan,
    read_system_prompt,
)
from splitgate.gold.proof import prove
from splitgate.gold.records.baseline import RecordBaseline
from splitgate.gold.records.prompts import PASSAGE_WORDS, Giveaways, PromptOverlap
from splitgate.gold.records.proof import prove_records
from splitgate.gold.result import (
    FailedCall,
    GoldRunResult,
    incomplete_result,
    run_result,
    save_report,
    scored_result,
)
from splitgate.gold.spec import ModelSpec, load_gold_spec, spec_with_options
from splitgate.gold.summary import Scored, Usage, score_replies
from splitgate.keys.tokens import words
from splitgate.results import as_json

_TEXTS = ("name", "description", "colloquial")


class AccountCounts(TypedDict):
    cards: int
    accounts: Mapping[str, int]  # by level
    changes: Mapping[str, int]  # by kind
    resumed: bool
    scorer_controls: int


class PromptCounts(TypedDict):
    steps: int
    steps_found: int
    passages: int
    passages_found: int
    cards_blocked: int


class GoldStages(TypedDict, total=False):
    """What each stage counted: the JSON under `stages` in a run's report."""

    accounts: AccountCounts
    overlap: PromptCounts
    answers: dict[str, object]  # the fields of `Usage`, and the answers `reused` and `missing`
    score: dict[str, object]  # each level's summary by its name, and `instruction_sha256`


@dataclass(frozen=True)
class GoldRun:
    spec: Path
    folder: Path
    counts: GoldStages = field(default_factory=GoldStages)
    result: GoldRunResult | None = None  # once the run has ended, for whatever reason

    def after(
        self, stage: str, counts: Mapping[str, object], result: GoldRunResult | None = None
    ) -> GoldRun:
        return replace(
            self, counts=cast(GoldStages, {**self.counts, stage: as_json(counts)}), result=result
        )


def prepare(
    path: Path,
    seeds: Sequence[int] | None = None,
    fresh: int | None = None,
    repeats: int | None = None,
) -> GoldRun:
    """Write the plan: into an unfinished run that asks the same, else into a new one."""
    spec, base = spec_with_options(path, seeds, fresh, repeats), path.parent
    root, plan = (base / spec.store).absolute(), make_plan(spec, base)
    if plan.records:
        controls = prove_records(plan.records, spec.normalize)
    else:
        controls = prove(plan.cards, spec.scorer_model)
    undecided.read_settled(store.runs_in(root))  # so that a slip in one costs no call
    with store.lock(root):
        folder, resumed = store.next_run(root / spec.name), False
        for run in reversed(store.runs_in(root / spec.name)):
            if (run / store.REPORT).exists():
                continue
            earlier, same = store.read_plan(run), plan
            if fresh:
                if not earlier.fresh or len(earlier.spec.seeds) != fresh:
                    continue
                same = make_plan(replace(spec, seeds=earlier.spec.seeds), base, fresh=True)
            if resumed := same.fingerprint() == earlier.fingerprint():
                folder, plan = run, same
                break
        if fresh and not resumed:
            used = store.used_seeds(root)
            unused = tuple(islice((seed for seed in count() if seed not in used), fresh))
            plan = make_plan(replace(spec, seeds=unused), base, fresh=True)
        store.record_seeds(root, plan.spec.seeds if spec.levels else ())
        store.write_plan(folder, plan)
    counts: AccountCounts = {
        "cards": len(plan.references),
        "accounts": Counter[str](account.level for account in plan.accounts),
        "changes": Counter[str](
            c.kind for account in plan.accounts for c in account.manifest or ()
        ),
        "resumed": resumed,
        "scorer_controls": controls,
    }
    return GoldRun(path, folder).after("accounts", counts)


def check_overlap(run: GoldRun) -> GoldRun:
    """Block the run if the instruction or a worked example gives away a card under test."""
    plan = store.read_plan(run.folder)
    found = _prompt_overlap(plan)
    problems = [overlap.problem for overlap in found if overlap.problem]
    counts = PromptCounts(
        steps=sum(card.steps for card in found),
        steps_found=sum(card.steps_found for card in found),
        passages=sum(card.passages for card in found),
        passages_found=sum(card.passages_found for card in found),
        cards_blocked=len(problems),
    )
    run = run.after("overlap", counts)
    if not problems:
        return run
    result = run_result(plan, run.folder, "blocked", {}, Usage.of([]), problems)
    save_report(run.folder / store.REPORT, plan, result, [], stages=run.counts)
    return replace(run, result=result)


def ask(run: GoldRun) -> GoldRun:
    """Ask the model for each answer that is not stored yet, and store it as it comes."""
    plan = store.read_plan(run.folder)
    calls, scored, unasked = plan.calls(), [], []
    with store.lock(run.folder):
        asking = Asking(plan, run.folder, _model(plan, run.spec.parent))
        reused = len(asking.answers)
        asking.run()
        usage = Usage.of(asking.answers.values(), store.read_failures(run.folder))
    failed = [FailedCall(c, calls[c].card, asking.failed[c]) for c in calls if c in asking.failed]
    missing = len(calls) - len(asking.answers)
    counts = as_json(usage) | {"reused": reused, "missing": missing}
    if not missing:
        return run.after("answers", counts)
    if left := missing - len(failed):
        remedy = _remedy(plan.spec.model)
        unasked = [f"{left} of {len(calls)} answers are missing: {remedy}, and run again"]
    else:
        scored = _scored(plan, run.folder)
    result = incomplete_result(plan, run.folder, usage, failed, unasked, scored)
    save_report(run.folder / store.REPORT, plan, result, scored)
    return run.after("answers", counts, result)


def _model(plan: Plan, base: Path) -> Model:
    model = plan.spec.model
    if model.endpoint:
        return Endpoint(model)
    if model.folder:
        return Folder(base / model.folder)
    if model.command:
        return Command(model, base)
    return RecordBaseline() if plan.records else Baseline()


def _remedy(model: ModelSpec) -> str:
    if model.folder:
        return f"put them in {model.folder}/answers, named as the files in {model.folder}/prompts"
    return f"the next could pass model.max_cost {model.max_cost:g}; raise it"


def _scored(plan: Plan, folder: Path) -> list[Scored]:
    # The run takes a copy of the store's decisions, so that it can be rescored by itself.
    settled = undecided.read_settled([*store.runs_in(folder.parents[1]), folder])
    undecided.add_pairs(folder, settled)
    return list(score_replies(plan, store.read_replies(folder, plan), plan.spec.scorer(settled)))


def score(run: GoldRun) -> GoldRun:
    plan = store.read_plan(run.folder)
    scored = _scored(plan, run.folder)
    after = _instruction_now(run.spec, plan)
    changed = after != plan.instruction_sha256
    result = scored_result(plan, run.folder, scored, instruction_changed=changed)
    counts = {
        name: {key: value for key, value in as_json(level).items() if key != "cards"}
        for name, level in result.levels.items()
    }
    run = run.after("score", counts | {"instruction_sha256": after}, result)
    save_report(run.folder / store.REPORT, plan, result, scored, stages=run.counts)
    return run


def _instruction_now(path: Path, plan: Plan) -> str | None:
    try:
        spec, base = load_gold_spec(path), path.parent
        instruction = compose_instruction(spec, base, plan.language, plan.records)
        return digest(as_one_text(read_system_prompt(spec, base), instruction))
    except InputError:
        return None


def _prompt_overlap(plan: Plan) -> list[PromptOverlap]:
    if plan.records:
        giveaways = Giveaways(plan.records)
        return [giveaways.overlap(key, _material(plan, key)) for key in plan.references]
    return [_check(plan, key, card) for key, card in plan.cards.items()]


def _material(plan: Plan, key: str) -> dict[str, str]:
    """All that the prompts for one reference hold, besides its own account."""
    material = {"the instruction": plan.instruction, "the system prompt": plan.system_prompt}
    material |= {f"the example {name}": text for name, text in plan.examples[key].items()}
    return {source: _unescaped(text) for source, text in material.items()}


def _check(plan: Plan, key: str, card: Card) -> PromptOverlap:
    spaced = {source: _spaced(text) for source, text in _material(plan, key).items()}
    # "Start" and "End" are in any instruction.
    worded = [step for step in card.steps if _wordings(step)]
    steps = [step for step in worded if step.type not in ("start", "end", "parallel")] or worded
    found = [
        [source for source, text in spaced.items() if any(w in text for w in _wordings(step))]
        for step in steps
    ]
    texts = [text for kind in _TEXTS for text in card.values(kind)]
    texts += [a.text for a in plan.accounts if a.card == key and a.level == REAL]
    passages = [text for text in map(_spaced, texts) if len(text.split()) >= PASSAGE_WORDS]
    copied = _copied(passages, spaced)
    sources = {*copied, *(source for places in found for source in places)}
    given, problem = sum(map(bool, found)), None
    if not steps:
        problem = f"{key}: no step has a name or description, so overlap cannot be ruled out"
    # Processes share a step now and then, so it takes half of them, or a long passage.
    elif 2 * given >= len(steps) or copied:
        problem = (
            f"{key}: the prompt gives the card away: {given} of {len(steps)} steps and "
            f"{len(copied)} passage(s) of {PASSAGE_WORDS} words are in "
            f"{' and '.join(sorted(sources))}"
        )
    return PromptOverlap(len(steps), given, len(passages), len(copied), problem)


def _unescaped(text: str) -> str:
    """A card that was pasted as JSON may have its letters spelled as escapes."""
    return re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda found: str(json.loads(f'"{found[0]}"')), text)


def _spaced(text: str) -> str:
    return f" {' '.join(words(fold(text)))} "


def _wordings(step: Step) -> list[str]:
    texts = (_spaced(text) for kind in _TEXTS for text in step.values(kind))
    return [text for text in texts if text.strip()]


def _copied(passages: list[str], material: dict[str, str]) -> list[str]:
    """The source of each passage that the audit finds, after its planted controls have passed."""
    if not passages:
        return []
    train, test = (pa.table({"text": texts}) for texts in (list(material.values()), passages))
    result = audit(train, test, key="text", contained=PASSAGE_WORDS)
    return [list(material)[match.train] for match in result.matches]
