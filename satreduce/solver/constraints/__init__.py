"""The constraint interface in `base`, and one module for each kind of constraint."""
