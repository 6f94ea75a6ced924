"""The rules of docs/reference/benchmarks.md, one by one and then against a brute-force search."""

import gzip
import json
import pickle
import random
import re
from collections import defaultdict
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pytest

from splitgate import InputError, SplitgateError
from splitgate.checks import benchmarks
from splitgate.checks.benchmarks import KINDS, BenchmarkIndex
from splitgate.engine import compile as _compile
from splitgate.keys import spans

ORDER = "Work through the puzzle below step by step, and end your reply with just one number."
QUESTION = "Mo doesn't keep 1,000 hens, but her café pays $5 for each of the eggs that they lay."
MIT = """# Copyright (c) 2019 The Example Project and all those who have helped it along
# Permission is hereby granted, free of charge, to any person obtaining a copy of this software
# and associated documentation files (the "Software"), to deal in the Software without
# restriction, including without limitation the rights to use, copy, modify, merge and publish it.
# THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED.
"""


def own(number, length=16):
    return " ".join(f"r{number}w{word}x" for word in range(length))


def table(rows):
    rows = [{"text": row} if isinstance(row, str) else row for row in rows]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in names})


def pairs(index, rows, **options):
    hits = index.search(rows if isinstance(rows, pa.Table) else table(rows), **options)
    return [(row, item, KINDS[kind]) for row, _, item, kind in np.stack(hits, 1).tolist()]


def found(items, rows, **options):
    return pairs(BenchmarkIndex({"b": table(items)}, **options), rows, every_pair=True)


def coverage(items, **options):
    return BenchmarkIndex({"b": table(items)}, **options).coverage[0]


def chat(*turns, system=None):
    roles = [*["system"] * bool(system), *["user", "assistant"] * len(turns)]
    turns = [*[system] * bool(system), *turns]
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]}


@pytest.fixture(params=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", -1 if request.param == "compiled" else 1e9)


def test_a_copy_is_found_however_it_is_written(either_way):
    copies = [
        QUESTION.upper(),
        QUESTION.replace("doesn't", "doesnt").replace("1,000", "1000").replace("$", "$ "),
        QUESTION.replace("'", "’").replace("eggs", "eg-\ngs").replace("é", "e\u0301"),
        QUESTION.replace(" ", ""),
        QUESTION.replace("hens", "ｈｅ\u200bｎｓ"),
        QUESTION.replace("'", "’").encode().decode("cp1252"),
        chat(QUESTION[:40], QUESTION[40:]),
        chat(QUESTION[:40], "Go on.", QUESTION[40:], "Nine"),
        {"head": QUESTION[:30], "tail": QUESTION[30:]},
    ]
    assert found([QUESTION], copies) == [(row, 0, "equal") for row in range(len(copies))]


def test_the_kinds_and_the_length_of_a_run():
    words = own(0).split()
    rows = [own(0), f"See {own(0)}.", " ".join(words[2:15]), " ".join(words[2:14])]
    assert found([own(0)], rows) == [(0, 0, "equal"), (1, 0, "inside"), (2, 0, "run")]
    assert found([own(0)], rows, words=12)[-1] == (3, 0, "run")


def test_a_match_starts_and_ends_with_a_word_and_stays_in_its_row():
    rows = ["This it a cat or dog", "Is it a cat or dogma", "So is it a", "cat or dog then"]
    assert found(["Is it a cat or dog?"], rows) == []


def test_a_contraction_is_one_word_of_a_short_item():
    rows = ["Well, don't do that again", "Dont do that!", "Well, don't do that to me again"]
    assert found(["Don't do that", "Don't do that to me"], rows) == [
        (1, 0, "equal"),
        (2, 1, "inside"),
    ]


def test_reformatted_code_is_found():
    code = "def mean_gap(xs):\n    gaps = [b - a for a, b in zip(xs, xs[1:])]\n    return avg(gaps)"
    copy = "import os\ndef meanGap( xs ):\n\tgaps=[b-a for a,b in zip(xs,xs[1:])];return avg(gaps)"
    assert found([code], [copy]) == [(0, 0, "inside")]


def test_an_unspaced_character_is_part_of_a_word(either_way):
    text = "".join(map(chr, range(0x4E00, 0x4E28)))
    rows = [f"他说{text[5:31]}吗", f"他说{text[5:30]}吗", "，".join(text), "请问中国的首都是哪里呢"]
    expected = [(0, 0, "run"), (2, 0, "equal"), (3, 1, "inside")]
    assert found([text, "中国的首都是哪里？"], rows) == expected


def test_answers_options_and_metadata_match_nothing():
    items = [
        {
            "id": f"quiz-{n}",
            "subject": "history of the modern world",
            "source": "A Reader in World History, third edition",
            "link": f"https://example.org/a/b/c/of/the/many/long/and/winding/paths/to/page/{n}",
            "question": f"Who ruled the land of r{n}x?",
            "choices": ["None of the above", f"The king who built the great wall of r{n}y"],
            "answer": "B",
        }
        for n in range(2)
    ]
    rows = [items[0] | {"question": "Who else?"}, "B", "None of the above", items[1]]
    assert found(items, rows) == [(3, 1, "equal")]
    assert coverage(items).ignored_fields == ("id", "subject", "source", "link")
    assert coverage(items, chosen={"b"}).ignored_fields == ()


def test_the_question_is_found_under_any_name():
    items = [
        {"nr": f"n{n}", "frage": own(n, 5), "wahl": "Keine der vier Antworten"} for n in (0, 1)
    ]
    assert found(items, ["Keine der vier Antworten", f"So: {own(1, 5)}"]) == [(1, 1, "inside")]
    items = [{"nr": f"item-{n}", "frage": own(n // 12, 5)} for n in range(24)]
    assert found(items, ["item-3", own(0, 5)]) == [(1, n, "equal") for n in range(12)]
    items = [{"instruction": ORDER, "dna": base * 50} for base in "ACG"]
    assert found(items, [ORDER, f"Read {'C' * 50}"]) == [(1, 1, "inside")]
    items = [{"src": own(n, 5), "tgt": own(n + 5, 5)} for n in (0, 1)]
    assert found(items, [f"So: {own(1, 5)}"]) == [(0, 1, "inside")]


def test_roles_and_system_prompts_match_nothing():
    items = [chat(own(0, 5), "Yes, that is quite right.", system=ORDER)]
    rows = [chat(own(1), "Yes, that is quite right.", system=ORDER), chat("Hi", system=own(0, 5))]
    assert found(items, rows) == [(1, 0, "equal")]
    assert found([{"system_prompt": ORDER, "q": own(0, 5)}], rows) == [(1, 0, "equal")]


@pytest.mark.parametrize(
    "templates",
    [
        [ORDER + " {}"],
        ["Answer the question below in as few words as you can: {}\nAnswer:"],
        [f"{own(90, 30)}\n{own(91, 30)}\nQ: {{}}\nA:"],
        ["Answer the question below in as few words as you can {}"],
        [f"{own(90 + group, 20)}. {{}}" for group in range(4)],
    ],
    ids=["long", "short", "few-shot", "unpunctuated", "groups"],
)
def test_a_template_is_set_aside(templates):
    asked = [f"What is the {own(n, 3 + n % 2 * 12)}?" for n in range(16)]
    items = [templates[n % len(templates)].format(text) for n, text in enumerate(asked)]
    rows = [asked[2], f"So. {asked[3]} Well", *(t.format("What is the time?") for t in templates)]
    assert [pair[:2] for pair in found(items, rows)] == [(0, 2), (1, 3)]
    counts = coverage(items)
    assert (counts.templated_items, counts.whole_only, counts.unsearched) == (16, 8, ())
    assert len(templates) <= counts.templates <= len(templates) + 1


def test_in_a_large_benchmark_a_few_shared_words_are_no_template(monkeypatch):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", -1)
    items = [f"{own(n, 3)} {own(2000 + n % 2, 9 + n % 2 * 4)} r{n}z r{n}y" for n in range(20)]
    items += [own(n, 2) for n in range(20, 1100)]
    rows = [item.partition(" ")[2] for item in items[:2]]
    assert found(items, rows) == [(0, 0, "run")]


def test_a_licence_that_one_item_carries_is_set_aside():
    items = [MIT + own(0), own(1), own(2)]
    assert found(items, [MIT + own(7), own(0)]) == [(1, 0, "equal")]
    assert coverage(items).templates == 1


@pytest.mark.parametrize(
    "series",
    [
        " ".join(map(str, range(1, 30))),
        ", ".join(f"{n}.0" for n in range(20)),
        " ".join("abcdefghijklmnopqrstuvwxyz"),
        "2 3 5 7 11 13 17 19 23 29 31 37 41 43",
        "one two three four five six seven eight nine ten eleven twelve thirteen fourteen",
        "true false " * 10,
    ],
)
def test_counting_is_no_run(series):
    item = f"Add up {series} and tell me"
    assert found([item], [f"Here: {series}.", item]) == [(1, 0, "equal")]


def test_many_numbers_that_do_not_count_are_a_run():
    numbers = " ".join(map(str, random.Random(0).sample(range(1000), 30)))
    assert found([f"Sort {numbers}"], [f"Add {numbers}"]) == [(0, 0, "run")]


@pytest.mark.parametrize("sharing", [5, 12])
def test_a_shared_passage_is_found_with_its_question(sharing):
    items = [f"{own(0, 60)}. {own(n, 5)}?" for n in range(1, sharing + 1)]
    items += [own(n, 5) for n in range(20, 35)]
    matched = {item for _, item, _ in found(items, [f"{own(0, 60)}\nQ: {own(3, 5)}"])}
    assert matched == (set(range(5)) if sharing == 5 else {2})


def test_duplicates_are_no_template():
    copies = [{"id": f"q{n}", "question": own(0), "answer": f"Reply {n % 3}"} for n in range(12)]
    assert len(found(copies, [own(0, 14)])) == 12
    items = [{"id": f"q{n}", "question": own(n // 12), "answer": own(50 + n, 4)} for n in range(24)]
    assert found(items, [own(1, 14)]) == [(0, item, "run") for item in range(12, 24)]


def test_a_question_that_many_items_ask_of_their_options_is_a_template():
    asked = "Which of these is true?"
    items = [{"question": asked, "options": [own(n, 3), own(n + 50, 3)]} for n in range(3)]
    assert found(items, [f"{asked} Cats bark.", items[1]]) == [(1, 1, "equal")]


def test_items_with_little_text_are_searched_whole_or_counted():
    asked = [
        f"{ORDER} {own(0)}",
        f"{ORDER} {own(1)}",
        ORDER,
        "Capital of Peru?",
        "?!",
        f"{ORDER} Ox",
    ]
    items = [{"question": question, "answer": "4"} for question in asked]
    rows = ["4", "capital of peru", "Lima is the capital of Peru", "Ox", f"So: {asked[5]}"]
    assert found(items, rows) == [(1, 3, "equal"), (4, 2, "inside"), (4, 5, "inside")]
    counts = coverage(items)
    assert (counts.whole_only, counts.unsearched) == (3, (4,))
    assert "b: 1 item(s) have no text to search for, first item 4" in counts.notes("b")


def test_a_tiny_question_must_be_equal_and_a_sum_must_have_its_answer():
    items = [{"question": "Oh?", "answer": "No"}, {"question": "2+2?", "answer": "four"}]
    assert found(items, ["oh", "Oh dear", "22", items[1]]) == [(0, 0, "equal"), (3, 1, "equal")]


@pytest.mark.parametrize("cells", [[1, 2], ["", "..."], pa.array([], pa.string())])
def test_a_benchmark_with_no_text_is_refused(cells):
    with pytest.raises(InputError, match=r"^b: none of its \d items has any text"):
        BenchmarkIndex({"b": pa.table({"x": cells})})


def test_a_list_of_words_is_one_text():
    items = [{"tokens": own(0).split()}, {"tokens": own(1, 5).split()}]
    assert found(items, [own(0, 13), own(1, 6), "r1w0x"]) == [(0, 0, "run"), (1, 1, "inside")]


def test_a_benchmark_does_not_depend_on_the_others():
    ours, theirs = table([ORDER + own(0)]), table([f"{ORDER} {own(n)}" for n in range(12)])
    hits = BenchmarkIndex({"theirs": theirs, "ours": ours}).search(table([f"{ORDER} Go."]))
    assert (hits.benchmark.tolist(), hits.item.tolist()) == ([1], [0])


def test_every_storage_of_a_text_is_read(either_way):
    index, cells = BenchmarkIndex({"b": table([QUESTION])}), ["skipped", None, "other", QUESTION]
    lists = [cell and [cell] for cell in cells]
    turns = [cell and [("role", "user"), ("content", cell)] for cell in cells]
    damaged = pa.array([b"", None, b"\xf0\x9f", QUESTION.encode() + b" \xff"])
    for column in (
        pa.array(cells, pa.string_view()),
        pa.array(cells).dictionary_encode(),
        pa.chunked_array([cells[:2], cells[2:]]),
        pa.array([b"", None, b"\xff\xd8", QUESTION.encode()]),
        damaged.view(pa.string()),
        pa.array(lists, pa.large_list(pa.string())),
        pa.array(lists, pa.list_(pa.string(), 1)),
        pa.array(lists, pa.list_view(pa.string())),
        pa.array([cell and {"n": 1, "parts": [{"type": "text", "text": cell}]} for cell in cells]),
        pa.array(turns, pa.map_(pa.string(), pa.string())),
    ):
        assert pairs(index, pa.table({"n": range(4), "x": column})[1:]) == [(2, 0, "equal")]
    assert pairs(index, pa.table({"n": [1]})) == pairs(index, table(["x"])[:0]) == []


def test_many_copies_on_both_sides_give_few_pairs():
    index = pickle.loads(pickle.dumps(BenchmarkIndex({"b": table([own(0, 5)] * 40)})))
    best = pairs(index, [f"So {own(0, 5)}"] * 39 + [own(0, 5)])
    assert best == [(row, 0, "inside") for row in range(39)] + [(39, n, "equal") for n in range(40)]


def test_the_shared_span_is_marked_in_the_texts_as_written():
    shared = "Ｍo doesnâ€™t keep 1000 hens -- but her cafÃ© pays $ 5 for each"
    index = BenchmarkIndex({"b": table([{"id": "q1", "context": own(0), "question": QUESTION}])})
    span = index.shared_span(table([chat("Hello", f"Yes! {shared} one.")]), 0, 0)
    assert span.row_text[span.row_start : span.row_end] == shared
    assert span.item_text[span.item_start : span.item_end] == QUESTION.partition(" of the")[0]
    assert index.shared_span(table(["Hello"]), 0, 0) is None


@pytest.mark.parametrize("fault", ["nothing", "templates"])
def test_a_broken_search_is_caught(monkeypatch, fault):
    benchmarks._prove_once.cache_clear()
    if fault == "nothing":
        monkeypatch.setattr(spans.SpanIndex, "equal_to", lambda _, found: (found[:0], found[:0]))
    else:
        monkeypatch.setattr(benchmarks.Passages, "set_aside", lambda *_: None)
    with pytest.raises(SplitgateError, match="got its planted control wrong"):
        coverage([QUESTION])


def test_colliding_hashes_change_nothing(monkeypatch):
    items = [f"{ORDER} {own(n, 5 + 3 * n)}" for n in range(5)]
    rows = [ORDER, own(1, 8), own(4, 13), own(3, 12)]
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", 1e9)
    monkeypatch.setattr(spans, "_finish", lambda *_: 7)
    monkeypatch.setattr(spans, "_passes", lambda *_: True)
    monkeypatch.setattr("splitgate.checks.benchmarks.licences", lambda p: p.windows(99))
    assert found(items, rows) == [(1, 1, "equal"), (2, 4, "run")]


def test_the_hash_that_manifests_record_stays_the_same(either_way):
    letters = np.frombuffer(bytearray(b"templatesarerecorded" + bytes(48)), np.uint8)
    starts, ends = np.array([[0, 0], [9, 20]], np.int32)
    assert spans.hash_letters(letters, starts, ends).tolist() == [
        7963805340472697563,
        8772210456668385707,
    ]


# The rules again, in plain loops, for items with a question and an answer.


class Text:
    def __init__(self, text):
        parts = re.findall(r"(\W*)(\w+)", text.lower())
        self.words = [word for _, word in parts]
        self.breaks = {0, len(parts)}
        self.breaks |= {n for n, (gap, _) in enumerate(parts) if re.search(r"\n|[.?:] ", gap)}
        self.aside = set()

    def letters(self, begin=0, end=None):
        return "".join(self.words[begin:end]).encode()

    def is_predictable(self, at):
        for step in (step for step in (1, 2) if at >= 2 * step):
            three = self.words[at - 2 * step : at + 1 : step]
            counts = all(map(str.isdigit, three)) and not np.diff([*map(int, three)], 2).any()
            if counts or len(set(three)) == 1:
                return True
        return False

    def size(self, begin, end):
        return sum(not self.is_predictable(at) for at in range(begin, end))

    def candidates(self):
        count = len(self.words)
        edges = {(0, at) for at in self.breaks} | {(at, count) for at in self.breaks}
        yield from ((b, e, True) for b, e in edges if b < e and self.size(b, e) <= 40)
        yield from ((at, at + 8, False) for at in range(count - 7))

    def runs(self, length):
        left = [at for at in range(len(self.words)) if at not in self.aside]
        worth = [0 if self.is_predictable(at) else 1 - self.words[at].isdigit() / 2 for at in left]
        for first in range(len(left) - length + 1):
            if 2 * sum(w < 1 for w in worth[first : first + length]) <= length:
                yield self.letters(left[first], left[first + length - 1] + 1)
            elif worth[first] and sum(worth[first:]) >= length:
                more = sum(total < length for total in accumulate(worth[first:]))
                yield self.letters(left[first], left[first + more] + 1)

    def rest(self):
        left = [at for at in range(len(self.words)) if at not in self.aside] or [0, -1]
        begin, end = left[0], left[-1] + 1
        if begin < end and self.size(begin, end) < 8:
            before = max(at for at in self.breaks if at <= begin)
            after = min(at for at in self.breaks if at >= end)
            begin = before if self.size(before, begin) <= 12 else begin
            end = after if self.size(end, after) <= 12 else end
        return begin, end


def set_templates_aside(items):
    owners = defaultdict(set)
    for item in items:
        for text in item:
            for begin, end, _ in text.candidates():
                owners[text.letters(begin, end)].add(item[0].letters())
    total = len({question.letters() for question, _ in items})
    for text in (text for item in items for text in item):
        for begin, end, is_edge in text.candidates():
            count = len(owners[text.letters(begin, end)])
            in_group = is_edge and count >= 3 and 10 * count >= total
            if count >= 10 or in_group or (count >= 2 and 2 * count > total):
                text.aside.update(range(begin, end))


def sought(question, answer, length):
    def stands_out(begin, end):
        if end - begin < 4 and len(question.letters(begin, end)) >= 48:
            return True
        return (
            question.size(begin, end) >= min(4, length) and len(question.letters(begin, end)) >= 8
        )

    left = [at for at in range(len(question.words)) if at not in question.aside]
    if left and left[0] and question.size(left[0], left[-1] + 1) < 8:
        end = question.rest()[1]
        for begin in range(max(left[0] - 8, 0), left[0] + 1):
            if stands_out(begin, end):
                yield question.letters(begin, end), "equal"
    for text in (question, answer):
        runs = list(text.runs(length))
        yield from ((run, "run") for run in runs)
        if runs or (text is question and stands_out(*text.rest())):
            yield from ((text.letters(*text.rest()), "inside"), (text.letters(), "inside"))
        elif text is question:
            rest = text.letters(*text.rest())
            is_plain = not question.aside and answer.size(0, len(answer.words)) < 8
            if len(rest) >= 4 and (text.size(*text.rest()) >= 2 or is_plain):
                yield rest, "equal"
            if stands_out(0, len(text.words)):
                yield text.letters(), "inside"
            else:
                is_sum = len(text.letters()) < 4 and text.words[0].isdigit()
                yield text.letters() + answer.letters() * is_sum, "equal"


def brute_force(items, rows, length):
    items = [(Text(item["question"]), Text(item["answer"])) for item in items]
    set_templates_aside(items)
    passages = [set(sought(*item, length)) for item in items]
    for number, row in enumerate(rows):
        texts = [Text(text) for text in row.values()]
        letters = b"".join(text.letters() for text in texts)
        edges = {0, *accumulate(len(word.encode()) for text in texts for word in text.words)}
        ends = {0, *accumulate(len(text.letters()) for text in texts)}
        for item, own in enumerate(passages):
            kinds = set()
            for passage, way in own:
                for at in (at for at in edges if letters.startswith(passage, at)):
                    if way != "run" and {at, at + len(passage)} <= ends:
                        kinds.add("equal")
                    elif way != "equal" and at + len(passage) in edges:
                        kinds.add(way)
            if kinds:
                yield number, item, min(kinds, key=KINDS.index)


def drawn(draw):
    vocabulary = ["ab", "ba", "abab", "cab", "bc", "жук", "longerwordthanmost", "1", "2", "3", "12"]

    def text(most):
        words = draw.choices(vocabulary, k=draw.randint(1, most))
        return "".join(word + draw.choice([*"       ", ", ", ". ", "\n"]) for word in words)

    def copy():
        words = " ".join(draw.choice(items).values()).split()
        begin, end = draw.choice([0, 0, draw.randrange(len(words))]), draw.randint(1, 60)
        words = draw.choice([words[begin:end], draw.choice(items)["question"].split()])
        return "".join(word + draw.choice(["", *"      -"]) for word in words).upper()

    openings, closing = [text(20) for _ in range(3)], draw.choice(["", text(16)])
    openings = draw.choice([[""], openings[:1], [*openings, ""]])
    items = [
        {
            "question": draw.choice(openings) + text(draw.choice([3, 25])) + closing,
            "answer": text(20),
        }
        for _ in range(draw.choice([1, 3, 14]))
    ]
    items += draw.choices(items, k=2)
    rows = [{"a": draw.choice(["", text(4)]) + copy(), "b": copy()} for _ in range(12)]
    return items, rows


@pytest.mark.parametrize("seed", range(30))
def test_the_search_equals_brute_force_however_the_rows_are_cut(monkeypatch, seed):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", -1 if seed else 1e9)
    draw = random.Random(seed)
    (items, rows), length = drawn(draw), draw.choice([3, 8, 13, 13, 20])
    expected, index = (
        list(brute_force(items, rows, length)),
        BenchmarkIndex({"b": table(items)}, length),
    )
    assert pairs(index, rows, every_pair=True) == expected
    assert [
        (n, *pair[1:]) for n, row in enumerate(rows) for pair in pairs(index, [row])
    ] == expected
    ranked = sorted(expected, key=lambda pair: (KINDS.index(pair[2]), pair), reverse=True)
    best = {(side, pair[side]): pair for pair in ranked for side in (0, 1)}
    assert pairs(index, rows) == sorted(set(best.values()))


def test_gsm8k_is_found_in_a_published_set_and_humaneval_is_not(real_data):
    def read(name):
        return table(map(json.loads, gzip.decompress((real_data / name).read_bytes()).splitlines()))

    names = "gsm8k/test.jsonl.gz", "humaneval/HumanEval.jsonl.gz"
    index = BenchmarkIndex({name: read(name) for name in names})
    rows = json.loads(gzip.decompress((real_data / "math_instructions/train.json.gz").read_bytes()))
    chats = [chat(row["instruction"], row["output"], system=ORDER) for row in rows]
    for hits in map(index.search, map(table, (rows, chats))):
        assert (len(set(hits.item)), set(hits.benchmark)) == (1055, {0})
