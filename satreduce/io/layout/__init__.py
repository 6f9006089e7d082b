"""Separate the data rows of a CSV file or worksheet from titles, headers, totals and notes.

A row that could be data is read as data. Only a row that is certainly not data is skipped, with a note. If both
interpretations are plausible, an error shows the row and names the options that resolve the ambiguity.
"""
