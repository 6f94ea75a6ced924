"""Images and clips through init, releases, versions, waivers and packs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import skops.io

import splitgate
from tests.media.conftest import encoded, pixels

CLASSES = ("blue", "red")


@pytest.fixture
def photos(write):
    """Noise that is mostly of its class's colour."""

    def photos(folder, seeds):
        for seed in seeds:
            values = pixels(seed) // 2
            values[..., 2 * (1 - seed % 2)] += 120
            write(f"{folder}/{CLASSES[seed % 2]}/{CLASSES[seed % 2]}_{seed}.png", encoded(values))

    return photos


def release(**options):
    return splitgate.release("splitgate.yaml", prefect=False, **options)


def edit_spec(old, new):
    spec = Path("splitgate.yaml")
    assert old in spec.read_text()
    spec.write_text(spec.read_text().replace(old, new))


def sides(result):
    return {
        cell["bytes"]: name
        for name, split in result.splits.items()
        for cell in pq.read_table(split.path)["image"].to_pylist()
    }


def test_a_folder_is_repaired_released_opened_and_packed(photos, write, datasets, tiny_pieces):
    photos("data/train", range(60))
    photos("data/test", range(58, 90))
    tiny_pieces(25)
    assert splitgate.init("data").columns["key"] == ["image"]
    assert release().status == "blocked"
    edit_spec("repair: none", "repair: drop-from-train")
    result = release()
    assert result.splits["quarantine"].rows == 2
    assert set(sides(result)) == {file.read_bytes() for file in Path("data").rglob("*.png")}
    assert splitgate.verify(result.path).ok
    manifest = (result.path / "manifest.json").read_text()
    assert "blue_0.png" not in manifest

    test = datasets.load_dataset(str(result.path))["test"]
    assert test.features["label"].names == list(CLASSES)
    assert (test[0]["image"].size, test[0]["label"]) == ((16, 12), 0)
    file = result.path / "model.skops"
    model = skops.io.load(file, trusted=json.loads(manifest)["model"]["trusted"])
    rows = pd.read_parquet(result.path / "test")
    assert (model.predict(rows) == rows["label"]).mean() > 0.9

    assert splitgate.pack(result.path, "task").warnings == ()
    public = pq.read_table("task/public/test.parquet")
    assert public.column_names == ["id", "image"]
    assert {cell["path"] for cell in public["image"].to_pylist()} == {None}
    answers, names = (pd.read_csv(f"task/private/{name}.csv") for name in ("answers", "ids"))
    assert np.count_nonzero(np.diff(answers["label"] == "red")) > 5
    for row, label, name in zip(
        public.to_pylist(), answers["label"], names["release_path"], strict=True
    ):
        assert row["image"]["bytes"] == Path("data", name).read_bytes()
        assert label in name
    opened = datasets.Dataset.from_parquet("task/public/test.parquet")
    assert isinstance(opened.features["image"], datasets.Image)


def test_a_picture_keeps_its_side_under_another_name_and_format(files, write):
    files({f"pool/{n}.png": n for n in range(40)})
    write("splitgate.yaml", "name: pool\ndata: {pool: pool}\ncolumns: {key: [image]}\n")
    first = sides(release())
    assert release().version == 1
    was = {n: first[Path(f"pool/{n}.png").read_bytes()] for n in range(40)}
    Path("pool").rename("old")
    files({f"pool/new_{99 - n}.bmp": n for n in range(60)})
    second = release()
    now = sides(second)
    assert second.version == 2
    assert was == {n: now[Path(f"pool/new_{99 - n}.bmp").read_bytes()] for n in range(40)}
    assert splitgate.verify(second.path).ok


def test_a_table_of_paths_is_released_with_its_files(files, write):
    files({f"clips/{n}.wav": n for n in range(20)})
    write("pool.csv", {"file": [f"clips/{n}.wav" for n in range(20)]})
    assert splitgate.init("pool.csv").columns["key"] == ["file"]
    test = pq.read_table(release().splits["test"].path)
    assert all(
        cell["bytes"] == Path(cell["path"]).read_bytes() for cell in test["file"].to_pylist()
    )
    assert b'"Audio"' in test.schema.metadata[b"huggingface"]
    files({"clips/3.wav": 99})
    assert release().version == 2


def test_a_placeholder_and_a_pair_can_be_waived(files, cli):
    files({"train/a.png": 1, "train/b.png": 2, "test/c.png": 1, "test/d.png": 2, "blank.bmp": 1})
    assert cli("waive", "--waivers", "w.yaml", "--file", "blank.bmp", "--reason", "none").code == 0
    (match,) = splitgate.audit("train", "test", waivers="w.yaml").matches
    assert match.test_id == "test/d.png"
    splitgate.waive(waivers="w.yaml", match=match.id, reason="two shots of one wall")
    result = splitgate.audit("train", "test", waivers="w.yaml")
    assert (result.verdict, result.waived) == ("clean", 2)


def test_spoken_digits_are_released_by_speaker(real_data, datasets):
    splitgate.init(real_data / "spoken_digits", path_columns="{label}_{speaker}_{take}.wav")
    result = release()
    splits = datasets.load_dataset(str(result.path))
    speakers = [set(split["speaker"]) for split in splits.values()]
    assert sum(map(len, speakers)) == len(set().union(*speakers)) == 6
    assert sum(splits.num_rows.values()) == 300
    assert isinstance(splits["test"].features["audio"], datasets.Audio)
    assert splits["test"].features["label"].names == list("0123456789")
    assert result.test_score.score > 0.3


def test_a_release_that_was_keyed_by_bytes_goes_on(write, monkeypatch):
    def pool(kind, count):
        cells = [{"bytes": encoded(pixels(n), kind), "path": None} for n in range(count)]
        write("pool.parquet", {"image": cells})
        return [cell["bytes"] for cell in cells]

    write("splitgate.yaml", "name: pool\ndata: {pool: pool.parquet}\ncolumns: {key: [image]}\n")
    old = pool("PNG", 30)
    with monkeypatch.context() as patch:
        patch.setattr("splitgate.pipeline.prepare.media_in", lambda *_: {})
        first = sides(release())
    assert release().version == 1
    new = pool("BMP", 40)
    second = sides(release())
    assert [second[data] for data in new[:30]] == [first[data] for data in old]
