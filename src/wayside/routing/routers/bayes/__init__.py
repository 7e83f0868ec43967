"""Routing with multi-period Bayesian networks (Wu, Guo, Cai and Liu, 2021)."""
