"""Scripts that are each timed as a process. One prints a JSON object, or nothing."""
