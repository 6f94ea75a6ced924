"""Private: the checks that compare splits, and their planted controls."""
