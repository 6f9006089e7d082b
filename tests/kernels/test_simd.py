"""`compress_store` has an implementation for each instruction set. Test each one that this processor can run."""

import numba
import numpy as np
import pytest

from satreduce.kernels import simd
from satreduce.kernels.simd import LANES, compress_store, load


@pytest.mark.parametrize("disabled_features", [(), ("avx512f",), ("avx512f", "avx2")])
def test_compress_store_writes_the_masked_lanes_contiguously(monkeypatch, disabled_features):
    has_feature = simd._has_cpu_feature
    monkeypatch.setattr(simd, "_has_cpu_feature", lambda name: name not in disabled_features and has_feature(name))

    @numba.njit
    def compress_lanes(source, lanes, target):
        compress_store(target, 1, load(source, 0), lanes)

    source = np.random.default_rng(0).integers(1, 2**64, LANES, np.uint64)
    for lanes in range(2**LANES):
        target = np.zeros(LANES + 2, np.uint64)
        compress_lanes(source, np.uint64(lanes), target)
        expected = [word for lane, word in enumerate(source) if lanes >> lane & 1]
        assert list(target[1 : 1 + len(expected)]) == expected and target[0] == target[-1] == 0
