"""Parsing of option values and names, and formatting of results as text, JSON, HTML and LaTeX."""
