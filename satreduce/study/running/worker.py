"""The functions that run inside a `Sandbox` process, which loads user code and calls it on request."""

import inspect
import math
import multiprocessing
import os
import pickle
import random
import sys
import time
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import compress
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Any, cast

import loky.process_executor
import numpy as np

from satreduce.errors import InputError
from satreduce.study.running.process_tree import start_watchdog
from satreduce.study.running.store import Record
from satreduce.study.running.user_code import UserCode, describe_error

# Interpreter settings for the sandbox process, which its children do not inherit. Bytecode is not cached, because
# the cache misses a source edit made within a second of the previous edit.
STARTUP_ENVIRONMENT = dict.fromkeys(["PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"], "1")
_loaded_code: dict[str, Any] = {}  # The unpickled functions and estimators, by fingerprint.


def initialize_process(study_pid: int) -> None:
    """Start the watchdog, empty stdin, redirect stdout to stderr, and restore the defaults that user code expects."""
    start_watchdog(study_pid)
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(2, 1)
    for name in STARTUP_ENVIRONMENT:
        del os.environ[name]
    multiprocessing.set_start_method(None, force=True)
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # Otherwise loky replaces a process whose memory grows.


def call_with_status(function: Callable[..., Record], *arguments: object) -> Record:
    """Return the record of `function` with the status "done", or a "failed" record if it raises any exception."""
    try:
        return {"status": "done", **function(*arguments)}
    except BaseException as error:
        return {"status": "failed", "error": describe_error(error)}


def load_code(job: str, code: UserCode) -> Record:
    """Import the module of `job` and unpickle `code`, so that `run_job` does not include the loading time."""
    resolve_name(job)
    for module in ("queries.check", "queries.reducts", "heuristics.api") if code.uses_solver else ():
        import_module(f"satreduce.{module}")  # Their kernels load slowly, which must not count as run time.
    sys.path[:0] = filter(None, [code.module_directory])
    _loaded_code[code.fingerprint] = pickle.loads(code.pickled)
    return {}


def run_job(job: str, fingerprint: str, arguments: tuple[object, ...]) -> Record:
    """Call `job`, a "module:function" name, with the code loaded under `fingerprint` and then `arguments`."""
    return cast(Record, resolve_name(job)(_loaded_code[fingerprint], *arguments))


def run_user_method(method: Callable[..., Any], pickled_table: bytes, optional_arguments: dict[str, Any]) -> Record:
    """Call `method` with the table and the `optional_arguments` that it declares, and time the call.

    In the returned record, "cold" is true if the call imported a module, which inflates "seconds".
    """
    table = pickle.loads(pickled_table)
    if hasattr(method, "get_support"):
        method = _wrap_selector(method)
    parameters: Iterable[str] = ()
    with suppress(ValueError, TypeError):  # Compiled functions may have no signature.
        parameters = list(inspect.signature(method, annotation_format=Format.STRING).parameters)[1:]
    bound_keywords = getattr(method, "keywords", {})  # Keywords bound by `functools.partial` are not overridden.
    keywords = {
        name: optional_arguments[name]
        for name in parameters
        if name in optional_arguments and name not in bound_keywords
    }
    random.seed(optional_arguments["seed"])
    np.random.seed(optional_arguments["seed"])
    module_count, start_time = len(sys.modules), time.perf_counter()
    answer = _parse_answer(method(table, **keywords), table.attributes)
    return {"answer": answer, "seconds": time.perf_counter() - start_time, "cold": len(sys.modules) > module_count}


def _wrap_selector(selector: Any) -> Callable[..., Any]:
    """Adapt a scikit-learn `selector` to a method. It is fitted on `Table.to_numbers`, with median imputation."""

    def select_attributes(table: Any, seed: int) -> Any:
        from satreduce.study.running.classifiers import clone_with_seed

        numbers = table.to_numbers()
        numbers[:, np.isnan(numbers).all(axis=0)] = 0
        imputed = np.where(np.isnan(numbers), np.nanmedian(numbers, axis=0), numbers)
        return clone_with_seed(selector, seed).fit(imputed, table.decision and table.decision.codes).get_support()

    return select_attributes


def _parse_answer(answer: Any, attribute_names: tuple[str, ...]) -> list[str]:
    """Return the names selected by `answer`: names, 0-based indices, a mask, or an object with `attributes`."""
    answer = getattr(answer, "attributes", answer)
    if isinstance(answer, str):
        return [str(answer)]
    if not isinstance(answer, Iterable) or isinstance(answer, Mapping):
        raise InputError(f"it returned {type(answer).__name__}, not a list of attribute names")
    items, attribute_count = list(answer), len(attribute_names)
    if all(isinstance(item, str) for item in items):
        return sorted(map(str, items)) if isinstance(answer, set | frozenset) else list(map(str, items))
    if _is_mask(items, attribute_count):
        if len(items) != attribute_count:
            raise InputError(f"it returned a mask of {len(items)} values for {attribute_count} attributes")
        return list(compress(attribute_names, items))
    if all(isinstance(item, Integral) and 0 <= int(item) < attribute_count for item in items):
        return [attribute_names[item] for item in items]
    raise InputError(f"it returned {items!r:.60}, not attribute names or positions from 0 to {attribute_count - 1}")


def _is_mask(items: list[Any], attribute_count: int) -> bool:
    """Return whether `items` are booleans, or zeros and ones that cannot be distinct attribute indices."""
    if not all(isinstance(item, Real | np.bool_) and item in (0, 1) for item in items):
        return False
    are_integers = all(isinstance(item, Integral) and not isinstance(item, bool) for item in items)
    return not (are_integers and len(set(items)) == len(items) and max(items) < attribute_count)
