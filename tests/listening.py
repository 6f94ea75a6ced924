"""The other end of what a run announces: a webhook on loopback, and a server's events."""

import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from tests.loopback import serving

TOKEN = "hush-7c1e"


@contextmanager
def webhook(*statuses, retry_after=None):
    """Answers with these statuses in turn, and then with 200. Its address holds a secret."""
    posts, answers = [], iter(statuses)

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(next(answers, 200))
            self.send_header("Content-Length", "0")
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(Hook) as url:
        yield SimpleNamespace(url=f"{url}/services/{TOKEN}", posts=posts)


def eventually(look, explain=str):
    deadline = time.monotonic() + 300
    while not (found := look()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return found


def events_of(client, run, count=1):
    """Splitgate's own events that are related to a flow run, once the server has stored them."""
    ours = {"event": {"prefix": ["splitgate."]}, "related": {"id": [f"prefect.flow-run.{run}"]}}

    def stored():
        found = client.request("POST", "/events/filter", json={"filter": ours}).json()["events"]
        return len(found) >= count and {event["event"]: event for event in found}

    return eventually(stored)
