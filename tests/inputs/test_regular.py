"""Arrow's readers give exactly what Python's give, for any file: the rows, or the message."""

import gzip
import json
import random

import pytest

from splitgate import InputError, SplitgateError, audit
from splitgate.engine import runtime
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings, Sizes
from splitgate.inputs import regular
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import open_inputs, read_input

SEEDS = 60
USUAL = ["a b", "7", "007", "é", "", "NA", '"x, y"', '"say ""hi"""', '"two\nlines"', '"c\r\nd"']
ODD = ['5" nail', '"a"b', '"open', " ", '""', "\u00a0", "\x1c", "\0", "a,b", '"\r"', "\ufeff"]
BLANK = ["", "", " ", ",", ",,", " , ,", '""']
VALUES = {
    "text": ['"a b"', '"2024-01-02"', '"\\u00e9\\n"', '""', '"\\ud83d\\ude00"', "null"],
    "n": ["1", "-7", "null", "9007199254740993"],
    "x": ["1.5", "2", "1e3", "0.30000000000000004", "-0.0", "null"],
    "turns": ['[{"role": "user", "n": 1}, {"role": "b"}]', "[]", "null", "[null]"],
    "tags": ['["a", null]', "[]", "null"],
}
ODD_VALUES = [
    *("NaN", "Inf", "Infinity", "-0", "1e999", "1e-999", "0.1234567890123456789", "1.0", "true"),
    *("18446744073709551616", "9007199254740993", '"\\udc00"', '"\\ud800"', '"7"', "7", "01"),
    *("{}", "[[]]", '{"a@b.co": 1}', '"\t"', '1, "n": 2', '1, "Text": "z"', '1, "new": 2', "[1,]"),
]
ODD_LINES = ["", " ", "{}", "{} {}", "[]", "null", '{"text":\n"a"}', '{"text":\r"a"}', ' {"n": 1}']


def csv_text(rng):
    width, odd = rng.randint(1, 3), rng.choice([0, 0.005, 0.03])
    lines = [",".join(["text", "label", "id"][:width])] * rng.choice([1, 1, 1, 0])
    for _ in range(rng.randint(1, 60)):
        lines.append(
            ",".join(rng.choice(ODD if rng.random() < odd else USUAL) for _ in range(width))
        )
        lines += [rng.choice(BLANK)] * (rng.random() < 3 * odd)
    return lines + [rng.choice(BLANK)] * rng.choice([0, 0, 1, 2])


def json_text(rng):
    names, odd, lines = rng.sample(list(VALUES), rng.randint(1, 4)), rng.choice([0, 0.01, 0.03]), []
    for _ in range(rng.randint(2, 40)):
        cells = (rng.choice(ODD_VALUES if rng.random() < odd else VALUES[n]) for n in names)
        lines.append(
            "{" + ", ".join(f'"{n}": {c}' for n, c in zip(names, cells, strict=True)) + "}"
        )
        lines += [rng.choice(ODD_LINES)] * (rng.random() < odd)
    return lines


def outcome(file):
    try:
        found = read_input("a", file, ReadOptions(header=None, names=("text",)))
    except InputError as error:
        return str(error)
    table = found.table.load()
    return table.schema, repr(table.to_pylist()), found.read_as, found.notes, found.untyped


@pytest.mark.parametrize("piece_rows", [None, 2])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_both_read_any_file_alike(write, monkeypatch, tiny_pieces, suffix, piece_rows):
    monkeypatch.setattr("splitgate.inputs.json._SAMPLED_LINES", 8)
    if piece_rows:
        tiny_pieces(piece_rows)
        monkeypatch.setattr("splitgate.inputs.blocks._FIRST_WINDOW", 3)
    parsed, by_arrow, seeds = regular._parsed, set(), SEEDS

    def watched(*arguments):
        result = parsed(*arguments)
        by_arrow.update([seed] * bool(result and result[1]))
        return result

    for seed in range(seeds):
        rng = random.Random(seed)
        lines, end = (json_text if suffix == "jsonl" else csv_text)(rng), rng.choice("\n\n\r")
        end = rng.choice([end, "\r\n"])
        text = end.join(lines) + rng.choice(["", end])
        text = text.replace(",", "\t") if suffix == "tsv" else text
        data = text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
        file = write(f"a.{suffix}", rng.choice([data, data, gzip.compress(data)]))
        monkeypatch.setattr(regular, "_parsed", watched)
        fast = outcome(file)
        monkeypatch.setattr(regular, "_parsed", lambda *_: None)
        assert fast == outcome(file), text
    assert len(by_arrow) > seeds / 4


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_bad_byte_in_a_late_block_is_named_by_its_line(write, suffix):
    row = b"a text,b\n" if suffix == "csv" else b'{"text": "a", "note": "b"}\n'
    lines = [b"text,note\n" if suffix == "csv" else row, row * 399_999, row.replace(b"b", b"\xe9")]
    with pytest.raises(InputError, match="line 400001 is not utf-8"):
        audit(file := write(f"a.{suffix}", b"".join(lines)), file, key="text")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_column_that_is_not_needed_stays_in_the_file(write, tiny_pieces, suffix):
    rows = [{"text": f"row {n}", "page": f"é{n} " * 40} for n in range(500)]
    lines = [",".join(row) for row in (rows[0], *(row.values() for row in rows))]
    text = "\ufeff" + "\r\n".join(lines if suffix == "csv" else map(json.dumps, rows))
    tiny_pieces(100)
    with start_engine(EngineSettings()):
        (found,) = open_inputs({"a": write(f"a.{suffix}", text)}, ReadOptions(), only=["text"])
        assert all(isinstance(p, regular._InFile) for p in found.table["page"].pieces[1:])
        assert len(found.table["page"].pieces) > 5
        assert found.table.load().to_pylist() == rows
        write(f"a.{suffix}", text[:-1])
        with pytest.raises(SplitgateError, match="changed"):
            found.table.load()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_cells_of_many_lines_are_cut_between_rows(write, tiny_pieces, monkeypatch, pack):
    texts = [f'"{n}",\n\n' * (n % 70) + "end" for n in range(300)]  # some fill several blocks
    lines = ["text,n", *('"' + text.replace('"', '""') + '",1' for text in texts)]
    file = write("a.csv", pack("\n".join(lines).encode()))
    tiny_pieces(3)
    monkeypatch.setattr("splitgate.inputs.grid.Grid.pieces", None)  # by which Python takes over
    with start_engine(EngineSettings()):
        (found,) = open_inputs({"a": file}, ReadOptions())
        assert found.table["text"].load().to_pylist() == texts


def test_a_large_file_beside_small_ones_is_not_left_to_one_core(write, monkeypatch):
    for number, rows in enumerate([2, 500, 2, 2]):
        write(f"a/{number}.csv", {"text": [f"row {number} {n}" for n in range(rows)]})
    widths, blocks_of = {}, regular.blocks_of

    def watched(file, *arguments, **options):
        widths[file.file.path.name] = runtime.current().width
        return blocks_of(file, *arguments, **options)

    monkeypatch.setattr(regular, "blocks_of", watched)
    monkeypatch.setattr(runtime, "_threads", lambda _: 2)
    with runtime.sized(Sizes(piece_bytes=800)), start_engine(EngineSettings()):
        (found,) = open_inputs({"a": "a"}, ReadOptions())
        assert found.table["text"].load().to_pylist()[1:3] == ["row 0 1", "row 1 0"]
    assert widths == {"0.csv": 1, "1.csv": 2, "2.csv": 1, "3.csv": 1}
