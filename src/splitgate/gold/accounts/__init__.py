"""Private: accounts written from cards, and damaged in recorded ways."""
