"""A label that is a list: every tag in proportion, through audits, splits and releases."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

import splitgate
from splitgate.errors import InputError
from splitgate.splitting import splitter

TAGS = [f"t{n}" for n in range(12)]


def draw(rows, seed=0, start=0):
    """Texts that hint at their tags, by authors of two rows each. Some rows have no tag."""
    random = np.random.default_rng(seed)
    marks = random.random((rows, len(TAGS))) < 0.5 / np.arange(1, len(TAGS) + 1) ** 1.3
    tags = [[tag for tag, has in zip(TAGS, own, strict=True) if has] for own in marks]
    numbers = range(start, start + rows)
    texts = [f"post {n} on {' and '.join(own)}" for n, own in zip(numbers, tags, strict=True)]
    return {"text": texts, "author": [n // 2 for n in numbers], "tags": tags}


def counted(table):
    return Counter(tag for own in table["tags"].to_pylist() for tag in set(own))


def worst_miss(part, whole, share):
    taken = counted(part)
    return max(abs(taken[tag] / rows - share) for tag, rows in counted(whole).items() if rows >= 50)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("most_groups", [200_000, 500])
def test_groups_stay_whole_and_every_tag_keeps_its_share(seed, most_groups, monkeypatch):
    monkeypatch.setattr(splitter, "_MOST_GROUPS", most_groups)
    pool = pa.table(draw(1500, seed))
    roles = {"key": "text", "label": "tags", "group": "author"}
    splitgate.split(pool, "out", test=0.2, holdout=0.1, folds=3, seed=seed, **roles)
    parts = {name: pq.read_table(f"out/{name}") for name in ("train", "holdout", "test")}
    assert sum(len(set(part["author"].to_pylist())) for part in parts.values()) == 750
    for part, share in zip(parts.values(), (0.7, 0.1, 0.2), strict=True):
        assert abs(len(part) - share * 1500) <= 4
        assert set(counted(part)) == set(TAGS)
        assert worst_miss(part, pool, share) <= 0.02
    folds = np.asarray(parts["train"]["fold"])
    for fold in range(3):
        assert worst_miss(parts["train"].filter(folds == fold), parts["train"], 1 / 3) <= 0.02


def test_a_rare_tag_is_on_both_sides_and_a_lone_one_is_named():
    tags = [["news", f"rare{n // 2}"] for n in range(12)] + [["news"]] * 17 + [["news", "lone"]]
    pool = pa.table({"text": [f"row {n}" for n in range(30)], "tags": tags})
    result = splitgate.split(pool, "out", test=0.2, key="text", label="tags")
    train, test = (counted(pq.read_table(f"out/{name}")) for name in ("train", "test"))
    assert set(train) - set(test) == {"lone"}
    assert set(test) <= set(train)
    assert any("one group" in note and "'lone'" in note for note in result.notes)


def test_a_share_that_groups_rule_out_is_noted():
    pool = draw(600)
    pool["tags"] = [[*own, "pet"] if n < 60 else own for n, own in enumerate(pool["tags"])]
    pool["author"][:60] = [0] * 30 + [1] * 30
    result = splitgate.split(
        pa.table(pool), "out", test=0.2, key="text", label="tags", group="author"
    )
    assert any("two points off" in note and "'pet'" in note for note in result.notes)


FORMS = {
    "reversed and repeated": (lambda own: own[::-1] + own[:1], None),
    "as pandas saves it": (str, None),
    "as NumPy prints it": (lambda own: str(np.array(own)), None),
    "commas": (", ".join, ","),
    "bars": ("|".join, "|"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_split_is_the_same_however_tags_are_written(form, write):
    pool, (spell, separator) = draw(200), FORMS[form]
    splitgate.split(pa.table(pool), "lists", test=0.2, key="text", label="tags")
    other = {"text": pool["text"][::-1], "tags": [spell(own) for own in pool["tags"][::-1]]}
    file = write("pool.csv" if isinstance(other["tags"][0], str) else "pool.parquet", other)
    splitgate.split(file, "out", test=0.2, key="text", label="tags", label_separator=separator)
    ours, theirs = (pq.read_table(f"{name}/test") for name in ("lists", "out"))
    assert set(ours["text"].to_pylist()) == set(theirs["text"].to_pylist())
    assert set(map(str, theirs["tags"].drop_null().to_pylist())) <= set(map(str, other["tags"]))


def test_numbers_between_commas_stay_tags(write):
    pool = {"text": [f"row {n}" for n in range(40)], "tags": ["1,200", "1", "200,350", "350"] * 10}
    file = write("pool.csv", pool)
    splitgate.split(file, "out", test=0.2, key="text", label="tags", label_separator=",")
    classes = json.loads(Path("out/manifest.json").read_text())["splits"]["test"]["classes"]
    assert classes == {"1": 4, "200": 4, "350": 4}


def test_a_zero_or_one_for_each_tag_names_it_by_its_place():
    pool = {"text": [f"row {n}" for n in range(20)], "y": [[1.0, 0, 1], [0, 0, 1]] * 10}
    splitgate.split(pa.table(pool), "out", test=0.2, key="text", label="y")
    classes = json.loads(Path("out/manifest.json").read_text())["splits"]["test"]["classes"]
    assert classes == {"0": 2, "2": 4}


def test_names_in_brackets_stay_classes():
    pool = {"text": [f"row {n}" for n in range(20)], "y": ["[0, 10]", "[10, 20]"] * 10}
    splitgate.split(pa.table(pool), "out", test=0.2, key="text", label="y")
    classes = json.loads(Path("out/manifest.json").read_text())["splits"]["test"]["classes"]
    assert classes == {"[0, 10]": 2, "[10, 20]": 2}


def test_labels_conflict_only_if_their_tags_differ(write):
    train = pa.table({"text": ["a", "b", "c"], "tags": [["x", "y"], ["x", "y"], []]})
    test = write("test.csv", {"text": ["a", "b", "c"], "tags": ["Y;x", "x", ""]})
    result = splitgate.audit(train, test, key="text", label="tags", label_separator=";")
    assert [match.labels_agree for match in result.matches] == [True, False, True]


def test_a_column_that_gives_one_tag_away_is_reported():
    pool = draw(400)
    pool["flag"] = [int("t1" in own) for own in pool["tags"]]
    train, test = pa.table(pool)[:300], pa.table(pool)[300:]
    checks = splitgate.audit(train, test, key="text", label="tags").checks
    (leak,) = [check for check in checks if check.kind == "target" and check.rows]
    assert leak.column == "flag"
    assert "the tag 't1'" in leak.detail


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([[0.5, 1.5]] * 4, {}, "lists of fractions"),
        ([[{"a": 1}]] * 4, {}, "lists or records"),
        ([["a"]] * 4, {"task": "regression"}, "holds tags"),
        (["a"] * 4, {"label_separator": ""}, "between two tags"),
        (["a"] * 4, {"label_separator": ",", "label": None}, "name the label"),
    ],
)
def test_what_is_not_tags_is_refused(labels, options, cause):
    pool = pa.table({"text": list("abcd"), "y": labels})
    with pytest.raises(InputError, match=cause):
        splitgate.split(pool, "out", test=0.5, key="text", **{"label": "y"} | options)


def test_cross_validation_balances_an_indicator_matrix():
    pool = draw(900)
    marks = MultiLabelBinarizer().fit_transform(pool["tags"])
    for y in (marks, pool["tags"]):
        for _, test in splitgate.DuplicateAwareKFold(3).split(
            pd.DataFrame({"text": pool["text"]}), y
        ):
            assert np.abs(marks[test].sum(axis=0) - marks.sum(axis=0) / 3).max() <= 1


@pytest.mark.parametrize(("spell", "separator"), [(list, None), (str, None), ("|".join, "|")])
def test_init_proposes_the_tags(spell, separator, write):
    pool = draw(300)
    pool = {"tags": list(map(spell, pool["tags"])), "text": pool["text"]}
    result = splitgate.init(write("pool.parquet" if spell is list else "pool.csv", pool))
    assert (result.columns["label"], result.columns["key"]) == ("tags", ["text"])
    assert ('label_separator: "|"' in result.text) == bool(separator)


def test_later_versions_keep_their_rows_and_restore_each_share(write):
    Path("spec.yaml").write_text(
        "name: posts\ndata: {pool: pool*.parquet}\nsplit: {holdout: 0}\n"
        "columns: {key: [text], label: tags, group: [author]}\n"
    )
    first, more = draw(600), draw(900, seed=1, start=600)
    more["tags"] = [[*own, "new"] if n % 9 == 0 else own for n, own in enumerate(more["tags"])]
    tests = []
    for name, pool in (("pool1.parquet", first), ("pool2.parquet", more)):
        write(name, pool)
        result = splitgate.release("spec.yaml", prefect=False)
        tests.append(pq.read_table(result.splits["test"].path))
    assert set(tests[0]["text"].to_pylist()) < set(tests[1]["text"].to_pylist())
    assert worst_miss(tests[1], pa.concat_tables(map(pa.table, (first, more))), 0.2) <= 0.02


def test_goemotions(real_data):
    train, test = (real_data / "goemotions" / f"{name}.tsv.gz" for name in ("train", "test"))
    roles = {"key": "0", "label": "1", "label_separator": ",", "header": False}
    result = splitgate.audit(train, test, **roles)
    assert (result.train_rows, result.test_rows, result.matched_test_rows) == (43_410, 5427, 42)
    splitgate.split(train, "out", test=0.2, **roles)
    splits = json.loads(Path("out/manifest.json").read_text())["splits"]
    kept, taken = (Counter(splits[name]["classes"]) for name in ("train", "test"))
    assert (len(taken), min((kept + taken).values())) == (28, 77)
    assert all(abs(taken[tag] - rows / 5) < 0.5 for tag, rows in (kept + taken).items())
