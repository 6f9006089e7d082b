"""Measures of a set of attributes, and what each attribute adds: pairs separated, certain rows, entropy removed."""

import lazy_loader

# Their kernels load only when a relation is asked for a measure.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
