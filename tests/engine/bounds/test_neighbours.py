"""The default call's bound for k centres in high dimension."""

import numpy as np
import pytest

from corefit.engine.core.fit import Objective
from corefit.engine.core.source import Source
from corefit.engine.kernels.neighbours import neighbour_multipliers
from corefit.engine.shapes.centers import Centers
from corefit.engine.shapes.centers.bounds.neighbours import neighbour_bound
from tests.naive import bounds as naive
from workbench.inputs import centers, fit, uneven_clusters


def bound_and_cost(points, weights, k, power):
    source, rng = Source(points, weights), np.random.default_rng(0)
    found = Centers(source.d, Objective(power), k).solve(source, rng)
    return neighbour_bound(source, found, power, np.inf, rng), found.cost


@pytest.mark.parametrize("power", [1.0, 2.0])
@pytest.mark.parametrize("mu", [1e-3, 3.0, 1e4])
def test_multipliers_are_just_below_their_twins(power, mu):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(70, 9)).astype(np.float32), 10 ** rng.uniform(-3, 3, 70)
    points[5] = points[6]
    gram = points @ points.T

    found, _ = neighbour_multipliers(gram, weights, 1e-6, power, mu)

    shares = found / naive.neighbour_multipliers(gram, weights, power, mu)
    assert 0.99 < shares.min() <= shares.max() <= 1


@pytest.mark.parametrize("offset", [0, 1e9])
def test_it_is_nearly_exact_on_a_simplex(offset):
    """Any k clusters of n corners cost n − k."""
    bound, _ = bound_and_cost(np.eye(150) + offset, None, 7, 2.0)

    assert 0.99 * 143 < bound <= 143


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("power", [1.0, 1.5, 2.0, 3.0])
@pytest.mark.parametrize("seed", range(8))
def test_it_holds_with_weights_repeats_and_far_groups(power, seed):
    rng = np.random.default_rng(seed)
    points = uneven_clusters(900, 24, 5, 10 ** rng.uniform(-1, 5), seed).astype(float)
    points = points[rng.integers(rng.choice([12, 900]), size=900)]
    weights = 10 ** rng.uniform(-4, 4, 900) * (rng.random(900) < 0.7)

    bound, cost = bound_and_cost(points, weights if seed % 2 else None, 5, power)

    assert 0 <= bound <= cost


@pytest.mark.slow
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_the_default_gap_of_overlapping_clusters_is_under_a_half(order):
    points = uneven_clusters(20_000, 16, 20, 1)
    points = points[points[:, 0].argsort()] if order == "sorted" else points

    bounds = fit(points, centers(20), coreset={"size": 100}).bounds

    assert (bounds.method, bounds.gap < 0.5) == ("pairwise", True)


@pytest.mark.parametrize("step", [3.25e-162, 5.562749274526251e-162])
def test_a_cost_that_underflows_proves_nothing(step):
    points = np.zeros((60, 5))
    points[:20, 0], points[::2, 1] = 1, step
    points[:, 1] += step * 1e15

    bounds = fit(points, centers(2), np.full(60, 8496662011.28978)).bounds

    assert (bounds.lower, bounds.gap) == (0, 0)
