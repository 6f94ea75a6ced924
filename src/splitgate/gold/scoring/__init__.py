"""Private: the accuracy and honesty of one answer."""
