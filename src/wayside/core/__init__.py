"""Shared infrastructure: settings, errors, random streams, plug-in loading, caches and compilation."""
