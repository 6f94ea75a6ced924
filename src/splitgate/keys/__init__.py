"""Private: turning cells into normalized keys and their digests."""
