"""A checkpoint resumes only its own problem, from a validated state, in every format version."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas
import pytest
from samples import FAULTS_DIRECTORY

import satreduce as sr
from satreduce.runtime.checkpoint import codec, schema
from satreduce.runtime.checkpoint.file import CheckpointFile
from satreduce.runtime.files import open_atomic_output

CHECKPOINTS = Path(__file__).parents[1] / "released" / "checkpoints"

# By the suffix of a stored checkpoint: its input, its options, and the result of an uninterrupted run.
MINIMA = {
    "minimum_reduct": ("clauses.hgr", {}, 8),
    "dense": ("dense.csv.gz", {}, 8),
    "sparse": ("sparse.hgr.gz", {}, 54),
    "epsilon": ("noisy.csv.gz", {"epsilon": "0.1"}, 7),
}
COUNTS = {
    "count_reducts": ("clauses.hgr", {"max_size": 8}, {8: 9}),
    "count": (
        "binary.csv.gz",
        {"occurrences": True},
        {7: 1075, 8: 636313, 9: 16028066, 10: 16153607, 11: 643919, 12: 1583},
    ),
    "epsilon-count": ("binary.csv.gz", {"epsilon": "0.1", "max_size": 6}, {6: 71}),
    "lazy-count": ("tall.csv.gz", {}, {12: 5, 13: 2860, 14: 2894}),
}


def read_input(name):
    return (sr.read_clauses if ".hgr" in name else sr.read_table)(CHECKPOINTS / name)


def read_content(path):
    return msgspec.msgpack.decode(Path(path).read_bytes().partition(b"\n")[2])


def write_content(path, version, content):
    body = msgspec.msgpack.encode(content)
    checksum = hashlib.sha256(body).hexdigest()
    path.write_bytes(f"satreduce-checkpoint {version} {checksum}\n".encode() + body)


@pytest.fixture
def resume(tmp_path, monkeypatch):
    """Run a query from a copy of a stored checkpoint, and check that it restored the stored subtree queue."""

    def resume_query(query, name, data, **options):
        unclaimed, write_snapshot = [], CheckpointFile.write_snapshot

        def record_unclaimed(file):
            unclaimed.append(list(file.unclaimed_states.values()))
            write_snapshot(file)

        monkeypatch.setattr(CheckpointFile, "write_snapshot", record_unclaimed)
        result = query(data, checkpoint=shutil.copy(CHECKPOINTS / name, tmp_path), **options)
        first, last = (
            [state for state in states if isinstance(state, schema.SubtreeQueueState)]
            for states in (unclaimed[0], unclaimed[-1])
        )
        assert any(state.queued or state.active for state in first) and len(last) < len(first)
        assert (tmp_path / name).read_bytes().startswith(b"satreduce-checkpoint 2 ")
        return result

    return resume_query


@pytest.mark.parametrize("name", [*(f"1-{name}" for name in MINIMA), "2-epsilon"])
def test_a_stored_minimum_resumes(name, resume):
    input_name, options, expected_size = MINIMA[name[2:]]
    data = read_input(input_name)
    result = resume(sr.minimum_reduct, f"checkpoint-{name}", data, **options)
    assert (result.size, result.status) == (expected_size, "optimal")
    assert sr.check_reduct(data, result.attributes, time_limit=0, **options).is_reduct


@pytest.mark.parametrize("name", [*(f"1-{name}" for name in COUNTS), "2-count", "2-lazy-count"])
def test_a_stored_count_resumes(name, resume):
    input_name, options, expected_counts = COUNTS[name[2:]]
    result = resume(sr.count_reducts, f"checkpoint-{name}", read_input(input_name), **options)
    assert result.complete and result.by_size == expected_counts
    if result.occurrences:
        assert sum(result.occurrences.values()) == sum(size * count for size, count in expected_counts.items())


@pytest.mark.parametrize("command", ["minimum", "count"])
@pytest.mark.parametrize("names", [("order_1", "order_2"), ("order_2", "order_1")])
def test_a_different_declared_order_is_rejected(command, names, run_cli, tmp_path):
    path = tmp_path / "state"
    first, second = (
        (command, FAULTS_DIRECTORY / f"{name}.arff", "--dominance", "--checkpoint", path) for name in names
    )
    assert run_cli(*first)[0] == 0
    stored = path.read_bytes()
    status, _, error = run_cli(*second)
    assert status == 2 and "other column types or value orders" in error and path.read_bytes() == stored


@pytest.mark.parametrize(
    "options", [{"radius": 0.5}, {"radius": 0.5, "metric": "euclidean"}, {"fuzzy": True}, {"discretize": "mdl"}]
)
def test_a_different_declared_type_is_rejected(options, tmp_path):
    frame = pandas.DataFrame({"a": [1, 2, 9], "b": [1, 5, 1], "d": list("pqq")})
    tables = [sr.Table.from_frame(frame), sr.Table.from_frame(frame.astype({"a": "category"}))]
    sr.minimum_reduct(tables[0], checkpoint=tmp_path / "state", **options)
    with pytest.raises(sr.InputError, match="is for"):
        sr.minimum_reduct(tables[1], checkpoint=tmp_path / "state", **options)
    for table in tables:  # Types do not affect a comparison for equality.
        assert sr.minimum_reduct(table, checkpoint=tmp_path / "plain").attributes == ("a",)


def test_a_different_declared_direction_is_rejected(read_table_text, tmp_path):
    header = "**ATTRIBUTES\na: (continuous)\nb: (continuous)\nd: [1, 2]\ndecision: d\n**PREFERENCES\n"
    gain, cost = (
        read_table_text(f"{header}a: {direction}\nb: gain\nd: gain\n**EXAMPLES\n1 1 1\n2 2 2\n**END\n", "t.isf")
        for direction in ("gain", "cost")
    )
    assert sr.count_reducts(gain, dominance=True, checkpoint=tmp_path / "state").count == 2
    with pytest.raises(sr.InputError, match="value orders"):
        sr.count_reducts(cost, dominance=True, checkpoint=tmp_path / "state")


def test_a_stored_run_is_not_reused_for_a_different_declared_type(tmp_path):
    frame = pandas.DataFrame({"a": ["1", "2", "9"], "b": [1, 5, 1], "c": [1, 1, 5], "d": list("pqq")})
    studies = [
        sr.compare(sr.Table.from_frame(frame, nominal=nominal), "exact", radius=0.5, store=tmp_path / "runs")
        for nominal in ((), "a", "a")
    ]
    assert [(study.runs[0].size, study.reused) for study in studies] == [(2, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize(("name", "expected"), [("order_1", ("b", "c")), ("order_2", ("a",))])
def test_version_1_state_is_discarded_if_the_problem_depends_on_declarations(name, expected, tmp_path):
    table = sr.read_table(FAULTS_DIRECTORY / f"{name}.arff")
    path = shutil.copy(CHECKPOINTS / "checkpoint-1-dominance", tmp_path)
    result = sr.minimum_reduct(table, dominance=True, checkpoint=path)
    assert (result.attributes, result.status) == (expected, "optimal") and "not reused" in result.notes[-1]
    assert Path(f"{path}.v1").read_bytes() == (CHECKPOINTS / "checkpoint-1-dominance").read_bytes()
    path = shutil.copy(CHECKPOINTS / "checkpoint-1-dominance-count", tmp_path)
    resumed = sr.count_reducts(table, dominance=True, checkpoint=path)
    assert resumed.complete and resumed.by_size == sr.count_reducts(table, dominance=True).by_size


def test_a_version_1_incumbent_is_reused_only_if_sufficient(tmp_path, monkeypatch):
    table, options = read_input("points.csv.gz"), {"radius": "0.25", "epsilon": "0.05"}
    path = Path(shutil.copy(CHECKPOINTS / "checkpoint-1-radius", tmp_path))
    content, minimum = read_content(path), sr.minimum_reduct(table, checkpoint=path, **options)
    assert (minimum.size, minimum.status) == (7, "optimal")
    monkeypatch.setattr("satreduce.solver.minimum.MinimumHittingSetSolver.close_gap", lambda *_: None)
    greedy = sr.minimum_reduct(table, **options)
    assert greedy.size > 7 and greedy.lower_bound < content["states"]["/bounds"]["lower"]
    for names in (minimum.attributes, ["c0"]):
        content["states"]["/bounds"]["incumbent"] = sum(1 << table.attributes.index(name) for name in names)
        write_content(path, 1, content)
        result = sr.minimum_reduct(table, checkpoint=path, **options)
        assert sr.check_reduct(table, result.attributes, time_limit=0, **options).is_reduct
        assert result.lower_bound == greedy.lower_bound and (len(names) == 1 or result.attributes == names)


def iter_records(content):
    """Yield each mapping in `content` whose keys are field names."""
    if isinstance(content, dict) and all(isinstance(key, str) for key in content):
        yield content
    for item in content.values() if isinstance(content, dict) else content:
        if isinstance(item, dict | list):
            yield from iter_records(item)


@pytest.mark.parametrize("version", [1, 2])
def test_an_unknown_or_missing_field_is_an_error(version, tmp_path):
    table, path = read_input("binary.csv.gz"), tmp_path / "state"
    content = read_content(CHECKPOINTS / f"checkpoint-{version}-count")
    records = content["states"].values() if version == 1 else iter_records(content)
    distinct_records = {tuple(record): record for record in records}
    assert {"_queue", "queued"} & {field for fields in distinct_records for field in fields}
    for fields, record in distinct_records.items():
        original = dict(record)
        mutations = [original | {"unknown": 0}]
        mutations += [{name: original[name] for name in fields if name != removed} for removed in fields]
        for mutation in mutations:
            record.clear()
            record.update(mutation)
            write_content(path, version, content)
            stored = path.read_bytes()
            with pytest.raises(sr.InputError, match=f"does not match format version {version}"):
                sr.count_reducts(table, occurrences=True, checkpoint=path)
            assert path.read_bytes() == stored
        record.clear()
        record.update(original)


@pytest.mark.parametrize(
    ("name", "key_suffix"),
    [("count", "/tree"), ("count", "/counts"), ("epsilon-count", "/tree"), ("epsilon-count", "/verified")],
)
def test_a_count_and_its_subtree_queue_are_required_together(name, key_suffix, tmp_path):
    input_name, options, _ = COUNTS[name]
    content = read_content(CHECKPOINTS / f"checkpoint-1-{name}")
    content["states"] = {key: state for key, state in content["states"].items() if not key.endswith(key_suffix)}
    write_content(tmp_path / "state", 1, content)
    with pytest.raises(sr.InputError, match="a count or its subtree queue is missing"):
        sr.count_reducts(read_input(input_name), checkpoint=tmp_path / "state", **options)


@pytest.mark.parametrize(
    ("scope", "covers"),
    [((("renamed", ""),), np.zeros((1, 1), "u8")), ((), np.zeros((1, 1), "i4")), ((), np.zeros(1, "u8")), ((), 1)],
)
def test_an_unknown_scope_or_array_type_is_an_error(scope, covers):
    body = (CHECKPOINTS / "checkpoint-2-lazy-count").read_bytes().partition(b"\n")[2]
    content = codec.decode_messagepack(body)
    assert codec.encode_snapshot(codec.validate_snapshot(content)) == body
    entry = next(entry for entry in content["entries"] if entry["state"]["type"] == "enumeration")
    entry["scope"], entry["state"]["emitted_covers"] = scope, [covers]
    with pytest.raises(msgspec.ValidationError):
        codec.validate_snapshot(content)


def test_integers_wider_than_64_bits_are_stored(tmp_path):
    clauses = sr.Hypergraph.from_clauses([[first, first + 1] for first in range(0, 140, 2)])
    for _ in range(2):
        assert sr.count_reducts(clauses, checkpoint=tmp_path / "count").count == 2**70
        result = sr.minimum_reduct(clauses, costs={"0": 10**30, "1": 10**31}, checkpoint=tmp_path / "minimum")
        assert result.cost == 10**30 + 69


def test_the_next_run_removes_the_temporary_file_of_a_killed_one(run_cli, weather_file):
    arguments = ["count", weather_file, "--checkpoint", weather_file.with_name("state")]
    code = "import os; os.fsync = lambda _: os._exit(9); import satreduce.__main__"
    assert subprocess.run([sys.executable, "-c", code, *arguments], check=False).returncode == 9
    assert list(weather_file.parent.glob(".satreduce-*.part"))
    assert run_cli(*arguments)[0] == 0
    assert sorted(path.name for path in weather_file.parent.iterdir()) == ["state", "weather.csv"]


def test_two_writers_of_one_file_never_publish_a_partial_one(tmp_path):
    path = tmp_path / "output"
    with pytest.raises(sr.InputError, match="cannot write"), open_atomic_output(path) as first:
        first.write(b"first")
        second_output = open_atomic_output(path)
        second_output.__enter__().write(b"partial")
    assert not path.exists()
