"""The public queries on one input, and their results."""
