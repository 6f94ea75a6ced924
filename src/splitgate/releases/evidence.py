"""Read back the evidence of a blocked run: which run is the latest, and the matches in it."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from splitgate.errors import InputError
from splitgate.keys.waivers import MATCH_ID
from splitgate.releases.parts import MATCH_LIST
from splitgate.releases.store import BLOCKED, Versions


class ListedMatch(NamedTuple):
    """A line of matches.csv. Rows are numbered as in the inputs."""

    id: str
    kind: str
    action: str
    column: str | None
    split: str
    row: int
    earlier_split: str
    earlier_row: int | None


def latest_blocked(versions: Versions) -> str | None:
    """The folder of the latest blocked run. A name has its time only to the second."""
    latest: list[str] = []
    for name in reversed(versions.names(BLOCKED)):
        if latest and not latest[0].startswith(f"{BLOCKED}/{name.partition('-')[0]}"):
            break
        if versions.is_written(folder := f"{BLOCKED}/{name}"):
            latest.append(folder)
    return max(latest, key=lambda folder: versions.manifest(folder).created, default=None)


def listed_matches(versions: Versions, folder: str) -> Iterator[ListedMatch]:
    if any(entry.manifest_sha256 for entry in versions.run_manifest(folder).erasures):
        raise InputError(
            f"{versions.place(folder)}: an erasure removed its matches; run the release again"
        )
    data = versions.read(f"{folder}/{MATCH_LIST}") or b""
    unusable = InputError(
        f"{versions.place(folder, MATCH_LIST)}: has no ids, since it was edited or an earlier "
        "splitgate wrote it; run the release again"
    )
    try:
        for line in csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")):
            if "row_id" not in line or not MATCH_ID.fullmatch(line["id"]):
                raise unusable
            why = line["id"], line["kind"], line["action"], line["column"] or None
            earlier = int(line["earlier_row"]) if line["earlier_row"] else None
            yield ListedMatch(*why, line["split"], int(line["row"]), line["earlier_split"], earlier)
    except (csv.Error, ValueError, LookupError, TypeError):
        raise unusable from None
