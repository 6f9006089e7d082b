import functools
import importlib
import os
import subprocess
import sys

import pytest

import satreduce as sr
from satreduce.study.running.fingerprints import compute_fingerprint
from satreduce.study.running.user_code import pack_code


def test_stored_runs_are_reused_only_if_their_inputs_are_unchanged(weather_file, tmp_path):
    path, store, cuts = tmp_path / "weather.csv", tmp_path / "runs.jsonl", tmp_path / "cuts.json"
    with open(weather_file) as file:
        path.write_text(file.read())

    def run_study(methods="frequency", **options):
        return sr.compare(path, methods, store=store, **options)

    first, repeated = run_study(), run_study()
    assert (first.reused, repeated.reused) == (0, 2) and first.runs == repeated.runs
    assert run_study(["frequency", "quickreduct"], seeds=2).reused == 2
    assert run_study(prune=True).reused == run_study(method_time_limit=5).reused == 1
    for options in ({"criterion": "pairwise"}, {"costs": {"sky": 2}}, {"costs": {"sky": 3}}, {"time_limit": 9}):
        assert run_study(**options).reused == 0
    assert run_study(stability=True, folds=2).reused == run_study(stability=True, folds=3).reused == 2
    path.write_text(path.read_text().replace("firm,yes", "firm,no", 1))
    assert run_study().reused == 0
    path.write_text("x,d\n1,a\n2,a\n3,b\n")
    for cut, size in ((2.5, 1), (9.5, 0)):
        sr.Cuts({"x": [cut]}).save(cuts)
        assert run_study(discretize=str(cuts)).runs[0].size == size


def test_a_truncated_record_is_recomputed_and_an_unknown_version_is_rejected(weather, tmp_path):
    store = tmp_path / "runs.jsonl"
    sr.compare(weather, store=store)
    store.write_bytes(store.read_bytes()[:-20])
    assert [sr.compare(weather, store=store).reused for _ in range(2)] == [8, 9]
    store.write_text(store.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(sr.InputError, match="format version 99"):
        sr.compare(weather, store=store)


NOTEBOOK = """
import dataclasses, functools
import numpy as np
LIMIT, WEIGHTS, NAMES = 10, np.array([11, 0]), {"a", "b", "c12"}
@functools.cache
def count_down(n):
    return count_down(n - 1) if n else 13
@dataclasses.dataclass
class Reducer:
    depth: int
    @property
    def size(self):
        return 14
    def __call__(self, table, extra, unused=15):
        return [count_down(LIMIT), WEIGHTS, NAMES, table in {"x", "y16"}]
def make_method(captured):
    inner = functools.update_wrapper(functools.partial(Reducer(17), extra=18), count_down)
    return lambda table: inner(table) * captured
method = make_method(19)
"""


def get_fingerprint(value):
    return compute_fingerprint(value)[0]


def compute_notebook_fingerprint(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return get_fingerprint(namespace["method"])


def test_any_change_to_a_method_changes_its_fingerprint():
    changed = {compute_notebook_fingerprint(NOTEBOOK.replace(str(number), "99")) for number in range(10, 20)}
    assert len(changed | {compute_notebook_fingerprint(NOTEBOOK)}) == 11
    assert compute_notebook_fingerprint(NOTEBOOK) == compute_notebook_fingerprint("unrelated = 1\n" + NOTEBOOK)
    assert get_fingerprint(functools.partial(min, 1)) != get_fingerprint(functools.partial(max, 1))


def test_a_fingerprint_is_the_same_in_every_process_and_after_use():
    script = NOTEBOOK + (
        "import numba, pickle\n"
        "from satreduce.study.running.fingerprints import compute_fingerprint\n"
        "compiled = numba.njit(lambda: 1)\n"
        "get_references = lambda: (method, compiled, np.random, Reducer)\n"
        "print(compute_fingerprint(get_references)[0])\n"
        "count_down(3), pickle.dumps(Reducer(1)), compiled(), np.random.seed(0)\n"
        "print(compute_fingerprint(get_references)[0])"
    )
    outputs = [
        subprocess.check_output([sys.executable, "-c", prefix + script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed, prefix in (("1", ""), ("5", "\n\nunrelated = 1"))
    ]
    assert len(set(b"".join(outputs).split())) == 1 and len(outputs[0].split()) == 2


def test_changing_a_module_global_changes_the_fingerprint(tmp_path, monkeypatch):
    (tmp_path / "tuned.py").write_text("LIMIT = 1\ndef reduce(table):\n    return [LIMIT]\n")
    monkeypatch.syspath_prepend(tmp_path)
    tuned = importlib.import_module("tuned")
    original = get_fingerprint(tuned.reduce)
    assert get_fingerprint(tuned.reduce) == original
    tuned.LIMIT = 2
    assert get_fingerprint(tuned.reduce) != original


def test_an_unpicklable_value_gets_a_new_fingerprint_each_time():
    numbers = (number for number in range(3))
    assert get_fingerprint(numbers) != get_fingerprint(numbers)


def test_changing_a_transitively_imported_module_changes_the_fingerprint(tmp_path):
    (tmp_path / "method.py").write_text("def reduce(table):\n    import direct\n    return direct.select()\n")
    (tmp_path / "direct.py").write_text("from indirect import select\n")
    fingerprints = []
    for answer in ("[0]", "[0]", "[1]"):
        (tmp_path / "indirect.py").write_text(f"def select():\n    return {answer}\n")
        fingerprints.append(pack_code(f"{tmp_path / 'method.py'}:reduce", for_cluster=False)[1].fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_the_fingerprint_of_an_answer_file_is_stable(weather, tmp_path):
    """It hashes the `repr` of `FiledAnswer`, so renaming that class or its fields would change it."""
    (tmp_path / "tool.csv").write_text("weather,sky")
    comparison = sr.compare(weather, [], answers=tmp_path / "tool.csv")
    assert comparison.settings["methods"] == {"tool": "tool.csv, hash c3e3a1c6e205"}
