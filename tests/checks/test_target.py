import numpy as np
import pandas as pd
import pytest

from splitgate import audit


def tickets(rows, seed, classes=("refunded", "closed", "open")):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"text": [f"ticket {seed} {n}" for n in range(rows)]})
    frame["y"] = random.choice(classes, rows)
    frame["honest"] = (frame["y"] == classes[0]) + random.normal(size=rows)
    frame["colour"] = random.choice(["red", "blue", None], rows)
    return frame


def leaks(change, rows=200, **options):
    train, test = (change(tickets(rows, seed)) for seed in (0, 1))
    result = audit(train, test, label="y", **options)
    assert result.verdict == "clean"
    found = [check for check in result.checks if check.kind == "target" and check.rows]
    assert all(check.action == "report" for check in found)
    return {check.column: check.detail for check in reversed(found)}


@pytest.mark.parametrize("rows", [12, 40, 400])
@pytest.mark.parametrize("seed", range(5))
def test_honest_columns_are_not_flagged(rows, seed):
    result = audit(tickets(rows, seed), tickets(rows, seed + 9), label="y")
    assert [(check.kind, check.rows) for check in result.checks][1:] == [("target", 0)]


@pytest.mark.parametrize("rows", [40, 200])
def test_a_column_filled_only_for_one_class_is_flagged(rows):
    found = leaks(lambda f: f.assign(refund_agent=f["text"].where(f["y"] == "refunded")), rows)
    assert list(found) == ["refund_agent"]
    assert found["refund_agent"].endswith("is filled almost only when the label is 'refunded'")


def test_a_recoded_or_noisy_copy_of_the_label_is_flagged():
    def change(frame):
        codes = frame["y"].astype("category").cat.codes
        jitter = np.random.default_rng(0).uniform(0, 0.9, len(frame))
        return frame.assign(code=frame["y"].str[:2], score=codes + jitter)

    assert set(leaks(change)) == {"code", "score"}


def test_a_function_of_a_quantity_is_flagged():
    found = leaks(lambda f: f.assign(y=np.exp(f["honest"] * 3), noise=f["y"].str.len()))
    assert list(found) == ["honest"]


def test_row_order_and_an_id_in_that_order_are_flagged():
    def numbered(frame):
        return frame.sort_values("y").assign(id=[f"t{n}" for n in range(len(frame))])

    assert list(leaks(lambda f: f.sort_values("y"))) == [None]
    assert list(leaks(lambda f: numbered(f).sample(frac=1, random_state=0), id="id")) == ["id"]


def test_repeated_rows_do_not_make_every_column_a_leak():
    assert leaks(lambda f: pd.concat([f] * 8).sample(frac=1, random_state=0)) == {}


def test_a_column_that_test_lacks_is_flagged():
    result = audit(
        tickets(50, 0), tickets(50, 1).drop(columns=["honest", "y"]).assign(colour=""), label="y"
    )
    assert [check.column for check in result.checks if check.rows] == ["honest", "colour"]


def test_a_shared_id_is_reported_and_does_not_block(cli, write):
    train, test = write("a.csv", "id,text\n1,a\n2,b\n"), write("b.csv", "id,text\n2,c\n3,d\n")
    ran = cli("audit", train, test, "--id", "id")
    said = "REPORT 1 test row(s) match train (id on id)\noverlap=0/2 test rows\n"
    assert (ran.code, ran.out) == (0, said)
    (match,) = audit(train, test, id="id").reported
    assert (match.kind, match.test, match.train) == ("id", 0, 1)


def test_a_random_row_split_of_parkinsons_is_caught_through_its_subjects(real_data):
    rows = pd.read_csv(real_data / "parkinsons/parkinsons_updrs.data").sample(
        frac=1, random_state=0
    )
    train, test, key = rows[:4700], rows[4700:], list(rows.columns[6:])
    assert audit(train, test, key=key).verdict == "clean"
    result = audit(train, test, key=key, group="subject#")
    assert result.matched_test_rows == 1175
    assert {(match.kind, match.column) for match in result.matches} == {("group", "subject#")}


def test_leaks_are_found_in_a_csv_with_missing_marks_and_dates():
    train = tickets(300, 0).sort_values("y", ignore_index=True)
    train["amount"] = np.arange(300) * 0.2
    train["day"] = pd.date_range("2025-01-01", periods=300)
    train["agent"] = train["text"].where((train["y"] == "refunded") & (train.index % 3 == 0))
    train.loc[5, "amount"] = None
    train.sample(frac=1, random_state=0).to_csv("train.csv", index=False, na_rep="NA")
    result = audit("train.csv", "train.csv", label="y")
    flagged = {check.column for check in result.checks if check.kind == "target"}
    assert flagged == {"amount", "day", "agent"}


def test_a_column_that_only_identifies_the_group_is_no_leak():
    def ten_rows_each(frame):
        rows = frame.assign(who=frame["text"]).loc[frame.index.repeat(10)]
        return rows.assign(text=[f"{text} {n}" for n, text in enumerate(rows["text"])])

    assert leaks(ten_rows_each, 100, group="who") == {}


def test_ids_match_however_they_were_written(write):
    train, test = (
        write("a.csv", "id,text\n1,a\nx1,b\n7,c\n"),
        write("b.csv", "id,text\n1.0,d\nx1 ,e\n007,f\n"),
    )
    assert [match.test for match in audit(train, test, id="id").reported] == [0, 1]


def test_an_id_that_is_also_a_group_value_stays_private(write):
    path = write("a.csv", "who,text\nann,a\n")
    assert "ann" not in str(audit(path, path, id="who", group="who").to_dict())
