"""An erasure together with waivers, renames, folds, rolling cuts and the other gates."""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import splitgate
from splitgate import InputError
from splitgate.releases.store import FolderStore

STORE = Path("releases/tickets")
GROUPED = {"id": "id", "key": ["text"], "group": ["who"]}

erase = partial(splitgate.erase, reason="a request")
release = partial(splitgate.release, prefect=False)


def plus(columns, *rows):
    return {
        name: [*cells, *(row[n] for row in rows)] for n, (name, cells) in enumerate(columns.items())
    }


def problems(*numbers):
    return [problem for n in numbers for problem in splitgate.verify(f"{STORE}/v{n}").problems]


def digest(text):
    return hashlib.sha256(f"s{len(text)}:{text}".encode()).digest()[:16]


def test_a_text_waiver_goes_with_the_last_row_that_has_its_key(publish, tickets, files_with):
    train, test = (
        plus(tickets(0, 20), ("a", "quokka", "")),
        plus(tickets(50, 9), ("b", "Quokka", "")),
    )
    assert publish(train=train, test=test).status == "blocked"
    name = splitgate.waive(text="quokka", reason="by Ottoline").waiver.name
    assert publish(train=train, test=test).waived == 1
    erase(id="a")
    assert (bool(files_with(STORE, name)), problems(1)) == (True, [])
    written = Path("waivers.yaml").read_text()
    assert name in erase(id="b", dry_run=True).notes[0]
    assert Path("waivers.yaml").read_text() == written
    erase(id="b")
    assert Path("waivers.yaml").read_text().splitlines() == written.splitlines()[:3]
    Path("waivers.yaml").write_text(written)  # as from another branch
    result = publish(train=tickets(0, 21), test=test)
    assert [waiver.name for waiver in result.unused_waivers] == [name]
    assert (files_with(STORE, name, "quokka", "Ottoline"), problems(1, 2)) == ([], [])


@pytest.mark.parametrize("gone", ["zq-a", "zq-b"])
@pytest.mark.parametrize("copy", [("QUOKKA", "other"), ("wombat", "Zed")])
def test_a_waived_pair_no_longer_names_its_erased_row(gone, copy, publish, customers, files_with):
    train = plus(customers(0, 20), ("zq-a", "quokka", "", "Zed"))
    test = plus(customers(50, 9), ("zq-b", copy[0], "", copy[1]))
    run = partial(publish, test=test, columns=GROUPED, split={"holdout": 0})
    (match,) = run(train=train).matches
    splitgate.waive(match=match.id, reason="zq-a is not zq-b")
    for count in (20, 22):
        assert run(train=plus(customers(0, count), ("zq-a", "quokka", "", "Zed"))).waived == 1
    erase(id=gone)
    assert run(train=train).version == 3
    held = [bool(files_with(STORE, half)) for half in match.id.split("-")]
    written = Path("waivers.yaml").read_text()
    assert ([half in written for half in match.id.split("-")], gone in written) == (held, False)
    assert (sorted(held), files_with(STORE, gone), problems(1, 2, 3)) == ([False, True], [], [])


def test_a_waived_match_with_a_benchmark_goes_with_its_row(publish, write, tickets, files_with):
    item = "how many apples does the farmer have left after the market closes"
    quiz = {"quiz": write("quiz.csv", {"question": [item]})}
    run = partial(publish, train=plus(tickets(0, 20), ("a", item, "")), benchmarks=quiz)
    (match,) = run().matches
    splitgate.waive(match=match.id, reason="our own question")
    assert run().waived == 1
    erase(id="t1")
    assert files_with(STORE, match.id)
    erase(id="a")
    assert (files_with(STORE, *match.id.split("-"), "apples"), problems(1)) == ([], [])


def test_a_blocked_run_that_lost_its_matches_says_so(publish, tickets):
    publish()
    (match,) = publish(test=plus(tickets(100, 20), ("a", tickets(0, 1)["text"][0], ""))).matches
    erase(id="t5")
    with pytest.raises(InputError, match="an erasure removed its matches; run the release again"):
        splitgate.waive(match=match.id, reason="no leak")


def trades(start, count, buyer="buyer", seller="seller"):
    numbers = range(start, start + count)
    return {
        "id": [f"t{n}" for n in numbers],
        "text": [f"word{n} other{n}" for n in numbers],
        buyer: [f"b{n // 2}" for n in numbers],
        seller: [f"s{n // 2}" for n in numbers],
    }


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_erased_value_follows_its_column_through_a_swap(when, publish, sides, files_with):
    columns = {"id": "id", "key": ["text"], "group": ["buyer", "seller"]}
    run = partial(publish, columns=columns, split={"holdout": 0})
    run(pool=plus(trades(0, 40), ("zq-1", "quokka", "zanzibar", "sx")))
    if when == "before":
        erase(group={"buyer": "zanzibar"})
    later = [("zq-2", "wombat", "zanzibar", "sy")]
    swap = {"renamed": {"buyer": "seller", "seller": "buyer"}}
    run(pool=plus(trades(0, 42, "seller", "buyer"), *later), lineage=swap)
    if when == "after":
        assert erase(group={"seller": "zanzibar"}).rows == 2
    run(pool=plus(trades(0, 44, "seller", "buyer"), *later))
    needles = "zq-", "zanzibar", digest("zanzibar"), digest("sx"), digest("quokka")
    assert (files_with(STORE, *needles), problems(1, 2, 3)) == ([], [])
    assert [len(sides(n)) for n in (1, 2, 3)] == [40, 42, 44]


def ledger_sizes(version):
    files = json.loads((STORE / f"v{version}/manifest.json").read_text())["files"]
    return {f["path"].split("/")[1]: f["rows"] for f in files if f["path"].startswith("history/")}


def test_the_history_forgets_a_row_that_left_before_the_key_function_came(
    pooled, write, customers, files_with
):
    pooled(plus(customers(0, 20), ("zq", "quokka", "", "zanzibar")))
    for body in ("text[::-1]", "text + '!'"):
        write("canon.py", f"def key(text):\n    return {body}\n")
        pooled(customers(1, 20), columns=GROUPED | {"key_function": "canon:key"})
    needles = digest("quokka"), digest("akkouq"), digest("quokka!")
    assert all(files_with(STORE, needle) for needle in needles)
    write("canon.py", "def key(text):\n    return text + '?'\n")
    with pytest.raises(InputError, match="key_function: it has changed since v3"):
        erase(id="zq")
    write("canon.py", f"def key(text):\n    return {body}\n")
    erase(id="zq")
    assert (files_with(STORE, *needles), problems(1, 2, 3)) == ([], [])
    assert ledger_sizes(3)["key"] == 21  # with the other row that had left


def test_the_history_forgets_a_row_that_left_before_dates_were_respelled(publish):
    def days(form, *numbers):
        return {"id": [f"t{n}" for n in numbers], "day": [form.format(n) for n in numbers]}

    run = partial(publish, split={"holdout": 0})
    run(pool=days("{}/03/2024", *range(10, 31)), columns={"id": "id", "key": ["day"]})
    pool = days("2024-03-{}", *range(12, 31))
    run(pool=pool, columns={"id": "id", "key": ["day"]})
    assert ledger_sizes(2)["key"] == 21
    erase(id="t10")
    assert (ledger_sizes(2), problems(1, 2)) == ({"key": 20, "id": 20}, [])


def test_other_rows_keep_their_folds(pooled, customers, sides):
    def folds(version):
        train = splitgate.load("releases", "tickets", version).to_pydict()
        return dict(zip(train["id"], train["fold"], strict=True))

    split = {"holdout": 0, "folds": 3}
    pooled(customers(0, 40), split=split)
    before = folds(1)
    erase(id=(gone := list(before)[::3]))
    pooled(customers(0, 50), split=split)
    assert folds(1) == {id: fold for id, fold in before.items() if id not in gone}
    assert (folds(1).items() <= folds(2).items(), problems(1, 2)) == (True, [])


def test_rolling_windows_stay_when_the_latest_row_is_erased(publish, tickets, sides):
    def run(count):
        pool = tickets(0, count) | {"day": [f"2024-03-{n + 1:02}" for n in range(count)]}
        columns = {"id": "id", "key": ["text"], "time": "day"}
        return publish(
            pool=pool,
            columns=columns,
            split={"rolling": {"test": "5d"}},
            policy={"blank": "warn" if count % 2 else "error"},
        )

    windows = run(20).windows
    erase(id=["t19", "t18"])
    assert run(19).windows == windows
    assert sides(2) == sides(1)
    assert (run(26).windows["test"].end, "t19" in sides(3)) == ("2024-03-26", False)
    assert problems(1, 2, 3) == []


def test_erased_rows_are_no_shrinkage_and_hide_none(pooled, customers):
    pool = customers(0, 100) | {"who": ["big"] * 60 + [f"c{n}" for n in range(40)]}
    pooled(pool, columns={"id": "id", "key": ["text"]})
    erase(group={"who": "big"})
    cut, rest = (
        {name: cells[at] for name, cells in pool.items()} for at in (slice(70), slice(60, 100))
    )
    assert (
        "pool: 10 rows, fewer than 50% of the 40"
        in pooled(cut, columns={"id": "id", "key": ["text"]}).problems[0]
    )
    assert pooled(rest, columns={"id": "id", "key": ["text"]}).status == "published"


def test_a_dry_run_leaves_erased_rows_out_and_finishes_no_erasure(
    pooled, customers, write, monkeypatch
):
    pooled(customers(0, 20))
    erase(id="t3")
    write("pool.csv", customers(0, 22))
    assert release(dry_run=True).stages["ingest"]["erased_rows"] == 1
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "move", lambda *_: 1 / 0)
        with pytest.raises(splitgate.SplitgateError, match="ZeroDivisionError"):
            erase(id="t4")
    before = sorted(STORE.rglob("*"))
    with pytest.raises(InputError, match="an erasure is unfinished"):
        release(dry_run=True)
    assert (sorted(STORE.rglob("*")), release().version) == (before, 2)


@pytest.mark.parametrize("path", ["{}/part-0.csv", "{}.csv"])
def test_a_file_that_is_named_after_the_rows_is_not_named(path, write, tickets, files_with):
    def export(who, start):
        rows = tickets(start, 4) | {"who": [who] * 4}
        Path("pool", path.format(who)).parent.mkdir(parents=True, exist_ok=True)
        write(f"pool/{path.format(who)}", rows)

    export("zanzibar", 0)
    for n in range(1, 9):
        export(f"c{n}", 10 * n)
    spec = {"name": "tickets", "data": {"pool": "pool"}, "columns": GROUPED}
    release(write("splitgate.yaml", spec | {"split": {"holdout": 0}}))
    erase(group={"who": "zanzibar"})
    export("c9", 90)
    assert release().stages["ingest"]["erased_rows"] == 4
    assert (files_with(STORE, "zanzibar"), problems(1, 2)) == ([], [])


def test_an_image_and_its_edited_copy_are_waived_and_erased(write, files_with):
    def draw(name, seed):
        dots = np.random.default_rng(seed).integers(0, 255, (8, 8, 3), np.uint8)
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(dots).resize((64, 64), Image.Resampling.BICUBIC).save(name)

    for n in range(12):
        draw(f"{'test' if n % 3 == 0 else 'train'}/{n}.png", n)
    draw("train/ottoline.png", 99)
    draw("test/copy.jpg", 99)
    spec = {"name": "tickets", "data": {"train": "train", "test": "test"}, "split": {"holdout": 0}}
    write("splitgate.yaml", spec | {"columns": {"id": "path", "key": ["image"]}})
    (match,) = release(show_text=True).matches
    splitgate.waive(match=match.id, reason="a logo")
    assert (match.kind, release(show_text=True).waived) == ("similar", 1)
    draw("train/12.png", 12)
    assert release(show_text=True).waived == 1
    # As `files_with` spells the bytes of a cell.
    picture = repr(Path("train/ottoline.png").read_bytes())[100:300]
    assert files_with(STORE, picture)
    erase(id="train/ottoline.png")
    draw("train/13.png", 13)
    assert release(show_text=True).version == 3
    assert files_with(STORE, picture, "ottoline", "data:image/", match.id) == []
    assert problems(1, 2, 3) == []
