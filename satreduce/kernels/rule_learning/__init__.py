"""Kernels for approximate and weighted rules. They are compiled only when first needed."""
