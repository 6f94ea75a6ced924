"""Releases without the work that has no bearing on a lineage or a store."""

_VERDICTS = {}


def spare_great_expectations(monkeypatch):
    """Skip the inputs' suites, and ask the overlap gate each distinct question once."""
    from splitgate.expectations import gates
    from splitgate.tasks import release

    def once(expectations, frame, validate=gates.validate):
        question = (*expectations[0].required, frame.to_csv())
        if question not in _VERDICTS:
            _VERDICTS[question] = validate(expectations, frame)
        return _VERDICTS[question]

    monkeypatch.setattr(release, "check_inputs", lambda run: run)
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
