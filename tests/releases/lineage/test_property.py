"""Over many versions of changing data, no key and no group value is ever on two sides."""

import random
import unicodedata
from collections import Counter

import pytest

import splitgate
from splitgate.keys.rows import SPLITS

VERSIONS = 8


class Data:
    """Model-written rows that are added, removed, edited, bridged and added again."""

    def __init__(self, seed):
        self.random, self.rows, self.removed, self.made = random.Random(seed), [], [], 0
        self.add(40)

    def row(self, **cells):
        self.made += 1
        n = self.made
        new = {"text": f"straße {n} w{n} x{n}", "who": f"c{n}", "day": self.random.randrange(100)}
        return new | {"label": self.random.choice("abc")} | cells | {"id": f"r{n}"}

    def pick(self):
        return self.random.choice(self.rows + self.removed)

    def disguised(self, text):
        return self.random.choice([text, text.upper(), f"  {text}", text.replace(" ", "\xa0")])

    def add(self, count=8):
        for _ in range(count):
            known = self.rows and self.random.random() < 0.3
            self.rows.append(self.row(**{"who": self.pick()["who"]} if known else {}))

    def remove(self):
        self.random.shuffle(self.rows)
        self.removed += [self.rows.pop() for _ in range(len(self.rows) // 5)]

    def edit(self):
        for row in self.random.sample(self.rows, 4):
            name = self.random.choice(["text", "who", "label", "day"])
            row[name] = self.random.choice([self.pick(), self.row()])[name]

    def bridge(self):
        link = self.row()
        self.rows += [
            self.row(text=self.disguised(self.pick()["text"]), who=self.pick()["who"]),
            self.row(text=self.pick()["text"] + " please", who=self.pick()["who"]),
            # A chain of new rows, none of which touches two sides by itself.
            self.row(text=self.pick()["text"], who=link["who"]),
            link,
            self.row(text=link["text"], who=self.pick()["who"]),
        ]

    def add_again(self):
        for _ in range(min(5, len(self.removed))):
            old = self.removed.pop(self.random.randrange(len(self.removed)))
            again = self.row(text=self.disguised(old["text"])), self.row(who=old["who"]), old
            self.rows.append(self.random.choice(again))

    def change(self):
        steps = [self.add, self.remove, self.edit, self.bridge, self.add_again]
        for step in self.random.sample(steps, 3):
            step()
        self.random.shuffle(self.rows)


def columns(rows):
    return {name: [row[name] for row in rows] for name in ("id", "text", "who", "day", "label")}


def normalized(text):
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


SETTINGS = {
    "pool": {},
    "near": {"policy": {"near": {"threshold": 0.75, "action": "block"}}},
    "collapse": {"policy": {"duplicates": "collapse"}},
    "time": {"columns": {"time": "day"}, "policy": {"time": {"gap": 1}}},
    "ready-made": {"policy": {"repair": "drop-from-train"}},
    "resplit": {"policy": {"repair": "resplit"}},
}


@pytest.mark.parametrize("kind", SETTINGS)
def test_no_key_or_group_is_ever_on_two_sides(publish, kind, lineage_seed):
    data, sides, seen = Data(f"{kind} {lineage_seed}"), {}, Counter()
    options = {
        "columns": {"id": "id", "key": "text", "label": "label", "group": "who"}
        | SETTINGS[kind].get("columns", {}),
        "policy": {"max_set_aside": 0.9} | SETTINGS[kind].get("policy", {}),
        "shrinkage": {"min_share": 0, "class_rows": 0},  # a ready-made test is drawn afresh
    }

    def ties(row):
        return normalized(row["text"]), row["who"]

    for _ in range(VERSIONS):
        inputs = {"pool": columns(data.rows)}
        if kind in ("ready-made", "resplit"):
            # The team keeps published rows out of test, most of the time, and nothing else.
            careless = data.random.random() < 0.2
            test = [
                row
                for row in data.rows
                if data.random.random() < 0.3
                and (careless or all(sides.get(tie, "test") == "test" for tie in ties(row)))
            ]
            train = [row for row in data.rows if row not in test]
            inputs = {"train": columns(train), "test": columns(test or [data.row()])}
        result = publish(**inputs, **options)
        seen[result.status] += 1
        if result.status == "blocked":
            assert kind == "ready-made", result.problems
            assert all("test (history" in problem for problem in result.problems)
        else:
            tables = {s: splitgate.load("releases", "tickets", split=s) for s in result.splits}
            stored = [name for table in tables.values() for name in table["id"].to_pylist()]
            assert sorted(stored) == sorted(name for i in inputs.values() for name in i["id"])
            seen["set aside"] += len(tables.get("quarantine", ()))
            for side in (side for side in SPLITS if side in tables):
                for tie in (tie for row in tables[side].to_pylist() for tie in ties(row)):
                    assert sides.setdefault(tie, side) == side
            last = result
        data.change()
    assert seen["published"] >= VERSIONS // 2
    assert seen["set aside"]
    assert splitgate.verify(last.path).ok
