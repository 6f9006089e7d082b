"""Seeded baselines: a genetic algorithm, and the particle swarm of Wang, Yang, Teng, Xia and Jensen (2007).

The fitness of a set is a weighted sum of the fraction of the measure that it keeps and the fraction of the attributes'
weight that it omits. A population is a Boolean matrix (sets, free attributes). docs/heuristics.md lists the operators.
"""

from fractions import Fraction

import numpy as np

from satreduce.heuristics.forward import run_quickreduct
from satreduce.heuristics.selection import Selection
from satreduce.kernels.compiler import BoolArray, Float64Array
from satreduce.problem.criteria import MEASURE_BY_CRITERION
from satreduce.solver.cnf.masks import from_bool_matrix, list_set_bits, scatter_columns, to_ints

_QUALITY_WEIGHT, _SIZE_WEIGHT, _GENERATIONS = 0.9, 0.1, 100
_CHROMOSOMES, _CROSSOVER_RATE, _MUTATION_RATE = 100, 0.6, 0.4
_PARTICLES, _ACCELERATION, _FIRST_INERTIA, _LAST_INERTIA = 20, 2, 1.4, 0.4


class _FitnessEvaluator:
    """Evaluates populations, and tracks both the fittest set and the sufficient set of lowest weight."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._problem = problem = selection.problem
        measure_name = problem.spec.measure or MEASURE_BY_CRITERION.get(problem.criterion, "dependency")
        measure = problem.relation.make_measure(measure_name)
        self._measure, self._max_loss = measure.condition_on(problem.required), float(measure.max_loss)
        min_loss = measure.compute_min_loss(problem.full_degree)
        self._loss_limit = float(measure.compute_loss_limit(problem.spec.epsilon or Fraction(0), min_loss))
        self._weights = np.array(problem.free_weights, np.float64)
        self._best, self._best_weight, self._insufficient = selection.allowed, self._weights.sum(), set[int]()
        self._losses: dict[int, float] = {}  # By mask, since most sets recur in later generations.
        self._fittest = 0.0, 0  # The highest fitness so far, and that set's mask.

    def compute_fitness(self, population: BoolArray) -> Float64Array:
        problem = self._problem
        sets = scatter_columns(from_bool_matrix(population), problem.free_indices, len(problem.names))
        masks = to_ints(sets)
        uncached = {mask: index for index, mask in enumerate(masks) if mask not in self._losses}
        new_losses = self._measure.compute_set_losses(sets[list(uncached.values())])
        self._losses.update(zip(uncached, new_losses.tolist(), strict=True))
        losses, weights = np.array(list(map(self._losses.get, masks))), population @ self._weights
        # A loss within the limit is only necessary for sufficiency, so the constraint tests these sets.
        for index in sorted(np.flatnonzero(losses <= self._loss_limit * (1 + 1e-9) + 1e-9), key=weights.__getitem__):
            selected = masks[index] | problem.required
            if weights[index] < self._best_weight and selected not in self._insufficient:
                if problem.constraint.condition_on(selected).is_satisfied:
                    self._best, self._best_weight = selected, weights[index]
                else:
                    self._insufficient.add(selected)
        loss_range = self._max_loss - self._loss_limit
        quality = np.minimum((self._max_loss - losses) / loss_range, 1) if loss_range > 0 else 1
        omitted_fraction = 1 - weights / max(self._weights.sum(), 1)
        fitness: Float64Array = (_QUALITY_WEIGHT * quality + _SIZE_WEIGHT * omitted_fraction).clip(1e-9)
        self._fittest = max(self._fittest, (float(fitness.max()), masks[fitness.argmax()]))
        return fitness

    def select_best(self) -> None:
        """Complete the fittest set by QuickReduct, and select it unless a known sufficient set has no higher weight."""
        completed = Selection(self._problem, is_recording=False, seed=0)
        completed.add(list_set_bits(self._fittest[1]))
        run_quickreduct(completed)
        best = min(self._best, completed.selected, key=self._problem.compute_weight)
        if picks := list_set_bits(best ^ self._problem.required):
            self._selection.add(picks)
            self._selection.record_step("add", picks, {})


def run_genetic(selection: Selection) -> None:
    """Use roulette-wheel selection, one-point crossover, single-bit mutation, and elitism for the fittest set."""
    evaluator, rng = _FitnessEvaluator(selection), np.random.RandomState(selection.seed)
    attribute_count, pair_count = len(selection.candidates), _CHROMOSOMES // 2
    population = rng.random_sample((_CHROMOSOMES, attribute_count)) < 0.5
    for _ in range(_GENERATIONS if attribute_count else 0):
        fitness = evaluator.compute_fitness(population)
        fittest = population[fitness.argmax()]
        parents = population[rng.choice(_CHROMOSOMES, (2, pair_count), p=fitness / fitness.sum())]
        is_swapped = np.arange(attribute_count) >= rng.randint(attribute_count, size=(pair_count, 1))
        is_swapped &= rng.random_sample((pair_count, 1)) < _CROSSOVER_RATE
        population = np.concatenate(np.where(is_swapped, parents[::-1], parents))
        mutation_indices = rng.randint(attribute_count, size=_CHROMOSOMES)
        population[range(_CHROMOSOMES), mutation_indices] ^= rng.random_sample(_CHROMOSOMES) < _MUTATION_RATE
        population[0] = fittest
    evaluator.select_best()


def run_swarm(selection: Selection) -> None:
    """A particle's velocity is the number of bits that it flips, first where it differs from the global best."""
    evaluator, rng = _FitnessEvaluator(selection), np.random.RandomState(selection.seed)
    attribute_count = len(selection.candidates)
    max_velocity = max(attribute_count // 3, 1)
    positions = rng.random_sample((_PARTICLES, attribute_count)) < 0.5
    velocities = rng.randint(1, max_velocity + 1, _PARTICLES)
    personal_bests, best_fitness = positions.copy(), np.zeros(_PARTICLES)
    for inertia in np.linspace(_FIRST_INERTIA, _LAST_INERTIA, _GENERATIONS if attribute_count else 0):
        fitness = evaluator.compute_fitness(positions)
        improved = fitness > best_fitness
        personal_bests[improved], best_fitness[improved] = positions[improved], fitness[improved]
        global_best = personal_bests[best_fitness.argmax()]
        best_sizes = np.array([personal_bests.sum(axis=1), np.full(_PARTICLES, global_best.sum())])
        attraction = (rng.random_sample(best_sizes.shape) * (best_sizes - positions.sum(axis=1))).sum(axis=0)
        velocities = np.rint(inertia * velocities + _ACCELERATION * attraction).clip(1, max_velocity)
        flip_ranks = (rng.random_sample(positions.shape) + (positions == global_best)).argsort(axis=1).argsort(axis=1)
        positions = positions ^ (flip_ranks < velocities[:, None])
    evaluator.select_best()
