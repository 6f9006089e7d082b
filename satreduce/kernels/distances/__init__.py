"""Vectorised distances between rows, under the metrics and fuzzy relations."""
