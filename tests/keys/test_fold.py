import itertools
import random
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitgate.engine import compile as _compile
from splitgate.keys import fold as _fold
from splitgate.keys import fold_kernel
from splitgate.keys.fold import fold
from splitgate.keys.normalize import normalizer
from splitgate.policy import DEFAULT_STEPS, STEPS

# Each step alone, with each other one, and left out of all the others.
SUBSETS = [steps for count in (0, 1, 2, 7, 8) for steps in itertools.combinations(STEPS, count)]
SUBSETS += [DEFAULT_STEPS, ("nfkc", "casefold", "whitespace")]
TRICKY = [
    *"aAeEZ@[`{.-\0\x7f   \t\n\x1c\x1f\x85\xa0\u2003\u3000\xa8\xad\u200b\u200d\ufeff\ufe0f\u034f",
    *"\u0301\u0323\u0308\u0327\u0338\u0345\u0344\u05b8\u05bc<=éÅßİŉǰΐᾳΣςЙяשּׁﬁ½ﷺ㌀😀𝐀",
    *"\u1100\u1161\u11a8\u11a7\u1160\u3164가각ㄱㅏかｶ\u3099\uff9e\u309b中",
    *"के\u093c\u094d\u09c7\u09be\u0dd9\u0dcf\u0dca\u0f71\u0f73\u0fb7กำ\u0e48\u0e38",
    *"\U00016d63\U00016d67\U00016d68\U000113c2\U0001611e",  # letters that compose in Unicode 16
    *"ÃÂ©â€™×—",
    "Some Plain Words",
]


@pytest.fixture(autouse=True)
def fallen_back(monkeypatch):
    """Forces the compiled path, and collects the texts that reach the reference even so."""
    texts_seen, by_reference = [], _fold._fold_by_reference

    def spy(texts, *arguments, **options):
        texts_seen.extend(texts.to_pylist())
        return by_reference(texts, *arguments, **options)

    monkeypatch.setattr(_compile, "_LOADING_SECONDS", -1)
    monkeypatch.setattr(_fold, "_fold_by_reference", spy)
    yield texts_seen
    _fold._tables.cache_clear()


def assert_exact(texts, steps):
    array = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
    normalize, folded = normalizer(steps), fold(array, steps)
    folded.validate(full=True)
    assert folded.type == pa.large_string()
    pairs = zip(array.to_pylist(), folded.to_pylist(), strict=True)
    assert not [(text, got) for text, got in pairs if got != (text and normalize(text))][:5]


def test_every_code_point_alone_and_in_context(fallen_back):
    characters = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c < 0xE000]
    assert_exact(characters, DEFAULT_STEPS)
    assert set(fallen_back) == {"Ã"}  # which may be the start of mojibake
    assigned = [c for c in characters if unicodedata.category(c) not in ("Cn", "Co")]
    for steps in (DEFAULT_STEPS, STEPS):
        assert_exact([f"E{c}{c} \u1100{c}x" for c in assigned], steps)
    assert len(fallen_back) < len(assigned) / 100


@pytest.mark.parametrize("steps", [DEFAULT_STEPS, ("accents",), STEPS], ids="+".join)
def test_unicode_conformance_files(real_data, steps, fallen_back):
    texts = set()
    for name, columns in (("NormalizationTest.txt", range(5)), ("CaseFolding.txt", (0, 2))):
        for line in (real_data / "unicode14" / name).read_text("utf-8").splitlines():
            if line and line[0] not in "#@":
                cells = [line.split(";")[column].split() for column in columns]
                texts.update("".join(chr(int(code, 16)) for code in cell) for cell in cells)
    assert_exact([*sorted(texts), *(f"A{text}b" for text in sorted(texts))], steps)
    assert len(fallen_back) < len(texts) / 10


@pytest.mark.parametrize("steps", SUBSETS, ids="+".join)
@settings(max_examples=8)
@given(st.lists(st.lists(st.sampled_from(TRICKY), max_size=12).map("".join), max_size=20))
def test_any_steps_on_tricky_sequences(steps, texts):
    assert_exact(texts, steps)


def test_any_steps_on_every_tricky_pair(fallen_back):
    texts = [f"x{a}{b}" for a, b in itertools.product(TRICKY, repeat=2)]
    for steps in SUBSETS:
        assert_exact(texts, steps)
    assert len(fallen_back) < len(texts) * len(SUBSETS) / 20


@pytest.mark.parametrize("steps", [(), ("whitespace",), DEFAULT_STEPS, STEPS], ids="+".join)
def test_each_oddity_at_each_place_in_plain_text(steps, fallen_back):
    oddities = [*map(chr, range(0x80)), "  ", " \t", "É", "\u0301", "\u3000 "]
    plain = "Ab Cd Ef Gh Ij Kl Mn"
    assert_exact(
        [plain[:n] + o + plain[n:m] for o in oddities for n in range(18) for m in (n, 20)], steps
    )
    assert not fallen_back


@pytest.mark.parametrize("steps", [DEFAULT_STEPS, STEPS], ids="+".join)
def test_ordinary_writing_never_falls_back(steps, fallen_back):
    texts = [
        "\ufeffÇa VA, Straße?",
        "Ёжик ΟΔΌΣ",
        "中文，ｶﾞか",
        "हिन्दी क़",
        "น้ำที่นี่",
        "שָׁלוֹם",
        "Việt 한국어 ❤️",
    ]
    assert_exact(texts + [unicodedata.normalize("NFD", text) for text in texts], steps)
    assert not fallen_back


def test_slices_nulls_and_empty_arrays_need_only_one_signature(fallen_back):
    texts = pa.array(["", None, " A ", "E\u0301", None, "Ü" * 5000, " "] * 4, pa.large_string())
    for start, count in itertools.product(range(12), (0, 1, 2, 13)):
        assert_exact(texts.slice(start, count), DEFAULT_STEPS)
    assert not fallen_back
    assert len(fold_kernel.FOLD_ROWS.variants) == 1


def test_only_rows_beyond_the_limits_fall_back(fallen_back):
    beyond = ["ﷺ" * 5000, "a" + "\u0301" * 20]
    assert_exact(["A", beyond[0], None, "ﷺ", beyond[1], "⅓" * 500], DEFAULT_STEPS)
    assert fallen_back == beyond


def test_a_full_table_falls_back(monkeypatch, fallen_back):
    monkeypatch.setattr(_fold, "_MAX_SEGMENTS", 10)
    assert_exact([f"{letter}\u0301" for letter in "ABCDEFGHIJKLMNO"], DEFAULT_STEPS)
    assert len(fallen_back) == 5


def test_steps_out_of_order_fall_back():
    assert_exact(["a - b"], ("whitespace", "punctuation"))


def raw_texts(cells, valid=None):
    offsets = pa.py_buffer(np.cumsum([0, *map(len, cells)], dtype=np.int64))
    buffers = [valid and pa.py_buffer(valid), offsets, pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


@pytest.mark.parametrize(
    "bad",
    [
        "80",
        "c3",
        "c0af",
        "c3a9a9",
        "e282",
        "e09fbf",
        "eda080",
        "f09f98",
        "f08fbfbf",
        "f4908080",
        "ff",
        "80cc81",
    ],
)
def test_invalid_utf8_raises_unless_it_is_under_a_null(bad):
    for before, after in itertools.product([b"", b"a", "é".encode(), b"plain text" * 2], repeat=2):
        cell = before + bytes.fromhex(bad) + after
        with pytest.raises(UnicodeDecodeError):
            fold(raw_texts([b"A", cell]), DEFAULT_STEPS)
        assert fold(raw_texts([b"A", cell], b"\1"), DEFAULT_STEPS).to_pylist() == ["a", None]


@pytest.mark.parametrize("text", ["é", "中", "e\u0301"])
def test_a_character_cannot_end_in_the_next_row(text):
    with pytest.raises(UnicodeDecodeError):
        fold(raw_texts([text.encode()[:-1], text.encode()[-1:]])[:1], DEFAULT_STEPS)


def test_threads_may_learn_at_once(fallen_back):
    def check(seed):
        draw = random.Random(seed)
        letters = [chr(draw.randrange(0x4E00, 0x9000)) + draw.choice("a\u0301") for _ in range(500)]
        assert_exact(["".join(draw.choices(letters, k=20)) for _ in range(500)], DEFAULT_STEPS)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(16)))
    assert not fallen_back
