import json
import os
import re
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import fsspec
import pandas as pd
import pytest

import splitgate
from splitgate import BlockedError, InputError, SplitgateError
from splitgate.errors import TransientError, without_credentials
from splitgate.pipeline import group
from splitgate.releases.store import ObjectStore
from tests.loopback import free_ports, relay, serving


def upload(path, url):
    fsspec.url_to_fs(url)[0].pipe_file(url, Path(path).read_bytes())
    return url


@pytest.fixture
def through(s3, monkeypatch):
    """Reach S3 through another address of ours."""

    def through(url):
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        fsspec.get_filesystem_class("s3").clear_instance_cache()

    return through


def s3_port():
    return int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])


def test_inputs_and_store_on_s3(s3, cli, prefect_client, spec_file, write, tickets):
    for day, rows in (("mon", tickets(0, 30)), ("tue", tickets(30, 30))):
        upload(write("part.parquet", rows), f"{s3}/train/day={day}/part.parquet")
    upload(write("_SUCCESS", ""), f"{s3}/train/_SUCCESS")
    upload(write("part.csv", tickets(100, 20)), f"{s3}/test-0.csv")
    spec = spec_file(data={"train": f"{s3}/train", "test": f"{s3}/test-*.csv"}, store=f"{s3}/out")
    first = json.loads(cli("release", spec, "--json").out)
    assert (first["status"], first["path"]) == ("published", f"{s3}/out/tickets/v1")
    assert set(pd.read_parquet(first["splits"]["train"]["path"])["day"]) == {"mon", "tue"}
    assert f"UNCHANGED tickets v1: {s3}/out/tickets/v1" in cli("release", spec).out

    upload(write("part.csv", tickets(59, 1)), f"{s3}/test-1.csv")
    blocked = splitgate.release(spec)
    assert fsspec.open(f"{blocked.path}/matches.csv").open().read().count(b"\n") == 2
    assert [run.status for run in splitgate.log(f"{s3}/out").runs] == ["published", "blocked"]
    audit = splitgate.audit(f"{s3}/train", f"{s3}/test-1.csv", key="text")
    assert (audit.matched_test_rows, audit.files[0].path) == (1, f"{s3}/train/day=#0/part.parquet")
    assert not Path("releases").exists()


def test_damage_on_s3_is_found(s3, publish, tickets):
    first, second = publish(store=s3), publish(store=s3, train=tickets(0, 70))
    assert splitgate.diff(first.path, second.path).scores_comparable
    upload("train.csv", f"{second.path}/train/stray.csv")
    fsspec.filesystem("s3").rm_file(f"{first.path}/manifest.json")
    assert splitgate.verify(second.path).problems == (
        "train/stray.csv: the manifest does not list this file",
        "v1/manifest.json: the file is missing, and v2 follows it",
    )
    with pytest.raises(BlockedError, match=r"stray\.csv"):
        splitgate.load(s3, "tickets")


def test_an_object_that_changes_during_the_run_fails_it(s3, publish, write, tickets, monkeypatch):
    url, original = upload(write("pool.csv", tickets(0, 50)), f"{s3}/pool.csv"), group.group
    edited = write("edited.csv", Path("pool.csv").read_text().replace("parcel", "packet"))
    monkeypatch.setattr(group, "group", lambda run: upload(edited, url) and original(run))
    with pytest.raises(SplitgateError, match=f"^{url}: changed during the run"):
        publish(data={"pool": url})


@pytest.mark.parametrize("tries", ["1", "3"], ids=["an error", "a repeat that is refused"])
@pytest.mark.parametrize("written", [rb"\.claims/v1", rb"tickets/v1/manifest\.json"])
def test_a_lost_response_is_resolved_by_reading_back(
    s3, through, publish, monkeypatch, written, tries, no_retries
):
    lost = []

    def lose_one(request):
        if loses := bool(not lost and re.match(rb"PUT \S*" + written + b" ", request)):
            lost.append(b"if-none-match: *" in request.lower())
        return request, loses

    with relay(s3_port(), lose_one) as url:
        through(url)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", tries)
        result = publish(store=s3)
        assert (result.status, result.version, lost) == ("published", 1, [True])
        assert splitgate.verify(result.path).ok


def test_a_version_under_way_is_not_shown_and_is_finished_only_from_a_whole_upload(
    s3, publish, tickets, no_retries
):
    publish(store=s3)
    system, create = fsspec.filesystem("s3"), ObjectStore._create

    def all_but_the_manifest(store, name, data):
        if name == "v2/manifest.json":
            raise TransientError("no answer")
        return create(store, name, data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ObjectStore, "_create", all_but_the_manifest)
        with pytest.raises(TransientError):
            publish(store=s3, train=tickets(0, 70))
    assert [(run.status, run.version) for run in splitgate.log(s3).runs] == [("published", 1)]
    with pytest.raises(InputError, match="has no version 2"):
        splitgate.load(s3, "tickets", 2)
    for pattern in ("v2/test/*", ".staging/*/test/*"):
        system.invalidate_cache()
        (part,) = system.glob(f"{s3}/tickets/{pattern}")
        system.rm_file(part)
    with pytest.raises(InputError, match="names an upload that has lost files"):
        publish(store=s3, train=tickets(0, 70))
    assert not system.exists(f"{s3}/tickets/v2/manifest.json")


def test_a_server_that_ignores_the_condition_is_refused(s3, publish, monkeypatch):
    kind = fsspec.get_filesystem_class("s3")
    put = kind._pipe_file

    async def put_whatever_is_there(*given, mode):
        return await put(*given)

    monkeypatch.setattr(kind, "_pipe_file", put_whatever_is_there)
    with pytest.raises(SplitgateError, match="the server ignores conditional writes"):
        publish(store=s3)
    # For a while, SeaweedFS shows the emptied folder itself as a file.
    assert {*fsspec.filesystem("s3").find(s3)} <= {s3.removeprefix("s3://")}


def test_a_server_that_does_not_implement_the_condition_is_refused(s3, through):
    class Older(Files):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = b"<Error><Code>NotImplemented</Code></Error>"
            self.send_response(501)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):  # the file is there, as it is after a refusal that honours the condition
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

    with serving(Older) as url:
        through(url)
        with pytest.raises(SplitgateError, match="answers 501 Not Implemented to conditional"):
            ObjectStore(s3)._require_conditional_writes("upload")


def test_each_way_of_not_reaching_s3_has_its_message(s3, through, publish, monkeypatch, no_retries):
    with pytest.raises(InputError, match=f"^{s3}/none.csv: no such file"):
        publish(data={"pool": f"{s3}/none.csv"})
    with pytest.raises(InputError, match=r"^s3://bucket/x/tickets: S3 takes its credentials from"):
        publish(store="s3://me:hush/hush@bucket/x")
    with pytest.raises(InputError, match=r"^nope://x/tickets: .*knows no such scheme"):
        publish(store="nope://x")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    through(os.environ["AWS_ENDPOINT_URL"])
    with pytest.raises(InputError, match=f"^{s3}/tickets: access is denied"):
        publish(store=s3)
    through(f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(TransientError, match=f"^{s3}/tickets: the server did not answer"):
        publish(store=s3)


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with pytest.raises(InputError, match="install splitgate's `s3` extra"):
        splitgate.load("s3://bucket/releases", "tickets")


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def test_credentials_reach_no_manifest_artifact_or_log(
    s3, cli, prefect_client, spec_file, write, tickets
):
    from prefect.logging.handlers import APILogWorker

    pool = tickets(0, 50)
    pool["text"][3] = ""  # which draws a note that names the input
    write("web/pool.csv", pool)
    with serving(partial(Files, directory="web")) as site:
        signed = site.replace("//", "//me:hush-password@") + "/{}?signature=hush-{}"
        runs = [
            cli("release", spec_file(data={"pool": signed.format(*given)}, store=s3), "--verbose")
            for given in (("pool.csv", 1), ("pool.csv", 2), ("none.csv", 3))
        ]
    assert [ran.code for ran in runs] == [0, 0, 2]
    assert "UNCHANGED" in runs[1].out
    assert f"ERROR: {site}/none.csv: no such file" in runs[2].err
    manifest = fsspec.open(f"{s3}/tickets/v1/manifest.json").open().read().decode()
    assert json.loads(manifest)["inputs"]["pool"][0]["path"] == f"{site}/pool.csv"
    APILogWorker.drain_all()
    recent = {"sort": "TIMESTAMP_DESC"}, {"sort": "CREATED_DESC"}, {"sort": "START_TIME_DESC"}
    kept = [
        prefect_client.request("POST", f"/{kind}/filter", json=order).text
        for kind, order in zip(("logs", "artifacts", "flow_runs"), recent, strict=True)
    ]
    assert all(site in text for text in kept)
    assert "hush" not in "".join([manifest, *kept, *(ran.out + ran.err for ran in runs)])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://KEY:a/b+c@bucket/x.csv", "s3://bucket/x.csv"),
        ("https://token@host:8443/x.csv?sig=a/b&t=1: is gone", "https://host:8443/x.csv: is gone"),
        ("https://me:p@ss?w=d@host/x.csv", "https://host/x.csv"),
        ("zip://a.csv::https://me:pw@host/x.zip?s=1", "zip://a.csv::https://host/x.zip"),
        ("https://host/x.csv?opaque", "https://host/x.csv"),
        ("s3://bucket/day=1/part-?.csv", "s3://bucket/day=1/part-?.csv"),
        ("s3://bucket/me@work/x.csv", "s3://bucket/me@work/x.csv"),
        ("data/a@b?.csv", "data/a@b?.csv"),
    ],
)
def test_a_url_is_shown_without_its_user_password_and_query(text, shown):
    assert without_credentials(text) == shown
