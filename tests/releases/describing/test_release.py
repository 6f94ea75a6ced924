import contextlib
import datetime as dt
import json
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from markdown_it import MarkdownIt

import splitgate
from splitgate.releases import parts
from splitgate.releases.licenses import for_croissant, for_hub

NAMES = ["no", "a b", "a_b", "a/b", "@id", "---\n---", "é😀", "_type", "<b>|`x`</b>", "train"]
PAIRS = pa.map_(pa.string(), pa.int64())
UUID = uuid.UUID(int=7)
# A cell, its type, and what Croissant's reader makes of it.
KINDS = {
    "price": (Decimal("1.5"), pa.decimal32(4, 1), 1.5),
    "clock": (dt.time(1, 2), None, dt.time(1, 2)),
    "day": (dt.date(2020, 1, 2), None, dt.datetime(2020, 1, 2)),
    "moment": (at := dt.datetime(2020, 1, 2, 3, tzinfo=dt.UTC), None, at),
    "bytes": (b"\xff", None, b"\xff"),
    "colour": ("secret red", pa.dictionary(pa.int8(), pa.string()), b"secret red"),
    "nothing": (None, None, None),
    "grid": ([[1], []], None, [[1], []]),
    "by": ({"user id": 1, "box": {"x": 2}}, None, {"test/by/user_id": 1, "test/by/box_x": 2}),
    "items": ([{"tags": ["x"]}], None, [{"test/items/tags": [b"x"]}]),
    "counts": ([["k", 1]], PAIRS, [{"test/counts/key": b"k", "test/counts/value": 1}]),
}
INEXPRESSIBLE = {"wait": (dt.timedelta(1), None), "uuid": (UUID.bytes, pa.uuid()), "": (1, None)}


@pytest.fixture
def awkward(publish, write, tickets, tiny_pieces, monkeypatch):
    """No holdout, several parts, a quarantine, and a test with other columns than train."""

    def columns(start, rows):
        table = tickets(start, rows) | {name: [i] * rows for i, name in enumerate(NAMES)}
        for name, (cell, kind, *_) in (KINDS | INEXPRESSIBLE).items():
            cell = list(map(tuple, cell)) if kind == PAIRS else cell
            table[name] = pa.array([cell] * (rows - 1) + [None], kind)
        return table

    train = columns(0, 12) | {"clash": [[1]] * 12, "serial": [7] * 12}
    test = columns(11, 3) | {"extra": [0.5] * 3, "clash": ["x"] * 3, "serial": ["s"] * 3}
    del test["label"]
    tiny_pieces(6)
    monkeypatch.setattr(parts, "_PART_BYTES", 1)
    data = {"train": write("train.parquet", train), "test": write("test.parquet", test)}
    options = {"split": {"holdout": 0}, "policy": {"repair": "drop-from-train"}, "candidates": {}}
    result = publish(name="007.é-", data=data, **options)
    assert len(list(result.splits["train"].path.iterdir())) > 1
    assert result.splits["quarantine"].rows == 1
    return Path(shutil.move(result.path, "moved"))


def test_an_awkward_release_is_read_by_both_tools(awkward, load_dataset, croissant):
    splits = load_dataset(awkward)
    assert splits.num_rows == {"train": 11, "test": 3}
    assert list(splits["train"]["id"]) == [f"t{n}" for n in range(11)]
    cells = {name: cell for name, (cell, *_) in (KINDS | INEXPRESSIBLE).items()}
    cells |= {name: i for i, name in enumerate(NAMES)}
    own = {"id": "t11", "text": "track my parcel number 11", "extra": 0.5, "clash": "x"}
    assert splits["test"][0] == cells | own | {"label": None, "serial": "s"}
    assert [splits["train"][0][name] for name in ("clash", "serial", "extra")] == [[1], "7", None]

    described = croissant(awkward)
    assert described.metadata.name == "007.é-"
    assert [row["train/id"] for row in described.records("train")] == [
        f"t{n}".encode() for n in range(11)
    ]
    _, test = described.metadata.record_sets
    first, _, _ = described.records("test")
    read = {field.name: first[field.id] for field in test.fields}
    assert {name: read[name] for name in KINDS} == {n: kind[2] for n, kind in KINDS.items()}
    assert [read[name] for name in NAMES] == list(range(len(NAMES)))
    assert test.description.endswith("cannot express the column(s) 'wait', 'uuid', ''.")

    card = (awkward / "README.md").read_text()
    page = MarkdownIt("commonmark").enable("table").render(card.split("\n---\n", 1)[1])
    assert "<td><code>&lt;b&gt;|`x`&lt;/b&gt;</code></td>" in page
    for text in (card, (awkward / "croissant.json").read_text()):
        for private in (
            "secret",
            "parcel",
            "refund",
            str(Path.cwd()),
            "icense",
            '"url"',
            "creator",
        ):
            assert private not in text


def test_two_releases_called_v1_do_not_share_a_cache(publish, tickets, load_dataset):
    for start in (100, 200):
        result = publish(test=tickets(start, 20), store=f"store-{start}")
        with contextlib.chdir(result.path):
            exec(Path("README.md").read_text().split("```python")[1].split("```")[0], names := {})
        splits = names["splits"]
        assert list(splits) == ["train", "holdout", "test"]
        for name in splits:
            assert (
                splits[name].to_dict()
                == splitgate.load(f"store-{start}", "tickets", 1, name).to_pydict()
            )


@pytest.mark.parametrize(
    ("typed", "on_hub", "spdx"),
    [
        ("CC BY-SA 4.0", ["cc-by-sa-4.0"], "CC-BY-SA-4.0"),
        ("Apache License, Version 2.0", ["apache-2.0"], "Apache-2.0"),
        ("ODbL-1.0", ["odbl"], "ODbL-1.0"),
        ("0BSD", ["other", "0bsd"], "0BSD"),
        ("openrail++", ["openrail++"], None),
        ("MIT OR Apache-2.0", ["other", "mit-or-apache-2.0"], None),
        ("Только для своих, 2", ["other", "custom"], None),
        ("https://example.org/t", ["other", "custom", "https://example.org/t"], None),
    ],
)
def test_a_license_takes_the_form_that_each_reader_wants(typed, on_hub, spdx):
    assert list(for_hub(typed).values()) == on_hub
    otherwise = typed if "://" in typed else {"@type": "sc:CreativeWork", "name": typed}
    assert for_croissant(typed) == (f"https://spdx.org/licenses/{spdx}.html" if spdx else otherwise)


@pytest.mark.parametrize("license", ["In-house terms", "https://example.org/terms"])
def test_what_the_spec_says_about_the_data_is_passed_on(publish, croissant, load_dataset, license):
    from huggingface_hub import DatasetCard

    about = {"description": "Made-up *tickets*.\n---\nno: 1", "url": "https://example.org/?id=3"}
    about |= {"license": license, "citation": "@misc{x,\n  title={```}}", "creator": "Support"}
    folder = publish(about=about).path
    found = croissant(folder).metadata
    terms = [
        getattr(work, "name", work) for work in (*found.license, found.cite_as, *found.creators)
    ]
    assert [found.description, found.url, *terms] == list(about.values())
    assert not found.issues.warnings
    card = DatasetCard.load(folder / "README.md")
    assert card.data.license == "other"
    assert card.data.get("license_link", card.data.license_name) in (license, "in-house-terms")
    assert all(text in card.text for text in about.values())


@pytest.mark.parametrize(
    "about",
    [{"url": "https://ann:hush/9@example.org"}, {"citation": "s3://a:hush@b"}, {"url": "x"}],
)
def test_about_refuses_credentials(publish, about):
    with pytest.raises(splitgate.InputError, match=next(iter(about))) as refusal:
        publish(about=about)
    assert "hush" not in str(refusal.value)


def test_verify_covers_every_file_and_pack_shares_none(published, spec_file, tickets):
    test = tickets(100, 20) | {"id": [f"t{n}" for n in range(57, 77)]}
    test["id"][-1] = "x" * 200_000  # more than Python's CSV reader takes
    del test["label"]
    folder = published(spec_file(test=test, holdout=tickets(200, 10))).path
    files = json.loads((folder / "manifest.json").read_text())["files"]
    rows = {file["path"]: file["rows"] for file in files if "/" not in file["path"]}
    new = ["model.skops", "README.md", "croissant.json", "report.html"]
    assert rows == {"submission.csv": 20, "matches.csv": 3, **dict.fromkeys(new)}
    assert (folder / "matches.csv").read_text().count("\n") == 1 + 3

    other = published(spec_file(name="labelled")).path
    splitgate.pack(other, "task")
    assert not {path.name for path in Path("task").rglob("*")} & {"model.skops", "croissant.json"}
    shared = {path.read_bytes() for path in Path("task/public").iterdir()}
    assert not shared & {(other / name).read_bytes() for name in new}

    for name in new:
        with (folder / name).open("ab") as file:
            file.write(b" ")
    assert [problem.split(":")[0] for problem in splitgate.verify(folder).problems] == new


@pytest.mark.parametrize(
    "votes",
    [
        lambda n: {f"hush{n % 3}": n},
        lambda n: {"hush@example.org": n},
        lambda n: {"hush": n, "shush": n / 7},
        lambda n: [{"by": {f"hush {n % 7}": n}}],
    ],
)
def test_keys_that_are_data_are_only_in_the_splits(publish, write, tickets, load_dataset, votes):
    pool = tickets(0, 40) | {"votes": list(map(votes, range(40))), "place": [{"city": "x"}] * 40}
    folder = publish(data={"pool": write("pool.parquet", pool)}).path
    texts = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}
    assert {"README.md", "croissant.json", "manifest.json", "report.html"} <= texts.keys()
    assert [name for name, text in texts.items() if "hush" in text] == []
    assert "city" in texts["croissant.json"]
    assert "hush" in str(load_dataset(folder)["test"][0]["votes"])


def test_fields_that_are_not_named_still_load_whole(publish, write, tickets, load_dataset):
    pool = tickets(0, 40) | {"votes": [{"hush": 1 / 3}] * 40}
    folder = publish(data={"pool": write("pool.parquet", pool)}).path
    assert load_dataset(folder)["test"][0]["votes"] == {"hush": 1 / 3}


def test_class_names_are_kept_and_a_test_of_minus_one_has_no_score(
    published, spec_file, tickets, datasets, load_dataset
):
    names, data = ["refund", "no"], {}
    for split, start, labels in (("train", 0, [0, 1] * 20), ("test", 100, [-1] * 10)):
        rows = datasets.Dataset.from_dict(tickets(start, len(labels)) | {"label": labels})
        data[split] = f"{split}.parquet"
        rows.cast_column("label", datasets.ClassLabel(names=names)).to_parquet(data[split])
    run = published(spec_file(data=data))
    assert run.test_score is None
    assert {own.name for own in run.candidates[0].classes} == set(names)
    splits = load_dataset(run.path)
    assert splits["train"].features["label"].names == names
    assert list(splits["test"]["label"]) == [-1] * 10
