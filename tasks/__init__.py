"""Private: one Prefect task for each stage, which calls the core and logs an artifact."""

from splitgate import _telemetry

_telemetry.switch_off()
