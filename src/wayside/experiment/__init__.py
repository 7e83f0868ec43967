"""A scenario, its runs, and their stored results."""
