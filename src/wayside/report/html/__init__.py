"""Self-contained HTML pages, with their templates, script and style sheet."""
