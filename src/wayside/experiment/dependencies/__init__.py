"""What a user's code reads and imports during a run, and whether all of that is still unchanged."""
