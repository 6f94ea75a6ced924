"""Private: the work of each stage of a release, free of any orchestrator."""
