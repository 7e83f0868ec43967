"""Readers of vehicle positions and of recorded contacts."""
