"""Exact rough-set reducts: minimal sets of columns that discern a table's rows as well as all columns do.

The names in `__init__.pyi` are imported on first use, so that importing the package is fast. The examples in their
docstrings assume `import satreduce as sr`, and a clone of the project as the working directory.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# `import *` must not need scikit-learn.
__all__.remove("ReductSelector")
__all__.remove("RuleClassifier")
