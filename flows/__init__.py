"""Prefect flows, each of which reads as its list of stages."""

from splitgate import _telemetry

_telemetry.switch_off()
