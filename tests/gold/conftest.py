import json
import random
from pathlib import Path

import pytest

from splitgate.gold import stages
from splitgate.gold.accounts import write_account
from splitgate.gold.cards import answer_card, parse_reference, read_set, shipped_folder
from splitgate.gold.parts import checked_weights
from splitgate.gold.score import score_answer


@pytest.fixture(scope="session")
def shipped():
    """Each language's cards, by name."""
    sets = {language: read_set(shipped_folder(language)) for language in ("en", "ru")}
    return {language: {r.key: r.card for r in found} for language, found in sets.items()}


@pytest.fixture(scope="session")
def disguise():
    def disguise(document, seed=0):
        """The same card, with its ids dealt out anew and its lists shuffled."""
        shuffled = lambda items: random.Random(seed).sample(items, len(items))  # noqa: E731
        ids = [step["id"] for step in document["steps"]]
        new = dict(zip(ids, random.Random(seed + 1).sample(ids, len(ids)), strict=True))
        links = document.get("transitions", [])
        return {
            "steps": shuffled([step | {"id": new[step["id"]]} for step in document["steps"]]),
            "transitions": shuffled(
                [t | {"from": new[t["from"]], "to": new[t["to"]]} for t in links]
            ),
            "questions": [q | {"step": new.get(q["step"])} for q in document.get("questions", [])],
        }

    return disguise


@pytest.fixture(scope="session")
def judge():
    def judge(reference, answer, manifest=None):
        if isinstance(reference, dict):
            reference = parse_reference(reference, "card", "card")
        text = (
            None if manifest is None else write_account(reference, manifest, 0, reference.language)
        )
        return score_answer(reference, answer_card(answer), checked_weights({}), text, manifest)

    return judge


@pytest.fixture(scope="session")
def draw():
    def draw(names, links=None, **facts):
        """A card whose ids are the positions of `names`. Without `links` it is a chain."""
        steps = [
            {"id": str(n), "name": name, "type": "task"} | {k: v[n] for k, v in facts.items()}
            for n, name in enumerate(names)
        ]
        links = [(n, n + 1) for n in range(len(names) - 1)] if links is None else links
        keys = ("from", "to", "condition")
        transitions = [dict(zip(keys, map(str, link), strict=False)) for link in links]
        return {"steps": steps, "transitions": transitions}

    return draw


@pytest.fixture
def gold_spec(write, shipped):
    """Write a spec over the first few shipped cards, and return its path."""

    def gold_spec(count=2, **keys):
        for key, card in list(shipped["en"].items())[::2][:count]:
            write(f"cards/{key}.json", json.dumps(card.to_dict()))
        spec = {"name": "trial", "model": "baseline", "cards": "cards", "levels": ["hard"]}
        return Path(write("gold.yaml", spec | keys))

    return gold_spec


@pytest.fixture
def run_stages():
    """What the flow does, without Prefect."""

    def run_stages(spec, **options):
        run = stages.prepare(spec, **options)
        for stage in (stages.check_overlap, stages.ask, stages.score):
            run = run if run.result else stage(run)
        return run.result

    return run_stages
