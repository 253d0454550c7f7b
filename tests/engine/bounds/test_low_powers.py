"""Powers near 0, whose roots leave the range of floats."""

from itertools import islice

import numpy as np
import pytest

from corefit.engine.core.fit import Objective
from corefit.engine.core.source import Source
from corefit.engine.shapes.centers import Centers
from corefit.engine.shapes.centers.bounds import sums
from corefit.engine.shapes.flats import Flats

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.slow
@pytest.mark.parametrize(("power", "weight"), [(0.02, 1e6), (0.05, 1e9), (0.05, 1e-11)])
def test_the_bound_for_two_lines_scales_with_the_weights(power, weight):
    rng = np.random.default_rng(0)
    along = rng.uniform(-1, 1, 100)
    points = np.column_stack([along, along * rng.choice([-1, 1], 100) + rng.normal(0, 0.01, 100)])
    plain, scaled = (
        Flats(2, Objective(power), 1, 2).solve(
            Source(points, np.full(100, each)), np.random.default_rng(0)
        )
        for each in (1.0, weight)
    )
    assert 0 < scaled.lower.value < scaled.cost
    assert scaled.lower.value / weight == pytest.approx(plain.lower.value, rel=0.05)


@pytest.mark.parametrize("power", [1e-6, 1e-3, 0.01])
def test_centres_get_a_true_bound_when_nearly_all_the_weight_costs_nothing(power):
    points = np.array([[0.0, 0.0], [0.0, 1.0], [9.0, 0.0], [9.0, 2.0]])
    source, family = Source(points, np.array([1e6, 1, 1e6, 1])), Centers(2, Objective(power), 2)
    rng = np.random.default_rng(0)
    fit = family.solve(source, rng)
    steps = islice(sums.tightening(source, fit, family.objective, rng), 4)
    assert 0 < max(bound.value for bound in [fit.lower, *steps]) <= 1 + 2**power
