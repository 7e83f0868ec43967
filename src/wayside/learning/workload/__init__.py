"""Learning tasks, and the assignment of their samples to vehicles."""
