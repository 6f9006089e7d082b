"""The kernel cache never loads stale code or another processor's, and never raises an error.

Each test runs a copy of the cache and compiler modules with one small kernel.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import satreduce

KERNEL = """
from satreduce.kernels.compiler import kernel
from satreduce.kernels.helper import add_offset

@kernel
def increment(number: int) -> int:
    return add_offset(number)
"""
HELPER = "from satreduce.kernels.compiler import inlined\n@inlined\ndef add_offset(number):\n    return number + {}\n"
SCRIPT = """
from satreduce.kernels import cache, tiny
print(tiny.increment(1), "compiled" if tiny.increment.stats.cache_misses else "loaded", *cache.save_errors)
"""


@pytest.fixture
def kernel_directory(tmp_path):
    directory = tmp_path / "satreduce" / "kernels"
    directory.mkdir(parents=True)
    for name in (
        "__init__.py",
        "__init__.pyi",
        "kernels/__init__.py",
        "kernels/cache.py",
        "kernels/compiler.py",
        "errors.py",
    ):
        shutil.copy(Path(satreduce.__file__).parent / name, directory.parent / name)
    shutil.copytree(
        Path(satreduce.__file__).parent / "runtime", directory.parent / "runtime", copy_function=shutil.copy
    )
    (directory / "tiny.py").write_text(KERNEL)
    (directory / "helper.py").write_text(HELPER.format(1))
    return directory


def run_kernel(kernel_directory, prelude="", **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", prelude + SCRIPT]
    process = subprocess.run(
        command, cwd=kernel_directory.parents[1], env=environment | variables, capture_output=True, text=True
    )
    assert not process.stderr
    return process.stdout.strip()


def list_cache_files(kernel_directory):
    return sorted((kernel_directory / "__pycache__").iterdir())


def test_changed_helper_recompiles_the_kernel_and_removes_the_stale_file(kernel_directory):
    assert [run_kernel(kernel_directory), run_kernel(kernel_directory)] == ["2 compiled", "2 loaded"]
    (kernel_directory / "helper.py").write_text(HELPER.format(2))
    assert run_kernel(kernel_directory) == "3 compiled" and len(list_cache_files(kernel_directory)) == 1


def test_each_processor_loads_only_its_own_cache_file(kernel_directory):
    assert [run_kernel(kernel_directory), run_kernel(kernel_directory, NUMBA_CPU_NAME="generic")] == ["2 compiled"] * 2
    assert run_kernel(kernel_directory) == "2 loaded"
    files = list_cache_files(kernel_directory)
    for file, content in zip(files, [file.read_bytes() for file in reversed(files)], strict=True):
        file.write_bytes(content)
    assert run_kernel(kernel_directory) == "2 compiled"


def test_corrupt_cache_file_is_replaced(kernel_directory):
    run_kernel(kernel_directory)
    (file,) = list_cache_files(kernel_directory)
    for corrupt in (b"", file.read_bytes()[:-100] + bytes(100)):
        file.write_bytes(corrupt)
        assert run_kernel(kernel_directory) == "2 compiled"
    assert run_kernel(kernel_directory) == "2 loaded"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_write_error_is_reported_and_the_kernel_still_runs(kernel_directory):
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_kernel(kernel_directory, limit_file_size).startswith(
        f"2 compiled {kernel_directory / '__pycache__'}: "
    ) and not list_cache_files(kernel_directory)


def test_numba_disable_jit_is_ignored(kernel_directory):
    assert run_kernel(kernel_directory, NUMBA_DISABLE_JIT="1") == "2 compiled"
