"""Private: Great Expectations suites and custom expectations."""

from splitgate import _telemetry

_telemetry.switch_off()
