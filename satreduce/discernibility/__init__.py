"""Discernibility: the pairs of rows that the selected attributes do not separate, as constraints for the solver."""
