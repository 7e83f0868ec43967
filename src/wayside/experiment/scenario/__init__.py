"""Loading and validating a scenario, and expanding it into hashed runs."""
