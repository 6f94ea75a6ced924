import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

from splitgate import InputError
from splitgate.keys.rows import SPLITS

LABELLED = {"id": "id", "key": "text", "label": "label"}
CUSTOMERS = {"id": "id", "key": "text", "group": "who"}


def rows(result, split):
    return pq.read_table(result.splits[split].path).to_pylist() if split in result.splits else []


def sides(result, by="id"):
    return {row[by]: split for split in result.splits for row in rows(result, split)}


def table(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture
def pool(tickets):
    def pool(start, count):
        columns = tickets(start, count) | {"who": [f"c{n}" for n in range(start, start + count)]}
        columns["day"] = list(range(start, start + count))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    return pool


def test_50_rows_added_to_200_move_none_and_restore_the_sizes(publish, tickets):
    first = sides(publish(pool=tickets(0, 200), columns=LABELLED))
    grown = publish(pool=tickets(0, 250), columns=LABELLED, split={"seed": 7})
    assert first.items() <= sides(grown).items()
    for split, size in (("train", 175), ("holdout", 25), ("test", 50)):
        counts = Counter(row["label"] for row in rows(grown, split))
        assert counts.total() == size
        assert abs(counts["refund"] - counts["delivery"]) <= 1


def test_new_rows_restore_a_class_that_test_has_lost(publish, pool):
    first = publish(pool=table(pool(0, 200)), columns=LABELLED)
    lost = [row["id"] for row in rows(first, "test") if row["label"] == "refund"][:10]
    kept = [row for row in pool(0, 260) if row["id"] not in lost]
    second = publish(pool=table(kept), columns=LABELLED)
    assert Counter(row["label"] for row in rows(second, "test")) == {"refund": 24, "delivery": 26}


def test_a_key_and_a_group_come_back_to_their_side(publish, pool):
    first = publish(pool=table(pool(0, 100)), columns=CUSTOMERS)
    gone = rows(first, "test") + rows(first, "holdout")
    publish(pool=table(rows(first, "train") + pool(100, 100)), columns=CUSTOMERS)
    keys = [
        new | {"text": old["text"].upper()} for old, new in zip(gone, pool(200, 30), strict=True)
    ]
    groups = [new | {"who": old["who"]} for old, new in zip(gone, pool(300, 30), strict=True)]
    third = sides(publish(pool=table(pool(100, 100) + keys + groups), columns=CUSTOMERS))
    for returned in (keys, groups):
        assert [third[row["id"]] for row in returned] == ["test"] * 20 + ["holdout"] * 10


def test_an_edited_row_keeps_its_side_by_its_id(publish, tickets):
    first, edited = sides(publish(pool=tickets(0, 100))), tickets(0, 100)
    edited["text"] = [f"{text}, thanks" for text in edited["text"]]
    assert sides(publish(pool=edited)) == first


def test_the_order_of_rows_makes_no_difference(publish, pool):
    grown, results = pool(0, 120), []
    for n in range(100, 120):
        grown[n] |= {"text": grown[7 * n % 101]["text"], "who": grown[11 * n % 60]["who"]}
    for name, step in (("forward", 1), ("backward", -1)):
        publish(pool=table(pool(0, 60)[::step]), columns=CUSTOMERS, name=name)
        results.append(sides(publish(pool=table(grown[::step]), columns=CUSTOMERS, name=name)))
    assert results[0] == results[1]
    assert "quarantine" in results[0].values()


def test_a_bridge_is_set_aside_with_the_rows_that_it_ties(publish, pool):
    first = publish(pool=table(pool(0, 50)), columns=CUSTOMERS)
    train, test = rows(first, "train")[0], rows(first, "test")[0]
    bridge, follower = pool(50, 2)
    bridge |= {"text": test["text"], "who": train["who"]}
    follower |= {"who": train["who"]}
    grown = table([*pool(0, 50), bridge, follower])
    blocked = publish(pool=grown, columns=CUSTOMERS, policy={"max_set_aside": 0.01})
    assert "1 of 52 rows (1.9%) would be set aside" in blocked.problems[0]
    second = publish(pool=grown, columns=CUSTOMERS)
    assert sides(second) == sides(first) | {"t50": "quarantine", "t51": "train"}
    (aside,) = rows(second, "quarantine")
    assert aside["reason"] == "bridge: it would tie train and test together"
    assert aside["ties"] == (
        f"train: pool[{train['day']}] (id {train['id']}) by who; "
        f"test: pool[{test['day']}] (id {test['id']}) by key"
    )
    without = table([row for row in pool(0, 50) if row != test] + [bridge])
    (aside,) = rows(publish(pool=without, columns=CUSTOMERS), "quarantine")
    assert aside["ties"].endswith("test: an earlier release, by key")


def test_a_chain_of_new_rows_is_cut_where_the_sides_meet_and_no_further(publish, pool):
    first = publish(pool=table(pool(0, 50)), columns=CUSTOMERS)
    chain = pool(50, 5)
    chain[0]["who"], chain[4]["text"] = (
        rows(first, "train")[0]["who"],
        rows(first, "test")[0]["text"],
    )
    for n, name in enumerate(["text", "who", "text", "who"]):
        chain[n + 1][name] = chain[n][name]
    second = sides(publish(pool=table(pool(0, 50) + chain), columns=CUSTOMERS))
    assert [second[row["id"]] for row in chain] == ["train", *["quarantine"] * 2, "test", "test"]


@pytest.mark.parametrize("check", ["near", "contained"])
def test_a_stricter_policy_takes_published_rows_from_train_and_not_from_test(publish, pool, check):
    texts = pool(0, 60)
    for n, row in enumerate(texts):
        row["text"] = " ".join(f"w{n // 2}x{word}" for word in range(5 + n % 2))
    first = sides(publish(pool=table(texts)))
    settings = {"near": {"threshold": 0.8}, "contained": {"tokens": 6}}[check]
    policy = {check: settings | {"action": "block"}, "max_set_aside": 0.5}
    second = sides(publish(pool=table(texts), policy=policy))
    for n in range(60):
        own, twin = (SPLITS.index(first[f"t{m}"]) for m in (n, n ^ 1))
        assert second[f"t{n}"] == ("quarantine" if own < twin else first[f"t{n}"])


def test_collapse_keeps_the_published_copy_when_the_new_one_is_a_bridge(publish, pool):
    options = {"columns": CUSTOMERS, "policy": {"duplicates": "collapse"}}
    first = publish(pool=table(pool(0, 100)), **options)
    copies = [
        old | {"id": f"copy{n}", "who": rows(first, "test")[0]["who"]}
        for n, old in enumerate(rows(first, "train")[:10])
    ]
    assert (
        sides(first).items() <= sides(publish(pool=table(pool(0, 100) + copies), **options)).items()
    )


def test_a_smaller_size_moves_nothing_and_is_reported(publish, tickets):
    first = publish(pool=tickets(0, 100))
    second = publish(pool=tickets(0, 100), split={"test": 0.1, "holdout": 0}, candidates=None)
    assert sides(second) == sides(first)
    assert "test has 20 rows, not 10, because published rows keep their side" in second.notes


def test_a_split_with_no_row_left_to_take_blocks(publish, tickets):
    train = rows(publish(pool=tickets(0, 100)), "train")
    assert publish(pool=table(train)).problems[0].startswith("test: it would be empty")


def test_a_new_group_column_is_held_to_the_latest_release(publish, pool):
    first = publish(pool=table(pool(0, 50)))
    old = rows(first, "test")
    new = [row | {"who": was["who"]} for row, was in zip(pool(50, 10), old, strict=True)]
    second = publish(
        pool=table(rows(first, "train") + new + pool(60, 30)), columns=CUSTOMERS, split={"test": 2}
    )
    assert {sides(second)[row["id"]] for row in new} == {"test"}
    assert "the history of 'who' was worked out from the splits of v1" in second.notes[0]


def test_texts_that_spell_one_number_stay_together(publish):
    texts = [f"{n}{end}" for n in range(30) for end in ("", ".0")] + ["words"]
    options = {"columns": {"key": "text"}, "candidates": None}
    first = sides(publish(pool={"text": texts}, **options), "text")
    assert all(first[f"{n}"] == first[f"{n}.0"] for n in range(30))
    second = sides(publish(pool={"text": [*texts, "more"]}, **options), "text")
    assert first.items() <= second.items()


class TestByTime:
    COLUMNS = CUSTOMERS | {"time": "day"}

    def test_the_first_cuts_hold_and_new_rows_go_by_time(self, publish, pool):
        first = publish(pool=table(pool(0, 100)), columns=self.COLUMNS)
        late = [row | {"day": day} for row, day in zip(pool(200, 3), (5, 75, 85), strict=True)]
        second = publish(pool=table(pool(0, 150) + late), columns=self.COLUMNS)
        assert sides(first).items() <= sides(second).items()
        assert [sides(second)[row["id"]] for row in late] == list(SPLITS)
        assert "test has 71 rows, not 31, because the lineage's cut is fixed" in second.notes
        lineage = json.loads((second.path / "manifest.json").read_text())["lineage"]
        assert (lineage["cuts"], lineage["first_version"]) == ({"holdout": 70, "test": 80}, 1)

    def test_a_later_row_of_a_train_customer_is_set_aside_alone(self, publish, pool):
        first = publish(pool=table(pool(0, 100)), columns=self.COLUMNS)
        returning = pool(100, 1)[0] | {"who": "c3"}
        second = publish(pool=table([*pool(0, 100), returning]), columns=self.COLUMNS)
        assert sides(second) == sides(first) | {"t100": "quarantine"}
        ties = "train: pool[3] (id t3) by who; test: its time, by day"
        assert rows(second, "quarantine")[0]["ties"] == ties

    @pytest.mark.parametrize(
        "cuts",
        [["2025-01-11", "2025-01-21"], {"holdout": "2025-01-11", "test": "2025-01-21T00:00Z"}],
    )
    def test_the_spec_gives_the_cuts_and_cannot_change_them(self, publish, pool, cuts):
        days = table([row | {"day": f"2025-01-{row['day'] + 1:02}"} for row in pool(0, 30)])
        options = {"pool": days, "columns": self.COLUMNS, "policy": {"time": {"gap": "1d"}}}
        first = publish(**options, split={"cuts": cuts})
        sizes = {"train": 9, "holdout": 9, "test": 10, "quarantine": 2}
        assert Counter(sides(first).values()) == sizes
        assert sides(publish(**options)) == sides(first)
        with pytest.raises(InputError, match=r"before test was 2025-01-21T.* is now 2025-01-25T"):
            publish(**options, split={"cuts": "2025-01-25"})
        moved = publish(**options, split={"cuts": "2025-01-25"}, new_lineage=True)
        assert moved.splits["test"].rows == 6

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"split": {"cuts": [9, 5]}}, "the holdout must start before test"),
            ({"split": {"cuts": "soon"}}, "'soon' does not suit 'day'; give a number"),
            ({"split": {"cuts": [1, 2, 3]}}, "here holdout and test"),
            ({"split": {"cuts": {"train": 2}}}, "here holdout and test"),
            ({"split": {"cuts": 5}, "columns": CUSTOMERS}, "name the column in `columns.time`"),
        ],
    )
    def test_bad_cuts_are_bad_input(self, publish, pool, options, message):
        with pytest.raises(InputError, match=message):
            publish(pool=table(pool(0, 20)), **{"columns": self.COLUMNS} | options)

    @pytest.mark.parametrize("step", [1, -1])
    def test_a_time_column_cannot_come_or_go(self, publish, pool, step):
        before, after = [CUSTOMERS, self.COLUMNS][::step]
        publish(pool=table(pool(0, 30)), columns=before)
        with pytest.raises(InputError, match=r"cut.*--new-lineage"):
            publish(pool=table(pool(0, 30)), columns=after)
