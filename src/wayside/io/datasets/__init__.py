"""Readers of workloads: request logs, message lists and labelled samples."""
