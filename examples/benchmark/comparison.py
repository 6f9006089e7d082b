"""Two timings of one problem, and summaries of their speedups. A timeout counts at its limit."""

from dataclasses import dataclass
from statistics import geometric_mean

from markdown_output import format_ratio
from timing import Timing, measure

import satreduce as sr


def check_agreement(name, *timings):
    if len(answers := {timing.answer for timing in timings} - {None}) > 1:
        raise RuntimeError(f"the answers on {name} disagree: {sorted(answers)}")


@dataclass
class Comparison:
    name: str
    ours: Timing
    peer: Timing
    is_held_out: bool = False
    is_exact: bool = True  # Whether both tools must give the same answer.

    def __post_init__(self):
        if self.is_exact:
            check_agreement(self.name, self.ours, self.peer)

    @property
    def speedup(self):
        return self.peer.seconds / self.ours.seconds

    @property
    def is_solved(self):
        return self.ours.answer is not None or self.peer.answer is not None

    def format_speedup(self):
        return ">" * (self.peer.answer is None) + format_ratio(self.speedup) if self.is_solved else ""

    def to_row(self):
        return self.name, self.ours.answer, self.ours, self.peer.answer, self.peer, self.format_speedup()


def split_held_out(comparisons):
    """Return the comparisons on public inputs, and those on held-out ones."""
    return [[each for each in comparisons if each.is_held_out == flag] for flag in (False, True)]


def summarize_speedups(comparisons, min_peer_seconds=0):
    """Return the speedups' mean, minimum and count, on solved problems where the peer exceeds `min_peer_seconds`."""
    speedups = [each.speedup for each in comparisons if each.is_solved and each.peer.seconds > min_peer_seconds]
    if not speedups:
        return "", "", 0
    return format_ratio(geometric_mean(speedups)), format_ratio(min(speedups)), len(speedups)


def iter_details(comparisons, slowdown_factor=1.5):
    """Yield the problems on which the peer is faster, and then a table of all problems."""
    losses = [each for each in comparisons if each.is_solved and each.speedup < 1]
    margins = [f"{each.name} by {1000 * (each.ours.seconds - each.peer.seconds):.1f} ms" for each in losses]
    outliers = [each.name for each in losses if each.ours.seconds > slowdown_factor * each.peer.seconds + 0.02]
    yield (
        f"The peer is faster on {len(losses)} of {len(comparisons)}: {'; '.join(margins) or 'none'}. "
        f"Over {slowdown_factor} times its time plus 20 ms: {'; '.join(outliers) or 'none'}."
    )
    yield [("Problem", "Answer", "Time", "Peer's answer", "Its time", "Speedup"), *map(Comparison.to_row, comparisons)]


def measure_minimum(table, limit, jobs=1, **options):
    """Time `minimum_reduct` on `jobs` cores. The answer is the size."""
    return measure(lambda: sr.minimum_reduct(table, jobs=jobs, **options).size, limit, jobs)
