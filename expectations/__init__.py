"""Private: Great Expectations suites and custom expectations."""

from splitgate import telemetry

telemetry.switch_off()
