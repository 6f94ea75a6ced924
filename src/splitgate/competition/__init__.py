"""Private: submission files."""
