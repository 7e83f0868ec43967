"""Presentation of results: comparison tables, figures, terminal output and the HTML report."""
