import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import splitgate
from splitgate.competition import task_files


def read(name):
    return pd.read_csv(f"task/{name}.csv", dtype=str, keep_default_na=False)


@pytest.fixture
def split(write, tickets):
    def split(rows=200, name="pool.csv", more=None, **options):
        pool = write(name, tickets(0, rows) | (more or {}))
        options = {"key": "text", "id": "id", "label": "label", "test": 0.5} | options
        splitgate.split(pool, "splits", **options)
        return "splits"

    return split


def test_a_pack_has_what_participants_need_and_nothing_else(tickets_release, tickets, ask):
    result = ask("pack", tickets_release(), "--out", "task", "--time-limit", 90, "--keep-order")
    assert [result[f"{side}_rows"] for side in ("train", "public", "private")] == [60, 6, 14]
    test = pd.DataFrame(tickets(100, 20))
    assert read("public/test").equals(test[["id", "text"]])
    assert read("private/answers")[["id", "label"]].equals(test[["id", "label"]])
    assert sorted(read("public/train")["id"]) == sorted(tickets(0, 60)["id"])
    assert json.loads(Path("task/public/rules.json").read_text())["time_limit"] == 90
    listed = dict(
        line.split()[::-1] for line in Path("task/public/SHA256SUMS").read_text().splitlines()
    )
    assert list(listed) == ["rules.json", "sample_submission.csv", "test.csv", "train.csv"]
    files = [path for path in Path("task/public").iterdir() if path.name != "SHA256SUMS"]
    assert {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in files} == listed


def test_public_rows_are_whole_groups_in_proportion(split):
    labels = ["rare" if n // 5 % 5 == 0 else "usual" for n in range(500)]
    folder = split(500, more={"label": labels, "who": [n // 5 for n in range(500)]}, group="who")
    drawn = set()
    for seed in range(3):
        splitgate.pack(folder, f"task/{seed}", public=0.4, seed=seed)
        rows = read(f"{seed}/private/answers").merge(read(f"{seed}/public/test"))
        assert rows.groupby("who")[["usage", "usage_group"]].nunique().max().max() == 1
        public = rows[rows["usage"] == "public"]
        assert public["label"].value_counts().to_dict() == {"usual": 80, "rare": 20}
        drawn.add(tuple(public["id"]))
    assert len(drawn) == 3


def test_answers_from_a_file_are_joined_by_id(tickets_release, tickets, write, refused):
    test = tickets(100, 20)
    release = tickets_release(test={"id": test["id"], "text": test["text"]})
    assert "--answers" in refused("pack", release, "--out", "task")
    answers = pd.DataFrame(test).assign(Usage=["Public"] * 8 + ["PRIVATE"] * 12)[::-1]
    with pytest.raises(splitgate.InputError, match="lacks 1 id"):
        splitgate.pack(release, "task", answers=answers[1:])
    splitgate.pack(release, "task", answers=answers, keep_order=True)
    usage = ["public"] * 8 + ["private"] * 12
    expected = {"id": test["id"], "label": test["label"], "usage": usage}
    assert read("private/answers").to_dict("list") == expected


@pytest.mark.parametrize("names", [("refund", "delivery"), (7, 3)])
def test_a_column_that_repeats_the_label_blocks_the_pack(split, refused, cli, names):
    folder = split(more={"copy": names * 100})
    assert "'copy' gives away every answer" in refused("pack", folder, "--out", "task", code=1)
    assert not Path("task").exists()
    assert cli("pack", folder, "--out", "task", "--drop", "copy").code == 0
    assert "copy" not in [*read("public/train"), *read("public/test")]


@pytest.mark.parametrize("own_id", ["id", None])
@pytest.mark.parametrize(
    "labels",
    [
        ["b"] * 100 + ["a"] * 100,
        [*"aaaaaaaaaabbbbbbbbbb"] * 10,
        [*"abcde"] * 40,
        [n + n * n % 37 + 0.5 for n in range(200)],
    ],
    ids=["sorted", "in runs", "in turn", "a rising number"],
)
def test_neither_order_nor_ids_tell_the_answers(split, labels, own_id):
    folder = split(more={"label": labels, "Unnamed: 0": range(200)}, id=own_id)
    assert splitgate.pack(folder, "task", seed=0).warnings == ()
    test, answers = read("public/test"), read("private/answers")
    name = own_id or "row_id"
    assert list(test) == [name, "text"]
    assert test[name].equals(answers[name])
    assert test[name].equals(read("public/sample_submission")[name])
    assert test[name].is_monotonic_increasing
    places = test["text"].str.split().str[-1].astype(int)
    assert answers["label"].tolist() == [str(labels[place]) for place in places]
    assert abs(np.corrcoef(places, range(100))[0, 1]) < 0.35
    released = pd.read_parquet(f"{folder}/test").reset_index(names="row_id").astype(str)
    old = read("private/ids")[f"release_{name}"]
    assert released.set_index(name)["text"][old].tolist() == test["text"].tolist()
    assert set(old).isdisjoint(test[name])


def test_an_order_that_tells_nothing_is_kept_and_so_is_one_that_is_asked_for(split):
    folder = split(more={"label": np.random.default_rng(0).choice([*"abc"], 200)})
    assert splitgate.pack(folder, "task").notes == ()
    released = pd.read_parquet(f"{folder}/test")
    assert read("public/test")["id"].tolist() == released["id"].tolist()
    answers = released[["id"]].assign(label=sorted(released["label"]))
    (warning,) = splitgate.pack(folder, "task/kept", answers=answers, keep_order=True).warnings
    assert "guessed from test's order and column 'id'" in warning
    assert read("kept/public/test").equals(read("public/test"))


@pytest.mark.parametrize(
    ("more", "extent"),
    [
        ({"copy": ["refund", "delivery", None, None] * 50}, r"\d+ answers"),
        ({"copy": ["refunded", None] * 100}, "every answer"),
        ({"label": np.arange(200) / 7, "copy": np.float32(np.arange(200) / 7)}, "every answer"),
    ],
)
def test_a_copy_with_gaps_or_fewer_bits_blocks_the_pack(split, more, extent):
    with pytest.raises(splitgate.BlockedError, match=f"'copy' gives away {extent}"):
        splitgate.pack(split(name="pool.parquet", more=more), "task")


@pytest.mark.parametrize("form", ["{label}{n}", "{n}-{label}", "{n}_{code}", "{code}{n:03}"])
def test_ids_that_tell_the_answers_are_replaced(split, form):
    codes = np.random.default_rng(0).integers(2, size=200)
    ids = [form.format(n=n, label="ab"[code], code=code + 1) for n, code in enumerate(codes)]
    splitgate.pack(split(more={"id": ids, "label": ["ab"[code] for code in codes]}), "task")
    assert read("public/test")["id"].tolist() == list(map(str, range(1000, 1100)))


def test_answers_must_spell_classes_as_train_does(split, write):
    folder = split()
    answers = pd.read_parquet(f"{folder}/test")[["id", "label"]]
    with pytest.raises(splitgate.InputError, match="'Delivery' differs from 'delivery' in case"):
        splitgate.pack(folder, "task", answers=answers.assign(label=answers["label"].str.title()))
    with pytest.raises(splitgate.InputError, match="none has train's 'refund'"):
        splitgate.pack(folder, "task", answers=answers.replace("refund", "secret"))
    answers.loc[:19, "label"] = "secret"
    result = splitgate.pack(folder, "task", answers=answers)
    assert result.warnings == (
        "rules.json names 1 class(es) of 'label' that only test has, such as 'secret'",
    )


def test_a_packs_answers_may_have_decimal_commas(split, write):
    folder = split(more={"label": [n * n % 11 / 2 for n in range(200)]})
    test = pd.read_parquet(f"{folder}/test")[["id", "label"]]
    test.rename(columns=str.upper).to_csv("answers.csv", sep=";", decimal=",", index=False)
    assert "decimal points" in " ".join(splitgate.pack(folder, "task", answers="answers.csv").notes)
    assert read("private/answers")["label"].astype(float).tolist() == test["label"].tolist()


def test_a_release_on_s3_is_packed_and_named_by_its_url(s3, tickets_release, tickets, refused):
    test = tickets(100, 20)
    unlabelled = {"id": test["id"], "text": test["text"]}
    url = tickets_release(store=s3, test=unlabelled)
    assert f"{s3}/tickets/v1/test: there is nothing" in refused("pack", url, "--out", "task")
    splitgate.pack(url, "task", answers=pd.DataFrame(test), keep_order=True)
    assert read("public/test").to_dict("list") == unlabelled
    assert read("private/answers")["label"].tolist() == test["label"]


def test_a_pack_is_judged_as_it_is_on_disk(split, refused, monkeypatch):
    folder = split()
    monkeypatch.setattr(task_files, "_constant", lambda part, _: part.truth)
    assert "is not constant" in refused("pack", folder, "--out", "task", code=1)


def test_points_that_the_answers_cannot_earn_block_the_pack(split, write, refused):
    rules = write("rules.yaml", "metric: {name: accuracy, points: {zero_at: 0, full_at: 2}}")
    assert "earn 50.0 points" in refused("pack", split(), "--out", "task", "--rules", rules, code=1)


def test_a_damaged_release_and_a_used_folder_are_refused(split, refused):
    folder = split()
    assert "not an empty folder" in refused("pack", folder, "--out", folder)
    assert "is not a release" in refused("pack", ".", "--out", "task")
    Path(folder, "test/extra.txt").write_text("")
    assert "the release is damaged" in refused("pack", folder, "--out", "task", code=1)


def test_subtasks_hide_their_columns_and_run_on_a_board(split, write):
    more = {
        "region": ["north", "north", "south", "south"] * 50,
        "days": [n % 7 for n in range(200)],
    }
    subtasks = [
        {
            "name": "north",
            "rows": {"region": "north"},
            "metric": {"name": "log_loss", "points": {"zero_at": 1, "full_at": 0}},
        },
        {
            "name": "wait",
            "column": "days",
            "metric": {"name": "r2", "points": {"zero_at": 0.1, "full_at": 1}},
        },
    ]
    splitgate.pack(split(more=more), "task", rules=write("rules.json", {"subtasks": subtasks}))
    assert list(read("public/test")) == ["id", "text", "region"]
    sample, rules = "task/public/sample_submission.csv", "task/public/rules.json"
    assert list(pd.read_csv(sample)) == ["id", "delivery", "refund", "days"]
    board = splitgate.Board.create(
        "board", answers="task/private/answers.csv", sample=sample, rules=rules, limit=2
    )
    file = pd.read_csv(sample).assign(
        delivery=0.5, refund=0.5, days=read("private/answers")["days"]
    )
    file.to_csv("file.csv", index=False)
    assert splitgate.check_submission("file.csv", sample=sample, rules=rules).valid
    assert board.submit("file.csv").public == pytest.approx((100 * (1 - 0.693147) + 100) / 2)
    board.submit(sample)
    assert [win.share for win in board.shakeup().wins] == [1, 0]


def test_rows_with_no_id_are_numbered_and_lists_are_kept(split):
    folder = split(name="pool.parquet", more={"tags": [[n] for n in range(200)]}, id=None)
    splitgate.pack(folder, "task", keep_order=True)
    test = pd.read_parquet("task/public/test.parquet")
    assert (test["row_id"].tolist(), list(test)) == (
        list(range(100)),
        ["row_id", "id", "text", "tags"],
    )
    assert (
        splitgate.rehearse("task", ["cp", "sample_submission.csv", "submission.csv"]).score == 1 / 3
    )


def test_a_pack_cut_by_time_is_rehearsed_on_its_latest_rows(split):
    splitgate.pack(split(more={"day": range(200)}, time="day"), "task")
    splitgate.rehearse("task", ["true"], keep="task/copy")
    assert read("copy/test")["day"].tolist() == list(map(str, range(80, 100)))


def test_rules_about_another_column_still_hide_the_label(split, write):
    rules = write("rules.json", {"label": "days", "metric": "mae"})
    splitgate.pack(split(more={"days": [n % 7 for n in range(200)]}), "task", rules=rules)
    assert list(read("public/test")) == ["id", "text"]


def test_a_rehearsal_leaves_out_a_subtask_that_only_test_has(split, write):
    metric = {"name": "accuracy", "points": {"zero_at": 0, "full_at": 1}}
    subtasks = [
        {"name": "refunds", "rows": {"label": "refund"}, "metric": metric},
        {"name": "late", "column": "mood", "rows": {"era": "new"}, "metric": metric},
    ]
    more = {"day": range(200), "era": ["old"] * 100 + ["new"] * 100, "mood": [*"aabab"] * 40}
    rules = write("rules.json", {"subtasks": subtasks})
    splitgate.pack(split(more=more, time="day"), "task", rules=rules)
    result = splitgate.rehearse("task", ["cp", "sample_submission.csv", "submission.csv"])
    assert (result.status, "'late' has no rows" in result.notes[0]) == ("scored", True)


def test_a_label_may_be_called_usage(split):
    splitgate.pack(split(more={"usage": [n * n % 11 for n in range(200)]}, label="usage"), "task")
    sample = "task/public/sample_submission.csv"
    result = splitgate.score_submission(sample, answers="task/private/answers.csv", metric="mae")
    assert None not in (result.public, result.private)


def test_the_samples_names_for_its_columns_are_kept(tickets_release, tickets, write):
    sample = write("sample.csv", {"Id": tickets(100, 20)["id"], "Predicted": ["refund"] * 20})
    splitgate.pack(tickets_release(submission={"sample": sample}), "task")
    assert list(read("public/sample_submission")) == ["Id", "Predicted"]


def test_a_class_written_inside_a_cell_draws_a_warning(split):
    labels = ["refund", "delivery"] * 100
    more = {
        "path": [f"img/{label.title()}/{n}.jpg" for n, label in enumerate(labels)],
        "question": [f"{n}: refund or delivery?" for n in range(200)],
    }
    assert splitgate.pack(split(more=more), "task").warnings == (
        "test's column 'path' has each row's 'label' written in it",
    )


def test_columns_may_be_named_by_number(split):
    folder = split(more={"0": range(200), "1": [0, 1] * 100}, id="0", label="1")
    assert splitgate.pack(folder, "task", drop="label").sample_score == pytest.approx(1 / 3)


def test_the_seed_is_drawn_and_only_private_has_it(split):
    folder, results = split(), []
    results += [splitgate.pack(folder, f"task/{name}") for name in "ab"]
    seed = Path("task/a/private/seed.txt").read_text().strip()
    splitgate.pack(folder, "task/again", seed=int(seed))
    a, b, again = (read(f"{name}/private/answers") for name in ("a", "b", "again"))
    assert a.equals(again)
    assert not a.equals(b)
    assert seed not in str(results)
    assert len({Path(f"task/{name}/public/SHA256SUMS").read_text() for name in "ab"}) == 1


def test_the_command_draws_a_seed_too(cli, split):
    folder = split()
    for name in "ab":
        assert cli("pack", str(folder), "--out", name).code == 0
    assert len({Path(f"{name}/private/seed.txt").read_text() for name in "ab"}) == 2


def test_respelled_test_labels_are_scored_and_packed_as_trains(published, spec_file, tickets):
    test = tickets(100, 20)
    run = published(spec_file(test=test | {"label": [f"{c.title()}." for c in test["label"]]}))
    assert run.test_score.score == 1
    splitgate.pack(run.path, "task", keep_order=True)
    assert read("private/answers")["label"].tolist() == test["label"]
    with pytest.raises(splitgate.InputError, match="20 of 20 rows have a class that train lacks"):
        published(spec_file(test=test | {"label": ["money back", "shipping"] * 10}))


def test_prices_stored_as_text_are_scored_and_packed_as_numbers(published, spec_file, write):
    sizes = [1_000_000 + 7919 * n for n in range(60)]
    pool = {
        "size": [f"{size:,}" for size in sizes[:-2]] + ["NA", "Total"],
        "price": [f"{2 * size:,}" for size in sizes],
    }
    run = published(
        spec_file(
            data={"pool": write("pool.parquet", pool)},
            columns={"key": ["size"], "label": "price"},
            metric="mae",
            candidates={},
        )
    )
    scores = {score.name: score.score for score in run.candidates}
    assert scores["linear"] < scores["constant baseline"] / 3
    splitgate.pack(run.path, "task")
    assert set(read("private/answers")["price"]) < {str(2 * size) for size in sizes}


@pytest.mark.parametrize("scale", [np.log1p, np.log10, np.sqrt])
def test_a_rescaled_label_among_tests_columns_blocks(split, scale):
    prices = np.random.default_rng(0).uniform(100, 9000, 200).round(2)
    more = {"label": prices, "hint": scale(prices).round(2), "guess": scale(prices * 1.3).round()}
    folder = split(more=more)
    with pytest.raises(splitgate.BlockedError, match="'hint' gives away every answer"):
        splitgate.pack(folder, "task")
    splitgate.pack(folder, "task", drop="hint")
    assert "guess" in read("public/test")


@pytest.mark.parametrize(
    ("spelled", "more", "cause"),
    [("{}.0", [], "decimal point"), ("{}", ["Total"], "csv: has 1 id.* first in row 20")],
)
def test_answers_with_other_ids_are_told_why(tickets_release, tickets, write, spelled, more, cause):
    test = tickets(100, 20) | {"id": list(range(20))}
    ids = [*map(spelled.format, test["id"]), *more]
    answers = write("answers.csv", {"id": ids, "label": test.pop("label") + more})
    with pytest.raises(splitgate.InputError, match=cause):
        splitgate.pack(tickets_release(test=test), "task", answers=answers)
