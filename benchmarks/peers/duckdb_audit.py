"""duckdb_audit.py TRAIN TEST: each matched test row and its first train row, in DuckDB."""

import json
import sys

import duckdb


def folded(column: str) -> str:
    # Unlike \s+, this leaves single spaces alone, so most rows need no rewriting.
    spacing = r"[\s\pZ]{2,}|[^\S ]|[^\PZ ]"
    return f"trim(regexp_replace(lower(nfc_normalize({column})), '{spacing}', ' ', 'g'))"


if __name__ == "__main__":
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    schema = database.read_parquet(sys.argv[2])
    key = ", ".join(
        f"{folded(name)} AS {name}" if kind == "VARCHAR" else name
        for name, kind in zip(schema.columns, map(str, schema.types), strict=True)
    )
    query = f"""
        SELECT test, min(train)
        FROM (SELECT file_row_number AS train, {key} FROM '{sys.argv[1]}')
        JOIN (SELECT file_row_number AS test, {key} FROM '{sys.argv[2]}')
        USING ({", ".join(schema.columns)})
        GROUP BY test ORDER BY test
    """
    print(json.dumps(database.execute(query).fetchall()))
