import json
from dataclasses import fields
from pathlib import Path

import pytest

from splitgate.gold import store
from splitgate.gold.accounts import Change
from splitgate.gold.cards import Card, Question, Step, Transition
from splitgate.gold.models import Reply
from splitgate.gold.plan import Account, Plan

RUN = Path(__file__).parent / "format_1/sample/run-1"


def test_a_run_of_format_1_loses_nothing_when_it_is_written_again():
    plan = store.read_plan(RUN)
    ((call, reply),) = store.read_replies(RUN, plan).items()
    store.write_plan(Path(), plan)
    store.write_reply(Path(), call, reply)
    stamp = dict.fromkeys(("format_version", "created", "splitgate", "spec"))
    for name in ("run.json", f"answers/{call}.json"):
        ours, theirs = (json.loads((run / name).read_bytes()) | stamp for run in (Path(), RUN))
        assert ours | theirs == ours
    assert store.read_plan(Path()) == plan


@pytest.mark.parametrize("kind", [Plan, Account, Change, Card, Step, Transition, Question, Reply])
def test_no_field_of_a_run_goes_unstored(kind):
    assert len(fields(getattr(store, f"Stored{kind.__name__}"))) == len(fields(kind))
