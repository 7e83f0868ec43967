"""Results in memory, their statistics, and the comparison of algorithms."""
