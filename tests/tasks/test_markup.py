from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from splitgate.pipeline.notices import chat_text
from splitgate.releases.markdown import code, code_if_needed, table, table_cell

PIECES = [*"`*_<>~|\\&[]()!#-+=:. a1", "<b>", "&lt;", "](x)", "![a](b)", "1. ", "    "]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)
markdown = MarkdownIt().enable(["table", "strikethrough"])


def shown(source):
    """The kinds of block and, for each run of text, its kind and what a reader sees."""
    blocks = markdown.parse(source)
    inline = [(part.type, part.content) for block in blocks for part in block.children or ()]
    return {block.tag for block in blocks} - {""}, inline


@given(texts)
def test_text_is_shown_as_it_is(text):
    assert shown(f"- {code(text)}") == ({"ul", "li", "p"}, [("code_inline", text)])
    blocks, inline = shown(code_if_needed(text))
    assert blocks == {"p"}
    assert inline in ([("code_inline", text)], [("text", text.rstrip())])


@given(texts)
def test_text_stays_in_its_cell(text):
    _, (*_, (kind, content), last) = shown(table(["a", "b"], [[table_cell(text), "end"]]))
    assert (kind, last) == ("code_inline", ("text", "end"))
    assert content.replace("\\", "") == text.replace("\\", "")


def test_only_what_could_be_markup_is_wrapped():
    plain = ["data/train_1.csv", '["a", "b"]', "rows.test", "1 row(s), such as train[4]", "-0.5"]
    assert [code_if_needed(text) for text in plain] == plain
    risky = ["www.a.example", "HTTP://a.example", "a@b.example", "a\n# b"]
    assert [code_if_needed(text) for text in risky] == [
        "`www.a.example`",
        "`HTTP://a.example`",
        "`a@b.example`",
        "`a\\n# b`",
    ]


def test_a_chat_message_cannot_mention_link_or_fill_a_template():
    said = chat_text("<!channel> @everyone `[a](b)`\n{{token}} &lt;")
    assert said == "`‹!channel› ＠everyone '[a](b)'\\n｛｛token｝｝ ＆lt;`"
