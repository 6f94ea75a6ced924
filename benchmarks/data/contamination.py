"""A corpus of documents with a benchmark's questions planted in it, and more benchmarks.

The benchmark is GSM8K's test if SPLITGATE_TEST_DATA has it, and otherwise made-up items of its
size. All other text is drawn from that benchmark's words, so it is as hard to tell apart.
"""

import gzip
import json
import math
import os
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from benchmarks.data.text import ASCII, Prose

GSM8K = Path(os.environ.get("SPLITGATE_TEST_DATA", ""), "gsm8k", "test.jsonl.gz")
BENCHMARKS = 50
_FILES = 8  # decon gives each file to one thread
_DOCUMENT_BYTES = 5000
_ITEM_WORDS = 46, 53  # of a question and its answer, as in GSM8K
_PLANTED = 500
_TYPOGRAPHY = ["it’s", "“so”", "café", "—", "naïve", "…", "10\u00a0km", "Zürich.\n\n", "東京", "👍"]


def contaminated(folder: Path, documents: int, items: int) -> dict[str, object]:
    """`benchmarks/` has fifty, with so many items in all. Only `first` is in the corpus."""
    random, first = np.random.default_rng(16), _first_benchmark()
    words = [word for item in first for word in item["question"].split()]
    pool = pa.array([*words, *_TYPOGRAPHY * (len(words) // 1000)], pa.large_string())
    count = min(_PLANTED, documents // 10)
    rows, planted = (random.choice(n, count, replace=False) for n in (documents, len(first)))
    copies = {row: first[item] for row, item in zip(rows.tolist(), planted, strict=True)}
    length = round(_DOCUMENT_BYTES / (pc.mean(pc.binary_length(pool)).as_py() + 1))
    for number, part in enumerate(np.array_split(np.arange(documents), _FILES)):
        batches = np.array_split(part, len(part) // 1000 + 1)
        drawn = (
            {"id": f"doc-{row}", "text": _with_copy(text, copies.get(row))}
            for batch in batches
            for row, text in zip(
                batch.tolist(), _draw(random, pool, len(batch), length), strict=True
            )
        )
        _write(folder / "corpus" / f"part-{number}.jsonl", drawn)
    (folder / "tenfold").mkdir()
    for copy, file in product(range(10), (folder / "corpus").iterdir()):
        (folder / "tenfold" / f"{copy}-{file.name}").hardlink_to(file)
    _write(folder / "benchmarks" / "first.jsonl", first)
    _write(folder / "evals" / "first.jsonl", map(_for_decon, range(len(first)), first))
    for number in range(1, BENCHMARKS):
        each = max(math.ceil((items - len(first)) / (BENCHMARKS - 1)), 1)
        texts = zip(*(_draw(random, pool, each, size) for size in _ITEM_WORDS), strict=True)
        made = ({"question": question, "answer": answer} for question, answer in texts)
        _write(folder / "benchmarks" / f"other-{number:02}.jsonl", made)
    name = "GSM8K" if GSM8K.exists() else "made-up items"
    return {"benchmark": name, "rows": documents, "planted": sorted(planted.tolist())}


def _first_benchmark() -> list[dict[str, str]]:
    if GSM8K.exists():
        return [json.loads(line) for line in gzip.decompress(GSM8K.read_bytes()).splitlines()]
    random = np.random.default_rng(8)
    texts = (Prose({ASCII: 1}, size).draw(random, 1319).to_pylist() for size in (240, 290))
    return [{"question": q, "answer": a} for q, a in zip(*texts, strict=True)]


def _draw(random: Generator, pool: pa.Array, count: int, length: int) -> list[str]:
    words = pool.take(random.integers(len(pool), size=count * length))
    lists = pa.LargeListArray.from_arrays(np.arange(count + 1) * length, words)
    texts: list[str] = pc.binary_join(lists, pa.scalar(" ", pa.large_string())).to_pylist()
    return texts


def _with_copy(text: str, item: dict[str, str] | None) -> str:
    if item is None:
        return text
    middle = text.index(" ", len(text) // 2)
    return f"{text[:middle]}\n{item['question']}\n{item['answer']}\n{text[middle:]}"


def _for_decon(number: int, item: dict[str, str]) -> dict[str, object]:
    place = {"eval_key": "first", "eval_instance_index": number, "split": "test"}
    return {**item, **place, "doc_id": number + 1, "fingerprint": f"{number:016x}"}


def _write(path: Path, records: Iterable[object]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
