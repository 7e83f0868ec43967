"""Roadside units: their positions, their wiring and their automatic placement."""
