"""Private: the built-in suites, as Great Expectations JSON."""
