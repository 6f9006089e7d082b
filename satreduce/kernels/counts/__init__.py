"""Kernels for the measures that derive from the counts of labels in each neighbourhood or class."""
