"""Private: measure a model on a handful of reference cards."""
