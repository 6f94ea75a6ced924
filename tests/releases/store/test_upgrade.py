"""Stores of format 2, whose keys hold invisible characters and whose groups have capitals.

`sound` has two versions, and the second dropped twelve rows. `leaky` has `near: 0.8`, which then
only reported, and twins such as `key-r0` that today's rules tie to the row in their name.
"""

import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import splitgate


@pytest.fixture
def release():
    shutil.copytree(Path(__file__).parent / "format_2_revision_1", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    return partial(splitgate.release, prefect=False)


def rows(name, version):
    folders = (Path(f"releases/{name}/v{version}/{side}") for side in ("train", "test"))
    return pd.concat(pd.read_parquet(folder).assign(side=folder.name) for folder in folders)


def sides(name, version):
    return rows(name, version).set_index("id")["side"].to_dict()


def add(name, *frames):
    added = pd.concat(frames).drop(columns="side")
    added.to_csv(f"{name}.csv", mode="a", header=False, index=False)


def left_and_sides():
    first, second = rows("sound", 1), sides("sound", 2)
    left = first[~first["id"].isin(second)]
    back = {f"{by}-{row.id}": row.side for by in ("key", "group") for row in left.itertuples()}
    return left, second | back


def test_a_sound_store_verifies_and_continues_under_todays_rules(release):
    assert [splitgate.verify(f"releases/sound/v{n}").ok for n in (1, 2)] == [True, True]
    assert release("sound.yaml").status == "unchanged"
    left, expected = left_and_sides()
    visible = left["text"].str.replace("[\u200b\xad]", "", regex=True)
    by_key = left.assign(id="key-" + left["id"], text=visible, customer="")
    by_group = left.assign(
        id="group-" + left["id"], text="new " + left["id"], customer=left["customer"].str.upper()
    )
    add("sound", by_key, by_group)
    result = release("sound.yaml")
    assert sides("sound", 3) == expected
    assert splitgate.verify(result.path).ok
    changes = splitgate.diff("releases/sound/v2", result.path)
    assert (changes.same_lineage, changes.splits["test"].removed) == (True, 0)


def test_rows_whose_splits_were_deleted_are_still_known_as_they_were_spelled(release):
    left, expected = left_and_sides()
    for side in ("train", "test"):
        shutil.rmtree(f"releases/sound/v1/{side}")
    add("sound", pd.DataFrame({"id": ["x"], "text": "new", "customer": "x", "side": None}))
    assert any("12 value(s) of text are known only" in n for n in release("sound.yaml").notes)
    by_key = left.assign(id="key-" + left["id"], customer="")
    add("sound", by_key, left.assign(id="group-" + left["id"], text="new " + left["id"]))
    assert splitgate.verify(release("sound.yaml").path).ok
    assert sides("sound", 4).items() > expected.items()


def test_rows_that_todays_rules_tie_across_sides_are_set_aside_and_none_moves(release):
    assert splitgate.verify("releases/leaky/v1").ok
    before = sides("leaky", 1)

    def leaks(sides):
        twins = ((twin, twin.partition("-")[2]) for twin in sides if "-" in twin)
        return {t.split("-")[0] for t, row in twins if sides[t] != sides.get(row, sides[t])}

    assert leaks(before) == {"key", "group", "near"}
    result = release("leaky.yaml")
    assert (result.status, result.version) == ("published", 2)
    assert any(note.startswith("v1 was made under earlier rules") for note in result.notes)
    after = sides("leaky", 2)
    assert (after.items() < before.items(), leaks(after)) == (True, set())
    assert splitgate.verify(result.path).ok
    assert release("leaky.yaml").status == "unchanged"
