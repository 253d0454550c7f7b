"""Default fits against planted shapes and textbook methods, on inputs that are hard to search."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

from tests.naive import costs as naive
from tests.naive.optima import flats_optimum
from tests.shared_data import SHARED_DATA, needs_shared_data
from workbench.awkward.textbook import farthest_first
from workbench.inputs import centers, fit


def bounds(points, problem, **options):
    return fit(points, problem, coreset={"method": "none"}, **options).bounds


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("power", [2, 1])
@pytest.mark.parametrize("seed", range(12))
def test_small_far_groups_keep_their_centres(seed, power):
    rng = np.random.default_rng(seed)
    planted, labels = 1000 * rng.normal(size=(5, 3)), np.zeros(20_000, int)
    labels[rng.choice(20_000, 12, replace=False)] = np.repeat(np.arange(1, 5), 3)
    points = rng.normal(size=(20_000, 3)) + planted[labels]

    cost = bounds(points, centers(5, power=power)).upper

    assert cost <= naive.cost(points, None, {"type": "centers", "centers": planted}, power)


@pytest.mark.slow
def test_a_far_group_is_found_beside_much_farther_ones():
    rng = np.random.default_rng(0)
    planted = np.r_[np.zeros((1, 2)), np.geomspace(1e3, 1e18, 6)[:, None] * [1, -1]]
    labels = np.zeros(200_000, int)
    labels[rng.choice(200_000, 24, replace=False)] = np.repeat(np.arange(1, 7), 4)
    points = rng.normal(size=(200_000, 2)) + planted[labels]

    assert bounds(points, centers(7)).upper <= np.square(points - planted[labels]).sum()


@pytest.mark.slow
@pytest.mark.parametrize(("n", "seed"), [(3000, 0), (300_000, 1), (1_000_000, 2), (1_000_000, 3)])
def test_k_center_beats_farthest_first_and_proves_a_factor_of_two(n, seed):
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(1, 300, 30)
    labels = np.sort(rng.choice(30, n, p=sizes / sizes.sum()))
    points = 10 * rng.normal(size=(30, 3))[labels] + rng.normal(size=(n, 3))

    found = bounds(points, centers(100, objective="max"), seed=seed)

    greedy = farthest_first(points, 100)
    assert found.upper <= max(cdist(own, greedy).min(axis=1).max() for own in np.split(points, 50))
    assert found.gap <= 0.5


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize(("power", "cost"), [(1, 132.8991), (0.5, 921.7855)])
@pytest.mark.parametrize("seed", range(2))
def test_a_mug_is_found_in_clutter(seed, power, cost):
    points = np.load(SHARED_DATA / "scans" / "mug_clutter_320.npy")

    result = fit(points, {"shape": "cylinder", "power": power}, seed=seed)

    # Near the mug, every five points hold a local minimum of their own, millionths apart.
    assert result.bounds.upper == pytest.approx(cost, 1e-5)
    assert abs(np.dot(result.shape.axis, [0.016186382, -0.837701250, -0.545888832])) > 0.997


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("power", [2, 1, None])
@pytest.mark.parametrize(
    ("n", "turns", "length", "noise"),
    [(10, 0.63, 3.3, 1e-6), (1400, 0.55, 2.7, 3e-4), (200, 0.37, 0.4, 2e-6), (800, 0.67, 6, 1e-3)],
)
def test_part_of_a_helix_gives_its_cylinder(n, turns, length, noise, power):
    rng = np.random.default_rng(n)
    places, turn = rng.random(n), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    angles = 2 * np.pi * turns * places
    points = np.c_[np.cos(angles), np.sin(angles), length * places]
    points = (points + noise * rng.normal(size=(n, 3))) @ turn
    objective = {"power": power} if power else {"objective": "max"}

    cost = bounds(points, {"shape": "cylinder"} | objective).upper

    planted = {"type": "cylinder", "point": np.zeros(3), "axis": turn[2], "radius": 1.0}
    assert cost <= naive.cost(points, None, planted, power)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("n", "d", "j", "k"), [(6, 2, 1, 2), (6, 3, 1, 2), (13, 3, 2, 3)])
@pytest.mark.parametrize("draw", range(2))
def test_flats_through_a_few_points_are_optimal_on_every_seed(draw, n, d, j, k):
    points = np.random.default_rng(draw).normal(size=(n, d))

    costs = [bounds(points, {"shape": "flats", "j": j, "k": k}, seed=s).upper for s in range(3)]

    assert costs == pytest.approx([flats_optimum(points, np.ones(n), j, k, 2, False)] * 3, 1e-3)


def arc_with_one_huge_weight():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2, 500)
    points = 50 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(size=(500, 2))
    return points, np.r_[1e20, np.ones(499)]


def test_a_line_turns_around_one_huge_weight():
    (points, weights), line = arc_with_one_huge_weight(), {"shape": "flats", "j": 1, "power": 4}

    pinned = bounds(points - points[0], line | {"through_origin": True}).upper

    assert bounds(points, line, weights=weights).upper <= 1.001 * pinned


@pytest.mark.slow
def test_a_circle_slides_around_one_huge_weight():
    points, weights = arc_with_one_huge_weight()

    def deviations(center):
        radii = np.linalg.norm(points - center, axis=1)
        return radii - radii[0]

    pinned = 2 * least_squares(deviations, np.zeros(2)).cost

    assert bounds(points, {"shape": "circle"}, weights=weights).upper <= 1.001 * pinned
