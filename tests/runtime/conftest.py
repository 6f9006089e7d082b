import math
from types import SimpleNamespace

import pytest

from satreduce.runtime import deadline


@pytest.fixture
def clock(monkeypatch):
    """A fake clock for every `Deadline`, with no compile time so far. It advances only when `now` is set."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(deadline, "_compile_clock", (0.0, math.inf))
    return clock
