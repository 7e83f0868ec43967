"""Executing runs in this process, a process pool or a cluster, and collecting their outcomes."""
