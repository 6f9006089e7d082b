"""Documents the parameters that many public functions share, by appending to each function's docstring."""

import inspect
from collections.abc import Callable
from typing import Any

from satreduce.problem.spec import OPTIONS

_SHARED_PARAMETERS = {
    "table": "a `Table`; if the signature allows it, also a `Hypergraph`, `MonotoneTest` or `SubsetTest`",
    "engine": "`maxsat`, `search`, or `auto`, which solves every problem that either of them solves",
    "time_limit": "in seconds, or None for no limit",
    "jobs": "the number of threads, by default one for each core; no answer depends on it",
    "progress": "a function that is called periodically with a status line",
    "checkpoint": "the path of a file that stores the search state; repeating the call resumes from it",
    "scheduler": "the address or a client of a Dask cluster, over which long searches are distributed",
}


def documented[Function: Callable[..., Any]](*unsupported: str) -> Callable[[Function], Function]:
    """Append a list of the function's shared parameters and options, except the `unsupported` names or categories."""

    def extend_docstring(function: Function) -> Function:
        parameters = function.__annotations__
        descriptions = {name: text for name, text in _SHARED_PARAMETERS.items() if name in parameters}
        for name, option in OPTIONS.items() if "options" in parameters else ():
            if name not in unsupported and option.category not in unsupported:
                descriptions[name] = (f"with `{option.needs}`: " if option.needs else "") + option.help
        bullets = "".join(f"\n- `{name}`: {text}." for name, text in descriptions.items())
        function.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\nShared parameters:\n{bullets}"
        return function

    return extend_docstring
