"""Matplotlib figures of a world and of each study's results."""
