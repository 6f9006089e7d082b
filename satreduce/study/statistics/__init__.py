"""Compute gaps, means, ranks and significance tests from the records of a study's tasks."""
