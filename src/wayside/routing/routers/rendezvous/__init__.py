"""Wayside's own router, which learns the marginal delivery gain of each additional copy."""
