"""The stages of a run. Each takes the run so far, and returns it with its counts or problems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from splitgate.engine.progress import tracked
from splitgate.errors import InputError
from splitgate.gold import overlap as _overlap
from splitgate.gold import store as _store
from splitgate.gold.models import Endpoint, Reply, ask_baseline, ask_command, exchange, most_cost
from splitgate.gold.plan import Plan, digest, make_plan
from splitgate.gold.prompt import compose_instruction
from splitgate.gold.reports import save_report
from splitgate.gold.result import GoldRunResult, run_result, scored_result
from splitgate.gold.spec import load_gold_spec, settle_spec
from splitgate.gold.summary import Usage, score_replies
from splitgate.results import as_json


@dataclass(frozen=True)
class GoldRun:
    spec: Path
    folder: Path
    counts: dict[str, dict[str, Any]] = field(default_factory=dict)
    result: GoldRunResult | None = None  # once the run has ended, for whatever reason

    def after(self, stage: str, counts: Any, result: GoldRunResult | None = None) -> GoldRun:
        return replace(self, counts=self.counts | {stage: as_json(counts)}, result=result)


def prepare(
    path: Path,
    seeds: Sequence[int] | None = None,
    fresh: int | None = None,
    repeats: int | None = None,
) -> GoldRun:
    """Write the plan: into an unfinished run that asks the same, else into a new one."""
    spec, base = settle_spec(path, seeds, fresh, repeats), path.parent
    store, plan = (base / spec.store).absolute(), make_plan(spec, base)
    with _store.lock(store):
        folder, resumed = _store.next_run(store / spec.name), False
        for run in reversed(_store.runs_in(store / spec.name)):
            if (run / _store.REPORT).exists():
                continue
            earlier, same = _store.read_plan(run), plan
            if fresh:
                if not earlier.fresh or len(earlier.spec.seeds) != fresh:
                    continue
                same = make_plan(replace(spec, seeds=earlier.spec.seeds), base, fresh=True)
            if resumed := same.fingerprint() == earlier.fingerprint():
                folder, plan = run, same
                break
        if fresh and not resumed:
            used = _store.used_seeds(store)
            unused = tuple(islice((seed for seed in count() if seed not in used), fresh))
            plan = make_plan(replace(spec, seeds=unused), base, fresh=True)
        _store.record_seeds(store, plan.spec.seeds if spec.levels else ())
        _store.write_plan(folder, plan)
    counts = {
        "cards": len(plan.cards),
        "accounts": Counter(account.level for account in plan.accounts),
        "changes": Counter(c.kind for account in plan.accounts for c in account.manifest or ()),
        "resumed": resumed,
    }
    return GoldRun(path, folder).after("accounts", counts)


def check_overlap(run: GoldRun) -> GoldRun:
    plan = _store.read_plan(run.folder)
    found = _overlap.check_overlap(plan)
    problems = [overlap.problem for overlap in found if overlap.problem]
    sums = ("steps", "steps_found", "passages", "passages_found")
    counts = {name: sum(getattr(overlap, name) for overlap in found) for name in sums}
    run = run.after("overlap", counts | {"cards_blocked": len(problems)})
    if not problems:
        return run
    result = run_result(plan, run.folder, "blocked", {}, Usage.of([]), problems)
    save_report(run.folder / _store.REPORT, plan, result, [], stages=run.counts)
    return replace(run, result=result)


def ask(run: GoldRun) -> GoldRun:
    """Each answer is stored as it comes, and a model is never asked for it again."""
    plan = _store.read_plan(run.folder)
    model, calls, asker = plan.spec.model, plan.calls(), _asker(plan, run.spec.parent)
    problem = f"put them in {model.folder}/answers, named as the files in {model.folder}/prompts"
    with _store.lock(run.folder):
        replies = _store.read_replies(run.folder, plan)
        reused, prompts = len(replies), {call: plan.prompt(calls[call]) for call in calls}
        # A file costs nothing to read again, and may have been corrected since.
        pending = [call for call in calls if call not in replies or model.folder]
        for call in tracked(pending, len(pending), "asking"):
            if model.max_cost is not None:
                # An answer that came without its token counts is taken at its worst.
                costs = {c: replies[c].cost if c in replies else None for c in (*replies, call)}
                worst = (most_cost(model, prompts[c]) if v is None else v for c, v in costs.items())
                if sum(worst) > model.max_cost:
                    problem = f"the next could pass model.max_cost {model.max_cost:g}; raise it"
                    break
            if reply := asker(call, prompts[call]):
                _store.write_reply(run.folder, call, reply)
                replies[call] = reply
    usage, result = Usage.of(list(replies.values())), None
    if missing := len(calls) - len(replies):
        problem = f"{missing} of {len(calls)} answers are missing: {problem}, and run again"
        result = run_result(plan, run.folder, "incomplete", {}, usage, [problem])
        save_report(run.folder / _store.REPORT, plan, result, [])
    return run.after("answers", as_json(usage) | {"reused": reused, "missing": missing}, result)


def _asker(plan: Plan, base: Path) -> Callable[[str, str], Reply | None]:
    model = plan.spec.model
    if model.endpoint:
        endpoint = Endpoint(model)
        return lambda _, prompt: endpoint.ask(prompt)
    if folder := model.folder:
        return lambda call, prompt: exchange(base / folder, call, prompt)
    if model.command:
        return lambda _, prompt: ask_command(model, base, prompt)
    return lambda _, prompt: ask_baseline(prompt)


def score(run: GoldRun) -> GoldRun:
    plan = _store.read_plan(run.folder)
    scored = list(score_replies(plan, _store.read_replies(run.folder, plan)))
    after = _instruction_now(run.spec, plan)
    changed = after != plan.instruction_sha256
    result = scored_result(plan, run.folder, scored, instruction_changed=changed)
    counts = {
        name: {key: value for key, value in as_json(level).items() if key != "cards"}
        for name, level in result.levels.items()
    }
    run = run.after("score", counts | {"instruction_sha256": after}, result)
    save_report(run.folder / _store.REPORT, plan, result, scored, stages=run.counts)
    return run


def _instruction_now(path: Path, plan: Plan) -> str | None:
    try:
        return digest(compose_instruction(load_gold_spec(path), path.parent, plan.language))
    except InputError:
        return None
