import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from splitgate.engine.settings import EngineSettings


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
    """Take a spec through the stages without Prefect. A run that is not blocked has a `path`."""
    from splitgate.pipeline import (
        group,
        holdout,
        ingest,
        overlap,
        publish,
        runner,
        scoring,
        submission,
    )
    from splitgate.spec import load_spec

    def published(spec):
        spec = Path(spec).resolve()
        with runner.workspace(spec, EngineSettings()) as workdir:
            run = group.group(ingest.ingest(load_spec(spec), spec.parent, workdir))
            run = scoring.score_candidates(holdout.carve_holdout(overlap.check_overlap(run)))
            if run.problems:
                return run
            run, problems = submission.write_and_read_back(run)
            assert not problems
            run = publish.publish(run)
            return SimpleNamespace(**vars(run), path=run.versions.place(f"v{run.release}"))

    return published


@pytest.fixture
def tickets_release(published, spec_file):
    return lambda **keys: published(spec_file(**keys)).path
