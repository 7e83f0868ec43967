"""Site placement as a maximum coverage problem."""
