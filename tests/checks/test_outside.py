"""A check whose earlier side is outside the splits needs only its `Kind` in the registry."""

from dataclasses import replace

import pytest

import splitgate
from splitgate import SplitgateError
from splitgate.checks import registry
from splitgate.checks.equal import EqualKeys
from splitgate.checks.protocol import Kind, plant


@pytest.fixture
def banned(monkeypatch, tickets):
    """Registers a check of train against a list that holds one of its texts."""
    text = tickets(0, 60)["text"][7]

    class Banned(EqualKeys):
        def pairs(self, splits):
            listed = replace(plant(self.comparison, {"text": [text]}), name="the list")
            return [(listed, splits[0])]

    def checkers(comparison, _outside):
        yield Banned(comparison, "banned", "block", rules=comparison.key)

    def register(**changes):
        kind = Kind(
            "banned",
            advice=lambda _: "Ask whoever keeps the list.",
            outside_checkers=checkers,
            outside_pairs=lambda *_: [("the list", "train")],
        )
        kinds = (*registry.kinds(), replace(kind, **changes))
        monkeypatch.setattr(registry, "kinds", lambda: kinds)
        return text

    yield register
    registry.kind_named.cache_clear()


def test_it_blocks_with_its_own_advice_and_is_repaired(banned, publish):
    text, blocked = banned(), publish()
    assert blocked.problems == ("1 row(s) overlap between the list and train (banned)",)
    assert "Ask whoever keeps the list." in (blocked.path / "report.html").read_text()
    assert publish(policy={"repair": "drop-from-train"}).version == 1
    (row,) = splitgate.load("releases", "tickets", split="quarantine").to_pylist()
    assert {text, "banned: it matches the list"} <= set(row.values())


def test_a_release_in_which_it_did_not_run_cannot_pass(banned, publish):
    banned(outside_checkers=lambda *_: ())
    with pytest.raises(SplitgateError, match="did not run in full"):
        publish()
