"""An input that lost most of its rows, or a class, is not published unless someone says so."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate

LABELLED = {"columns": {"id": "id", "key": ["text"], "label": "label"}, "split": {"holdout": 0}}
LABELLED |= {"candidates": None}


def with_class(columns, name, rows):
    return columns | {"label": [name] * rows + columns["label"][rows:]}


def test_an_input_under_half_its_size_blocks_until_it_is_accepted(publish, tickets, cli):
    publish()
    blocked = publish(train=tickets(0, 29))
    assert blocked.status == "blocked"
    assert blocked.problems[0] == "train: 29 rows, fewer than 50% of the 60 in v1"
    assert (blocked.path / "report.html").exists()
    for flags in ([], ["--new-lineage"]):
        ran = cli("release", "--no-prefect", *flags)
        assert (ran.code, "--accept-shrinkage" in ran.out) == (1, True)
    assert not Path("releases/tickets/v2").exists()

    assert cli("release", "--no-prefect", "--accept-shrinkage").code == 0
    stages = json.loads(Path("releases/tickets/v2/manifest.json").read_text())["stages"]
    assert stages["expectations"]["accepted_shrinkage"] == [blocked.problems[0]]
    assert publish(train=tickets(0, 29)).status == "unchanged"
    half = publish(train=tickets(0, 29), test=tickets(100, 10), accept_shrinkage=True)
    assert (half.version, "accepted_shrinkage" in half.stages["expectations"]) == (3, False)


def test_an_export_that_lost_most_of_its_keys_blocks(publish, tickets):
    publish()
    whole = tickets(0, 60)
    blocked = publish(train=whole | {"text": whole["text"][:12] + [""] * 48})
    assert blocked.problems[0] == (
        "the inputs together: 32 rows with a key, fewer than 50% of the 80 in v1; "
        "the key is blank in 48"
    )
    assert publish(train=whole | {"text": whole["text"][:55] + [""] * 5}).version == 2


def test_the_bounds_are_the_specs_and_make_no_version(publish, tickets):
    publish()
    assert publish(shrinkage={"min_share": 0.9}).status == "unchanged"
    strict = publish(test=tickets(100, 17), shrinkage={"min_share": 0.9})
    assert strict.problems[0] == "test: 17 rows, fewer than 90% of the 20 in v1"
    assert publish(test=tickets(100, 2), shrinkage={"min_share": 0}).version == 2
    assert splitgate.diff(1, 2).policy_changes == ()
    with pytest.raises(splitgate.InputError, match=r"shrinkage\.min_share: 50 is not a fraction"):
        publish(shrinkage={"min_share": 50})


def test_inputs_under_other_names_are_compared_together(publish, tickets):
    publish()
    blocked = publish(pool=tickets(0, 39), new_lineage=True)
    assert blocked.problems[0] == "the inputs together: 39 rows, fewer than 50% of the 80 in v1"


def test_a_class_of_some_size_may_not_vanish_from_an_input(publish, tickets):
    train = with_class(with_class(tickets(0, 60), "fraud", 19), "rare", 9)
    test = with_class(tickets(100, 20), "fraud", 4)
    publish(train=train, test=test, **LABELLED)
    blocked = publish(train=tickets(0, 60), test=test, **LABELLED)
    assert blocked.problems[:-1] == ("train: no row has 1 class(es) of v1: 'fraud' (10 rows)",)
    strict = publish(train=train, **LABELLED, shrinkage={"class_rows": 4})
    assert strict.problems[:-1] == ("test: no row has 1 class(es) of v1: 'fraud' (4 rows)",)
    respelled = train | {"label": [label.title() for label in train["label"]]}
    assert publish(train=respelled, **LABELLED).version == 2


def test_another_label_column_loses_no_class_and_a_renamed_one_can(publish, tickets):
    def labelled_by(column, pool):
        keys = LABELLED | {"columns": {"key": ["text"], "label": column}}
        return publish(
            pool=pool | {"intent": tickets(0, 60)["label"], "mood": [*"ab"] * 30}, **keys
        )

    labelled_by("label", with_class(tickets(0, 60), "fraud", 10))
    assert "'fraud'" in labelled_by("intent", tickets(0, 60)).problems[0]
    assert labelled_by("mood", tickets(0, 60)).version == 2


def test_codes_that_gain_or_lose_their_names_are_the_same_classes(write, tickets):
    table = pa.table(tickets(0, 60) | {"label": [0, 1] * 30})
    features = {"label": {"names": ["refund", "delivery"], "_type": "ClassLabel"}}
    named = {"huggingface": json.dumps({"info": {"features": features}})}
    spec = write("splitgate.yaml", {"name": "t", "data": {"pool": "pool.parquet"}} | LABELLED)
    for version, metadata in enumerate([None, named, None], 1):
        pq.write_table(table.replace_schema_metadata(metadata), "pool.parquet")
        assert splitgate.release(spec, prefect=False).version == version


def test_a_benchmark_that_was_cut_short_blocks(publish, write):
    def against(items):
        questions = [f"how many legs do {n} spiders and {n + 1} ants have" for n in range(items)]
        return publish(benchmarks={"sums": write("sums.csv", {"question": questions})})

    against(10)
    assert against(4).problems[0].endswith("sums: 4 rows, fewer than 50% of the 10 in v1")


def test_a_new_lineage_after_a_damaged_release_is_held_to_the_one_before(publish, tickets):
    publish()
    (publish(train=tickets(0, 61)).path / "manifest.json").write_text("{")
    assert publish(train=tickets(0, 9), new_lineage=True).problems[0].endswith("the 60 in v1")


def test_a_store_of_format_2_is_protected_too():
    shutil.copytree(Path(__file__).parent / "store/format_2_revision_1", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    lines = Path("sound.csv").read_text().splitlines(keepends=True)
    Path("sound.csv").write_text("".join(lines[:11]))
    blocked = splitgate.release("sound.yaml", prefect=False)
    assert blocked.problems[0].startswith("pool: 10 rows, fewer than 50%")


def test_a_flow_blocks_and_takes_the_parameter(release, tickets):
    release(**LABELLED)
    assert release(train=tickets(0, 20), **LABELLED).status == "blocked"
    assert splitgate.release(accept_shrinkage=True).version == 2
