"""The Python equivalents of the commands. Users import them from `wayside` itself."""
