"""The switches that keep Prefect and Great Expectations from calling home."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def switch_off() -> None:
    """Call this before importing either library: Prefect starts its analytics on import."""
    os.environ.update(SWITCHES)
