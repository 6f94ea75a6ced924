"""Prefect flows, each of which reads as its list of stages."""

from splitgate import telemetry

telemetry.switch_off()
