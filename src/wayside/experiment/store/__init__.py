"""Finished runs and result directories on disk."""
