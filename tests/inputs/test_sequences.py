"""CoNLL gives a row for each sentence, and FASTA for each record."""

import gzip
import json
import textwrap
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate.errors import InputError

TRAIN = ["Mira sails to Tromso .", "The # key is stuck .", "We paint the shed .", "Rain again ."]
TEST = ["The shed is stuck .", "The # key is stuck .", "Mira paints ."]
PROTEINS = ["MKTAYIAKQRQISFVKSHFSRQ" * 7, "GSHMLEDPVDAFQ" * 9, "ACDEFGHIKLMNPQRSTVWY" * 6]


def tag(word):
    return "B-PER" if word == "Mira" else "O"


def word_class(word):
    return {".": "PUNCT", "is": "AUX", "The": "DET"}.get(word, "NOUN")


def conllu(n, word):
    return f"{n}\t{word}\t{word.lower()}\t{word_class(word)}\t_\t_\t0\troot\t_\t_"


LAYOUTS = {
    "spaces": ("", lambda n, w: f"{w} {tag(w)}"),
    "tabs": ("", lambda n, w: f"{w}\t{tag(w)}\t"),
    "2003": ("-DOCSTART- -X- -X- O\n\n", lambda n, w: f"{w} NN I-NP {tag(w)}"),
    "commented": ("# id 7 domain=news\n", lambda n, w: f"{w} _ _ {tag(w)}"),
    "tag first": ("", lambda n, w: f"{tag(w)}\t{w}"),
    "numbered": ("#\tsource\n", lambda n, w: f"{n}\t{w}\t{tag(w)}\tO"),
    "with a document": ("", lambda n, w: f"news/01  0  {n - 1}  {w}  {word_class(w)}  {tag(w)}"),
    "word classes": ("", lambda n, w: f"{w} {word_class(w)}"),
    "bare": ("", lambda n, w: w),
    "conllu": ("# sent_id = a\n# text = x\n", conllu),
}


def conll(sentences, layout="spaces"):
    above, line = LAYOUTS[layout]
    blocks = ("\n".join(line(n, w) for n, w in enumerate(s.split(), 1)) for s in sentences)
    return "\n\n".join(above + block for block in blocks)


def fasta(sequences, width):
    records = enumerate(sequences)
    return "".join(f">p{width}{n} protein {n}\n{textwrap.fill(s, width)}\n" for n, s in records)


def saved(name, text):
    Path(name).write_bytes(text.encode())
    return name


def pairs(result):
    return [(match.test, match.train) for match in result.matches]


@pytest.mark.parametrize("suffix", ["txt", "tsv", "conll"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sentence_matches_whatever_its_annotation(layout, suffix):
    test = saved(f"test.{suffix}", "\ufeff" + conll(TEST, layout).replace("\n", "\r\n"))
    result = splitgate.audit(saved("train.txt", conll(TRAIN)), test)
    assert (result.train_rows, result.test_rows, pairs(result)) == (4, 3, [(1, 1)])


def test_sentences_match_the_tokens_of_json():
    rows = [json.dumps({"id": n, "tokens": s.split()}) for n, s in enumerate(TEST)]
    train = saved("train.conllu", conll(TRAIN, "conllu"))
    assert pairs(splitgate.audit(train, saved("test.jsonl", "\n".join(rows)))) == [(1, 1)]


def test_a_split_keeps_every_column_of_conllu():
    joined = "1-2\tdu" + "\t_" * 8
    sentences = [f"{joined}\n{conll([f'de le mot{n}'], 'conllu')}" for n in range(10)]
    splitgate.split(saved("pool.conllu", "\n".join(sentences)), "out", test=0.2)
    rows = pq.read_table("out/test").to_pylist()
    assert len(rows) == 2
    assert rows[0]["tokens"][:2] == rows[0]["lemmas"][:2] == ["de", "le"]
    assert (rows[0]["tags"], rows[0]["other_lines"]) == (["NOUN"] * 3, [joined])


def test_unknown_tags_ask_for_the_format():
    text = "ko n\nte d\nwai n\n\nhe d\nra n\n\nte d\nmoana n\n"
    files = saved("train.txt", text), saved("test.txt", "he d\nra n\n\nte d\nra n\n")
    with pytest.raises(InputError, match=r"train\.txt.*--format"):
        splitgate.audit(*files)
    assert splitgate.audit(*files, format="conll").summary == "overlap=1/2 test rows"
    assert splitgate.audit(*files, delimiter="none").test_rows > 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.conll", "a NN O\nb O\nc NN O\n", "line 2 has 2 column"),
        ("a.txt", "Mira B-PER\nsails O\n" * 300, "no blank line"),
        ("a.conllu", "# sent_id = 1\n", "no rows"),
        ("a.fasta", "ACGT\n>x\nACGT\n", "line 1 comes before"),
    ],
)
def test_a_damaged_file_is_refused(name, text, cause):
    with pytest.raises(InputError, match=cause):
        splitgate.audit(saved(name, text), name)


@pytest.mark.parametrize(
    "text",
    [
        "> are you there\nyes I am here\n> good\nsee you soon\n",
        "good morning\nthank you\n\nsee you\nwell done\n\nnot today\nmy card\n",
    ],
)
def test_prose_stays_lines(text):
    assert splitgate.audit(saved("a.txt", text), "a.txt").files[0].read_as["format"] == "lines"


def test_a_table_with_a_stray_blank_line_stays_a_table():
    rows = [f"word{n}\t{'ABC'[n % 3]}\n" for n in range(20)]
    train = saved("train.tsv", "".join([*rows[:9], "\n", *rows[9:]]))
    test = saved("test.tsv", "".join(rows[:3]))
    assert splitgate.audit(train, test, key="0", header=False).matched_test_rows == 3


@pytest.mark.parametrize("name", ["test.fasta", "test.fa", "test.txt", "test"])
def test_a_sequence_matches_however_it_is_wrapped(name):
    Path("train.faa.gz").write_bytes(gzip.compress(fasta(PROTEINS[:2], 60).encode()))
    test = saved(name, "; exported\n" + fasta([PROTEINS[2], PROTEINS[0].lower()], 80))
    result = splitgate.audit("train.faa.gz", test)
    assert (result.test_rows, pairs(result)) == (2, [(1, 0)])


def test_joined_fasta_files_keep_their_records_apart():
    train = saved("train.fasta", fasta(PROTEINS[:1], 60).strip() + fasta(PROTEINS[1:], 70))
    assert splitgate.audit(train, saved("test.fasta", fasta(PROTEINS, 80))).matched_test_rows == 3


@pytest.mark.parametrize("marked", ["MKV--LAAGIW", "..MKVLAAGIW", "MKVLAAGIW*"])
def test_a_copy_with_gaps_or_a_stop_mark_is_no_pass(marked):
    train = saved("train.fasta", ">a\nMKVLAAGIW\n>b\nGGSTPL-RQ\n")
    test = saved("test.fasta", f">c\nWWHHNDE\n>d\n{marked}\n")
    with pytest.raises(InputError, match=r"test.fasta: row 1 has the same residues"):
        splitgate.audit(train, test)
    assert splitgate.audit(train, test, key="sequence").matched_test_rows == 0
    assert splitgate.audit(train, saved("other.fasta", ">c\nWW-HHNDE*\n")).matched_test_rows == 0


def test_init_keys_on_the_sequence():
    files = saved("train.fa", fasta(PROTEINS, 60)), saved("test.fa", fasta(PROTEINS[:2], 80))
    columns = splitgate.init(*files).columns
    assert (columns["key"], columns["id"], columns["label"]) == (["sequence"], "id", None)
    files = saved("train.txt", conll(TRAIN)), saved("test.txt", conll(TEST))
    columns = splitgate.init(*files, out="other.yaml").columns
    assert (columns["key"], columns["label"]) == (["tokens"], None)


def test_a_scan_finds_a_sentence_in_prose():
    benchmark = saved("ner.conll", conll(TRAIN))
    corpus = saved("corpus.jsonl", '{"text": "Mira sails to Tromso."}\n{"text": "O O O O O"}')
    assert splitgate.scan(corpus, benchmark).summary == "overlap=1/2 rows"
    assert splitgate.scan(benchmark, corpus).summary == "overlap=1/4 rows"


def test_the_english_web_treebank(real_data):
    folder = real_data / "ud_ewt"
    result = splitgate.audit(folder / "dev.conllu.gz", folder / "test.conllu.gz")
    assert (result.train_rows, result.test_rows, result.matched_test_rows) == (2001, 2077, 77)
