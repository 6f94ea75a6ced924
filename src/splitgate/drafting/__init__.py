"""Private: look at data, and draft its spec."""
