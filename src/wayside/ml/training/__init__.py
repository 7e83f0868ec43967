"""The PyTorch side of a round. Only runs that train import this package."""
