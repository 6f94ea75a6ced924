"""Private: the folders and manifests that splitgate writes."""
