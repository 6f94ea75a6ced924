"""A team publishes every week, and meanwhile waives, erases, renames and tightens the policy.

Only public entry points are used. The oracle works from the team's own rows, and shares no code
with splitgate. `--seeds N` runs the property on more histories.
"""

import csv
import datetime as dt
import json
import random
import tempfile
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import CountVectorizer

import splitgate

SIDES = ("train", "holdout", "test")
MONDAY = dt.date(2025, 1, 6)
NEAR = 0.75
FOLDS = 3
FAR = 365  # days, from which a date is a mistake
NEW_NAMES = {"id": "ticket", "text": "message", "who": "account", "day": "opened", "label": "topic"}


@dataclass(frozen=True)
class Row:
    id: str
    text: str
    who: str
    day: int
    label: str
    given: str = "train"  # its file, if the splits are ready-made


@dataclass(frozen=True)
class Version:
    policy: frozenset[str]
    sides: dict[Row, str]  # quarantine too
    folds: dict[Row, int]


@cache
def normalized(text, punctuation=False):
    text = unicodedata.normalize("NFKC", text).casefold()
    if punctuation:
        text = "".join(c for c in text if not unicodedata.category(c).startswith("P"))
    return " ".join(text.split())


def near_pairs(texts):
    """For each text, the pairs that it makes with those that have most of its words."""
    texts, pairs = sorted(texts), defaultdict(set)
    words = CountVectorizer(token_pattern=r"\w+", binary=True).fit_transform(texts)
    shared, sizes = (words @ words.T).tocoo(), np.asarray(words.sum(axis=1)).ravel()
    is_near = shared.data >= NEAR * (sizes[shared.row] + sizes[shared.col] - shared.data)
    for a, b in zip(shared.row[is_near], shared.col[is_near], strict=True):
        pairs[texts[a]].add(frozenset((texts[a], texts[b])))
    return pairs


class Oracle:
    """What has been published, and so where each row may be."""

    def __init__(self):
        self.versions, self.waived_texts, self.waived_rows = [], set(), set()
        self.near = {}

    def ties(self, row, policy):
        """Two rows belong on one side if they share any of these."""
        ties = {("who", row.who)} | ({("id", row.id)} if "id" in policy else set())
        if row.id in self.waived_rows or normalized(row.text) in self.waived_texts:
            return ties
        ties.add(("text", normalized(row.text, "punctuation" in policy)))
        return ties | (self.near[normalized(row.text)] if "near" in policy else set())

    def groups(self, rows, policy):
        numbers = {row: n for n, row in enumerate(rows)}
        links = [
            (numbers[row], numbers.setdefault(tie, len(numbers)))
            for row in rows
            for tie in self.ties(row, policy)
        ]
        graph = csr_array(([1] * len(links), tuple(zip(*links, strict=True))), (len(numbers),) * 2)
        return dict(zip(rows, connected_components(graph, directed=False)[1], strict=False))

    def forget(self, is_erased):
        for version in self.versions:
            for row in list(filter(is_erased, version.sides)):
                del version.sides[row]
                version.folds.pop(row, None)

    def check(self, new, due, rolling):
        """`due` has the side that each row's time or file calls for, if any."""
        versions = [*self.versions, new]
        self.near = near_pairs({normalized(row.text) for v in versions for row in v.sides})
        past, since = defaultdict(list), {}
        for number, version in enumerate(versions):
            for row, side in version.sides.items():
                if side in SIDES:
                    since.setdefault(normalized(row.text), number)
                    for tie in self.ties(row, new.policy) if version is not new else ():
                        past[tie].append((number, row, side))

        def against(row, side):
            """The published rows that speak against this side. Ageing goes toward train."""
            barred = SIDES[: SIDES.index(side)] if rolling else set(SIDES) - {side}
            return [p for tie in self.ties(row, new.policy) for p in past[tie] if p[2] in barred]

        now = {}
        for row, side in new.sides.items():
            if side not in SIDES:
                continue
            assert side in due[row], f"{row} is in {side}"
            for tie in self.ties(row, new.policy):
                assert now.setdefault(tie, side) == side, f"{row} shares {tie} with another side"
            for number, other, then in against(row, side):
                # Two rows that a laxer policy published apart cannot both be put right.
                policy = versions[max(number, since[normalized(row.text)])].policy
                shared = self.ties(row, policy) & self.ties(other, policy)
                assert not shared, f"{row} is in {side}, and v{number + 1} had {other} in {then}"

        # Setting everything aside would pass so far. Only a group that no side suits may lose rows.
        groups = self.groups([row for row in new.sides if due[row]], new.policy)
        suits = {group: set(SIDES) for group in groups.values()}
        for row, group in groups.items():
            suits[group] &= {side for side in due[row] if not against(row, side)}
        had = self.folds_before(groups, new.policy)
        for row, group in groups.items():
            is_torn = not suits[group] or len(had[group]) > 1
            assert new.sides[row] in SIDES or is_torn, f"{row} was set aside for nothing"
        self.check_folds(new)
        self.versions.append(new)

    def folds_before(self, groups, policy):
        """For each group, the folds that rows with any of its ties have been in."""
        by_tie, had = defaultdict(set), defaultdict(set)
        for row, fold in (pair for version in self.versions for pair in version.folds.items()):
            for tie in self.ties(row, policy):
                by_tie[tie].add(fold)
        for row, group in groups.items():
            had[group].update(*(by_tie[tie] for tie in self.ties(row, policy)))
        return had

    def check_folds(self, new):
        assert set(new.folds.values()) <= set(range(FOLDS))
        last = {row: fold for version in self.versions for row, fold in version.folds.items()}
        groups, now = self.groups(list(new.folds), new.policy) if new.folds else {}, {}
        for row, fold in new.folds.items():
            assert now.setdefault(groups[row], fold) == fold, f"the group of {row} has two folds"
            assert last.get(row, fold) == fold, f"{row} has changed its fold"


class Team:
    """The people who keep a dataset: their rows, their spec, and what they do to both."""

    def __init__(self, folder, kind, window, *, erratic=False):
        """An `erratic` export lacks whole days, which the team has come to expect."""
        self.folder, self.kind, self.window, self.erratic = Path(folder), kind, window, erratic
        self.spec, self.store = self.folder / "splitgate.yaml", self.folder / "releases"
        self.rows, self.names = [], {name: name for name in NEW_NAMES}
        self.policy, self.folds, self.date_format = set(), False, "%Y-%m-%d"
        self.scored = False
        self.erased_ids, self.erased_customers, self.secrets = set(), set(), set()
        self.oracle, self.end, self.cuts = Oracle(), 0, (0, 0)

    def is_erased(self, row):
        return row.id in self.erased_ids or row.who in self.erased_customers

    def date(self, day):
        return MONDAY + dt.timedelta(day)

    def export(self):
        files = ("train", "test") if self.kind == "ready-made" else ("pool",)
        for name in files:
            with (self.folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                writer.writerow(self.names.values())
                for row in (row for row in self.rows if name in ("pool", row.given)):
                    day = self.date(row.day).strftime(self.date_format)
                    writer.writerow([row.id, row.text, row.who, day, row.label])
        roles = dict(zip(("id", "key", "group", "time", "label"), self.names.values(), strict=True))
        if self.kind not in ("fixed", "rolling"):
            del roles["time"]
        if not self.scored:
            del roles["label"]
        steps = ["mojibake", "invisible", "nfkc", "casefold", "renormalize", "whitespace"]
        stricter = {
            "near": {"near": NEAR},
            "id": {"id": {"action": "block"}},
            "punctuation": {"normalize": [*steps, "punctuation"]},
        }
        rolling = dict.fromkeys(("test", "holdout"), f"{self.window}d")
        if self.erratic:
            rolling["trust_until"] = str(self.date(FAR - 1))
        split = {
            "fixed": {"cuts": [str(self.date(cut)) for cut in self.cuts]},
            "rolling": {"rolling": rolling},
        }.get(self.kind, {})
        spec = {
            "name": "tickets",
            "data": {name: f"{name}.csv" for name in files},
            "columns": roles,
            "policy": {"max_set_aside": 0.6}
            | {key: value for name in self.policy for key, value in stricter[name].items()},
            "split": split | ({"folds": FOLDS} if self.folds else {}),
        }
        if self.scored:
            steps = ["feature_extraction.text.CountVectorizer", "naive_bayes.MultinomialNB"]
            spec["candidates"] = {"words": [f"sklearn.{step}" for step in steps]}
        self.spec.write_text(json.dumps(spec))

    def attempt(self):
        self.export()
        return splitgate.release(self.spec, prefect=False, accept_shrinkage=self.erratic)

    def release(self):
        rows = [row for row in self.rows if not self.is_erased(row)]
        self.end = max(self.end, *(row.day for row in rows if row.day < FAR))
        if self.kind == "rolling" or not any(self.cuts):
            wanted = (self.end + 1 - n * self.window for n in (2, 1))
            self.cuts = tuple(map(max, self.cuts, wanted))
        result = self.attempt()
        assert result.status == "published", result.problems
        assert result.version == len(self.oracle.versions) + 1

        sides, folds = self.stored(result.version, rows)
        assert sides.keys() == set(rows)
        assert bool(folds) == self.folds
        new = Version(frozenset(self.policy), sides, folds)
        self.oracle.check(new, {row: self.due(row) for row in rows}, self.kind == "rolling")
        self.check_nothing_erased_is_in(Path(result.path))
        return result

    def due(self, row):
        if self.kind == "ready-made":
            return ("test",) if row.given == "test" else SIDES[:2]
        if self.kind == "pool":
            return SIDES
        if self.kind == "rolling" and row.day >= FAR:
            return ()
        return (SIDES[sum(row.day >= cut for cut in self.cuts)],)

    def stored(self, version, rows):
        """The side and the fold of each row of a version, which must be one of `rows`."""
        by_id, sides, folds = {row.id: row for row in rows}, {}, {}
        for split in (*SIDES, "quarantine"):
            if not (self.store / f"tickets/v{version}/{split}").exists():
                continue
            for cells in splitgate.load(self.store, "tickets", version, split).to_pylist():
                id, text, who = (cells.get(n) or cells[NEW_NAMES[n]] for n in ("id", "text", "who"))
                assert id in by_id, f"v{version} has {id} in {split}"
                row = by_id.pop(id)
                assert (text, who) == (row.text, row.who)
                sides[row] = split
                if "fold" in cells:
                    folds[row] = cells["fold"]
        return sides, folds

    def waive(self, text):
        self.export()
        splitgate.waive(self.spec, text=text, reason="everyone says it")
        self.oracle.waived_texts.add(normalized(text))

    def erase(self, row, *, whole_customer):
        """The rows stay in the input, as they do when a source system lags."""
        if whole_customer:
            splitgate.erase(self.spec, group={self.names["who"]: row.who}, reason="asked")
            self.erased_customers.add(row.who)
            self.secrets.add(row.who)
        else:
            splitgate.erase(self.spec, id=row.id, reason="asked")
            self.erased_ids.add(row.id)
        self.secrets.add(row.id)
        others = (own.text.casefold() for own in self.every_row() if not self.is_erased(own))
        if not any(row.text.casefold() in text for text in others):
            self.secrets.add(row.text)
        self.oracle.forget(self.is_erased)
        self.check_nothing_erased_is_in(self.store)

    def every_row(self):
        return {*self.rows, *(row for version in self.oracle.versions for row in version.sides)}

    def check_nothing_erased_is_in(self, folder):
        for path in filter(Path.is_file, folder.rglob("*")) if self.secrets else ():
            if path.suffix == ".parquet":
                content = str(pq.ParquetFile(path).read().to_pydict())
            else:
                content = path.read_text(errors="ignore")
            assert not [secret for secret in self.secrets if secret in content], path

    def check_every_version(self):
        """Each still verifies and has its rows, and all are of one lineage."""
        for number, version in enumerate(self.oracle.versions, 1):
            assert splitgate.verify(self.store / f"tickets/v{number}").problems == ()
            assert self.stored(number, version.sides) == (version.sides, version.folds)
        runs = [run for run in splitgate.log(self.spec).runs if run.status == "published"]
        assert [run.lineage for run in runs] == [1] * len(self.oracle.versions)
        changes = splitgate.diff(1, "latest", spec=self.spec)
        assert changes.same_lineage
        return changes


def test_twelve_weekly_versions_of_banking77(real_data, tmp_path):
    with (real_data / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
        queries = list(csv.DictReader(file))
    chance, rows = random.Random(77), []
    chance.shuffle(queries)
    for n, query in enumerate(queries):  # over 20 weeks; some customers write again soon after
        who = chance.choice(rows[-100:]).who if n and chance.random() < 0.2 else f"cust-{n:04}"
        text = "ok thanks" if n % 40 == 7 else query["text"].strip()
        rows.append(Row(f"tkt-{n:04}", text, who, n * 140 // len(queries), query["category"]))
    team, aside = Team(tmp_path, "rolling", window=21), {}

    for version in range(1, 13):
        # One row in 25 is exported three weeks late.
        team.rows = [r for n, r in enumerate(rows) if r.day + 21 * (n % 25 == 0) < 56 + 7 * version]
        team.scored = version in (1, 4, 12)
        match version:
            case 3:
                team.waive("OK thanks")
            case 5:
                ((who, _),) = Counter(row.who for row in rows[:1500]).most_common(1)
                team.erase(next(row for row in rows if row.who == who), whole_customer=True)
            case 6:
                team.names["text"] = NEW_NAMES["text"]
            case 7:
                team.policy.add("near")
                team.folds = True
            case 9:
                team.names["who"], team.date_format = NEW_NAMES["who"], "%d %b %Y"
            case 11:
                team.erase(rows[1201], whole_customer=False)
        team.release()
        sides = team.oracle.versions[-1].sides
        aside[version] = [row.text for row, side in sides.items() if side == "quarantine"]
        assert len(aside[version]) < 0.15 * len(sides)

    assert aside[2].count("ok thanks") > 3 * aside[3].count("ok thanks")
    changes = team.check_every_version()
    assert changes.splits["train"].aged > 700
    assert not changes.scores_comparable


class Weeks(RuleBasedStateMachine):
    """Each week brings new rows and some of the deeds. None recurs until all have been done."""

    DEEDS = (
        *("waive", "erase_row", "erase_customer", "rename", "rename", "respell_dates"),
        *("tighten", "tighten", "start_folds", "start_rolling", "remove", "remove_newest"),
        *("come_back", "arrive_late", "copy", "copy", "return_customer", "redate", "mistype_year"),
        "waive_match",
    )

    def __init__(self, kind, salt):
        super().__init__()
        self.team = Team(tempfile.mkdtemp(dir=Path.cwd()), kind, window=7, erratic=True)
        self.salt = salt
        self.today, self.made, self.removed, self.to_do = 0, 0, [], []
        self.waived, self.has_failed = set(), False

    @initialize(number=st.integers(0, 2**16))
    def first_release(self, number):
        self.chance = random.Random(f"{self.team.kind} {self.salt} {number}")
        self.pass_days(28)
        self.publish()

    @rule(places=st.tuples(*[st.integers(0, len(DEEDS))] * 4))
    def week(self, places):
        self.has_failed = True
        self.to_do = self.to_do or self.chance.sample(self.DEEDS, len(self.DEEDS))
        deeds = [self.to_do.pop(place % len(self.to_do)) for place in places]
        note(", ".join(deeds))
        # An erasure is of what was published, under the spec that published it.
        for deed in (deed for deed in deeds if deed.startswith("erase")):
            getattr(self, deed)()
        self.pass_days(self.chance.choice([2, 7, 7, 9]))
        for deed in sorted(deeds, key="waive_match".__eq__):
            if not deed.startswith("erase"):
                getattr(self, deed)()
        self.publish()

    def teardown(self):
        if self.team.oracle.versions and not self.has_failed:
            self.team.check_every_version()

    def publish(self):
        self.chance.shuffle(self.team.rows)
        self.team.release()
        self.has_failed = False

    def add(self, **cells):
        self.made += 1
        n, chance = self.made, self.chance
        given = "test" if chance.random() < 0.25 else "train"
        text, label = f"straße a{n}x b{n}x c{n}x d{n}x", chance.choice("ab")
        row = Row(f"tkt-{n:04}", text, f"cust-{n:04}", self.today - 1, label, given)
        self.team.rows.append(row := replace(row, **cells))
        return row

    def pass_days(self, count):
        for self.today in range(self.today + 1, self.today + count + 1):  # noqa: B020
            first = self.add()
            self.add(**{"who": first.who, "given": first.given} if self.today % 3 == 0 else {})
            self.add()
            if self.today % 5 == 0 and self.may_say_thanks:
                self.add(text=self.chance.choice(["ok thanks", "OK  Thanks"]))

    @property
    def may_say_thanks(self):
        """Ready-made splits would be blocked by it."""
        return self.team.kind != "ready-made" or self.team.oracle.waived_texts

    def some(self, count, rows=None):
        rows = [
            row
            for row in (self.team.rows if rows is None else rows)
            if not self.team.is_erased(row) and "thanks" not in row.text.casefold()
            if row.id not in self.waived and row.day < FAR
        ]
        return self.chance.sample(rows, min(count, len(rows)))

    def any_day(self):
        return self.chance.choice([self.today - 1, self.chance.randrange(self.today)])

    def waive(self):
        if not self.team.oracle.waived_texts:
            self.team.waive("ok thanks")

    def waive_match(self):
        """A test row has the text of a train row by chance. It blocks until the pair is waived."""
        if self.team.kind != "ready-made":
            return
        words = Counter(word for row in self.team.every_row() for word in row.text.lower().split())
        lone = (row for row in self.team.rows if words[row.text.lower().split()[1]] == 1)
        (original,) = self.some(1, [row for row in lone if row.given == "train"])
        twin = self.add(text=original.text, given="test")
        blocked = self.team.attempt()
        assert {match.row_id for match in blocked.matches} == {twin.id}
        for match in blocked.matches:
            splitgate.waive(self.team.spec, match=match.id, reason="two people, one wording")
        self.team.oracle.waived_rows.add(twin.id)
        self.waived |= {original.id, twin.id}

    def erase_row(self, whole_customer=False):
        (row,) = self.some(1, self.chance.choice(self.team.oracle.versions).sides)
        self.team.erase(row, whole_customer=whole_customer)

    def erase_customer(self):
        self.erase_row(whole_customer=True)

    def rename(self):
        for name in self.chance.sample(sorted(NEW_NAMES), 2):
            self.team.names[name] = NEW_NAMES[name] if self.team.names[name] == name else name

    def respell_dates(self):
        self.team.date_format = self.chance.choice(["%d %b %Y", "%Y/%m/%d", "%Y-%m-%dT00:00:00"])

    def tighten(self):
        self.team.policy.add(self.chance.choice(["near", "near", "id", "punctuation"]))

    def start_folds(self):
        self.team.folds = True

    def start_rolling(self):
        if self.team.kind == "fixed":
            self.team.kind = "rolling"

    def remove(self, rows=None):
        for row in self.some(len(self.team.rows) // 8) if rows is None else rows:
            self.team.rows.remove(row)
            self.removed.append(row)

    def remove_newest(self):
        if any(row.day == self.today - 4 for row in self.team.rows):
            self.remove([row for row in self.team.rows if self.today - 4 < row.day < FAR])

    def come_back(self):
        for row in self.some(5, self.removed):
            self.removed.remove(row)
            self.team.rows.append(row)

    def arrive_late(self):
        for _ in range(4):
            self.add(day=self.chance.randrange(self.today))

    def copy(self):
        for row in self.some(6, self.team.rows + self.removed):
            forms = [row.text.upper(), f" {row.text}", f"{row.text} please", f"{row.text}!"]
            self.add(text=self.chance.choice(forms), day=self.any_day(), given=row.given)

    def return_customer(self):
        for row in self.some(4, self.team.rows + self.removed):
            self.add(who=row.who, day=self.any_day(), given=row.given)
        if customers := sorted(self.team.erased_customers):
            self.add(who=customers[0])

    def redate(self):
        for row in self.some(3):
            self.team.rows[self.team.rows.index(row)] = replace(row, day=self.any_day())

    def mistype_year(self):
        if self.team.kind == "rolling":
            self.add(day=self.chance.choice([self.today + FAR, (dt.date.max - MONDAY).days]))


@pytest.mark.parametrize("kind", ["pool", "fixed", "rolling", "ready-made"])
def test_weeks_in_any_order(kind, lineage_seed):
    @seed(lineage_seed)
    def weeks():
        return Weeks(kind, lineage_seed)

    # Each history takes seconds, which is too long to shrink one.
    examples = 1 + bool(lineage_seed)
    options = settings(max_examples=examples, stateful_step_count=6, phases=[Phase.generate])
    run_state_machine_as_test(weeks, settings=options)
