"""The round kernels against their naive twins."""

import numpy as np
import pytest
from scipy.spatial import HalfspaceIntersection

from corefit.engine.core.linalg import frame_around
from corefit.engine.core.passes import stretch_for
from corefit.engine.core.source import Source
from corefit.engine.kernels import round as kernels
from corefit.engine.kernels.empty_circle import emptiest_center
from corefit.engine.kernels.round_boxes import NEAR, bound_boxes
from corefit.engine.kernels.simplex import linear_minimax
from corefit.engine.shapes.round.circle import RingPose, SectionPose
from corefit.engine.shapes.round.cylinder import CylinderPose
from corefit.engine.shapes.round.sphere import SpherePose
from tests.naive import round as naive

KINDS = [(SpherePose, 2), (SpherePose, 3), (SpherePose, 5), (SectionPose, 3)]
KINDS += [(CylinderPose, 3), (RingPose, 3)]
SQUARE = [[1, 0], [0, 1], [-1, 0], [0, -1]]  # its sides' normals


def example(kind, d, distance=0.3):
    """More points than fit in two blocks, and a pose whose centre is about that far from them."""
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(600, d)), rng.uniform(0.1, 3, 600)
    frame = np.eye(3 * (d == 3)) if kind is SpherePose else frame_around(rng.normal(size=3))
    blank = kind(center=np.zeros(d), radius=0.0, frame=frame, anchor=np.zeros(d), size=3.0)
    return points, weights, blank.at(distance * rng.normal(size=d), 1 + distance)


@pytest.mark.parametrize("distance", [0.3, 30])
@pytest.mark.parametrize(("kind", "d"), KINDS)
def test_deviations_and_expansions_agree_with_their_twins(kind, d, distance):
    points, _, pose = example(kind, d, distance)

    deviations = kernels.round_deviations(points, pose.packed)
    expansion = kernels.round_expansion(points, pose.packed)

    assert pose.is_distant == (distance == 30 and kind is not RingPose)
    assert deviations == pytest.approx(naive.round_deviations(points, pose), abs=1e-13)
    np.testing.assert_allclose(expansion, naive.round_expansion(points, pose), atol=1e-12)


@pytest.mark.quick_cases(11)
@pytest.mark.parametrize("distance", [0.3, 30])
@pytest.mark.parametrize(("kind", "d"), KINDS)
def test_the_jacobian_predicts_what_a_step_does(kind, d, distance):
    points, _, pose = example(kind, d, distance)

    jacobian, found = pose.linearized(points)

    assert found == pytest.approx(naive.round_deviations(points, pose), abs=1e-13)
    assert np.array_equal(pose.deviations(points), found)
    for row, step in zip(jacobian, 1e-6 * np.eye(len(jacobian)), strict=True):
        after, before = (naive.round_deviations(points, pose.moved(own)) for own in (step, -step))
        assert row == pytest.approx((after - before) / 2e-6, abs=1e-6)


@pytest.mark.parametrize(("kind", "d"), KINDS)
def test_the_extreme_deviations_skip_points_without_weight(kind, d):
    points, weights, pose = example(kind, d)
    weights[::2] = weights[512:] = 0

    found = pose.scan(Source(points, weights))

    rows, deviations = naive.round_extremes(points, weights, pose, stretch_for(Source(points)))
    assert found.rows.tolist() == rows
    assert found.deviations == pytest.approx(deviations)


@pytest.mark.parametrize("stretch", [1, 70, 512, 5000])
def test_round_extremes_agree_with_their_twin(stretch):
    points, weights, pose = example(*KINDS[0])

    rows, deviations = kernels.round_extremes(points, weights, pose.packed, stretch)

    expected = naive.round_extremes(points, weights, pose, stretch)
    assert (rows.tolist(), deviations) == (expected[0], pytest.approx(expected[1]))


@pytest.mark.parametrize(("power", "smoothing"), [(2.0, 0.0), (1.0, 0.1), (1.5, 0.01), (3.0, 0.0)])
@pytest.mark.parametrize(("kind", "d"), KINDS)
def test_normal_sums_agree_with_their_twin(kind, d, power, smoothing):
    points, weights, pose = example(kind, d)

    sums = kernels.round_normal_sums(points, weights, pose.packed, power, smoothing)

    expected = naive.round_normal_sums(points, weights, pose, power, smoothing)
    assert np.array(sums) == pytest.approx(expected)


@pytest.mark.parametrize("power", [0.5, 1.0, 2.0, 3.0])
@pytest.mark.parametrize(("kind", "d"), KINDS)
def test_stacked_costs_and_gradients_agree_with_their_twin(kind, d, power):
    points, weights, pose = example(kind, d)
    poses = [pose.moved(np.full(len(pose.parameters), step)) for step in (0, 0.1, -0.4)]

    found = kernels.stack_gradients(points, weights, np.array([own.packed for own in poses]), power)

    for own, true in zip(found, naive.stack_gradients(points, weights, poses, power), strict=True):
        assert own == pytest.approx(true)


@pytest.mark.parametrize(("kind", "d"), KINDS[:-1])
def test_lifted_sums_agree_with_their_twin(kind, d):
    points, weights, pose = example(kind, d)
    lift = np.arange(2 if kind is SectionPose else d) + 0.5, kind is CylinderPose

    sums, *extremes = kernels.lifted_sums(points, weights, pose.packed, *lift)

    true_sums, *true_extremes = naive.lifted_sums(points, weights, pose, *lift)
    assert sums == pytest.approx(true_sums)
    assert extremes == pytest.approx(true_extremes)


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("power", [1.0, 1.5])
@pytest.mark.parametrize(("kind", "d"), KINDS[:-1])
def test_band_sums_agree_with_their_twin(kind, d, power, is_fixed):
    points, weights, pose = example(kind, d)
    whitening = np.random.default_rng(1).normal(size=(len(pose.parameters) - is_fixed,) * 2)

    found = kernels.band_sums(points, weights, pose.packed, power, 0.1, whitening)

    expected = naive.band_sums(points, weights, pose, power, 0.1, whitening, kernels.BANDS)
    for own, true in zip(found, expected, strict=True):
        assert own == pytest.approx(true)


@pytest.mark.parametrize("seed", range(40))
def test_linear_minimax_solves_its_program_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    k, count = rng.integers(1, 7), rng.integers(1, 60)
    gradients, offsets = rng.normal(size=(k, count)), rng.normal(size=count)
    if seed % 2:
        gradients, offsets = gradients.round(), offsets.round()
    bounds = rng.choice([0, 0.1, 100], k)

    step, rows, multipliers = linear_minimax(gradients, offsets, bounds)

    least = naive.linear_minimax(gradients, offsets, bounds)
    assert (np.abs(step) <= bounds).all()
    assert (offsets + step @ gradients).max() == pytest.approx(least, abs=1e-9)
    dual = multipliers @ offsets[rows] - np.abs(gradients[:, rows] @ multipliers) @ bounds
    assert dual == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_the_emptiest_centre_equals_brute_force_and_its_sites_prove_it(seed):
    rng = np.random.default_rng(seed)
    points, turns = rng.uniform(-1, 1, (20, 2)), rng.uniform(0, 7, seed % 6)
    if seed >= 12:  # duplicates, and holes of one size
        points = np.round(2 * points) / 2
    normals = np.c_[np.cos(turns), np.sin(turns)]
    sides = np.vstack([np.c_[normals, np.full(len(turns), -0.5)], np.c_[SQUARE, -np.ones(4)]])
    corners = HalfspaceIntersection(sides, np.zeros(2)).intersections

    center, sites = emptiest_center(points.T, np.c_[normals, normals / 2])

    radius = naive.emptiest_center(points, corners)
    assert (sides @ [*center, 1]).max() < 1e-14
    assert np.linalg.norm(points - center, axis=1).min() == pytest.approx(radius, rel=1e-12)
    assert naive.emptiest_center(points[sites], corners) == pytest.approx(radius, rel=1e-12)


def check_box(d, k, power, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(2, 9), d))
    points /= np.linalg.norm(points, axis=1).max()
    weights, chart = rng.dirichlet(np.ones(len(points))), rng.integers(NEAR, d if k == d else 2)
    radius = rng.choice([None, 0.7]) if chart == NEAR else None
    half = 10 ** rng.uniform(-3, -0.7) * rng.uniform(0, 1, k)
    middle = rng.uniform(-0.3, 0.3, k) * np.where(np.arange(k) == chart, 1, 2.5)
    places = middle + half * np.clip(rng.uniform(-3, 3, (200, k)), -1, 1)
    costs = naive.bound_boxes(points, weights, power, radius, chart, np.vstack([middle, places]))

    box = power, radius or -1.0, np.array([chart]), middle[None], half[None]
    ((lower, upper, *_),) = bound_boxes(points.T.copy(), weights, 0 * weights, *box)

    # The first two points as one group.
    mean = np.average(points[:2], axis=0, weights=weights[:2])
    variances = np.zeros(len(points) - 1)
    variances[0] = np.average(((points[:2] - mean) ** 2).sum(axis=1), weights=weights[:2])
    grouped = np.vstack([mean, points[2:]]).T.copy(), np.r_[weights[:2].sum(), weights[2:]]

    assert bound_boxes(*grouped, variances, *box)[0, 0] <= costs.min()
    assert lower <= costs.min()
    assert upper == pytest.approx(costs[0], rel=0.02, abs=1e-3)
    return lower / (costs.min() + 1e-30)


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("power", [1.0, 2.0, 3.0, np.inf])
@pytest.mark.parametrize(("d", "k"), [(2, 2), (3, 3), (3, 4)])
def test_a_box_bounds_every_shape_in_it_closely(d, k, power):
    assert np.median([check_box(d, k, power, seed) for seed in range(60)]) > 0.95
