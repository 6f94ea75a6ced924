import time
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from splitgate.pipeline import notices
from splitgate.pipeline.notices import Notice, deliver, message_for
from splitgate.spec import Notify
from tests.listening import webhook

NOTICE = Notice("release", "tickets", "blocked", problems=("@everyone",))
TEXT = "splitgate release tickets: blocked\n- `＠everyone`"
DISCORD = "https://discord.com/api/webhooks/1/token"


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(notices, "time", SimpleNamespace(sleep=taken.append))
    return taken


@pytest.mark.parametrize(("asked", "pause"), [("30", 30), ("2.5", 2.5), ("soon", 1), (None, 60)])
def test_a_delivery_waits_as_long_as_it_is_asked_to(pauses, asked, pause):
    with webhook(429, retry_after=asked or formatdate(time.time() + 60, usegmt=True)) as hook:
        assert deliver(NOTICE, Notify(hook.url)) == []
    assert (len(hook.posts), pauses) == (2, [pytest.approx(pause, rel=0.5)])


def test_a_wait_that_would_hold_up_the_run_is_a_failed_delivery(pauses):
    with webhook(503, retry_after="86400") as hook:
        (failure,) = deliver(NOTICE, Notify(hook.url))
    assert failure.endswith("HTTP 503, with a wait of over 300 seconds")
    assert (len(hook.posts), pauses) == (1, [])


@pytest.mark.parametrize("address", [DISCORD, "https://ptb.discord.com/api/v10/webhooks/1/t?a=1"])
def test_discord_gets_content_that_mentions_no_one(address):
    assert message_for(NOTICE, address) == {"content": TEXT, "allowed_mentions": {"parse": []}}


def test_discord_gets_whole_lines_within_its_limit():
    long = replace(NOTICE, problems=("x" * 400,) * 9, path="p" * 900)
    assert message_for(long, DISCORD)["content"] == long.text.rpartition("\nEvidence")[0]


def test_google_chat_gets_no_key_that_it_would_refuse():
    address = "https://chat.googleapis.com/v1/spaces/A/messages?key=k&token=t"
    assert message_for(NOTICE, address) == {"text": TEXT}


@pytest.mark.parametrize(
    "host", ["prod-1.westus.logic.azure.com:443", "a.b.environment.api.powerplatform.com"]
)
def test_teams_gets_a_card_beside_the_usual_keys(host):
    message = message_for(NOTICE, f"https://{host}/workflows/1/triggers/manual/paths/invoke?sig=s")
    (attachment,) = message["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert [line["inlines"][0]["text"] for line in attachment["content"]["body"]] == (
        TEXT.split("\n")
    )
    assert (message["type"], message["status"]) == ("message", "blocked")


@pytest.mark.parametrize(
    "address", [f"{DISCORD}/slack", "https://example.org/chat.googleapis.com/a.logic.azure.com/"]
)
def test_any_other_address_gets_the_usual_message(address):
    assert message_for(NOTICE, address) == {"text": TEXT, **NOTICE.payload()}


def test_what_is_posted_is_the_services_own_message(monkeypatch):
    monkeypatch.setitem(notices._CHAT_SERVICES, r"127\.0\.0\.1/.*", notices._for_discord)
    with webhook(204) as hook:
        assert deliver(NOTICE, Notify(hook.url)) == []
    assert hook.posts == [message_for(NOTICE, DISCORD)]
