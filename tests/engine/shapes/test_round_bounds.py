"""No bound of a round family may exceed the cost of any shape."""

from itertools import islice

import numpy as np
import pytest

from corefit.engine.core.source import Source
from corefit.engine.optimize.chebyshev import chebyshev_fit
from corefit.engine.optimize.levenberg_marquardt import NormalEquations
from corefit.engine.shapes.round.bounds import growth
from corefit.engine.shapes.surfaces import search
from tests.naive import round as naive
from tests.round_inputs import answer, awkward, family_of, part
from workbench.service import HANG_TIMEOUT_SECONDS

POWERS = [0.5, 1, 1.5, 2, 3, np.inf]
ORACLES = {"circle": "sphere", "flat": "ring"}


def check_bound(kind, power, seed):
    rng = np.random.default_rng(seed)
    points, weights = awkward(kind, rng)
    found = answer(kind, points, power, weights)
    fit, oracle = found.fit, ORACLES.get(kind, kind)
    best = naive.searched_cost(points, weights, power, oracle, rng, fit.shape)
    total = 1 if power == np.inf else weights.sum()
    root = 1 / power if 1 < power < np.inf else 1

    def mean(cost):
        return (cost / total) ** root

    exact = naive.cost(points, weights, fit.shape, power, oracle == "ring")
    blur = (1e-15 * (np.abs(fit.shape).max() + np.ptp(points[weights > 0]))) ** min(power, 1)
    assert mean(fit.cost) == pytest.approx(mean(exact), rel=1e-9, abs=blur)
    own_error = 1e-13 * np.ptp(points[weights > 0]) + 4e-16 * fit.shape[-1]  # the search's
    assert mean(fit.lower.value) <= mean(best) * (1 + 1e-9) + own_error
    if kind in ("circle", "flat"):
        assert fit.lower.value > 0 or found.gap == 0
        assert power < 1 or found.gap <= 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("kind", ["circle", "flat", "ring", "sphere", "cylinder"])
def test_bounds_hold_on_awkward_inputs(kind, power):
    for seed in range(6 if kind == "cylinder" else 10):
        check_bound(kind, power, seed)


def test_a_nearly_straight_fit_below_power_one_keeps_a_bound_above_zero():
    check_bound("circle", 0.5, 1059)


def check_annulus(seed):
    points, weights = awkward("circle", np.random.default_rng(seed), most=11)
    found = answer("circle", points, np.inf, weights)
    fit, source = found.fit, Source(points, weights)
    half = naive.annulus_width(points[weights > 0]) / 2
    is_strip = fit.shape[-1] > 1e5 * source.extent.diagonal  # no circle attains that width
    blur = (
        1e-7 * source.extent.diagonal
        if is_strip
        else source.extent.coarsest_resolution + 1e-15 * fit.shape[-1]
    )
    assert fit.cost == pytest.approx(half, rel=1e-9, abs=blur)
    assert half * (1 - 1e-9) - blur <= fit.lower.value <= half * (1 + 1e-12)
    assert naive.annulus_width(points[fit.lower.witness]) / 2 >= fit.lower.value * (1 - 1e-12)
    assert weights[fit.lower.witness].all()


@pytest.mark.slow
def test_minimum_zone_equals_brute_force_and_its_witness_checks_out():
    for seed in range(150):
        check_annulus(seed)


def check_any_pose(kind, power, seed):
    rng = np.random.default_rng(seed)
    noise, degrees = 10 ** rng.uniform(-5, -1), rng.choice([360, 180, 60])
    points = part(kind, rng.choice([12, 100, 1500]), noise, rng, degrees=degrees, oval=noise)
    source = Source(points, rng.uniform(0.2, 5, len(points)))
    family = family_of(kind, points.shape[1], power, rng.choice([None, None, 1.0]))
    best, rivals, floors = family.find(source, rng), family.proof_type.sublevel_set, []
    for scale in (0, 0.03, 0.3, 3):
        pose = best.pose.moved(
            scale * noise * best.pose.step_scales() * rng.normal(size=len(best.pose.step_scales()))
        )
        if power < np.inf:
            equations = NormalEquations.of(source, pose, power, scale * noise * (power < 2))
            floors.append(growth.sum_bound(rivals, source, power, equations))
            continue
        zone = chebyshev_fit(points, pose, 1)
        order = np.append(zone.contacts, np.arange(min(len(points), 40)))
        floors.append(growth.peak_bound(rivals, best.sample[order], pose, zone.multipliers))
        if kind != "cylinder" and not pose.is_fixed:
            floors.append(growth.contact_bound(points[zone.contacts], pose))
    assert max(floors) <= best.cost
    return max(floors) / best.cost


@pytest.mark.slow
@pytest.mark.parametrize("power", [1.0, 1.5, 2.0, 3.0, np.inf])
@pytest.mark.parametrize("kind", ["circle", "sphere", "cylinder"])
def test_quick_bounds_hold_around_a_shape_that_is_not_the_best(kind, power):
    assert max(check_any_pose(kind, power, seed) for seed in range(9)) > 0.9


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("power", [1.0, 2.0, np.inf])
def test_a_false_minimum_is_never_proved_and_gets_replaced(power):
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    # Rings at two heights also lie near a cylinder across the true one.
    points = np.vstack([np.c_[ring, np.full(8, height)] for height in (-0.3, 0.3)])
    points += 1e-3 * np.random.default_rng(0).normal(size=points.shape)
    source, family = Source(points), family_of("cylinder", 3, power)
    true = family.find(source, np.random.default_rng(0))
    across = true.pose.at(np.zeros(3), 0.7, np.array([1.0, 0, 0]))
    false = search.polished(source, true.sample, across, family.objective)
    assert false.cost > 20 * true.cost

    start = family.measure(source, family.shape_of(false.pose))
    fits = list(islice(family.improve(source, start, np.random.default_rng(0)), 40))

    assert all(fit.lower.value <= true.cost for fit in fits)
    assert fits[-1].cost <= true.cost * (1 + 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 2, np.inf])
@pytest.mark.parametrize("kind", ["circle", "sphere", "cylinder"])
def test_bounds_hold_with_a_fixed_radius(kind, power):
    for seed, (degrees, radius) in enumerate([(360, 1.0), (40, 1.0), (90, 1.3), (360, 0.8)]):
        rng = np.random.default_rng(seed)
        points = part(kind, 14, 1e-3, rng, degrees=degrees)
        found = answer(kind, points, power, radius=radius)
        oracle = ORACLES.get(kind, kind)
        best = naive.searched_cost(points, np.ones(14), power, oracle, rng, found.fit.shape, radius)

        assert found.fit.shape[-1] == radius
        assert found.fit.lower.value <= best * (1 + 1e-9)
        assert found.fit.cost <= best * (1 + 1e-3)
        assert kind == "cylinder" or found.gap <= 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 2, 3, np.inf])
@pytest.mark.parametrize("kind", ["circle", "sphere", "cylinder"])
def test_bounds_hold_on_repeated_points_that_take_the_sampled_path(kind, power):
    rng = np.random.default_rng(1)
    points = part(kind, 15, 0.05, rng)
    repeated = np.repeat(points, 700, axis=0)
    source, family = Source(repeated, chunk_rows=1500), family_of(kind, points.shape[1], power)
    best = answer(kind, points, power).fit.cost * (1 if power == np.inf else 700)

    first = family.solve(source, rng)
    *_, fit = first, *islice(family.improve(source, first, rng), 30)

    assert 0 < fit.lower.value <= best
    assert fit.cost <= best * (1 + 1e-3)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(("kind", "n", "gap"), [("sphere", 60, 1e-5), ("cylinder", 30, 0.01)])
@pytest.mark.parametrize("power", [1, 2])
def test_more_time_closes_the_gap_on_rough_points(kind, n, gap, power):
    points = part(kind, n, 0.1, np.random.default_rng(0))

    assert answer(kind, points, power, max_gap=gap, time_limit=HANG_TIMEOUT_SECONDS).gap <= gap
