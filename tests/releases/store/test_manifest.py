import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import splitgate
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie
from splitgate.keys.labels import Labels
from splitgate.keys.rules import ColumnRule
from splitgate.keys.times import TimeRule
from splitgate.releases import stored_rules
from splitgate.releases.counts import Stages
from splitgate.releases.lineage import Lineage, Spelling
from splitgate.releases.manifest import (
    DamagedManifestError,
    checksum,
    read_document,
    read_manifest,
    write_manifest,
)
from splitgate.releases.stored_rules import StoredComparison, StoredLabels, StoredLineage
from splitgate.releases.stored_spec import StoredSpec

HERE = Path(__file__).parent


def stored(form, version=1):
    return HERE / f"format_{form}/stored/tickets/v{version}"


def test_an_earlier_format_is_upgraded_to_what_it_meant():
    first, second = read_manifest(stored(1)), read_manifest(stored(2))
    assert (first.lineage, first.sampled, first.model, first.labels) == (None, {}, None, None)
    assert (second.lineage.first_version, second.lineage.former, second.labels) == (1, (), None)
    for manifest in (first, second):
        comparison = manifest.comparison.restored()
        assert (comparison.revision, comparison.key[0].revision) == (1, 1)


def test_the_current_format_is_written_as_it_was_read():
    """If this fails, the format has changed, and needs a new number and an upgrade."""
    write_manifest(Path(), read_manifest(stored(3, 2)))
    ours, theirs = (
        read_document(folder) | {"versions": None, "checksum": None}
        for folder in (Path(), stored(3, 2))
    )
    assert json.dumps(ours, indent=1) == json.dumps(theirs, indent=1)


def known_to(kind, document):
    """What is left of a document once the keys that its type does not name are dropped."""
    return TypeAdapter(kind).validate_python(document, strict=True)


def test_the_types_name_all_that_the_stages_count(publish, tickets):
    pool = {"pool": tickets(0, 100), "policy": {"near": 0.9}}
    runs = [publish(**pool), publish(**pool | {"pool": tickets(0, 120)})]
    leaking = {"test": tickets(59, 20), "policy": {"repair": "drop-from-train"}}
    runs.append(publish(new_lineage=True, **leaking))
    assert "pinned_rows" in runs[1].stages["group"]
    assert "set_aside_so_far" in runs[2].stages["overlap"]
    for run in runs:
        assert known_to(Stages, run.stages) == run.stages


def test_a_spec_is_still_stored_under_every_key_that_it_has_had(publish):
    def keys(document):
        nested = {(name, key) for name, v in document.items() if isinstance(v, dict) for key in v}
        return {*document, *nested}

    now = known_to(StoredSpec, read_document(publish().path)["spec"])
    for form in (1, 2, 3):
        spec = read_document(stored(form))["spec"]
        assert known_to(StoredSpec, spec) == spec
        assert keys(spec | {"candidates": {}}) <= keys(now)


def test_stored_rules_come_back_from_the_classes_that_use_them():
    manifest = read_manifest(stored(3, 2))
    assert StoredComparison.of(manifest.comparison.restored()) == manifest.comparison
    assert StoredLineage.of(manifest.lineage.restored()) == manifest.lineage
    assert StoredLabels.of(manifest.labels.restored()) == manifest.labels


@pytest.mark.parametrize("kind", [Comparison, ColumnRule, TimeRule, Tie, Labels, Lineage, Spelling])
def test_no_field_of_the_rules_goes_unstored(kind):
    assert len(fields(getattr(stored_rules, f"Stored{kind.__name__}"))) == len(fields(kind))


@pytest.mark.parametrize("change", [{"unknown": 1}, {"rows_in": "30"}, {"model": None}])
def test_the_checksum_sees_a_change_that_parsing_would_hide(change):
    Path("manifest.json").write_text(json.dumps(read_document(stored(1)) | change))
    with pytest.raises(DamagedManifestError, match="it was changed after it was written"):
        read_manifest(Path())


@pytest.mark.parametrize(
    "change",
    [
        {"splits": []},
        {"kind": "other"},
        {"format_version": 0},
        {"previous": {}},
        {"spec": {"columns": {"key": 1}}},
        {"stages": {"ingest": {"rows": 30}}},
    ],
)
def test_a_malformed_manifest_is_damage_even_if_its_checksum_holds(change):
    shutil.copytree(stored(2).parent, "tickets")
    document = read_document(stored(2)) | change
    document["checksum"] = checksum(document)
    Path("tickets/v1/manifest.json").write_text(json.dumps(document))
    problem = "manifest.json: a field is missing or has the wrong form"
    assert splitgate.verify("tickets/v1").problems == (problem,)
    damaged = splitgate.log("tickets").runs[0]
    assert (damaged.status, damaged.problems) == ("damaged", (problem,))
