"""polars_audit.py TRAIN TEST [--plain] [--key=NAME]...: each match, and its first train row."""

import json
import sys

import polars as pl


def folded(column: str) -> pl.Expr:
    text = pl.col(column)
    if "--plain" in sys.argv:  # as it is usually written
        lowered = text.str.normalize("NFKC").str.to_lowercase()
        return lowered.str.replace_all(r"\s+", " ").str.strip_chars()
    # NFKC is the slow step, and ASCII needs none. Both branches run, so ASCII rows enter as nulls.
    beyond_ascii = pl.when(text.str.len_bytes() != text.str.len_chars()).then(text)
    lowered = beyond_ascii.str.normalize("NFKC").fill_null(text).str.to_lowercase()
    # Unlike \s+, this leaves single spaces alone, so most rows need no rewriting.
    return lowered.str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()


def keys(path: str, side: str) -> pl.LazyFrame:
    scan = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}
    rows = scan[path.rpartition(".")[2]](path)
    if named := [word.removeprefix("--key=") for word in sys.argv if word.startswith("--key=")]:
        rows = rows.select(named)
    texts = [name for name, kind in rows.collect_schema().items() if kind == pl.String]
    return rows.with_columns(*map(folded, texts)).with_row_index(side)


if __name__ == "__main__":
    train, test = keys(sys.argv[1], "train"), keys(sys.argv[2], "test")
    key = test.collect_schema().names()[1:]
    matches = train.join(test, on=key, build_side="force_right")
    first = matches.group_by("test").agg(pl.col("train").min()).sort("test")
    print(json.dumps(first.collect(engine="streaming").rows()))
