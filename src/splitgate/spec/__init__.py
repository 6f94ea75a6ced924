"""Private: the model of splitgate.yaml and its loader."""
