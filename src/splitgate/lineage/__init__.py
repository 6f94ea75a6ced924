"""Private: what keeps rows on their side from one release to the next."""
