import datetime as dt
import json
from pathlib import Path

import pytest

import splitgate
from splitgate import InputError, init
from splitgate.policy import Policy
from splitgate.results import as_json
from splitgate.spec import load_spec

COUNT = 60
ROWS = range(COUNT)
PROSE = [f"please look at order number {n}" for n in ROWS]
CLASSES = [("a", "b", "c")[n % 3] for n in ROWS]
SIZES = [n * 0.37 for n in ROWS]
DAYS = [str(dt.date(2025, 1, 1) + dt.timedelta(days=n)) for n in ROWS]
PEOPLE = [f"p{n // 3}" for n in ROWS]


def drafted(*files, **options):
    """What the written spec says, which the result must agree with."""
    result = init(*files, **options)
    spec = load_spec(result.path)
    assert result.to_dict()["columns"] == as_json(spec.columns)
    return {role: value for role, value in vars(spec.columns).items() if value}, spec


@pytest.mark.parametrize(
    ("columns", "expected", "task"),
    [
        (
            {"ticketId": ROWS, "intent": CLASSES, "body": PROSE, "customer_id": PEOPLE},
            {"id": "ticketId", "label": "intent", "key": ("body",), "group": ("customer_id",)},
            "classification",
        ),
        (
            {"made": DAYS, "x": SIZES, "kind": CLASSES[::-1], "price": SIZES[::-1]},
            {"time": "made", "key": ("x", "kind"), "label": "price"},
            "regression",
        ),
        (
            {
                "": [n % 30 for n in ROWS],
                "x": SIZES,
                "label": [n % 3 for n in ROWS],
                "name": CLASSES,
            },
            {"key": ("x",), "label": "label"},
            "classification",
        ),
        (
            {"mood": CLASSES, "x": SIZES, "note": PROSE},
            {"label": "mood", "key": ("note",), "features": ("x", "note")},
            "classification",
        ),
        (
            {"timestamp": [10**9 + 7 * n for n in ROWS], "q": PROSE, "a": PROSE[::-1]},
            {"time": "timestamp", "key": ("q",), "group": ("a",)},
            None,
        ),
        ({"name": [f"w{n}" for n in ROWS]}, {"key": ("name",)}, None),
        (
            {"x": SIZES, "fold": [0, 1] * 30, "kind": CLASSES},
            {"key": ("x",), "label": "kind"},
            "classification",
        ),
    ],
)
def test_each_column_gets_its_part(write, columns, expected, task):
    roles, spec = drafted(write("pool.csv", columns))
    assert (roles, spec.task) == (expected, task)
    assert spec.policy == Policy()


def test_the_label_is_what_test_lacks_and_an_id_that_repeats_is_only_left_out(write):
    train = write("train.csv", {"id": [0, *ROWS][:COUNT], "won": CLASSES, "x": SIZES})
    roles, _ = drafted(write("test.csv", {"id": ROWS, "x": SIZES}), train)
    assert roles == {"key": ("x",), "label": "won"}
    assert "# 'id' is left out of the key" in Path("splitgate.yaml").read_text()


def test_columns_that_would_keep_every_test_row_from_matching_are_left_out(write):
    both = {"x": SIZES, "label": CLASSES}
    train = write("train.csv", both | {"batch": ["old"] * COUNT, "weight": SIZES})
    test = write("test.csv", both | {"batch": ["new"] * COUNT, "weight": [""] * COUNT})
    assert drafted(train, test)[0] == {"key": ("x",), "label": "label"}


@pytest.mark.parametrize(("header", "key"), [(True, "Ada"), (False, "0")])
def test_a_first_row_that_may_be_cells_is_not_shown_until_an_option_says(cli, write, header, key):
    ran = cli("init", pool := write("pool.csv", "Ada\nBob\nCy\n"))
    assert (ran.code, "--header" in ran.err, "Ada" in ran.out + ran.err) == (2, True, False)
    assert drafted(pool, header=header)[0] == {"key": (key,)}


def test_texts_under_two_names_are_not_left_uncompared(write):
    train = write("train.csv", {"text": PROSE, "x": SIZES, "label": CLASSES})
    with pytest.raises(InputError, match=r"^test\.csv: has its text in 'sentence', and train"):
        init(train, write("test.csv", {"sentence": PROSE, "x": SIZES}))


@pytest.mark.parametrize(
    ("label", "features"), [({"label": CLASSES}, ("body", "size")), ({}, None)]
)
def test_features_need_a_label_and_hold_no_codes(write, label, features):
    codes = [f"ee{chr(97 + n % 26)}{chr(97 + n // 26)}qz" for n in ROWS]
    other = {"size": SIZES} if label else {"answer": [f"{text} is done now" for text in PROSE]}
    roles, _ = drafted(write("a.csv", {"body": PROSE, "ref": codes} | other | label))
    assert (roles["key"], roles.get("features")) == (("body",), features)


@pytest.mark.parametrize("lost", ["train", "test"])
def test_an_id_does_not_stand_in_for_a_text_that_an_export_lost(write, lost):
    rows = {"ticket_id": ROWS, "text": PROSE, "label": CLASSES}
    parts = {"train": rows, "test": rows, lost: rows | {"text": [""] * COUNT}}
    with pytest.raises(InputError, match=r"only ticket_id, .* 'text' has no values"):
        init(*(write(f"{name}.csv", cells) for name, cells in parts.items()))
    only_ids = init(write("ids.csv", {"ticket_id": ROWS, "label": CLASSES}))
    assert only_ids.reasons["key"].startswith("only ids are left")


def test_tokens_are_the_key_without_their_tags(write):
    pool = {"tokens": [text.split() for text in PROSE], "tags": [[n] for n in ROWS]}
    assert drafted(write("pool.parquet", pool))[0] == {"key": ("tokens",)}


def test_two_files_that_start_alike_have_a_header(write):
    files = write("train.csv", "word\na\n"), write("test.csv", "word\nb\n")
    assert drafted(*files)[0] == {"key": ("word",)}


def test_dates_that_cannot_be_ordered_are_not_the_time_until_an_option_settles_them(write):
    days = [f"{n % 12 + 1}/{n // 12 + 1}/2025" for n in ROWS]
    pool = write("pool.csv", {"made": days, "text": PROSE})
    assert drafted(pool)[0] == {"key": ("text",)}
    assert "--date-order" in Path("splitgate.yaml").read_text()
    roles, spec = drafted(pool, out="dated.yaml", date_order="mdy")
    assert (roles["time"], spec.data.date_order) == ("made", "mdy")


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        (["x_test.csv", "x_dev.csv", "x_train.csv"], {"train": 2, "holdout": 1, "test": 0}),
        (["test.csv", "dev.csv"], {"train": 1, "test": 0}),
        (["dev.csv", "train.csv"], {"train": 1, "test": 0}),
        (["a.test", "a.data"], {"train": 1, "test": 0}),
        (["test/a.csv", "test/b.csv"], {"train": 0, "test": 1}),
        (["test/seq.in", "train/seq.in"], {"train": 1, "test": 0}),
    ],
)
def test_files_are_placed_by_name_and_paths_lead_from_the_spec(write, files, splits):
    _, spec = drafted(*(write(name, "text\nhi\n") for name in files), out="specs/s.yaml")
    assert spec.data.locations == {split: f"../{files[n]}" for split, n in splits.items()}


def test_odd_names_survive_the_yaml_and_the_terminal(cli, write):
    names = ["no", "a: b", "# c", "d\nstore: /x", "\x1b[2J", "1", "[b]é\u2028[/b]"]
    ran = cli("init", write("my pool!.parquet", dict.fromkeys([*names, "y"], SIZES)))
    spec = load_spec(Path("splitgate.yaml"))
    assert (spec.name, spec.columns.key, spec.store) == ("my-pool", tuple(names), "releases")
    assert "\x1b" not in ran.out


def test_the_command_gives_reasons_shows_no_cell_and_overwrites_nothing(cli, write):
    pool = write("pool.tsv", "".join(f"{t}\t{y}\n" for t, y in zip(PROSE, CLASSES, strict=True)))
    ran = cli("init", pool, "--json")
    result, text = json.loads(ran.out), Path("splitgate.yaml").read_text()
    assert result["reasons"].keys() == {"data", "key", "label", "task"}
    assert all(f"# {reason}" in text for reason in result["reasons"].values())
    assert "header: false" in text
    assert "please" not in ran.out + ran.err
    again = cli("init", pool)
    assert (again.code, Path("splitgate.yaml").read_text()) == (2, text)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "name a file"),
        (["missing.csv"], "no such file"),
        (["train1.csv", "train2.csv", "test.csv"], "which is which|which of these"),
        (["train1.csv", "other.csv"], "nothing could be compared"),
        (["."], "other.csv: is in no split"),
    ],
)
def test_bad_input_writes_nothing(write, files, cause):
    for name in ("train1.csv", "train2.csv", "test.csv"):
        write(name, "text\nhi\n")
    write("other.csv", "question\nwhy is that\n")
    with pytest.raises(InputError, match=cause):
        init(*files)
    assert not Path("splitgate.yaml").exists()


def test_a_spec_is_not_written_into_its_own_pool(write):
    write("a.csv", "text\nhi\n")
    with pytest.raises(InputError, match="would be read as data"):
        init(".")


def test_skies_is_released_with_no_edit(prefect_client, repository):
    init(*sorted(repository.glob("examples/skies/*.csv")))
    result = splitgate.release()
    assert (result.status, result.splits["test"].rows) == ("published", 400)
    assert (result.path / "submission.csv").read_text().startswith("id,cielo\nE-3701,")


@pytest.mark.parametrize(
    ("place", "status", "overlap"),
    [("banking77", "blocked", 7), ("wine_quality/winequality-red.csv", "published", 0)],
)
def test_public_data_is_released_with_no_edit(prefect_client, real_data, place, status, overlap):
    init(real_data / place)
    result = splitgate.release()
    assert (result.status, result.overlap) == (status, overlap)


def test_long_names_above_columns_of_numbers_are_a_header():
    names = [f"How many times in the last {span} did you order from us?" for span in "abc"]
    rows = [f"{n * 5 % 13},{n * 7 % 11},{n * 3 % 17}" for n in range(40)]
    Path("survey.csv").write_text("\n".join([",".join(names), *rows]))
    splitgate.init("survey.csv")
    assert names[1] in Path("splitgate.yaml").read_text()
