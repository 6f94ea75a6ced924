"""How often the gold scorer is wrong, on the model-labelled pairs in scorer_pairs.tsv.

    python benchmarks/scorer.py [--model NAME_OR_FOLDER] [--list]

`--list` prints the mistakes in the tuning half. Those in the held-out half are never listed, so
that nobody tunes on them.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

from splitgate.gold.cards import Card, Step, Transition
from splitgate.gold.parts import checked_weights
from splitgate.gold.score import score_answer
from splitgate.gold.scorer import Scorer


def pairs() -> list[dict[str, str]]:
    with Path(__file__).with_name("scorer_pairs.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def card(kind: str, text: str) -> Card:
    """Three steps in a row, with the text in the middle one."""
    facts = {
        "task": {"name": text},
        "event": {"name": text, "type": "event"},
        "documents": {"documents": (text,)},
        "condition": {},
    }.get(kind, {kind: text})
    middle = Step("b", **{"name": "Step two", "type": "task"} | facts)
    links = Transition("a", "b"), Transition("b", "c", text if kind == "condition" else None)
    return Card("", "", (Step("a", "Alpha"), middle, Step("c", "Omega")), links)


def verdict(pair: dict[str, str], scorer: Scorer) -> str:
    cards = (card(pair["kind"], pair[side]) for side in ("reference", "answer"))
    result = score_answer(*cards, checked_weights({}), scorer=scorer)
    return "same" if result.score == 1 else "undecided" if result.undecided else "different"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    counts: dict[tuple[str, str], Counter[tuple[str, str]]] = {}
    for pair in pairs():
        found = verdict(pair, Scorer(model=options.model))
        counts.setdefault((pair["half"], pair["language"]), Counter())[pair["same"], found] += 1
        if (
            options.list
            and pair["half"] == "tuning"
            and (found == "same") != (pair["same"] == "yes")
        ):
            print(found, pair["reference"], pair["answer"], sep=" | ")
    for (half, language), count in sorted(counts.items()):
        wrong, right = (sum(n for key, n in count.items() if key[0] == s) for s in ("no", "yes"))
        print(
            f"{half} {language}: of {wrong} wrong answers, {count['no', 'same']} agreed and "
            f"{count['no', 'undecided']} were undecided; of {right} right ones, "
            f"{count['yes', 'different']} differed and {count['yes', 'undecided']} were undecided"
        )


if __name__ == "__main__":
    main()
