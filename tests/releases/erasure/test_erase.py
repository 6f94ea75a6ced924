"""Erased rows are in no file, every version still verifies, and the rows stay out."""

import hashlib
import io
import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import splitgate
from splitgate import InputError
from splitgate.releases.manifest import checksum

STORE = Path("releases/tickets")
RECORD = STORE / "erasures/1/erasure.json"
FORMATS = Path(__file__).parent.parent / "store"

erase = partial(splitgate.erase, reason="a request")
release = partial(splitgate.release, prefect=False)


def plus(columns, *rows):
    return {
        name: [*cells, *(row[n] for row in rows)] for n, (name, cells) in enumerate(columns.items())
    }


def problems(*numbers, dataset=STORE):
    return [problem for n in numbers for problem in splitgate.verify(f"{dataset}/v{n}").problems]


def manifest(version):
    return json.loads((STORE / f"v{version}/manifest.json").read_text())


def snapshot():
    return {path: path.read_bytes() for path in STORE.rglob("*") if path.is_file()}


def digest(text):
    return hashlib.sha256(f"s{len(text)}:{text}".encode()).digest()[:16]


def test_no_byte_of_the_store_holds_an_erased_cell(spec_file, customers, store, files_with, sides):
    planted = [
        ("zq-one", "xylophone gout refund", "refund", "Zanzibar"),
        ("zq-two", "xylophone quokka", "zebrafish", " ZANZIBAR"),
        ("zq-leak", "track my parcel number 101", "delivery", "zanzibar"),
    ]
    needles = ["zq-", "xylophone", "quokka", "zebrafish", "zanzibar"]
    needles += [digest(text) for text in ("xylophone quokka", "zanzibar", "zq-one")]
    test = plus(customers(100, 20), ("zq-test", "wombat refund", "refund", "Wombats"))
    needles += ["wombat"]
    columns = {"id": "id", "key": ["text"], "label": "label", "group": ["who"]}
    spec = partial(spec_file, test=test, columns=columns, store=store)
    assert release(spec(train=plus(customers(0, 40), *planted)), show_text=True).status == "blocked"
    for count in (40, 44):
        train = plus(customers(0, count), *planted)
        release(spec(train=train, policy={"repair": "drop-from-train"}), show_text=True)
    before = [sides(n, store) for n in (1, 2)]
    held = {Path(name).suffix for name in files_with(store, *needles)}
    assert held == {".parquet", ".json", ".html", ".csv", ".skops"}
    assert all(files_with(store, needle) for needle in needles)

    erased = erase(group={"who": ["zanzibar", "WOMBATS"]})

    assert (erased.rows, erased.versions, erased.models, erased.blocked_runs) == (
        4,
        (1, 2),
        (1, 2),
        1,
    )
    assert files_with(store, *needles) == []
    assert problems(1, 2, dataset=f"{store}/tickets") == []
    others = [{id: side for id, side in old.items() if "zq" not in id} for old in before]
    assert [sides(n, store) for n in (1, 2)] == others

    # The input still has them, and the latest version lacks its model.
    again = release(show_text=True)
    assert (again.version, again.stages["ingest"]["erased_rows"]) == (3, 4)
    assert (sides(3, store), files_with(store, *needles)) == (others[1], [])
    assert (problems(1, 2, 3, dataset=f"{store}/tickets"), release().status) == ([], "unchanged")


def test_erased_rows_stay_out_and_are_counted(pooled, customers, sides, files_with):
    pooled(customers(0, 40))
    erase(id="t30", group={"who": "C7"})
    assert release().status == "unchanged"
    before = sides(1)
    assert {"t14", "t15", "t30"}.isdisjoint(before)
    later = plus(customers(0, 50), ("new", "a later message", "refund", "c7"))
    for version, new_lineage in ((2, False), (3, True)):
        result = pooled(later, new_lineage=new_lineage)
        assert (result.version, result.stages["ingest"]["erased_rows"]) == (version, 4)
        assert (manifest(version)["rows_in"], len(sides(version))) == (51, 47)
    assert before.items() <= sides(2).items()
    assert (problems(1, 2, 3), files_with(STORE, "later message", "number 30", "'c7'")) == ([], [])


def test_a_blocked_run_names_no_erased_row_and_keeps_the_others_numbers(
    publish, tickets, files_with
):
    publish(split={"holdout": 0})
    erase(id="t3")
    test = plus(
        tickets(100, 20),
        ("a", "track my parcel number 3", ""),
        ("b", "refund my order number 8", ""),
    )
    result = publish(test=test, split={"holdout": 0})
    assert [(m.row_id, m.earlier_id, m.earlier_row) for m in result.matches] == [("b", "t8", 8)]
    assert files_with(result.path, 't3"', "t3,", "t3<") == []


def test_rows_that_an_erased_row_tied_together_keep_their_side(pooled, customers, sides):
    pool = customers(0, 40)
    links = [(f"link{n}", pool["text"][4 * n], "", f"c{2 * n + 1}") for n in range(10)]
    pooled(pool := plus(pool, *links))
    erase(id=[link[0] for link in links])
    pooled(pool, split={"holdout": 0, "test": 0.5, "seed": 9})
    assert sides(2) == sides(1)
    assert (len(sides(2)), problems(1, 2)) == (40, [])


def test_a_bridge_no_longer_names_an_erased_row(pooled, customers, sides, files_with):
    pooled(pool := customers(100, 40))
    train, test = (next(i for i, s in sides(1).items() if s == side) for side in ("train", "test"))
    at = pool["id"].index
    pooled(plus(pool, ("bridge", pool["text"][at(test)], "", pool["who"][at(train)])))
    assert test in splitgate.load("releases", "tickets", 2, "quarantine")["ties"][0].as_py()
    assert "1 other row(s) have the key" in erase(id=test).notes[0]
    (ties,) = splitgate.load("releases", "tickets", 2, "quarantine")["ties"].to_pylist()
    assert (train in ties, files_with(STORE, test), problems(1, 2)) == (True, [], [])


def test_categories_fields_and_templates_go_with_their_rows(write, customers, files_with):
    signed = [
        (
            f"z{n}",
            f"Question {n} is about item {n * 7}. Yours most truly, Ottoline Quux of Far Lane.",
            "",
            "zanzibar",
        )
        for n in range(12)
    ]
    pool = plus(customers(0, 40), *signed)
    pool["votes"] = [{"up": 1}] * 40 + [{"ottoline": 2}] * 12
    pool["who"] = pa.array(pool["who"]).dictionary_encode()
    spec = {
        "name": "tickets",
        "data": {"pool": write("pool.parquet", pool)},
        "split": {"holdout": 0},
    }
    spec |= {"columns": {"id": "id", "key": "text", "group": "who"}, "policy": {"contained": 8}}
    release(write("splitgate.yaml", spec))
    assert (stock := manifest(1)["comparison"]["stock"])
    erase(group={"who": "zanzibar"})
    assert (
        release(write("splitgate.yaml", spec | {"split": {"holdout": 0, "seed": 1}})).version == 2
    )
    assert (files_with(STORE, "ottoline", "zanzibar", *stock), problems(1, 2)) == ([], [])
    assert splitgate.load("releases", "tickets", 1)["votes"][0].as_py() == {"up": 1}


def test_canonical_texts_go_too_when_tables_are_in_many_pieces(
    pooled, write, customers, files_with, tiny_pieces, monkeypatch
):
    write("backwards.py", "def key(text):\n    return text[::-1]\n")
    tiny_pieces(7)
    monkeypatch.setattr("splitgate.releases.parts._PART_BYTES", 1)
    columns = {"id": "id", "key": ["text"], "key_function": "backwards:key"}
    pooled(customers(10, 30), columns=columns)
    assert files_with(STORE, "72 rebmun")
    assert erase(id=[f"t{n}" for n in range(10, 28)]).rows == 18
    assert (files_with(STORE, "72 rebmun"), problems(1)) == ([], [])
    assert pooled(customers(10, 32), columns=columns).version == 2


def test_a_submission_loses_only_the_erased_ids_and_a_sample_may_keep_them(
    spec_file, write, tickets
):
    sample = write("sample.csv", {"Row": tickets(100, 20)["id"], "label": ["refund"] * 20})
    release(spec_file(submission={"sample": sample}))
    before = pd.read_csv(STORE / "v1/submission.csv")
    assert erase(id="t105").models == ()
    assert (STORE / "v1/model.skops").exists()
    assert release().version == 2
    for version in (1, 2):
        after = pd.read_csv(STORE / f"v{version}/submission.csv")
        assert after["Row"].tolist() == [id for id in before["Row"] if id != "t105"]
    assert "erased after they were scored" in splitgate.diff(1, 2).reasons[0]


@pytest.mark.parametrize(
    ("folder", "spec", "name", "data"),
    [
        ("format_1", "splitgate.yaml", "tickets", "train.csv"),
        ("format_2", "splitgate.yaml", "tickets", "pool.csv"),
        ("format_2_revision_1", "sound.yaml", "sound", "sound.csv"),
        ("format_3", "splitgate.yaml", "tickets", "train.jsonl"),
    ],
)
def test_stores_of_every_format(folder, spec, name, data, sides, files_with):
    shutil.copytree(FORMATS / folder, ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    dataset = f"releases/{name}"
    numbers = [run.version for run in splitgate.log(dataset).runs]
    row = splitgate.load("releases", name).to_pylist()[-1]
    before = [sides(n, name=name) for n in numbers]
    assert erase(spec, id=row["id"]).rows == 1
    assert [sides(n, name=name) for n in numbers] == [
        {id: side for id, side in old.items() if id != row["id"]} for old in before
    ]
    with Path(data).open("a") as file:
        file.write("\n")
    result = release(spec)
    assert (result.status, result.stages["ingest"]["erased_rows"]) == ("published", 1)
    assert problems(*numbers, result.version, dataset=dataset) == []
    assert files_with(dataset, *(f"{q}{row['id']}{q}" for q in "'\"")) == []


@pytest.mark.parametrize(
    ("cells", "asked"),
    [
        (["007", "8"], "7"),
        ([7.0, 8.0], "007"),
        (["Ａcme ", "b"], "acme"),
        ([["x", "Bo"], ["y"]], "bo"),
    ],
)
def test_group_values_match_as_loosely_as_groups(cells, asked, write, tickets):
    pool = tickets(0, 20) | {"who": [cells[0], *[cells[1]] * 3, *[None] * 16]}
    spec = {
        "name": "tickets",
        "data": {"pool": write("pool.parquet", pool)},
        "split": {"holdout": 0},
    }
    release(write("splitgate.yaml", spec | {"columns": {"key": "text", "group": "who"}}))
    assert (erase(group={"who": asked}).rows, problems(1)) == (1, [])


def test_rows_are_known_under_another_name_or_without_their_column(pooled, customers, sides):
    pooled(pool := customers(0, 40), columns={"id": "id", "key": ["text"]}, new_lineage=True)
    pooled(pool, new_lineage=True)
    erase(group={"who": "c3"})
    pool = plus(pool, ("new", "a later message", "", "c3"))
    pool["client"] = pool.pop("who")
    pooled(pool, columns={"id": "id", "key": ["text"], "group": ["client"]}, new_lineage=True)
    pooled(pool, columns={"id": "id", "key": ["text"]}, new_lineage=True)
    assert [len(sides(n)) for n in (1, 2, 3)] == [38, 38, 38]
    assert {"t6", "t7"}.isdisjoint(sides(4))
    with pytest.raises(InputError, match="has no column 'who', by which erasure 1 knows its rows"):
        pooled({"text": pool["text"]}, columns={"key": ["text"]}, new_lineage=True)


def test_a_group_does_not_take_the_row_of_another_split_that_has_its_id(publish, customers):
    test = customers(100, 20) | {"id": customers(0, 20)["id"]}
    keys = {"test": test, "columns": {"id": "id", "key": ["text"], "group": ["who"]}}
    publish(train=customers(0, 40), split={"holdout": 0}, **keys)
    assert erase(group={"who": "c1"}).splits == {1: {"train": 2}}
    result = publish(train=customers(0, 42), split={"holdout": 0}, **keys)
    assert {name: split.rows for name, split in result.splits.items()} == {"train": 40, "test": 20}


def test_a_row_goes_from_the_versions_in_which_it_has_another_group_value(
    pooled, customers, files_with, sides
):
    pooled(plus(customers(0, 20), ("zq", "quokka", "", "old address")))
    pooled(plus(customers(0, 20), ("zq", "quokka", "", "new address")))
    assert erase(group={"who": "new address"}).versions == (1, 2)
    pooled(plus(customers(0, 22), ("zq", "quokka", "", "third address")))
    assert (files_with("releases", "quokka", "old address"), len(sides(3))) == ([], 22)
    assert problems(1, 2, 3) == []


UUID = "0b7e51aa-2c1d-4f00-9a3e-5d6c7b8a9f10"


@pytest.mark.parametrize(("first", "later"), [("007", "7"), (UUID, UUID.upper())])
def test_an_erased_id_is_known_as_another_export_spells_it(
    first, later, pooled, customers, files_with
):
    pooled(plus(customers(0, 20), (first, "quokka", "", "z")))
    erase(id=first)
    pooled(plus(customers(0, 22), (later, "quokka", "", "z")))
    assert files_with("releases", "quokka") == []


def test_ids_that_differ_in_leading_zeros_may_be_two_rows(pooled, customers, sides):
    pooled(plus(customers(0, 20), ("007", "quokka", "", "y"), ("7", "wombat", "", "z")))
    assert erase(id="007").rows == 1
    with pytest.raises(InputError, match="already removed"):
        erase(id="007")
    assert "7" in sides(1)


def test_renumbered_ids_neither_bring_a_row_back_nor_take_another(
    pooled, customers, sides, files_with
):
    def numbered(start):
        return customers(start, 40 - start) | {"id": [f"n{n}" for n in range(40 - start)]}

    pooled(numbered(0))
    erase(id="n3")
    with pytest.raises(InputError, match="other ids now, and erasure 1 knows its rows by"):
        pooled(numbered(2))
    pooled(numbered(4), lineage={"dropped": ["id"]})
    pooled(numbered(8))
    assert (len(sides(2)), len(sides(3)), problems(1, 2, 3)) == (36, 32, [])
    with pytest.raises(InputError, match="'id' was renumbered between v1 and v2"):
        erase(id="n9")


def test_a_whole_split_can_go(publish, tickets):
    publish(test=tickets(100, 2), split={"holdout": 0})
    erase(id=["t100", "t101"])
    assert (problems(1), list(manifest(1)["splits"])) == ([], ["train"])
    with pytest.raises(InputError, match=r"test\.csv: every row has been erased"):
        release()
    erase(id=tickets(0, 60)["id"])
    assert problems(1) == []
    assert publish(train=tickets(200, 60), test=tickets(300, 2), split={"holdout": 0}).version == 2


def test_a_version_whose_splits_were_deleted_loses_what_may_name_the_rows(
    spec_file, tickets, files_with
):
    for count in (60, 62):
        release(spec_file(train=tickets(0, count)))
    for split in ("train", "holdout", "test"):
        shutil.rmtree(STORE / "v1" / split)
    erased = erase(id="t111")
    assert (erased.versions, erased.models) == ((2,), (1,))
    assert (files_with(STORE, "t111", digest("track my parcel number 111")), problems(2)) == (
        [],
        [],
    )


def rewritten(path, **changes):
    document = json.loads(path.read_text()) | changes
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (lambda: shutil.rmtree(STORE / "erasures"), "erasure.json: the file is missing"),
        (lambda: RECORD.write_text(RECORD.read_text().replace("a req", "no req")), "was changed"),
        (lambda: rewritten(RECORD, marks=[]), "its SHA-256 differs from the manifest's"),
    ],
)
def test_a_record_that_is_edited_or_removed_is_damage(tamper, problem, pooled, customers):
    pooled(customers(0, 20))
    erase(id="t3")
    tamper()
    assert problem in problems(1)[0]
    with pytest.raises(InputError, match="erased rows could come back without it"):
        pooled(customers(0, 22), new_lineage=True)


def test_other_edits_are_still_damage_and_an_erasure_mends_none(pooled, customers):
    for count in (20, 22, 24):
        pooled(customers(0, count))
    rewritten(STORE / "v1/manifest.json", notes=["edited"])
    erase(id="t3")
    assert problems(3) == ["v1/manifest.json: its SHA-256 differs from the one that v2 recorded"]
    shutil.copytree(RECORD.parent, STORE / "erasures/2")
    rewritten(STORE / "erasures/2/erasure.json", number=2)
    assert "has not been carried out in v3" in problems(3)[0]
    shutil.rmtree(STORE / "erasures/2")
    shutil.copy(STORE / "v3/train/part-00000.parquet", STORE / "v2/train")
    assert "train/part-00000.parquet: its SHA-256 differs from the manifest's" in problems(2)
    before = snapshot()
    with pytest.raises(InputError, match=r"v2: is damaged: .* restore it"):
        erase(id="t4")
    assert snapshot() == before


def test_a_version_that_is_restored_from_a_backup_is_erased_again(pooled, customers, files_with):
    for count in (20, 22):
        pooled(customers(0, count))
    shutil.copytree(STORE / "v1", "backup")
    erase(id="t13")
    shutil.copytree("backup", STORE / "v1", dirs_exist_ok=True)
    with pytest.raises(splitgate.BlockedError, match="has not been carried out in v1"):
        splitgate.load("releases", "tickets", 1)
    assert release().status == "unchanged"
    assert (files_with(STORE, "t13"), problems(1, 2)) == ([], [])


def test_the_command_plans_asks_erases_and_shows_in_log_and_diff(
    pooled, customers, cli, monkeypatch
):
    for count in (20, 24):
        pooled(customers(0, count))
    asked, before = (
        ("erase", "--id", "t3", "--group", "who=c11", "--reason", "ticket 9"),
        snapshot(),
    )
    assert "3 row(s) would be erased from tickets:\n  v1: 1 of" in cli(*asked, "--dry-run").out
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdin", terminal := io.StringIO("n\n"))
        terminal.isatty = lambda: True
        declined = cli(*asked)
    assert (declined.code, "Erase?" in declined.err, snapshot()) == (1, True, before)
    done = cli(*asked, "--json")
    assert "3 row(s) will be erased" in done.err
    assert (done.code, *map(json.loads(done.out).get, ("rows", "versions"))) == (0, 3, [1, 2])
    assert "ERASED     tickets  3 row(s) (v1 1, v2 3): ticket 9" in cli("log").out
    said = "erasure 1: 1 row(s) erased from v1, 3 row(s) erased from v2: ticket 9"
    assert said in cli("diff", 1, 2).out
    before = snapshot()
    for arguments, message in [
        (asked[1:], "erasure 1 has already removed them"),
        (("--id", "T4", "--reason", "x"), "no row of any version"),
        (("--group", "whom=c1", "--reason", "x"), "did you mean 'who'?"),
        (("--group", "who", "--reason", "x"), "give COLUMN=VALUE"),
        (("--group", "who= ", "--reason", "x"), "a value is blank"),
        (("--id", "t4"), "--reason"),
        ((), "name the rows"),
    ]:
        refused = cli("erase", *arguments)
        assert (refused.code, message in refused.err) == (2, True), refused.err
    assert snapshot() == before


def test_a_reason_does_not_keep_what_is_erased(pooled, customers, files_with):
    pooled(customers(100, 20))
    erase(id="t104", reason="T104 asked by mail")
    assert (splitgate.log().runs[-1].reason, files_with(STORE, "t104")) == (
        "[erased] asked by mail",
        [],
    )


def test_rows_that_only_a_blocked_run_had(spec_file, tickets, files_with):
    train = tickets(0, 20) | {"who": ["zanzibar", *"abcdefghijklmnopqrs"]}
    test = {"id": ["x"], "text": [train["text"][0].upper()], "label": ["refund"], "who": ["y"]}
    release(spec_file(train=train, test=test), show_text=True)
    assert files_with(STORE, '"t0"')
    assert erase(group={"who": "Zanzibar"}).blocked_runs == 1
    assert files_with(STORE, '"t0"', "my order") == []
    assert [run.status for run in splitgate.log().runs] == ["blocked", "erased"]
    with pytest.raises(InputError, match="erasure 1 has already removed them"):
        erase(group={"who": "Zanzibar"})


def test_lists_as_people_save_them(pooled, customers, write):
    pooled(customers(0, 20))
    pd.DataFrame({"asked": ["May", "June"], "ID": ["t1", "t2"]}).to_excel("ids.xlsx", index=False)
    for path in (
        "ids.xlsx",
        write("a.txt", "\ufefft1\r\n\r\n t2 \r\n"),
        write("b.csv", "t1\nt2"),
        write("c.csv", 'Requests of May\n\nnote;Id\n"a;b";t1\n;t2\n;\n'),
        write("d.txt", "id\nt1\nt2\n".encode("utf-16")),
        write("e.jsonl", '{"id": "t1"}\n{"id": "t2"}\n'),
        write("f.json", ["t1", "t2"]),
    ):
        planned = erase(id_file=path, dry_run=True)
        assert (planned.rows, planned.notes) == (2, ()), path
    planned = erase(group_file={"who": write("who.txt", "C1\nnobody\n")}, dry_run=True)
    assert (planned.rows, "1 of the 2 value(s)" in planned.notes[0]) == (2, True)
    with pytest.raises(InputError, match="several columns"):
        erase(id_file=write("g.csv", "a,b\nt1,t2\n"))
