"""Readers of static geometry: road lines and site positions."""
