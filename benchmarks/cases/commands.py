"""splitgate's commands as contenders."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.process import Contender

_CLI = ("-m", "splitgate")


def audit_command(name: str, *arguments: object) -> Contender:
    """Answers with the [test, train] rows that match."""
    return Contender(name, [*_CLI, "audit", *arguments, "--json"], _pairs, exits=(0, 1))


def split_command(name: str, pool: Path, *flags: object) -> Contender:
    """Answers with the numbers of rows and groups."""
    arguments = [*_CLI, "split", pool, "--out", "splits", "--test", 0.2, *flags]
    return Contender(name, [*arguments, "--json"], _rows_and_groups)


def release_command(
    name: str, spec: Mapping[str, object], server: Mapping[str, str], *flags: object
) -> Contender:
    """Answers as `published` does. The store is beside the spec, so each run has a fresh one."""
    arguments = [*_CLI, "release", "splitgate.yaml", *flags, "--json"]
    files = {"splitgate.yaml": json.dumps(spec)}
    return Contender(name, arguments, _outcome, files=files, variables=server)


def rerun_command(
    name: str, folder: Path, spec: Mapping[str, object], server: Mapping[str, str], *flags: object
) -> Contender:
    """Answers with the status. Every run has the same store, which the warm-up fills."""
    folder.mkdir(exist_ok=True)
    (path := folder / "splitgate.yaml").write_text(json.dumps(spec))
    arguments = [*_CLI, "release", path, *flags, "--json"]
    return Contender(name, arguments, lambda result: result["status"], variables=server)


def scores(result: Any) -> dict[str, object]:
    own = {each["name"]: each["score"] for each in result["candidates"] if not each["baseline"]}
    return _outcome(result) | {"holdout": own, "test": result["test_score"]["score"]}


def published(rows: int) -> dict[str, object]:
    return {"status": "published", "rows": rows, "overlap": 0, "scored": True}


def matched_test_rows(result: Any) -> list[int]:
    return sorted(match["test"] for match in result["matches"])


def _pairs(result: Any) -> list[list[int]]:
    return sorted([match["test"], match["train"]] for match in result["matches"])


def _rows(result: Any) -> int:
    return sum(split["rows"] for split in result["splits"].values())


def _rows_and_groups(result: Any) -> dict[str, int]:
    return {"rows": _rows(result), "groups": result["groups"]["groups"]}


def _outcome(result: Any) -> dict[str, object]:
    return {
        "status": result["status"],
        "rows": _rows(result),
        "overlap": result["overlap"],
        "scored": result["chosen"] is not None,
    }
