"""Private: what a store holds: manifests, splits, history and cards."""
