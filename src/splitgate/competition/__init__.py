"""Private: submissions, packs, leaderboards and rehearsals."""
