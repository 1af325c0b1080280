"""Showing findings: terminal, Markdown, CSV, LaTeX, JSON, plots and the HTML page."""
