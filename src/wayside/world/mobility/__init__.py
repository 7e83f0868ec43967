"""Vehicle tracks, from a trace or from a generator."""
