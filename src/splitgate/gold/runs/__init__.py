"""Private: plan, store, summarize and compare runs."""
