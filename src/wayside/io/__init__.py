"""Readers that convert input files to typed tables. This package does not depend on the simulation."""
