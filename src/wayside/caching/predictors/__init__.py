"""Proactive policies, which forecast demand and prefetch items."""
