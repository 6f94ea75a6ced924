"""What lets a lineage go on, and what stops it."""

import json
import shutil
import unicodedata
from pathlib import Path

import pyarrow as pa
import pytest

import splitgate
from splitgate import InputError

STORE = Path("releases/tickets")
UNLABELLED = {"candidates": None, "split": {"holdout": 0}}


def lineage(result):
    return json.loads((result.path / "manifest.json").read_text())["lineage"]


def test_a_key_that_was_never_published_stops_until_a_new_lineage_is_asked_for(publish, tickets):
    publish()
    train, test = (own | {"lang": ["en"] * 40} for own in (tickets(100, 40), tickets(0, 40)))
    change = {"train": train, "test": test, "columns": {"key": ["lang", "text"]}}
    message = "the key is now lang, text, and v1 lacks"
    with pytest.raises(InputError, match=f"^tickets: the lineage of v1 .*{message}.*--new-lineage"):
        publish(**change)
    assert [path.name for path in STORE.glob("v*")] == ["v1"]
    second = publish(**change, new_lineage=True)
    assert (lineage(second)["first_version"], lineage(second)["new_lineage"]) == (2, True)
    assert "this starts a new lineage: 60 published row(s) changed sides since v1" in second.notes
    assert publish(**change, new_lineage=True).status == "unchanged"
    third = lineage(publish(**change, split={"seed": 1}))
    assert (third["first_version"], third["new_lineage"]) == (2, False)
    assert publish(**change, split={"seed": 1}, new_lineage=True).version == 4


@pytest.fixture
def swap(publish, write):
    """Publish the first cells in train, and return what becomes of the second ones in test."""

    def swap(suffixes, before, after, key=("a", "b")):
        result = None
        for number, (suffix, cells) in enumerate(zip(suffixes, (before, after), strict=True)):
            other = pa.table(cells).slice(0, 1).to_pydict() | {"b": [f"other{number}"]}
            other = pa.table(other, pa.table(cells).schema) if suffix == "parquet" else other
            names = ("train", "test")[:: -1 if number else 1]
            data = {
                n: write(f"in/{n}.{suffix}", c) for n, c in zip(names, (cells, other), strict=True)
            }
            columns = {"key": key[:: -1 if number else 1]}
            result = publish(data=data, columns=columns, accept_shrinkage=True, **UNLABELLED)
        return result.overlap

    return swap


@pytest.mark.parametrize(
    ("suffixes", "before", "after"),
    [
        (("csv", "csv"), ["1.50", "2", "NaN"], ["1.50", "2.0", "NaN", "?"]),
        (("csv", "csv"), ["1.50", "-2", "", "?"], ["1.5", "-2", ""]),
        (("parquet", "csv"), ["x", "", None], ["X", "", ""]),
        (("csv", "parquet"), ["x", "", ""], ["X", "", None]),
        (("csv", "parquet"), ["true", "false", "TRUE"], [True, False, True]),
        (("parquet", "csv"), [2**60, 2**60 + 1, 7], [str(2**60), str(2**60 + 1), "7", "?"]),
    ],
)
def test_a_key_is_known_again_in_another_type_or_column_order(swap, suffixes, before, after):
    cells = [{"a": a, "b": [f"row{n}" for n in range(len(a))]} for a in (before, after)]
    assert swap(suffixes, *cells) == 3


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pa.array([0.1]), pa.array([0.1], pa.float32())),
        (pa.array(["2025-01-01"]), pa.array([20089], pa.date32())),
        (pa.array([20089], pa.date32()), pa.array(["2025-01-01"])),
        (pa.array(["2025-01-30"]), pa.array(["30/01/2025"])),
    ],
)
def test_a_key_is_known_again_in_a_type_with_other_digests(swap, before, after):
    assert swap(["parquet"] * 2, {"a": before, "b": ["x"]}, {"a": after, "b": ["x"]}) == 1


def test_a_type_that_cannot_be_compared_with_the_published_one_stops_the_lineage(swap):
    with pytest.raises(InputError, match="the key column 'a' compared as number and now as time"):
        swap(["parquet"] * 2, *({"a": a, "b": ["x"]} for a in ([1], pa.array([1], pa.date32()))))


@pytest.mark.parametrize(
    ("versions", "odd", "stops"),
    [
        (("14.0.0", "15.1.0"), ("é\uffff", "é"), False),
        (("14.0.0", "15.1.0"), ("\U00050000", ""), True),
        (("14.0.0", "15.1.0"), ("", "\U00050000"), False),
        (("15.1.0", "14.0.0"), ("", "\U00050000"), True),
        (("15.1.0", "14.0.0"), ("\U00050000", ""), False),
        (("14.0.0", "14.0.0"), ("\U00050000", "\U00050000"), False),
    ],
)
def test_another_unicode_matters_only_to_unassigned_code_points(
    publish, tickets, monkeypatch, versions, odd, stops
):
    def under(number):
        monkeypatch.setattr(unicodedata, "unidata_version", versions[number])
        train = tickets(0, 60 + number)
        train["text"][0] += odd[number]
        return publish(train=train)

    under(0)
    if stops:
        with pytest.raises(InputError, match=r"that Unicode 14\.0\.0 had not assigned"):
            under(1)
        notes = splitgate.verify(STORE / "v1").notes
        assert ["the history is unchecked" in note for note in notes] == [True] * bool(odd[0])
    else:
        assert lineage(under(1))["first_version"] == 1


def test_a_damaged_history_is_worked_out_again(publish, tickets):
    publish(test=tickets(100, 20))
    publish(test=tickets(200, 20))
    (STORE / "v2/history/key/part-00000.parquet").write_bytes(b"PAR1")
    train = tickets(0, 60)
    train["text"][:2] = tickets(100, 1)["text"] + tickets(200, 1)["text"]
    result = publish(train=train, test=tickets(300, 20))
    assert [match.earlier_split for match in result.matches] == ["test of v1", "test of v2"]
    assert "the history of v2 is damaged" in result.notes[0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda: (STORE / "v1/manifest.json").write_text("{"),
        lambda: (STORE / "v1/manifest.json").unlink(),
        lambda: [shutil.rmtree(STORE / "v1" / name) for name in ("history", "test")],
    ],
)
def test_a_history_that_is_lost_is_never_taken_as_empty(publish, tickets, damage):
    publish()
    damage()
    with pytest.raises(InputError, match=r"v1: is damaged: .*restore it, or start afresh"):
        publish(train=tickets(0, 61))
    assert publish(train=tickets(0, 61), new_lineage=True).version == 2


@pytest.mark.parametrize("versions", [1, 2])
@pytest.mark.parametrize("emptied", [False, True])
def test_a_latest_version_that_is_gone_stops_the_next_and_keeps_its_number(
    publish, tickets, versions, emptied
):
    for number in range(versions):
        last = publish(train=tickets(0, 60 + number)).path
    shutil.rmtree(last)
    if emptied:
        last.mkdir()
    for size in (60, 70):
        with pytest.raises(InputError, match=f"v{versions}: was published, and is missing"):
            publish(train=tickets(0, size))
    assert publish(new_lineage=True).version == versions + 1
    assert publish().status == "unchanged"


def test_a_latest_version_that_is_gone_from_s3_stops_the_next(publish, tickets, s3):
    import s3fs

    publish(store=s3)
    publish(store=s3, train=tickets(0, 61))
    s3fs.S3FileSystem().rm(f"{s3}/tickets/v2", recursive=True)
    with pytest.raises(InputError, match="v2: was published, and is missing"):
        publish(store=s3, train=tickets(0, 62))
    assert publish(store=s3, new_lineage=True).version == 3


def test_a_release_that_is_restored_is_remembered_again(publish, tickets):
    publish()
    publish(test=tickets(200, 20)).path.rename("away")
    with pytest.raises(InputError, match="restore it"):
        publish(train=tickets(200, 60))
    Path("away").replace(STORE / "v2")
    assert publish(train=tickets(200, 60)).overlap == 20


def test_an_old_release_copied_to_the_next_number_is_not_taken_as_the_latest(publish, tickets):
    publish()
    publish(test=tickets(200, 20))
    shutil.copytree(STORE / "v1", STORE / "v3")
    damage = r"v3: is damaged: manifest\.json: it is that of v1"
    for train in (tickets(0, 60), tickets(200, 60)):
        with pytest.raises(InputError, match=damage):
            publish(train=train)
    with pytest.raises(splitgate.BlockedError, match=damage):
        splitgate.load("releases", "tickets")
    assert [run.version for run in splitgate.log().runs if run.status == "damaged"] == [3]


def test_values_that_are_all_new_draw_a_note(publish, tickets):
    def grouped(start, size):
        pool = tickets(start, size) | {"who": [f"c{start + n}" for n in range(size)]}
        return {"pool": pool, "columns": {"key": "text", "group": "who"}, **UNLABELLED}

    publish(**grouped(0, 20))
    (usual,) = publish(**grouped(0, 25)).notes
    assert usual.startswith("there is no label")
    keys, values, _ = publish(**grouped(25, 25)).notes
    assert keys.startswith("no key was in an earlier release")
    assert values.startswith("no value of 'who' was in an earlier release")


def test_numbers_that_have_lost_their_zeros_are_known_again(swap):
    cells = ({"a": [f"{n:0{width}}" for n in range(1, 9)], "b": ["x"] * 8} for width in (3, 1))
    assert swap(["csv"] * 2, *cells) == 8


def test_a_spelling_that_would_hide_a_key_stops_the_lineage(swap):
    cells = ({"a": a, "b": ["x", "x"]} for a in (["007", "113"], ["0007", "0113"]))
    with pytest.raises(InputError, match="zeros to 3 digits, and now holds numbers padded"):
        swap(["csv"] * 2, *cells)
