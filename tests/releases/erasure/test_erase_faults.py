"""Whatever strikes an erasure, the next run finishes it, and no release brings the rows back."""

import itertools
import signal
from functools import partial

import fsspec
import pytest

import splitgate
from splitgate.pipeline import group
from splitgate.releases.store import FolderStore, ObjectStore
from tests import publishers

erase = partial(splitgate.erase, id="t13", reason="a request")
release = partial(splitgate.release, prefect=False)


@pytest.fixture
def copy_of(store):
    """Gives a store that is as the first was when this was called."""

    def copy_of(number):
        system, root = fsspec.url_to_fs(store)
        for path in system.find(f"{root}/0"):
            target = path.replace(f"{root}/0/", f"{root}/{number}/")
            system.makedirs(target.rpartition("/")[0], exist_ok=True)
            system.pipe_file(target, system.cat_file(path))
        return f"{store}/{number}"

    return copy_of


def pointed_at(write, spec, store):
    return write("splitgate.yaml", spec | {"store": store})


@pytest.fixture
def spec(write, tickets):
    keys = {"columns": {"id": "id", "key": "text"}, "split": {"holdout": 0}}
    return {"name": "tickets", "data": {"pool": write("pool.csv", tickets(0, 20))}, **keys}


def test_sigkill_at_every_step(spec, write, store, copy_of, files_with, sides):
    release(pointed_at(write, spec, f"{store}/0"))
    others = {id: side for id, side in sides(1, f"{store}/0").items() if id != "t13"}
    recorded = []
    for step in itertools.count():
        path = pointed_at(write, spec, own := copy_of(step + 1))
        killed = publishers.start(publishers.die_erasing_at, path, "t13", step, store != "releases")
        killed.join()
        if killed.exitcode == 0:
            break
        assert killed.exitcode == -signal.SIGKILL
        recorded.append(splitgate.log().runs[-1].status == "erased")
        if not recorded[-1]:
            assert len(sides(1, own)) == 20
            erase()
        elif step % 2 or splitgate.verify(f"{own}/tickets/v1").ok:
            assert release(path).status == "unchanged"
        else:
            assert erase().rows == 1
        assert (sides(1, own), files_with(own, "t13", "number 13")) == (others, [])
        assert splitgate.verify(f"{own}/tickets/v1").ok
    assert (recorded == sorted(recorded), set(recorded), step > 10) == (True, {False, True}, True)


@pytest.mark.parametrize("moment", ["staging", "commit", "claim"])
def test_a_racing_release_cannot_bring_the_rows_back(
    moment, spec, write, tickets, store, files_with, sides, monkeypatch
):
    """The whole erasure runs after the release has read its inputs, or after its last look."""
    release(pointed_at(write, spec, store))
    write("pool.csv", tickets(0, 24))
    kind = FolderStore if store == "releases" else ObjectStore
    name = moment if moment != "claim" else "_create" if kind is ObjectStore else "write_receipt"
    original, struck = getattr(kind, name), []

    def erase_first(versions, *arguments):
        if not struck and (name != "_create" or arguments[0].startswith(".claims")):
            struck.append(publishers.start(publishers.erase, "splitgate.yaml", "t13"))
            struck[0].join()
        return original(versions, *arguments)

    monkeypatch.setattr(kind, name, erase_first)
    assert (release().version, struck[0].exitcode) == (2, 0)
    assert (len(sides(2, store)), files_with(store, "t13", "number 13")) == (23, [])
    assert [splitgate.verify(f"{store}/tickets/v{n}").problems for n in (1, 2)] == [(), ()]


@pytest.mark.parametrize("moved", [0, 1])
def test_an_erasure_between_stages_changes_no_verdict(moved, write, tickets, monkeypatch):
    """The stages read the history from the store, where the erasure replaces it."""
    data = {"train": write("train.csv", tickets(0, 20)), "test": write("test.csv", tickets(20, 30))}
    keys = {"columns": {"id": "id", "key": "text"}, "split": {"holdout": 0}}
    release(write("splitgate.yaml", {"name": "tickets", "data": data, **keys}))
    write("train.csv", tickets(0, 20 + moved))
    write("test.csv", tickets(20 + moved, 32))
    original, struck = group.group, []

    def erase_first(run):
        if not struck:
            struck.append(publishers.start(publishers.erase, "splitgate.yaml", "t13"))
            struck[0].join()
        return original(run)

    monkeypatch.setattr(group, "group", erase_first)
    result = release()
    assert (result.status, struck[0].exitcode) == (["published", "blocked"][moved], 0)
    assert any("1 erased row" in note for note in result.notes)


def test_racing_erasures_and_a_release_all_take_effect(
    spec, write, tickets, store, files_with, sides
):
    path = pointed_at(write, spec, store)
    release(path)
    write("pool.csv", tickets(0, 24))
    barrier = publishers.processes.Barrier(4)
    racers = [publishers.start(publishers.erase, path, f"t1{n}", barrier) for n in range(3)]
    barrier.wait(300)
    assert release(path).version == 2
    for racer in racers:
        racer.join()
        assert racer.exitcode == 0
    assert (len(sides(1, store)), len(sides(2, store))) == (17, 21)
    assert files_with(store, "t10", "t11", "t12") == []
    assert [splitgate.verify(f"{store}/tickets/v{n}").problems for n in (1, 2)] == [(), ()]
