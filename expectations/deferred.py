"""The gates, imported on first use: an unchanged release need not wait for Great Expectations."""

from splitgate.pipeline.expectations import Expectations


def _gates() -> Expectations:
    from splitgate.expectations import gates

    return gates.EXPECTATIONS


EXPECTATIONS = Expectations(
    lambda run: _gates().check_inputs(run),
    lambda run, checks, found: _gates().confirm_overlap(run, checks, found),
    lambda run, problems, found: _gates().confirm_submission(run, problems, found),
)
