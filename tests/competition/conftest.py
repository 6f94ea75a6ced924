import json
import re
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import splitgate
from tests.competition.boards import ANSWERS, TRUTH
from tests.loopback import await_start


@pytest.fixture
def ask(cli):
    """Run a command with --json. The result also has `exit`."""

    def ask(*arguments):
        at = arguments.index("--") if "--" in arguments else len(arguments)
        ran = cli(*arguments[:at], "--json", *arguments[at:])
        assert ran.out, ran.err
        return json.loads(ran.out) | {"exit": ran.code}

    return ask


@pytest.fixture
def refused(cli):
    """Run a command that must fail with one of our own errors, and return its message."""

    def refused(*arguments, code=2):
        ran = cli(*arguments)
        assert (ran.code, ran.out) == (code, ""), ran.err
        return ran.err

    return refused


@pytest.fixture(scope="session")
def published():
    return partial(splitgate.release, prefect=False)


@pytest.fixture
def tickets_release(published, spec_file):
    return lambda **keys: published(spec_file(**keys)).path


@pytest.fixture
def wrong_on(write):
    """A file that has these rows wrong."""

    def wrong_on(*rows):
        name = f"file-{hash(rows)}.csv"
        return write(name, {"id": range(200), "y": TRUTH ^ np.isin(range(200), rows)})

    return wrong_on


@pytest.fixture
def create(write):
    def create(answers=ANSWERS, **options):
        sample = write("sample.csv", {"id": answers["id"][::-1], "y": [0] * len(answers["id"])})
        options = {"metric": "accuracy", "limit": 3, "answers": write("a.csv", answers)} | options
        return splitgate.Board.create("board", sample=sample, **options)

    return create


@pytest.fixture(scope="session")
def served(background):
    """Run `board serve board`. What it yields also has the `url`."""

    @contextmanager
    def served():
        with background("splitgate", "board", "serve", "board", "--port", "0") as site:
            site.url = await_start(site, lambda: re.search(r"http\S+", site.log.read_text())[0])
            yield site

    return served
