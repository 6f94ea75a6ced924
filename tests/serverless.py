"""The release flow's own code and gates, without Prefect's engine, artifacts or events."""

import importlib
from contextlib import nullcontext
from functools import partial

import pytest


def flow(models=False):
    """Patches only while it runs, so that the same test can also run the real flow."""
    module = importlib.import_module("splitgate.flows.release")

    def run(spec, **options):
        with pytest.MonkeyPatch.context() as patch:
            bypass_prefect(patch, models)
            outcome = module.release_flow.fn(str(spec), **options)
        return outcome.data.result if hasattr(outcome, "data") else outcome

    return run


def bypass_prefect(patch, models=False):
    from splitgate.tasks import attempts, release

    importlib.import_module("splitgate.flows.launch")  # or it would keep the patched names

    for module in (release, attempts):
        for name, task in list(vars(module).items()):
            if hasattr(task, "fn"):
                patch.setattr(module, name, task.fn)
    if not models:
        patch.setattr(release, "score_candidates", partial(_pass_over, "scoring"))
        patch.setattr(release, "write_submission", partial(_pass_over, "submission"))
    patch.setattr(release, "log_artifact", lambda *_: None)
    patch.setattr(attempts, "log_summary", lambda _: None)
    patch.setattr(attempts, "announcing", lambda *_: nullcontext(lambda _: None))


def _pass_over(stage, run):
    return run._through(stage, lambda record: record)
