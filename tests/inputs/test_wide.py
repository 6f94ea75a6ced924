"""A column of a wide table, which is examined in a batch, is read as it would be by itself."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import sized, start_engine, temporary_scratch
from splitgate.engine.settings import EngineSettings, Sizes
from splitgate.errors import InputError
from splitgate.inputs.cells import any_match, as_text
from splitgate.inputs.columns import Columns
from splitgate.inputs.default_key import sketch
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_inputs
from splitgate.inputs.schema import Schema
from splitgate.inputs.stored_types import assign_types
from splitgate.keys.rules import settle_key

STRAYS = [None, "NA", " ", "nan", "-0", "inf", "total", "007", "+1", "1.10", "1,234", "５", "1e400"]
STRAYS += ["true", "12345678901234567890", "0.1234567890123456789", "5 kg", "a b c d e", "a.png"]
SPELLINGS = [
    lambda x: x,
    lambda x: round(x, 1),
    lambda x: round(x, 3),
    lambda x: round(x, 7),
    lambda x: round(x, 2) + 0.1,
    lambda x: round(x, 3 if int(x * 1e9) % 2 else 12),
    lambda x: float(np.float32(x)),
    np.float32,
    lambda x: int(x * 2),
    lambda x: int(abs(x) * 1e6),
    lambda x: int(x * 1e17),
    lambda x: int(1.7e9 + x * 1e6),
    lambda x: x > 0,
    "{:.2f}".format,
    "{:.6f}".format,
    "{:.6g}".format,
    "{:.18e}".format,
    lambda x: f"{x * 1e4:,.2f}",
    lambda x: f"{int(abs(x) * 3000):05}",
    lambda x: f"c{int(x * 1e7)}",
    lambda x: "AB"[x > 0] + "ab"[x > 1],
    lambda x: f"it was {x:.2f} on that day",
    lambda x: f"2025-03-{1 + int(abs(x) * 5):02}",
]


def write_splits(folder, seed, rows, suffixes, width=80):
    """Most columns are spelled one way, and some have a stray cell or another way in test."""
    random, tables = np.random.default_rng(seed), ({}, {})
    for place in range(width):
        spell = random.choice(SPELLINGS)
        for table, count in zip(tables, (rows, rows // 3), strict=True):
            cells = list(map(spell, random.normal(size=count).tolist()))
            if place % 20 == 0:
                cells = list(range(count))
            if random.random() < 0.3:
                cells = list(map(str, cells))
                cells[random.integers(count)] = STRAYS[random.integers(len(STRAYS))]
            elif random.random() < 0.2:
                step = random.integers(1, 4)
                cells = [cell if row % step else None for row, cell in enumerate(cells)]
            table[f"c{place}"] = cells
            spell = random.choice(SPELLINGS[:8]) if spell in SPELLINGS[:8] else spell
    paths = {"train": folder / f"train{suffixes[0]}", "test": folder / f"test{suffixes[1]}"}
    for path, table in zip(paths.values(), tables, strict=True):
        if path.suffix == ".csv":
            pd.DataFrame(table, dtype=object).to_csv(path, index=False)
        else:
            pq.write_table(pa.table(table), path)
    return paths


def findings(paths):
    """All that is settled about each column, and how many were in a batch."""
    schema = Schema(read_inputs(paths, ReadOptions()))
    names = schema.inputs[0].table.column_names
    typed, notes = assign_types(schema, Columns(tuple(names)), "classification")
    found = {"notes": repr([notes, [own.notes for own in schema.inputs]])}
    for name in names:
        field = schema[name]
        try:
            rule = settle_key(field)
        except InputError as error:
            rule = str(error)
        stored = [own.table[name].load() for own in typed.inputs]
        found[name] = repr(
            [
                (rule, sketch(field), field.is_id, field.marks_the_split, typed[name].type),
                [own.census for own in field.texts.values()],
                [(cells.type, cells.to_pylist()) for cells in stored],
            ]
        )
    columns = schema.inputs[0].table.columns.values()
    return found, sum(bool(getattr(column, "siblings", None)) for column in columns)


@pytest.mark.parametrize(
    ("seed", "rows", "suffixes"),
    [(0, 60, (".csv", ".csv")), (1, 1100, (".csv", ".parquet")), (2, 90, (".parquet",) * 2)],
)
def test_a_batch_settles_each_column_as_it_is_settled_alone(tmp_path, seed, rows, suffixes):
    paths = write_splits(tmp_path, seed, rows, suffixes)
    with sized(Sizes()):
        together, batched = findings(paths)
    with sized(replace(Sizes(), small_rows=1)):
        alone, none = findings(paths)
    assert batched > 50
    assert not none
    assert together == alone


def test_the_searches_do_not_multiply_with_the_columns(tmp_path, monkeypatch):
    searches, search = [], pc.match_substring_regex
    monkeypatch.setattr(pc, "match_substring_regex", lambda *a: searches.append(1) or search(*a))

    def count(width):
        cells = pd.DataFrame(np.random.default_rng(0).normal(size=(60, width)).round(3))
        cells = cells.add_prefix("gene_").assign(label=np.arange(60) % 2)
        cells = cells.assign(gene_7=cells["label"] + 0.5)
        cells[:50].to_csv(tmp_path / "train.csv", index=False)
        cells[48:].to_csv(tmp_path / "test.csv", index=False)
        searches.clear()
        with sized(Sizes()):
            result = splitgate.audit(tmp_path / "train.csv", tmp_path / "test.csv", label="label")
        assert [(match.test, match.train) for match in result.matches] == [(0, 48), (1, 49)]
        assert [check.column for check in result.checks if check.detail] == ["gene_7"]
        return len(searches)

    assert 0 < count(200) <= count(20)


def wide_frame(last):
    frame = Frame.whole(pa.table({**{str(n): ["a", f"b{n}"] for n in range(10)}, "last": last}))
    with sized(Sizes()):
        frame.batch_short_columns()
    assert frame["3"].siblings
    return frame


def test_a_column_that_cannot_be_read_does_not_fail_its_siblings():
    frame = wide_frame(pa.array([b"\xff", b"\xff"]).view(pa.string()))

    def is_filled(cells):
        return as_text(cells).is_valid()

    assert frame["3"].search(is_filled) == 0
    with pytest.raises(pa.ArrowInvalid):
        frame["last"].search(is_filled)


def test_a_batch_outlives_the_temporary_scratch_in_which_it_was_first_asked():
    with sized(Sizes(held_bytes=0)), start_engine(EngineSettings()):
        frame = wide_frame(["c", "d"])
        with temporary_scratch():
            assert any_match(frame["3"], "b3")
        assert any_match(frame["4"], "b4")


def test_a_column_goes_to_a_worker_without_its_siblings():
    sent = pickle.dumps(wide_frame(["private", "cells"])["3"])
    assert b"private" not in sent
    assert any_match(pickle.loads(sent), "b3")


def test_parquet_is_not_opened_again_for_each_column(tmp_path, monkeypatch):
    opened, open_file = [], pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda *a, **k: opened.append(1) or open_file(*a, **k))
    cells = np.random.default_rng(0).choice(["AA", "AB", "BB"], (60, 100))
    table = pd.DataFrame(cells).add_prefix("snp_").assign(label=np.arange(60) % 2)
    table[:50].to_parquet(tmp_path / "train.parquet", index=False)
    table[49:].to_parquet(tmp_path / "test.parquet", index=False)
    with sized(Sizes()):
        result = splitgate.audit(*sorted(tmp_path.glob("*.parquet"))[::-1], label="label")
    assert result.matched_test_rows == 1
    assert 0 < len(opened) < 30
