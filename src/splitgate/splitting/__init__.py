"""Private: grouping rows and dividing the groups between splits."""
