"""Releases without the work that has no bearing on a lineage or a store."""

from dataclasses import replace

import pytest

import splitgate

_VERDICTS = {}


def runner(models=False):
    """`release` without Prefect, which reports a transient error and does not wait to retry."""
    from splitgate.pipeline import events, scoring, submission

    def run(spec, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(events, "RETRY_SECONDS", [])
            if not models:
                patch.setattr(scoring, "score_candidates", lambda run: run)
                patch.setattr(submission, "write_and_read_back", lambda run: (run, None))
            return release(spec, prefect=False, **options)

    release = splitgate.release
    return run


def spare_great_expectations(monkeypatch):
    """Skip the inputs' suites, and ask the overlap gate each distinct question once."""
    from splitgate.expectations import gates

    def once(expectations, frame, validate=gates.validate):
        question = (*getattr(expectations[0], "required", ()), frame.to_csv())
        if question not in _VERDICTS:
            _VERDICTS[question] = validate(expectations, frame)
        return _VERDICTS[question]

    unchecked = replace(gates.EXPECTATIONS, check_inputs=lambda run: run)
    monkeypatch.setattr(gates, "EXPECTATIONS", unchecked)
    monkeypatch.setattr(gates, "validate", once)


def spare_charts(monkeypatch):
    """Drawing takes much of the time of a tiny release."""
    from splitgate.report import charts

    monkeypatch.setattr(charts, "_as_svg", lambda name, _draw: name)


def in_a_process(patch, publish, work, *arguments):
    """For `publishers.start`."""
    spare_charts(patch)
    spare_great_expectations(patch)
    work(patch, publish, *arguments)
