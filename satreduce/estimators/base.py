"""The base class of the scikit-learn estimators: parameter declaration and input validation."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, ClassVar

import numpy as np

from satreduce.errors import format_suggestion
from satreduce.runtime.extras import require_package
from satreduce.table.model import Table

require_package("sklearn", "An estimator")

from sklearn.base import BaseEstimator  # noqa: E402
from sklearn.utils.validation import validate_data  # noqa: E402


def _convert_rows(rows: Sequence[Any]) -> Any:
    """Return `rows` as an array, of dtype object if NumPy would convert numbers to strings or round integers."""
    array = np.asarray(rows)
    is_lossy = array.dtype.kind in "US" or (array.dtype.kind == "f" and (abs(array) >= 2**53).any())
    return np.asarray(rows, object) if is_lossy else array


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose `__init__` is generated from `_PARAMETERS`, a mapping from parameter names to defaults.

    All parameters except the first are keyword-only.
    """

    _PARAMETERS: ClassVar[Mapping[str, Any]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "_PARAMETERS" not in vars(cls):
            return
        defaults = cls._PARAMETERS
        parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
        for index, (name, default) in enumerate(defaults.items()):
            kind = Parameter.KEYWORD_ONLY if index else Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(Parameter(name, kind, default=default))
        signature = Signature(parameters)

        def set_parameters(self: Any, *args: Any, **kwargs: Any) -> None:
            for name in kwargs.keys() - defaults.keys():
                raise TypeError(f"{cls.__name__} has no parameter {name!r}.{format_suggestion(name, defaults)}")
            arguments = signature.bind(self, *args, **kwargs).arguments
            vars(self).update({name: arguments.get(name, default) for name, default in defaults.items()})

        # scikit-learn's `get_params` reads the parameter names from the signature.
        set_parameters.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__ = set_parameters  # type: ignore[method-assign]

    def _validate_input(self, X: Any, y: Any = None, **kwargs: Any) -> tuple[Any, Any]:
        """Return (`X`, `y`) validated by scikit-learn's `validate_data`, which receives `kwargs`.

        A data frame is not converted, because a single array would round its integers and lose its categories.
        """
        kwargs |= {"dtype": None, "accept_sparse": True, "ensure_all_finite": False}
        if isinstance(X, list | tuple):
            X = _convert_rows(X)
        kwargs["skip_check_array"] = hasattr(X, "columns")
        if y is None:
            kwargs.pop("multi_output", None)
            return validate_data(self, X, y if kwargs.get("reset", True) else "no_validation", **kwargs), None
        X, validated_y = validate_data(self, X, y, **kwargs)
        return X, y if hasattr(y, "to_frame") or hasattr(y, "columns") else validated_y

    @property
    def _feature_names(self) -> Any:
        return getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])

    def _build_table(self, X: Any, y: Any) -> Table:
        return Table.from_arrays(X, y, names=self._feature_names)

    def _get_options(self, names: Any) -> dict[str, Any]:
        """Return the values of the parameters `names`."""
        for name in names:
            if isinstance(getattr(self, name), Iterator):  # A second `fit` would find an iterator exhausted.
                setattr(self, name, list(getattr(self, name)))
        return {name: getattr(self, name) for name in names}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        input_tags = tags.input_tags
        input_tags.allow_nan = input_tags.string = input_tags.sparse = True
        return tags
