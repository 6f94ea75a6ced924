"""Inputs from web servers, and from S3 as AWS answers where SeaweedFS differs."""

import io
import socket
import time
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from aiohttp import ThreadedResolver

from splitgate import InputError, audit, scan
from splitgate.engine import urls
from splitgate.errors import TransientError
from splitgate.inputs import remote
from splitgate.inputs.files import find_files
from tests.loopback import free_ports, serving

CSV = b"text\nReset my password\nTrack my parcel\n"
SIGNED = "/a%2Fb/x.csv?credential=key%2Fday%3A1&signature=a%2Bb%3D"


def answering(answer):
    """`answer` takes the path that was asked for, and gives a status, a body and more headers."""

    class Server(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, body, *headers = answer(self.path)
            self.send_response(status)
            for header in [("Content-Length", str(len(body))), *headers]:
                self.send_header(*header)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    return serving(Server)


@pytest.fixture
def matches(write):
    test = write("test.json", ["Track my parcel"])
    return lambda url: audit(url, test).matched_test_rows


@pytest.mark.parametrize(
    ("typed", "sent"),
    [(SIGNED, SIGNED), ("/moved.csv", SIGNED), ("/é 100%.csv", "/%C3%A9%20100%25.csv")],
)
def test_an_address_arrives_as_it_was_signed(matches, typed, sent):
    pages = {sent: (200, CSV), "/moved.csv": (302, b"", ("Location", SIGNED))}
    with answering(lambda path: pages.get(path, (403, b""))) as site:
        assert matches(site + typed) == 1


def test_so_does_the_address_of_an_archive(matches):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", CSV)
    with answering(lambda path: (200 if path == SIGNED else 403, packed.getvalue())) as site:
        assert matches(f"zip://a.csv::simplecache::{site}{SIGNED}") == 1


@pytest.mark.parametrize(
    ("status", "kind", "cause"),
    [
        (404, InputError, "no such file"),
        (403, InputError, "access is denied"),
        (400, InputError, r"refuses the request \(HTTP 400"),
        (429, TransientError, "HTTP 429"),
        (503, TransientError, "HTTP 503"),
    ],
)
def test_each_answer_of_a_web_server_has_its_message(matches, status, kind, cause):
    with answering(lambda _: (status, b"")) as site, pytest.raises(kind, match=cause):
        matches(f"{site}/a.csv")


def test_a_web_server_that_is_down_has_not_lost_the_file(matches):
    with pytest.raises(TransientError, match="did not answer"):
        matches(f"http://127.0.0.1:{free_ports(1)[0]}/a.csv")


def test_only_silence_ends_a_download(matches, monkeypatch):
    monkeypatch.setattr(urls, "_SILENT_SECONDS", 0.1)
    with answering(lambda _: time.sleep(3) or (200, b"")) as site:
        assert remote.open_url(site)[0].client_kwargs["timeout"].total is None
        with pytest.raises(TransientError, match="Timeout"):
            matches(f"{site}/a.csv")


@pytest.fixture
def aws(monkeypatch):
    s3fs = pytest.importorskip("s3fs", reason="install the `s3` extra")

    @contextmanager
    def aws(answer):
        with answering(answer) as url:
            given = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}
            given |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
            for name, value in given.items():
                monkeypatch.setenv(f"AWS_{name}", value)
            s3fs.S3FileSystem.clear_instance_cache()
            yield
        s3fs.S3FileSystem.clear_instance_cache()

    return aws


@pytest.mark.parametrize("url", ["s3://bucket/a.csv", "s3://bucket"])
def test_expired_credentials_are_no_outage(aws, matches, url):
    expired = 400, b"<Error><Code>ExpiredToken</Code></Error>"
    with aws(lambda _: expired), pytest.raises(InputError, match=r"credentials.* have expired"):
        matches(url)


@pytest.mark.parametrize("url", ["s3://bucket/data//a.csv", "s3://bucket/data"])
def test_a_key_with_two_slashes_is_read(aws, matches, url):
    objects = {"data//a.csv": CSV, "data/a.csv": b"text\nClose my account\n"}

    def answer(path):
        address = urlsplit(path)
        if key := address.path.removeprefix("/bucket").removeprefix("/"):
            return (200, objects[key]) if key in objects else (404, b"")
        (prefix,) = parse_qs(address.query).get("prefix", [""])
        found = [
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size></Contents>"
            for key, body in objects.items()
            if key.startswith(prefix)
        ]
        listing = f"<KeyCount>{len(found)}</KeyCount>{''.join(found)}"
        return 200, f"<ListBucketResult>{listing}</ListBucketResult>".encode()

    with aws(answer):
        assert matches(url) == 1
        with pytest.raises(InputError, match="its copy would replace another's"):
            scan("s3://bucket/data", "test.json", out="clean")


def test_two_slashes_hide_no_partition_and_make_no_absolute_name():
    system, root = remote.open_url("memory://slashes")
    system.pipe({f"{root}//day=1//a.csv": CSV, f"{root}/b.csv": CSV})
    try:
        found = find_files("memory://slashes", Path())
    finally:
        system.store.clear()
    named = {file.relative: file.partitions for file in found}
    assert named == {"b.csv": (), "day=1/a.csv": ("day=1",)}


def test_a_proxy_is_asked_for_every_host_but_loopback(monkeypatch):
    asked, resolve = [], socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", ThreadedResolver)
    with (
        answering(lambda path: asked.append(path) or (200, CSV)) as proxy,
        answering(lambda _: (200, CSV)) as site,
    ):
        for name, value in {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert audit("http://data.invalid/a.csv", f"{site}/b.csv").matched_test_rows == 2
    assert set(asked) == {"http://data.invalid/a.csv"}
