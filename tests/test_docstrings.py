"""Every public function documents its parameters, and has an example that runs."""

import doctest
import inspect
import shutil
from pathlib import Path

import pytest

import satreduce as sr
from satreduce.problem.spec import OPTIONS

FUNCTIONS = [
    *filter(inspect.isfunction, (getattr(sr, name) for name in sr.__all__)),
    *(sr.Table.from_frame, sr.Table.from_arrays, sr.Table.to_frame, sr.Table.to_numbers, sr.Hypergraph.from_clauses),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_docstring_names_every_parameter(function):
    parameters = inspect.signature(function).parameters.keys() - {"options", "self"}
    assert {name for name in parameters if f"`{name}`" not in function.__doc__} == set()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "public_object",
    [*FUNCTIONS, sr.MonotoneTest, sr.ReductSelector, sr.RuleClassifier],
    ids=lambda public_object: public_object.__name__,
)
def test_docstring_example_passes(public_object, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples", copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    parser = doctest.DocTestParser()
    example = parser.get_doctest(public_object.__doc__, {"sr": sr}, public_object.__name__, None, 0)
    failure_count, attempt_count = doctest.DocTestRunner().run(example)
    assert attempt_count and not failure_count


def test_docstring_lists_only_the_accepted_options():
    assert all(f"`{name}`" in sr.minimum_reduct.__doc__ for name in OPTIONS)
    assert "`radius`" in sr.dependency_degree.__doc__ and "`costs`" not in sr.dependency_degree.__doc__


def test_every_public_signature_can_be_inspected():
    """An annotation that names what only the type checker imports would raise a `NameError` here."""
    callables = [value for name in sr.__all__ if callable(value := getattr(sr, name))]
    methods = [
        method
        for public_class in filter(inspect.isclass, callables)
        for name, method in inspect.getmembers(public_class, inspect.isroutine)
        if callable(method) and (name == "__init__" or not name.startswith("_"))
        if str(getattr(method, "__module__", None)).startswith("satreduce")
    ]
    functions = [*filter(inspect.isfunction, callables), *methods]
    assert len([inspect.signature(function) for function in functions]) > 100
