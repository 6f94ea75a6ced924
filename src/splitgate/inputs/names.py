"""Which of the files in a folder hold data."""

from __future__ import annotations

import re
from pathlib import Path, PurePath
from typing import Literal

from splitgate.inputs.registry import FORMATS

PACKED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd")

Medium = Literal["image", "audio"]

# With some that nothing here decodes, so that they are refused by name and never passed over.
_MEDIA: dict[Medium, str] = {
    "image": "png apng jpg jpeg jpe jfif webp tif tiff bmp gif ppm pgm pbm pnm jp2 avif heic heif",
    "audio": "wav wave flac ogg oga opus mp3 aif aiff aifc caf sph w64 m4a aac wma",
}
MEDIA_SUFFIXES = {suffix: medium for medium, own in _MEDIA.items() for suffix in own.split()}


def medium_named(name: str) -> Medium | None:
    stem, _, suffix = name.rpartition(".")
    return MEDIA_SUFFIXES.get(suffix.lower()) if stem else None


# Anything else in a folder is read or refused: skipping a data file would hide its rows.
_NOT_DATA = re.compile(
    r"(README|LICEN[CS]E)(\.\w+)?|.*\.(md|crc)|__\w+__(\.py)?|__MACOSX|Thumbs\.db|desktop\.ini"
    # The marks, logs and unfinished work of Spark, Hadoop and their kin.
    r"|_(SUCCESS|DONE|READY|\w*manifest|\w*metadata|temporary|tmp|logs?|delta_log|change_data"
    r"|delta_index|checkpoints?|impala_insert_staging|(started|committed)_\w+)(\.\w+)?",
    re.IGNORECASE,
)
# Not .fa, which is also Persian in a parallel text.
SEQUENCE_SUFFIXES = {
    **dict.fromkeys((".conll", ".conllu", ".conllx", ".iob", ".iob2"), "conll"),
    **dict.fromkeys((".fasta", ".fas", ".faa", ".fna", ".ffn"), "fasta"),
}
DATA_SUFFIXES = (
    *SEQUENCE_SUFFIXES,
    *(suffix for known in FORMATS for suffix in known.suffixes),
    *(".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", *PACKED_SUFFIXES),
)
# Prose, markup and code, of which a scan takes a whole file for one text.
DOCUMENT_SUFFIXES = tuple(
    f".{name}"
    for name in re.findall(
        r"\w+",
        "md markdown mdx rst adoc org tex html htm xhtml xml eml yaml yml toml py pyi js jsx ts "
        "tsx java kt scala c h cc cpp hpp cs go rs rb php swift lua jl sh sql css lean",
    )
)
# What macOS keeps beside a file, Excel beside an open workbook and Hugging Face beside a data set.
_NEVER_DATA = re.compile(r"\._.*|\.#.*|~\$.*|dataset_(infos?|dict)\.json", re.DOTALL)


def may_hold_data(path: PurePath) -> bool:
    name = path.name
    if _NEVER_DATA.fullmatch(name):
        return False
    if name.startswith("."):  # settings are often hidden JSON, but never a hidden table
        return path.suffix.lower() in set(DATA_SUFFIXES) - {".json"}
    if name == "state.json":
        return not Path(path.with_name("dataset_info.json")).exists()
    return "=" in name or path.suffix.lower() in DATA_SUFFIXES or not _NOT_DATA.fullmatch(name)
