"""Private: tables in pieces, and where the work on those pieces runs."""
