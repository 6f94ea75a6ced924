"""The release flow's own code and gates, without Prefect's engine, artifacts or models."""

import importlib
from types import SimpleNamespace


def flow(monkeypatch):
    module = importlib.import_module("splitgate.flows.release")
    from splitgate.tasks import _release, _stage

    stages = {name: task.fn for name, task in vars(_release).items() if hasattr(task, "fn")}
    stages |= dict.fromkeys(["score_candidates", "write_submission"], lambda run: run)
    monkeypatch.setattr(module, "tasks", SimpleNamespace(**stages))
    monkeypatch.setattr(_stage, "log_artifact", lambda *_: None)

    def run(spec, **options):
        outcome = module.release_flow.fn(str(spec), **options)
        return outcome.data.result if hasattr(outcome, "data") else outcome

    return run
