"""Private: the ways to ask a model."""
