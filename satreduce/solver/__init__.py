"""Minimum, all and counted sufficient sets of a constraint, as hitting sets. Nothing here knows about tables."""
