import json
import re
import unicodedata
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from benchmarks import __main__ as command
from benchmarks.bench import Bench
from benchmarks.data import files, photographs
from benchmarks.data.__main__ import GENERATORS, generate
from benchmarks.process import Contender, RunError

PLANTED = ["mostly_ascii", "rarely_ascii", "cjk", "documents", "table", "sharded", "small_files"]
POOLS = ["pool", "customers"]
THRESHOLD = Fraction(3, 4)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """Generate each data set once for each copy, in several pieces and row groups."""
    root = tmp_path_factory.mktemp("generated")

    def generated(name, copy="first"):
        folder = root / f"{name}-{copy}"
        if not folder.exists():
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(files, "_PIECE", 64)
                patch.setattr(files, "_ROW_GROUP", 128)
                generate(name, folder, *((2000,) if name in POOLS else (200, 300)))
        return folder, json.loads((folder / "truth.json").read_text())

    return generated


def keys(folder, name, fold=str.casefold):
    path = folder / name if (folder / name).is_dir() else folder / f"{name}.parquet"
    return [
        tuple(
            " ".join(fold(unicodedata.normalize("NFKC", cell)).split())
            if isinstance(cell, str)
            else cell
            for cell in row.values()
        )
        for row in pq.read_table(path).to_pylist()
    ]


def word_sets(folder, name):
    return [set(re.findall(r"\w+", text)) for (text,) in keys(folder, name)]


def similarity(one, other):
    return Fraction(len(one & other), len(one | other))


def best_similarities(folder):
    train = word_sets(folder, "train")
    return [max(similarity(row, other) for other in train) for row in word_sets(folder, "test")]


def test_copies_of_photographs_are_labelled_row_for_row(monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    Image.fromarray(pixels).save("whole.png")
    monkeypatch.setattr(photographs, "wallpapers", lambda: [Path("whole.png")])
    generate("photographs", Path("set"), 16, 16, 20, 2)
    kinds = json.loads(Path("set/truth.json").read_text())["test"]
    train, test = (
        [np.asarray(Image.open(file)) for file in sorted(Path("set", side).iterdir())]
        for side in ("train", "test")
    )
    assert (len(train), len(test), kinds[-2:]) == (20, len(kinds), ["unrelated"] * 2)
    assert np.array_equal(test[kinds.index("mirrored")], train[0][:, ::-1])
    assert not any(np.array_equal(own, other) for own in train for other in test[-2:])


@pytest.mark.parametrize("name", [n for n in GENERATORS if n not in ("photographs", "snapshots")])
def test_a_generator_writes_the_same_bytes_again(generated, name):
    first, second = (
        {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}
        for folder, _ in (generated(name), generated(name, "second"))
    )
    assert first == second


@pytest.mark.parametrize("fold", [str.casefold, str.lower])
@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_rows_are_the_only_overlap(generated, name, fold):
    folder, truth = generated(name)
    train, test = keys(folder, "train", fold), keys(folder, "test", fold)
    pairs = [[row, train.index(key)] for row, key in enumerate(test) if key in train]
    assert (len(train), len(test), len(pairs)) == (200, 300, 3)
    assert pairs == truth["pairs"]


def test_the_exact_near_answer_is_that_of_comparing_every_pair(generated):
    folder, truth = generated("near_copies")
    best = best_similarities(folder)
    assert truth["matched"] == [row for row, found in enumerate(best) if found >= THRESHOLD]
    assert truth["matched"]
    assert any(0.65 < found < THRESHOLD for found in best)


@pytest.mark.parametrize("name", ["cluster", "near_misses"])
def test_templated_rows_are_as_near_as_the_truth_says(generated, name):
    folder, truth = generated(name)
    best = best_similarities(folder)
    assert min(best) > 0.73
    assert truth["audit"] == [row for row, found in enumerate(best) if found >= THRESHOLD]
    pool = word_sets(folder, "pool")
    pairs = combinations(range(len(pool)), 2)
    joined = {late for early, late in pairs if similarity(pool[early], pool[late]) >= THRESHOLD}
    assert truth["split"] == {"rows": len(pool), "groups": len(pool) - len(joined)}


@pytest.mark.parametrize("name", POOLS)
def test_a_pool_has_as_many_distinct_texts_as_the_truth_says(generated, name):
    folder, truth = generated(name)
    ids, texts, *_ = zip(*keys(folder, "pool"), strict=True)
    assert list(ids) == list(range(2000))
    assert len(set(texts)) == truth["distinct"] < 2000


@pytest.fixture
def benchmark(monkeypatch, capsys):
    """Race two programs, the first of which should print 1, and hold `ratio` to a target of 2."""

    def benchmark(program="print(1)", ratio=2.0):
        def case(bench):
            timings = bench.race(
                Contender("ours", ["-c", program]), Contender("peer", ["-c", "print(1)"])
            )
            bench.report.equal("Answers", 1, *timings)
            bench.report.target("Speed", ratio, "at least", 2)

        monkeypatch.setattr(command, "CASES", {"toy": case})
        return command.main(["--repeat", "1", "--data", "data"]), capsys.readouterr().out

    return benchmark


@pytest.mark.parametrize(
    ("options", "code", "line"),
    [
        ({}, 0, "- Speed: 2.00x, target at least 2x: met"),
        ({"ratio": 1.99}, 1, "- toy: Speed: 1.99x, target at least 2x: **MISSED**"),
        ({"program": "print(2)"}, 1, "- toy: Answers: **UNEQUAL** in ours"),
        ({"program": "exit('no luck')"}, 1, "- toy: **FAILED**: ours exited 1: no luck"),
    ],
)
def test_a_miss_a_wrong_answer_and_a_crash_each_fail_the_command(benchmark, options, code, line):
    found, report = benchmark(**options)
    assert found == code
    assert line in report.splitlines()


def test_the_report_ends_with_one_table_of_every_race_and_target(benchmark):
    summary = benchmark(ratio=1.5)[1].partition("## Summary")[2]
    runs, target = r"ours: [\d.]+ s, [\d,]+ MB<br>peer: [^|]+", r"Speed: 1.50x, .*MISSED\*\*"
    assert re.search(rf"^\| toy \| {runs} \| {target} \|$", summary, re.MULTILINE)


def test_contenders_take_turns_after_a_warm_up_that_is_not_counted(tmp_path):
    log = tmp_path / "turns.txt"
    program = "import sys; open(sys.argv[1], 'a').write(sys.argv[2])"
    timings = Bench(tmp_path / "data", scale=1, repeat=2).race(
        Contender("a", ["-c", program, log, "a"]),
        Contender("b", ["-c", program, log, "b"], warm_up=False),
    )
    assert log.read_text() == "aabab"
    assert [len(timing.runs) for timing in timings] == [2, 2]


def test_a_generator_that_fails_leaves_nothing_in_the_cache():
    bench = Bench(Path("data").resolve(), scale=1, repeat=1)
    with pytest.raises(RunError, match="generating cluster exited 1"):
        bench.dataset("cluster", 10, 0)  # fails after it has written train
    assert not any(bench.data.iterdir())
