"""Turns an input and its options into the solver's input: a constraint and attribute weights."""
