"""Road graphs on which generated vehicles move."""
