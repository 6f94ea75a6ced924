import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from splitgate import InputError, audit, init, split
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.pipeline.ingest import ingest
from splitgate.spec import load_spec


def texts(*numbers):
    return {"text": [f"where is parcel {n}" for n in numbers]}


@pytest.fixture
def hub(write):
    shards = {
        "train-00000-of-00002": "ab",
        "train-00001-of-00002": "cd",
        "test-00000-of-00001": "xdv",
    }
    for name, cells in (shards | {"validation-00000-of-00001": "vb"}).items():
        write(f"set [1]/data/{name}.parquet", {"text": list(cells)})
    write("set [1]/README.md", "# A set")
    return "set [1]"


def spec(write, data):
    return load_spec(Path(write("s.yaml", {"name": "t", "data": data, "columns": {"key": "text"}})))


def fill(write, names):
    for number, name in enumerate(names.split()):
        write(
            f"d/{name}", texts(number) if name.endswith(("csv", "parquet")) else f"row {number}\n"
        )


def test_audit_checks_every_pair_of_a_folders_splits(cli, hub):
    ran = cli("audit", hub, "--show-text", "--junit", "a.xml", "--markdown", "a.md")
    assert ran.code == 1
    assert " ".join(ran.out.split()) == (
        "MATCH holdout[1] -> train[1] holdout 'b' train 'b' "
        "MATCH test[1] -> train[3] test 'd' train 'd' "
        "MATCH test[2] -> holdout[0] test 'v' holdout 'v' "
        "overlap=2/3 test rows, 1/2 holdout rows"
    )
    cases = ElementTree.parse("a.xml").iter("testcase")
    assert {case.get("name"): case.find("failure").text for case in cases} == {
        "normalized between train and holdout": "holdout[1] -> train[1] (identical)",
        "normalized": "test[1] -> train[3] (identical)",
        "normalized between holdout and test": "test[2] -> holdout[0] (identical)",
    }
    summary = Path("a.md").read_text()
    assert "**1 of 2** holdout rows" in summary
    assert "| test row | holdout row |" in summary


def test_a_leak_into_the_holdout_alone_is_overlap(cli, write):
    train, test = write("d/train.csv", texts(1, 2)), write("d/test.csv", texts(3))
    holdout = write("d/dev.csv", texts(4, 2))
    for given in (["d"], [train, test, "--holdout", holdout]):
        ran = cli("audit", *given, "--json")
        result = json.loads(ran.out)
        counts = [result[n] for n in ("matched_test_rows", "matched_holdout_rows", "holdout_rows")]
        assert (ran.code, result["verdict"], counts) == (1, "overlap", [0, 1, 2])
        assert [(m["split"], m["earlier_split"]) for m in result["matches"]] == [
            ("holdout", "train")
        ]


def test_a_spec_takes_a_folder_of_splits(write, hub):
    data = spec(write, hub).data
    assert list(data.locations) == ["train", "holdout", "test"]
    result = audit(data.train, data.holdout)
    assert (result.train_rows, result.test_rows) == (4, 2)


@pytest.mark.parametrize(
    ("files", "train", "test"),
    [
        ("train.csv train2.csv test.csv", "train*.csv", "test.csv"),
        ("train.csv test_1.csv test_2.csv", "train.csv", "test_[0-9]*.csv"),
        ("bank_train.csv BankTest.csv", "bank_train.csv", "BankTest.csv"),
        ("trainset.csv dev.csv", "trainset.csv", "dev.csv"),
        ("train/a.csv train/train.csv test/blood_val.csv", "train", "test"),
        (
            "training_data/train.csv training_data/test.csv",
            "training_data/train.csv",
            "training_data/test.csv",
        ),
        ("split=train/a.csv split=test/a.csv", "split=train", "split=test"),
        (
            "who=ann/train.csv who=bob/train.csv who=ann/test.csv",
            "who=*/train.csv",
            "who=*/test.csv",
        ),
        ("train.en train.vi test.en test.vi", "train.*", "test.*"),
        (
            "train_sft-00000-of-00001-a1b2.parquet test_prefs-00000-of-00001-c3d4.parquet",
            "train_sft-[0-9]*.parquet",
            "test_prefs-[0-9]*.parquet",
        ),
    ],
)
def test_files_named_as_splits_are_ready_made(write, files, train, test):
    fill(write, files)
    assert spec(write, "d").data.locations == {"train": f"d/{train}", "test": f"d/{test}"}
    assert init("d").data == {"train": f"d/{train}", "test": f"d/{test}"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("en/train.csv fr/train.csv test.csv", "could be train"),
        ("train.csv train.parquet test.csv", "could be train"),
        ("train_sft.csv test_sft.csv test_gen.csv", "could be test"),
        ("train.csv dev.csv validation.csv test.csv", "could be holdout"),
        ("train/a.csv train/val.csv test.csv", "no one path"),
        ("train.csv test.csv extra.csv", r"extra\.csv: is in no split"),
        ("train.csv test.csv test_hard.csv", r"test_hard\.csv: is in no split"),
    ],
)
def test_a_folder_that_does_not_say_which_is_which_is_refused(write, files, cause):
    fill(write, files)
    for command in (audit, init, lambda folder: spec(write, folder)):
        with pytest.raises(InputError, match=cause):
            command("d")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("more.csv", "sentence,mood\nwhere is parcel 9,sad\n"),
        ("test_labels.csv", "id,Text,label\n1,where is parcel 9,a\n"),
        ("unlabelled.txt", "where is parcel 9\n"),
        ("labels.json", [{"text": "where is parcel 9", "label": "a"}]),
        ("old.zip", b"PK\x03\x04" + bytes(40)),
    ],
)
def test_a_file_that_may_hold_rows_does_not_go_unchecked(write, name, content):
    fill(write, "train.csv test.csv")
    write(f"d/{name}", content)
    for command in (audit, init, lambda folder: spec(write, folder)):
        with pytest.raises(InputError, match=f"d/{name}: is in no split.*move it away"):
            command("d")


def test_files_that_hold_no_rows_are_left_out(write):
    fill(write, "train.csv test.csv labels.txt train.py data_description.txt")
    write("d/sample_submission.csv", "id,a,b\n1,0.5,0.5\n")
    write("d/test_labels.csv", "id,label\n1,a\n")
    write("d/stores.csv", "store,size,city\n1,20,Oslo\n2,35,Bergen\n")
    write("d/categories.json", ["late parcel", "refund"]), write("d/metadata.json", {"rows": 2})
    result = audit("d")
    assert (result.verdict, "left out" in result.notes[1]) == ("clean", True)
    assert spec(write, "d").data.locations == init("d").data


@pytest.mark.parametrize("name", ["train.log", "eval.log", "logs/test.log", "notes.txt", "TODO"])
def test_a_log_or_notes_are_left_out_unless_a_line_is_a_key(write, name):
    write("d/train.csv", texts(1, 2, 3)), write("d/test.csv", texts(4, 5))
    write(f"d/{name}", "epoch 1: the loss was 0.52\nask about the missing rows\n")
    result = audit("d")
    assert (result.verdict, result.notes[1].startswith(f"d/{name}: left out")) == ("clean", True)
    assert spec(write, "d").data.locations == init("d").data
    write(f"d/{name}", f"another line of text\n{texts(4)['text'][0].upper()}\n")
    with pytest.raises(InputError, match=f"d/{name}: is in no split"):
        audit("d")


def test_logs_are_the_splits_where_nothing_else_is(write):
    write("d/train.log", "disk one is full\ndisk two is full\n")
    write("d/test.log", "disk two is full\nthe fan has stopped\n")
    write("d/train_labels.csv", "id,label\n1,a\n2,b\n")
    assert audit("d").matched_test_rows == 1


def test_the_folder_that_split_wrote_can_be_audited(write):
    split(write("pool.csv", texts(*range(40))), "d", test=10, holdout=5)
    result = audit("d")
    assert (result.verdict, result.train_rows, result.holdout_rows) == ("clean", 25, 5)


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ("a.csv a_test.csv", "d"),
        ("dev.csv test.csv", "d"),
        ("train.csv test.csv", "d/*.csv"),
        ("banktrain.csv banktest.csv", "d"),
        ("train_sft-00000-of-00001.parquet test_prefs-00000-of-00001.parquet", "d/*.parquet"),
    ],
)
def test_different_splits_are_pooled_only_when_asked(cli, write, files, given):
    fill(write, files)
    for line in (["init", given], ["split", given, "--out", "out", "--test", "1"]):
        ran = cli(*line)
        assert (ran.code, "named as different splits" in ran.err) == (2, True)
        assert cli(*line, "--mix-splits").code == 0
    with start_engine(EngineSettings()):
        with pytest.raises(InputError, match=r"named as different splits.*mix_splits: true"):
            ingest(spec(write, {"pool": given}), Path(), Path("work"))
        Path("work").mkdir(exist_ok=True)
        run = ingest(load_spec(Path("splitgate.yaml")), Path(), Path("work"))
    assert len(run.inputs["pool"]) == 2


@pytest.mark.parametrize(
    "files", ["a.csv latest.csv", "train-0.csv train-1.csv", "env=dev/a.csv env=prod/a.csv"]
)
def test_other_folders_are_pools(write, files):
    fill(write, files)
    assert init("d").data == {"pool": "d"}
    with pytest.raises(InputError, match=r"^d: .*give the test set too"):
        audit("d")


@pytest.mark.parametrize("sides", [("en", "vi"), ("en", "id"), ("src", "tgt")])
@pytest.mark.parametrize("line", ["{} parcel{}", "{} where is my parcel {}"])
def test_files_that_pair_by_line_match_on_either_side(write, sides, line):
    for side, copied in zip(sides, (3, 4), strict=True):
        tested = [100 + n if n != copied else n for n in range(8)]
        for name, numbers in {"train": range(30), "test": tested}.items():
            write(f"d/{name}.{side}", "".join(f"{line.format(side, n)}\n" for n in numbers))
    result = audit("d")
    assert (result.train_rows, [match.test for match in result.matches]) == (30, [3, 4])
    columns = load_spec(init("d").path).columns
    assert ({*columns.key, *columns.group}, columns.label) == ({*sides}, None)


def test_sentences_that_only_share_their_tags_are_no_match(write):
    for name, numbers in {"train": range(30), "test": range(100, 108)}.items():
        write(f"d/{name}/seq.in", "".join(f"book a flight to city{n}\n" for n in numbers))
        write(f"d/{name}/seq.out", "".join(f"O O O O B-{n % 25}\n" for n in numbers))
    assert audit("d").verdict == "clean"
