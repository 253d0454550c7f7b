"""No bound exceeds the optimum of a tiny input, whatever shape it starts from."""

import os
from itertools import islice

import numpy as np
import pytest

from corefit.engine.core.fit import MAX, Objective
from corefit.engine.core.source import Source
from corefit.engine.shapes.centers import Centers, k_center
from corefit.engine.shapes.centers.bounds import maxima, sums
from corefit.engine.shapes.centers.bounds.clusters import Clusters
from corefit.engine.shapes.centers.bounds.separated_clusters import (
    quick_separated,
    tighter_separated,
)
from corefit.engine.shapes.flats import Flats
from corefit.engine.shapes.flats.bounds.lagrangian import hyperplane_bounds
from tests.naive.optima import awkward_points, centers_optimum, flats_optimum, slab_width

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

ROUNDS = int(os.environ.get("COREFIT_TEST_ROUNDS", 1))  # raise it for a longer search
ROUNDING = 1 + 1e-12  # of the brute force itself


def instances(seed, count, dimensions, most_k=3):
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        n, d = rng.integers(4, 8), int(rng.choice(dimensions))
        points, weights = awkward_points(rng, n, d)
        yield rng, points, weights, int(rng.integers(2, most_k + 1))


def some_fit(family, source, points, rng):
    """A good fit or, a third of the time, a poor one."""
    sample = source.whole()
    shape = family.rough(sample, rng)
    if rng.random() < 1 / 3:
        shape = points[rng.integers(len(points), size=family.parts)]
    return family.measure(source, shape)


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.5, 1.0, 1.5, 2.0, 3.0])
def test_default_bounds_for_sums_are_positive_and_true(power, monkeypatch):
    monkeypatch.setattr(sums, "MOST_POINTS", 0)  # or so few points would only reach `partitions`
    for rng, points, weights, k in instances(
        1 + int(10 * power), 300 * ROUNDS, [1, 2, 3, 4, 6, 12]
    ):
        source, family = Source(points, weights), Centers(points.shape[1], Objective(power), k)
        fit = some_fit(family, source, points, rng)
        bound = sums.quick_bound(source, fit, family.objective, rng).value
        optimum = centers_optimum(points, weights, k, power)
        assert bound <= optimum * ROUNDING
        assert (bound > 0) == (len(np.unique(points[weights > 0], axis=0)) > k)


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.5, 1.0, 1.5, 2.0, 3.0])
def test_tightened_bounds_for_sums_are_true_and_mostly_close(power):
    ratios = []
    for rng, points, weights, k in instances(2 + int(10 * power), 40 * ROUNDS, [1, 2, 2, 3, 12]):
        source, family = Source(points, weights), Centers(points.shape[1], Objective(power), k)
        fit = some_fit(family, source, points, rng)
        optimum = centers_optimum(points, weights, k, power)
        steps = islice(sums.tightening(source, fit, family.objective, rng), 6)
        bound = max((step.value for step in steps), default=0.0)
        assert bound <= optimum * ROUNDING
        ratios += [bound / optimum] if optimum else []
    assert np.median(ratios) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("power", [1.0, 2.0, 3.0])
def test_bounds_for_separated_clusters_are_true(power):
    ratios = []
    for rng, points, weights, k in instances(3, 40 * ROUNDS, [2, 5, 9, 20]):
        points = points + rng.uniform(0, 4) * np.ptp(points) * rng.integers(
            k, size=(len(points), 1)
        )
        source, family = Source(points, weights), Centers(points.shape[1], Objective(power), k)
        optimum = centers_optimum(points, weights, k, power)
        if optimum and (clusters := Clusters.of(some_fit(family, source, points, rng), power, 0.0)):
            bound = max(
                quick_separated(source, clusters), next(tighter_separated(source, clusters, rng))
            )
            ratios.append(bound / optimum)
    assert 0.6 < max(ratios) <= ROUNDING


@pytest.mark.slow
def test_k_center_bounds_are_true_for_their_witnesses_alone():
    ratios = []
    for rng, points, weights, k in instances(4, 120 * ROUNDS, [1, 2, 2, 3, 3, 8]):
        source, family = Source(points, weights), Centers(points.shape[1], MAX, k)
        fit = some_fit(family, source, points, rng)
        steps = maxima.tightening(source, fit, k_center.scanner(source, family), rng)
        bounds = [maxima.quick_bound(source, fit, rng), *(step[0] for step in islice(steps, 9))]
        best = max(bounds, key=lambda bound: bound.value)
        optimum = centers_optimum(points, weights, k, None)
        assert (best.value > 0) == (optimum > 0)
        if optimum:
            assert weights[best.witness].all()
            own = centers_optimum(points[best.witness], weights[best.witness], k, None)
            assert best.value <= own * ROUNDING
            ratios.append(best.value / optimum)
    assert np.median(ratios) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.5, 1.0, 1.5, 2.0, 3.0, None])
def test_bounds_for_one_flat_are_true(power):
    objective, ratios = Objective(power) if power else MAX, []
    for rng, points, weights, _ in instances(
        5 + int(10 * (power or 0)), 60 * ROUNDS, [2, 3, 4, 10]
    ):
        d, through_origin = points.shape[1], bool(rng.random() < 0.3)
        j = int(rng.integers(min(d, np.count_nonzero(weights))))
        source = Source(points, weights)
        fit = Flats(d, objective, j, 1, through_origin).solve(source, rng)
        optimum = flats_optimum(points, weights, j, 1, power, through_origin)
        assert fit.lower.value <= optimum * ROUNDING
        ratios.append(fit.lower.value / (optimum or 1))
    assert np.quantile(ratios, 0.7) > (0.9 if power != 0.5 else 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("power", [1.0, 2.0, 3.0, None])
def test_bounds_for_two_lines_or_planes_are_true(power):
    objective, ratios = Objective(power) if power else MAX, [0.0]
    for index in range(12 * ROUNDS):
        rng = np.random.default_rng([6, index])
        d, j, through_origin = [(2, 1, False), (2, 1, True), (3, 2, True), (4, 1, False)][index % 4]
        points, weights = awkward_points(rng, 8, d)
        weights += weights == 0
        source = Source(points, weights)
        fit = Flats(d, objective, j, 2, through_origin).solve(source, rng)
        values = hyperplane_bounds(source, fit.shape, objective, through_origin, 4e6, rng)
        optimum = flats_optimum(points, weights, j, 2, power, through_origin)
        ratios.append(max([fit.lower.value, *values]) / (optimum or 1))
    assert 0.2 < max(ratios) <= ROUNDING


@pytest.mark.slow
def test_the_thinnest_slab_is_exact_and_its_witnesses_prove_it():
    for rng, points, weights, _ in instances(7, 200 * ROUNDS, [2, 3]):
        d = points.shape[1]
        if np.count_nonzero(weights) < d:
            continue
        source = Source(points, weights, chunk_rows=3)
        fit = Flats(d, MAX, d - 1).solve(source, rng)
        half, blur = slab_width(points[weights > 0]) / 2, 8 * source.extent.coarsest_resolution
        assert fit.cost == pytest.approx(half, rel=1e-9, abs=blur)
        assert fit.lower.value == pytest.approx(half, rel=1e-9, abs=blur)
        if fit.lower.value > 0:
            assert fit.lower.value <= slab_width(points[fit.lower.witness]) / 2 * ROUNDING


def test_the_best_partition_is_the_optimum():
    for _, points, weights, k in instances(0, 100, [1, 2, 6]):
        bound = sums.best_partition(Source(points, weights).whole(), k).value
        assert bound == pytest.approx(centers_optimum(points, weights, k, 2.0), rel=1e-9)
