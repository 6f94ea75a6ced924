"""Each way to give images and clips."""

import os
import unicodedata
from pathlib import Path

import pandas as pd
import pytest

import splitgate
from splitgate import InputError
from splitgate.inputs import images, media, media_files
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_inputs
from tests.media.conftest import encoded, pixels


def pairs(result):
    return [(match.test_id, match.train_id) for match in result.matches]


def read(place, **options):
    (found,) = read_inputs({"pool": place}, ReadOptions(**options))
    return found.table.load().to_pydict()


def test_two_folders_need_no_flag(files, write, cli):
    files({"a/cat/1.png": 1, "a/dog/1.png": 2, "b/cat/1.BMP": 2, "b/cat/2.tif": 3})
    for litter in (".DS_Store", "cat/._1.png", "cat/Thumbs.db", "README.md", "cat/1.txt"):
        write(f"a/{litter}", b"\0litter")
    files({"a/cat/.ipynb_checkpoints/1.png": 3, "a/__MACOSX/1.png": 3})
    result = splitgate.audit("a", "b")
    assert pairs(result) == [("b/cat/1.BMP", "a/dog/1.png")]
    assert (result.train_rows, result.test_rows, result.label_conflicts) == (2, 2, 1)
    assert "  train   a/dog/1.png\n" in cli("audit", "a", "b").out
    for flags in (["--near", "0.8"], ["--key", "path"]):
        assert cli("audit", "a", "b", *flags).code == 2
    shown = cli("audit", "a", "b", "--show-text")
    assert shown.code == 1
    assert "'dog/1.png'" in shown.out
    assert "PNG" not in shown.out


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/cat", "test/cat"),
        ("Training/cat", "Testing"),
        ("x/seg_train/seg_train/cat", "x/seg_test/seg_test/cat"),
        ("images/train", "images/val"),
        ("train/train", "test/train"),
    ],
)
def test_a_folder_of_splits(files, train, test):
    files({f"d/{train}/a.png": 1, f"d/{train}/b.png": 2, f"d/{test}/c.png": 2, "d/banner.png": 9})
    result = splitgate.audit("d")
    assert (result.train_rows, result.summary) == (2, "overlap=1/1 test rows")
    with pytest.raises(InputError, match="named as different splits"):
        splitgate.split("d", "out", test=1)


def test_splits_inside_the_classes(files):
    files({"d/cat/train/a.png": 1, "d/dog/train/a.png": 2, "d/cat/test/a.png": 2})
    files({"d/dog/test/a.png": 4})
    assert pairs(result := splitgate.audit("d")) == [("cat/test/a.png", "dog/train/a.png")]
    assert result.label_conflicts == 1


def test_no_folder_of_pictures_is_passed_over(files, write):
    files({"d/train/a.png": 1, "d/test/a.png": 2, "d/extra/a.png": 2})
    with pytest.raises(InputError, match="extra: is in no split"):
        splitgate.audit("d")
    Path("d/extra").rename("d/train/license")
    assert splitgate.audit("d").matched_test_rows == 1
    write("d/train.csv", {"text": ["one", "two"]})
    with pytest.raises(InputError, match=r"both d/train\.csv and d/train could be train"):
        splitgate.audit("d")


def test_a_table_is_not_passed_over_for_the_figures_beside_it(files, write):
    files({"d/loss.png": 1, "d/roc.png": 2})
    write("d/part-0.csv", {"text": ["one", "two"]})
    with pytest.raises(InputError, match=r"part-0\.csv: is among images"):
        read("d")


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["a.png", "b.png"], None),
        (["images/a.png"], None),
        (["cat/a.png"], ["cat"]),
        (["drawings/a.png", "photos/a.png"], ["drawings", "photos"]),
        (["cat/a.png", "train/a.png"], ["cat", "train"]),
        (["all/n01/images/a.png", "all/n02/images/a.png"], ["n01", "n02"]),
        (["test/cat/a.png", "train/dog/a.png"], ["cat", "dog"]),
        (["a.png", "b/cat/a.png", "c/cat/a.png"], [None, "b/cat", "c/cat"]),
        (["007/a.png", "cafe\u0301/a.png"], ["007", "caf\u00e9"]),
    ],
)
def test_class_folders_give_the_label(files, names, labels):
    files({f"d/{name}": seed for seed, name in enumerate(names)})
    cells = read("d")
    assert cells.get("label") == labels
    assert [cell["bytes"] for cell in cells["image"]] == [Path("d", n).read_bytes() for n in names]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "\ufeffFile_Name;text;Label\r\n.\\x\\é.png;a cat;7\r\nb.png;a dog;8\r\n"),
        ("labels.csv", "image,text,label\né,a cat,7\nb,a dog,8\n"),
        (
            "metadata.jsonl",
            '{"file_name": "x/é.png", "text": "a cat", "label": "7"}\n'
            '{"file_name": "b.png", "text": "a dog", "label": "8"}\n',
        ),
    ],
)
def test_metadata_adds_columns_and_loses_no_file(files, write, name, content):
    files({unicodedata.normalize("NFD", "d/x/é.png"): 1, "d/b.png": 2, "d/c.png": 3})
    write(f"d/{name}", content)
    cells = read("d")
    assert [path[-5:] for path in cells["path"]] == ["\u0301.png", "b.png", "c.png"]
    assert (cells["text"], cells["label"]) == (["a cat", "a dog", None], ["7", "8", None])
    files({"t/z.png": 3})
    write("t/metadata.csv", {"file_name": ["z.png"], "text": ["another caption"]})
    assert pairs(splitgate.audit("d", "t")) == [("t/z.png", "d/c.png")]
    Path("d/b.png").unlink()
    with pytest.raises(InputError, match="row 1 names 'b"):
        read("d")


@pytest.mark.parametrize(
    "roles", [{}, {"key": "file"}, {"id": "file"}, {"key": "image", "id": "file"}]
)
def test_a_column_of_paths_is_compared_by_its_files(files, write, roles):
    files({"d/train_images/1.png": 1, "d/train_images/2.png": 2})
    files({"d/test_images/1.png": 2, "d/test_images/2.png": 3})
    for split in ("train", "test"):
        write(f"d/{split}.csv", {"file": ["1.png", "2.png"], "label": ["a", "b"]})
    result = splitgate.audit("d/train.csv", "d/test.csv", **roles)
    assert [(match.test, match.train) for match in result.matches] == [(0, 1)]


def test_paths_without_their_files_never_pass(files, write):
    files({"far/away/a.png": 1, "far/away/b.png": 1})
    tables = write("t/train.csv", "file\na.png\n"), write("t/test.csv", "file\nb.png\n")
    with pytest.raises(InputError, match=r"were not found.*--media-root"):
        splitgate.audit(*tables, key="file")
    assert splitgate.audit(*tables, key="file", media_root="far/away").matched_test_rows == 1
    assert splitgate.audit(*tables, key="file", media_root="none").verdict == "clean"
    write("t/test.csv", "file\nb.png\n../../t/train.csv\nb.png\n")
    with pytest.raises(InputError, match=r"row 1 names .*which is no image or clip"):
        splitgate.audit(*tables, key="file", media_root="far/away")


def test_a_folder_is_compared_with_any_other_form(files, write):
    files({"train/a.png": 1, "train/b.png": 2, "copy.bmp": 2})
    copy, other = Path("copy.bmp").read_bytes(), encoded(pixels(3))
    for cells in (
        [{"bytes": copy, "path": None}, {"bytes": other, "path": "a.png"}, None],
        [copy, other, None],
        [{"bytes": None, "path": "copy.bmp"}],
    ):
        result = splitgate.audit("train", write("test.parquet", {"image": cells}))
        assert [(match.test, match.train) for match in result.matches] == [(0, 1)]
    frame = pd.DataFrame({"image": [str(Path("copy.bmp").absolute())]})
    assert splitgate.audit("train/*.png", frame).matched_test_rows == 1


def test_an_image_can_be_a_part_of_the_key_or_a_group(write):
    one, again = encoded(pixels(1)), encoded(pixels(1), "BMP")
    train = write("train.parquet", {"image": [one], "question": ["What is it?"]})
    test = write("test.parquet", {"image": [again] * 2, "question": ["what is it?", "Why?"]})
    assert splitgate.audit(train, test, key=["image", "question"]).matched_test_rows == 1
    assert (
        splitgate.audit(train, test, key=["image", "question"], match="any").matched_test_rows == 2
    )
    assert splitgate.audit(train, test, key="question", group="image").matched_test_rows == 2


def test_path_columns_make_the_speaker_a_group(files):
    files({"a/0_ann_0.wav": 1, "a/1_bo_0.wav": 2, "b/1_cy_0.flac": 2, "b/0_Ann_1.flac": 3})
    assert pairs(splitgate.audit("a", "b")) == [("b/1_cy_0.flac", "a/1_bo_0.wav")]
    result = splitgate.audit("a", "b", path_columns="{label}_{speaker}_{take}.wav")
    assert [match.kind for match in result.matches] == ["group", "identical"]


def test_a_name_must_fit_the_pattern_in_one_way(files):
    files({"d/x/7_van_dam_12.wav": 1})
    for pattern, fault in [
        ("{label}_{speaker}_{take}.wav", "fits in two ways"),
        ("{label}-{take}.wav", "does not fit"),
        ("{label}_{label}", "each column once"),
        ("{path}_*", "has a column 'path' already"),
    ]:
        with pytest.raises(InputError, match=fault):
            read("d", path_columns=pattern)
    cells = read("d", path_columns="{site}/{label:d}_{speaker}_{take:d}.wav")
    assert [cells[n][0] for n in ("site", "label", "speaker")] == ["x", "7", "van_dam"]
    assert read("d", path_columns="{label}_*")["label"] == ["7"]


def test_a_file_that_changes_during_a_run_fails_it(files):
    files({"d/a.png": 1})
    (found,) = read_inputs({"pool": "d"}, ReadOptions())
    files({"d/a.png": 2})
    os.utime("d/a.png", (1, 1))
    with pytest.raises(splitgate.SplitgateError, match=r"a\.png: changed during the run"):
        found.table.load()


def test_only_a_piece_of_the_files_is_read_at_a_time(files, monkeypatch, tiny_pieces):
    files({f"{side}/{n % 2}/{n}.png": n for side in ("train", "test") for n in range(30)})
    sizes, read = [], media_files.OnDisk.each_file
    monkeypatch.setattr(media_files.OnDisk, "each_file", lambda p: sizes.append(p.rows) or read(p))
    tiny_pieces(4)
    assert splitgate.audit("train", "test").matched_test_rows == 30
    assert max(sizes) == 4


def test_many_small_files_are_decoded_in_other_processes(files, write, monkeypatch, tiny_pieces):
    files({f"train/{n}.png": n for n in range(12)} | {f"test/{n}.bmp": 3 * n for n in range(9)})
    write("random.py", "raise SystemExit('this is the user\\'s')")
    tiny_pieces(5)
    monkeypatch.setattr(media, "_MANY_FILES", 10)
    monkeypatch.setattr("splitgate.engine.runtime._threads", lambda _: 2)
    here, decode = [], images.decode_picture
    monkeypatch.setattr(images, "decode_picture", lambda data: here.append(data) or decode(data))
    result = splitgate.audit("train", "test", similar="off")
    assert pairs(result) == [(f"test/{n}.bmp", f"train/{3 * n}.png") for n in range(4)]
    assert Path("train/0.png").read_bytes() not in here
    write("train/7.png", b"\x89PNG\r\n")
    with pytest.raises(InputError, match=r"train: 7\.png: does not decode"):
        splitgate.audit("train", "test")
