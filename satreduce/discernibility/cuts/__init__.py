"""Cuts of numeric attributes as a hitting set problem: its attributes are candidate cuts, and its clauses row pairs."""
