"""Optional dependencies, and lazy imports by name."""

from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

from satreduce.errors import SatreduceError

# By module name: the package name for messages, and the extra that installs it.
_PACKAGES = {
    "pandas": ("pandas", "study"),
    "sklearn": ("scikit-learn", "study"),
    "distributed": ("Dask distributed", "cluster"),
}


class MissingPackageError(SatreduceError, ImportError):
    """A feature needs an optional package that is not installed."""


def require_package(module: str, feature: str) -> None:
    """Raise `MissingPackageError` for `feature`, with the install command, unless `module` is installed."""
    if find_spec(module) is None:
        package, extra = _PACKAGES[module]
        raise MissingPackageError(f'{feature} needs {package}. Install it with: pip install "satreduce[{extra}]"')


import_object = cache(resolve_name)  # Imports "module:object" on first use, for the registries.
