"""The example scripts run from start to end, and the benchmark's entry point works."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import satreduce as sr

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


@pytest.mark.parametrize(
    ("script", "expected_text", "expected_file"),
    [
        ("radius_sweep.py", "radius 0.05, 0.1, 0.15, 0.2, 0.25", "sweep/size-radius.pdf"),
        ("cheapest_tests.py", "all proven", "tradeoff.png"),
        ("learn_rules.py", "Classified: 8 rows", "rules.json"),
        ("noisy_panel.py", "Panel: age, smoker, glucose", "panel.png"),
    ],
)
def test_script_prints_and_writes_its_results(script, expected_text, expected_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [script])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    output = capsys.readouterr().out
    assert expected_text in output and "failed" not in output and (tmp_path / expected_file).exists()


def run_benchmark(*arguments, **options):
    command = [sys.executable, EXAMPLES / "benchmark" / "run.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@linux_only
def test_manual_names_every_benchmark_job():
    job_names = {line.split()[0] for line in run_benchmark("--list").stdout.splitlines()}
    manual = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("performance.md", "heuristic-results.md"))
    assert "approximate" in job_names and job_names <= set(re.findall(r"`([\w-]+)`", manual))


@linux_only
def test_benchmark_continues_after_skipped_and_failed_jobs(tmp_path):
    """`write`, `simulate` and `clock` use private names of the solver, so they also detect a missed rename."""
    table_path = shutil.copy(EXAMPLES / "study" / "tables" / "largest.csv", tmp_path / "sonar-q2.csv")
    reduct_count = sr.count_reducts(sr.read_table(table_path)).count
    # This stub of SHD is right only when it gets an output file as its third argument, so the job `count` fails.
    (tmp_path / "shd").write_text(f'#!/bin/sh\nif [ "$3" ]; then echo {reduct_count}; else echo 0; fi\n')
    (tmp_path / "shd").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    job_names = ["wide", "release", "count", "write", "simulate", "clock", "heuristics"]
    options = "--smoke", "--limit", "60", "--output", tmp_path / "results.md"

    process = run_benchmark(tmp_path, *options, "--jobs", *job_names, env=environment)

    assert (process.returncode, process.stdout) == (1, "")
    assert "the answers on sonar-q2 disagree" in process.stderr and process.stderr.endswith("jobs failed: count\n")
    header, *sections = re.split(r"## Job `.*`\n\n", (tmp_path / "results.md").read_text("utf-8"))
    results = dict(zip(job_names, sections, strict=True))
    assert "Python 3." in header and "numba" in header
    assert results["wide"].startswith("Skipped: needs one of the tables Yale,")
    assert results["release"].startswith("Skipped: needs --release PYTHON")
    assert results["count"].startswith("Failed")
    assert f"| Reducts | {reduct_count:,} |" in results["write"]
    assert all("| sonar-q2 |" in results[name] for name in ("simulate", "clock", "heuristics"))
