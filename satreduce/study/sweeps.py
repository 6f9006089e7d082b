"""Parameter sweeps: a study runs each table for every combination of the listed radii and epsilons."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from satreduce.errors import InputError, LimitError
from satreduce.problem.spec import OPTIONS
from satreduce.text.parsing import parse_fraction
from satreduce.text.printing import format_number

SWEEP_OPTIONS = ("radius", "epsilon")
SweepPoint = dict[str, Any]  # Maps each swept option to one of its values: a `Fraction`, or None.

_MAX_RANGE_VALUES, _MAX_POINTS = 1_000, 10_000


def list_sweep_points(options: Mapping[str, Any]) -> list[SweepPoint]:
    """Return each combination of the values of the lists and ranges in `options`, or one empty point without any."""
    value_lists = {}
    for name in SWEEP_OPTIONS:
        items: Any = [options[name]] if _is_range(options.get(name)) else options.get(name)
        # A NumPy array of shape () is a scalar, although it passes as an `Iterable`.
        if isinstance(items, Iterable) and not isinstance(items, str) and getattr(items, "shape", None) != ():
            values = (value for item in items for value in (_expand_range(item, name) if _is_range(item) else [item]))
            value_lists[name] = dict.fromkeys(OPTIONS[name].parse(value, name) for value in values)
            if not value_lists[name]:
                raise InputError(f"the list of {name} is empty.")
    if (point_count := math.prod(map(len, value_lists.values()))) > _MAX_POINTS:
        raise LimitError(f"the sweep has {point_count:,} settings, more than the limit of {_MAX_POINTS:,}.")
    return [dict(zip(value_lists, values, strict=True)) for values in product(*value_lists.values())]


def _is_range(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def _expand_range(text: str, option: str) -> list[str]:
    """Return the values of the range `text` as exact text: START, START + STEP and so on, up to and including STOP."""
    subject = f"the {option} range {text.strip()!r}"
    if len(parts := text.split(":")) != 3:
        raise InputError(f"{subject} must be START:STOP:STEP with decimal points, such as 0.1:0.5:0.05.")
    start, stop, step = (
        parse_fraction(part, f"{name} of {subject}")
        for name, part in zip(("START", "STOP", "STEP"), parts, strict=True)
    )
    if not step:
        raise InputError(f"STEP of {subject} must be more than 0.")
    if stop < start or step > stop > 0:  # MATLAB's order, START:STEP:STOP, would silently give only START.
        problem = "STOP below START" if stop < start else "STEP above STOP"
        raise InputError(f"{subject} has {problem}: the order is START:STOP:STEP.")
    if (value_count := (stop - start) // step + 1) > _MAX_RANGE_VALUES:
        raise LimitError(f"{subject} has {value_count:,} values, more than the limit of {_MAX_RANGE_VALUES:,}.")
    return [format_number(start + index * step) for index in range(value_count)]


def format_sweep_point(sweep: SweepPoint) -> str:
    """Return text such as "radius 0.1, epsilon 0". Options whose value in `sweep` is None are omitted."""
    return ", ".join(f"{name} {format_number(value)}" for name, value in sweep.items() if value is not None)


def format_case_label(table_name: str, sweep: SweepPoint) -> str:
    """Return a label such as "zoo (radius 0.1)", or `table_name` if `sweep` has no value."""
    suffix = format_sweep_point(sweep)
    return f"{table_name} ({suffix})" if suffix else table_name
