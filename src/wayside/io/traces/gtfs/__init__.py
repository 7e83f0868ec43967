"""Conversion of a GTFS timetable to bus trajectories."""
