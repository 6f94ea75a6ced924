"""Private: finding, hashing and reading users' files."""
