"""Representations of the discernibility function for users: a formula, a matrix and a graph."""
