"""Private: metrics, intervals and candidate models."""
