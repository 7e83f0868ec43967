"""Reinforcement learning, shared by vehicle selection and cache placement."""
