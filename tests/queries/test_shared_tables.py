"""Checks the reference answers for real tables, if `../shared/tables` exists."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TABLES_DIRECTORY = ROOT.parent / "shared" / "tables"


@pytest.mark.skipif(not TABLES_DIRECTORY.is_dir(), reason="needs ../shared/tables")
def test_answers_match_the_reference():
    process = subprocess.run(
        [sys.executable, ROOT / "examples" / "check_answers.py", TABLES_DIRECTORY],
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert int(process.stdout.splitlines()[-1].split()[0]) > 400
