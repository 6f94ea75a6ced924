import json
import logging
import socket
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.pipeline import ingest
from splitgate.spec import Notify, load_spec
from tests.listening import TOKEN, events_of, eventually, webhook

CELL = "track my parcel"


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


@pytest.fixture
def deliver(monkeypatch):
    from splitgate.pipeline import notices
    from splitgate.pipeline.notices import Notice
    from splitgate.tasks.announcing import _notify

    monkeypatch.setattr(notices, "_RETRY_SECONDS", (0, 0))
    notice = Notice("release", "tickets", "blocked", problems=("<!here> {{token}}",))
    return lambda notify, **fields: notices.deliver(replace(notice, **fields), notify, _notify)


def files_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_a_block_is_announced_in_counts_and_a_failed_delivery_changes_nothing(
    cli, prefect_client, spec_file, tickets, hook, monkeypatch
):
    from prefect.client.schemas.filters import ArtifactFilter, LogFilter

    monkeypatch.setenv("HOOK", hook.url)
    with webhook(403) as refusing:
        notify = {"webhook": refusing.url, "webhook_env": "HOOK"}
        ran = cli("release", spec_file(test=tickets(59, 20), notify=notify), "--json")
    result, (post,) = json.loads(ran.out), hook.posts
    failure = "notify.webhook: not delivered: the answer was HTTP 403"
    assert (ran.code, result["status"]) == (1, "blocked")
    assert f"NOTE: {failure}\n" in ran.err
    assert post["counts"] == {"train_rows": 60, "test_rows": 20, "overlap": 1}
    assert (post["problems"], post["path"]) == (result["problems"], result["path"])
    assert post.pop("text").startswith("splitgate release tickets: blocked\ntrain rows 60, ")

    events = events_of(prefect_client, post["flow_run_id"], 2)
    assert events["splitgate.release.blocked"]["payload"] == post
    assert events["splitgate.notification.failed"]["payload"]["cause"] == failure
    of_run = {"flow_run_id": {"any_": [post["flow_run_id"]]}}
    eventually(lambda: failure in str(prefect_client.read_logs(LogFilter(**of_run))))
    logs = prefect_client.read_logs(LogFilter(**of_run))
    artifacts = prefect_client.read_artifacts(artifact_filter=ArtifactFilter(**of_run))
    (summary,) = (artifact.data for artifact in artifacts if artifact.key == "tickets-summary")
    assert "| normalized |  | train and test | block | 1 |" in summary
    everything = str([ran, post, events, logs, artifacts, files_in("releases")])
    assert TOKEN not in everything
    assert CELL not in everything


def test_a_crash_and_a_broken_spec_are_announced(prefect_client, spec_file, hook, monkeypatch):
    from splitgate.flows.release import release_flow

    notify = {"webhook": hook.url}
    with pytest.raises(InputError):
        release_flow(spec_file(notify=notify, polisy={}))
    monkeypatch.setattr(ingest, "ingest", lambda *_, **__: float(CELL))
    with pytest.raises(SplitgateError):
        release_flow(spec_file(notify=notify))
    broken, crashed = hook.posts
    assert broken["event"] == crashed["event"] == "splitgate.release.crashed"
    assert "polisy: unknown key" in broken["text"]
    assert "unexpected ValueError" in crashed["text"]
    assert CELL not in str(crashed)


@pytest.mark.parametrize(("stop", "posts"), [(SystemExit, 1), (KeyboardInterrupt, 0)])
def test_a_stop_from_outside_is_announced_unless_by_ctrl_c(
    prefect_client, spec_file, hook, monkeypatch, stop, posts
):
    def stopped(*_, **__):
        raise stop

    monkeypatch.setattr(ingest, "ingest", stopped)
    with pytest.raises(stop):
        splitgate.release(spec_file(notify={"webhook": hook.url}))
    assert [post["status"] for post in hook.posts] == ["crashed"] * posts


def test_a_gold_run_announces_a_block_and_a_crash(prefect_client, write, hook):
    spec = {"name": "heard", "model": "baseline", "levels": ["hard"], "min_score": 1}
    spec |= {"notify": {"webhook": hook.url}}
    result = splitgate.gold_run(write("gold.yaml", spec))
    with pytest.raises(InputError):
        splitgate.gold_run(write("gold.yaml", spec | {"cards": "nowhere"}))
    blocked, crashed = hook.posts
    assert (blocked["event"], blocked["counts"]["score"]) == (
        "splitgate.gold.blocked",
        result.score,
    )
    assert crashed["event"] == "splitgate.gold.crashed"
    assert TOKEN.encode() not in files_in("gold-runs")


def test_notify_makes_no_new_version(publish):
    assert publish().status == "published"
    assert publish(notify={"webhook_env": "HOOK"}).status == "unchanged"


def test_a_notification_block_gets_plain_text(prefect_client, deliver, hook):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock
    from prefect.blocks.system import Secret

    name, form = uuid.uuid4().hex, {"title": "{{subject}}", "said": "{{body}}"}
    secrets = {"token": TOKEN}
    CustomWebhookNotificationBlock(name="x", url=hook.url, json_data=form, secrets=secrets).save(
        name
    )
    Secret(value="x").save(name)
    assert deliver(Notify(block=f"custom-webhook/{name}")) == []
    assert hook.posts == [
        {"title": "splitgate release tickets: blocked", "said": "- `‹!here› ｛｛token｝｝`"}
    ]
    assert "has no usable block" in deliver(Notify(block="custom-webhook/absent"))[0]
    assert "is not a notification block" in deliver(Notify(block=f"secret/{name}"))[0]


def test_a_block_that_only_logs_its_failure_is_still_reported(prefect_client, deliver):
    from prefect.blocks.notifications import MattermostWebhook

    name = uuid.uuid4().hex
    with webhook(200, 400) as hook:
        port = int(hook.url.split(":")[2].split("/")[0])
        MattermostWebhook(hostname="127.0.0.1", port=port, token=TOKEN).save(name)
        assert deliver(Notify(block=f"mattermost-webhook/{name}")) == []
        (failure,) = deliver(Notify(block=f"mattermost-webhook/{name}"))
    assert "tickets: blocked" in hook.posts[0]["text"]
    assert failure == "notify.block: not delivered: sending failed (NotificationError)"


@pytest.mark.parametrize(
    ("answers", "posts", "failure"),
    [((503, 429), 3, None), ((500,) * 3, 3, "HTTP 500"), ((404,), 1, "404"), ((302,), 1, "302")],
)
def test_only_a_passing_failure_is_tried_again(deliver, caplog, answers, posts, failure):
    with webhook(*answers) as hook, caplog.at_level(logging.DEBUG):
        failures = deliver(Notify(hook.url))
    assert len(hook.posts) == posts
    assert [failure in line for line in failures] == [True] * bool(failure)
    assert TOKEN not in caplog.text + str(failures)


def test_one_failure_does_not_stop_the_other_deliveries(deliver, hook, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        notify = Notify(f"http://127.0.0.1:{silent.getsockname()[1]}/{TOKEN}", "HOOK")
        assert deliver(notify) == [
            "notify.webhook: not delivered: there was no answer (ConnectError)",
            "notify.webhook_env: not delivered: the variable HOOK is not set",
        ]
        monkeypatch.setenv("HOOK", hook.url + "\n")
        assert (len(deliver(notify)), len(hook.posts)) == (1, 1)


def test_when_chooses_the_endings(deliver, hook):
    for when in ({}, {"when": ("published",)}):
        for status in ("published", "unchanged", "finished", "incomplete", "crashed"):
            deliver(Notify(hook.url, **when), status=status)
    assert [post["status"] for post in hook.posts] == ["incomplete", "crashed", "published"]


def test_many_long_problems_make_a_short_message(deliver, hook):
    deliver(Notify(hook.url), problems=("x" * 9000,) * 300)
    (post,) = hook.posts
    assert (len(post["problems"]), post["problem_count"]) == (5, 300)
    assert len(post["text"]) < 2000
    assert post["text"].endswith("and 295 more")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (f"{{webhook: 'ftp://a/{TOKEN}'}}", "notify.webhook: expected an http"),
        (f"{{webhook: 'http://a:b/{TOKEN}'}}", "notify.webhook: expected an http"),
        (f"{{webhook_env: 'http://a/{TOKEN}'}}", "notify.webhook_env: give the name"),
        (f"{{block: 'http://a/{TOKEN}'}}", "notify.block: expected a block's type"),
        (f"{{webhook: 'http://a/{TOKEN}', webhook: 'http://b/{TOKEN}'}}", "duplicate key"),
        (f"http://a/{TOKEN}", "notify: expected keys"),
        ("{when: blocked}", "notify: give `webhook_env`"),
        ("{webhook_env: A, when: failed}", "expected 'blocked', 'crashed'"),
    ],
)
def test_a_bad_notify_key_is_refused_without_quoting_it(write, keys, cause):
    spec = f"name: a\ndata: {{pool: a.csv}}\ncolumns: {{key: a}}\nnotify: {keys}"
    with pytest.raises(InputError, match=cause) as refused:
        load_spec(Path(write("splitgate.yaml", spec)))
    assert TOKEN not in str(refused.value)


def test_a_failed_delivery_is_logged_where_no_terminal_listens(spec_file, caplog):
    with webhook(403) as refusing:
        notify = {"webhook": refusing.url, "when": ["published"]}
        assert splitgate.release(spec_file(notify=notify), prefect=False).status == "published"
    assert "notify.webhook: not delivered: the answer was HTTP 403" in caplog.messages
