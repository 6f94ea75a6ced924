"""One table, saved by every writer: each copy is found, nothing else is, and no cell changes."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import audit, split

ROWS, SHARED = 40, 12
NUMBERS = ["unit", "wide", "price"]
KEY = ["text", "count", "code", "day", *NUMBERS]
WORDS = ["café", "refund", "naïve", "Straße", "退款", "late,", 'the "fee"', "a;b", "שלום", "12"]


def made_up(seed):
    random, size = np.random.default_rng(seed), 2 * ROWS - SHARED
    return pd.DataFrame(
        {
            "row": [f"r{n}" for n in range(size)],
            "text": [" ".join(random.choice(WORDS, 4)) for _ in range(size)],
            "count": np.where(random.random(size) < 0.1, np.nan, random.integers(0, 99, size)),
            "code": random.choice(["12E3", "3.10", "2.7", "1700001E04"], size),
            "day": (np.datetime64("2025-03-13") + random.integers(0, 400, size)).astype(str),
            "unit": random.normal(size=size),
            "wide": random.normal(size=size) * 10.0 ** random.integers(-2, 5, size),
            "price": (random.random(size) * 2000).round(2),
        }
    )


def narrowed(frame):
    return frame.astype(dict.fromkeys(NUMBERS, "float32"))


def as_records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def with_dates(frame):
    return frame.assign(day=pd.to_datetime(frame["day"]))


WRITERS = {
    "pandas.csv": lambda f, path: f.to_csv(path, index=False),
    "six-decimals.csv": lambda f, path: f.to_csv(path, index=False, float_format="%.6f"),
    "eight-digits.csv": lambda f, path: f.to_csv(path, index=False, float_format="%.8g"),
    "savetxt.tsv": lambda f, path: f.to_csv(path, index=False, float_format="%.18e", sep="\t"),
    "float32.csv": lambda f, path: narrowed(f).to_csv(path, index=False),
    "r.csv": lambda f, path: f.to_csv(path, index=False, float_format="%.15g", na_rep="NA"),
    "signed.csv.gz": lambda f, path: f.to_csv(path, index=False, encoding="utf-8-sig"),
    "pandas.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True),
    "float32.jsonl": lambda f, path: narrowed(f).to_json(path, orient="records", lines=True),
    "python.json": lambda f, path: path.write_text(json.dumps(as_records(f))),
    "pandas.parquet": lambda f, path: with_dates(f).to_parquet(path, index=False),
    "float32.parquet": lambda f, path: narrowed(f).to_parquet(path, index=False),
    "widened.arrow": lambda f, path: (
        narrowed(f).astype(dict.fromkeys(NUMBERS, float)).reset_index(drop=True).to_feather(path)
    ),
    "openpyxl.xlsx": lambda f, path: with_dates(f).to_excel(path, index=False, engine="openpyxl"),
    "xlsxwriter.xlsx": lambda f, path: f.to_excel(path, index=False, engine="xlsxwriter"),
}


def with_near_misses(frame, seed):
    """The last rows become copies of others, but for one number that every writer tells apart."""
    random = np.random.default_rng(seed)
    for row, name in zip(range(-9, 0), NUMBERS * 3, strict=True):
        frame.iloc[row, 1:] = frame.iloc[random.integers(ROWS - SHARED), 1:]
        value = frame[name].iloc[row]
        step = 0.01 if name == "price" else max(3e-6, abs(value) * 5e-7)
        frame.loc[frame.index[row], name] = round(value + step, 2 if name == "price" else 20)
    return frame


@pytest.fixture(scope="module", params=[0, 1])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    frame = with_near_misses(made_up(request.param), request.param)
    for name, save in WRITERS.items():
        save(frame[:ROWS], folder / f"train-{name}")
        save(frame[-ROWS:], folder / f"test-{name}")
    return folder, frame[:ROWS], request.param


@pytest.mark.parametrize("first", WRITERS)
def test_every_copy_is_found_and_no_other_row(saved, first):
    folder, expected = saved[0], [(n, ROWS - SHARED + n) for n in range(SHARED)]
    # Any two writers meet on both tables: in one order on the first, in the other on the second.
    names = list(WRITERS)[:: (1, -1)[saved[2]]]
    for second in names[names.index(first) :]:
        result = audit(folder / f"train-{first}", folder / f"test-{second}", key=KEY)
        assert [(match.test, match.train) for match in result.matches] == expected, second


def stored(result):
    tables = [pq.read_table(part.path) for part in result.splits.values()]
    return pa.concat_tables(tables).to_pandas().set_index("row").sort_index()


def written_numbers(path):
    """As an independent reader sees them."""
    if path.suffix in (".parquet", ".arrow"):
        return (pd.read_parquet if path.suffix == ".parquet" else pd.read_feather)(path)
    if path.suffix == ".xlsx":
        return pd.read_excel(path)
    if path.suffix in (".json", ".jsonl"):
        text = path.read_text()
        lines = list(map(json.loads, text.splitlines()))
        return pd.DataFrame(lines[0] if path.suffix == ".json" else lines)
    return pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",")


@pytest.mark.parametrize("name", WRITERS)
def test_every_cell_is_stored_as_it_came(saved, name):
    path, frame = saved[0] / f"train-{name}", saved[1].set_index("row").sort_index()
    found = stored(split(path, "out", test=0.25, key=KEY))
    assert found[["text", "code"]].to_dict() == frame[["text", "code"]].to_dict()
    assert pd.to_datetime(found["day"]).tolist() == pd.to_datetime(frame["day"]).tolist()
    written = written_numbers(path).set_index("row").sort_index()
    for column in ("count", *NUMBERS):
        cells = found[column].replace("NA", None).astype(float)
        np.testing.assert_array_equal(cells, written[column].astype(float))


@pytest.mark.parametrize("first", ["pandas.csv", "six-decimals.csv", "float32.csv", "r.csv"])
def test_a_pool_of_two_savings_keeps_each_row_with_its_copy(saved, tmp_path, first):
    for second in ("eight-digits.csv", "six-decimals.csv", "float32.csv"):
        pool = tmp_path / second
        pool.mkdir()
        for part, name in (("a.csv", first), ("b.csv", second)):
            (pool / part).write_bytes((saved[0] / f"train-{name}").read_bytes())
        result = split(pool, pool.with_suffix(".out"), test=0.25, key=KEY)
        train, test = (
            set(pq.read_table(p.path)["row"].to_pylist()) for p in result.splits.values()
        )
        assert (len(train), len(test)) == (30, 10), second
