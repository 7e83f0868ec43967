"""The built-in selectors and aggregators. They use the same interface as a user's."""
