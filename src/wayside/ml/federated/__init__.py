"""Federated rounds on the simulated clock: client jobs, costs, the server, compression and privacy."""
