import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitgate.keys.garbled import mend, mended


@pytest.mark.parametrize(
    "text",
    ["it’s a café — “so”", "voilà tout à fait", "Россия и Рим", "東京は晴れ", "Łódź się", "ok 👍"],
)
@pytest.mark.parametrize("encoding", ["latin-1", "sloppy-windows-1252"])
def test_garbled_words_are_mended_among_sound_ones(text, encoding):
    import ftfy.bad_codecs  # noqa: F401

    around = "Zürich, été 東京:\n{} and so on"
    assert mend(around.format(text.encode().decode(encoding))) == around.format(text)


@pytest.mark.parametrize(
    "text", ["« Un été\u00a0» là\u00a0»", "a irmã… NÃO, IRMÃ MAIS", "“café”… Fuß“ und", "é…” OLÉ’s"]
)
def test_sound_text_that_looks_garbled_is_left_alone(text):
    assert mend(text) == text


@given(st.lists(st.text("aÂÃÐâéð€™œ©\u00a0\ufffd ", max_size=8)), st.integers(55, 65))
def test_an_array_is_mended_as_each_text_is(texts, padding):
    texts = ["x" * padding + text for text in texts]
    assert mended(pa.array(texts, pa.large_string())).to_pylist() == list(map(mend, texts))
