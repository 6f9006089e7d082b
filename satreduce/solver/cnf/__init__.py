"""Clauses of positive literals as bit masks, and their simplification."""
