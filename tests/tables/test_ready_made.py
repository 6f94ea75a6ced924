from pathlib import Path

import pytest

from splitgate import InputError, audit
from splitgate.spec._load import load_spec


@pytest.fixture
def hub(write):
    shards = {
        "train-00000-of-00002": "ab",
        "train-00001-of-00002": "cd",
        "test-00000-of-00001": "xd",
    }
    for name, texts in (shards | {"validation-00000-of-00001": "v"}).items():
        write(f"set [1]/data/{name}.parquet", {"text": list(texts)})
    write("set [1]/README.md", "# A set")
    return "set [1]"


def spec(write, data):
    return load_spec(Path(write("s.yaml", {"name": "t", "data": data, "columns": {"key": "text"}})))


def test_audit_takes_a_folder_of_splits_and_says_what_it_left_out(cli, hub):
    ran = cli("audit", hub, "--show-text")
    assert (ran.code, ran.out.split()[:6]) == (
        1,
        ["MATCH", "test[1]", "->", "train[3]", "test", "'d'"],
    )
    assert "validation-[0-9]*.parquet: was not checked" in ran.err


def test_a_spec_takes_a_folder_of_splits(write, hub):
    data = spec(write, hub).data
    assert list(data.locations) == ["train", "holdout", "test"]
    result = audit(data.train, data.holdout)
    assert (result.train_rows, result.test_rows) == (4, 1)


def test_a_spec_leaves_no_file_of_its_folder_unchecked(write, hub):
    write(f"{hub}/data/extra-00000-of-00001.parquet", {"text": ["x"]})
    with pytest.raises(InputError, match=r"^s\.yaml: data: .*extra-0.*would go unchecked"):
        spec(write, hub)


def test_splits_may_be_folders_and_labels_are_no_shard(write):
    write("d/train/a.csv", "text\na\n"), write("d/test.csv", "text\na\n")
    write("d/test_labels.csv", "label\nx\n")
    result = audit("d")
    assert (result.matched_test_rows, result.notes[1]) == (1, "d/test_labels.csv: was not checked")


@pytest.mark.parametrize(
    ("files", "cause"),
    [(["a.csv"], "give the test set too"), (["en/train.csv", "fr/train.csv", "test.csv"], "both")],
)
def test_a_folder_that_does_not_say_which_is_which_is_refused(write, files, cause):
    for name in files:
        write(f"d/{name}", "text\na\n")
    with pytest.raises(InputError, match=f"^d: .*{cause}"):
        audit("d")
