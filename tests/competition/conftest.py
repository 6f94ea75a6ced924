import json
from functools import partial

import pytest

import splitgate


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
