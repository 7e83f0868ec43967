"""Reactive policies, which decide at each request. They use the same interface as user-defined ones."""
