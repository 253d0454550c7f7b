"""Circles, spheres and cylinders: published answers, proved gaps and known faults."""

import numpy as np
import pytest

from corefit.engine.core.fit import Objective
from corefit.engine.core.source import Source
from corefit.engine.shapes.round.circle import circles
from corefit.engine.shapes.round.cylinder import Cylinder
from corefit.engine.shapes.round.sphere import Sphere
from corefit.errors import InvalidInput
from tests.naive import round as naive
from tests.round_inputs import answer, family_of, part
from tests.shared_data import SHARED_DATA, needs_shared_data

NIST = SHARED_DATA / "metrology" / "nist_l2"
# Whole-number points of the circle with centre (10, -20, 35), radius 15 and normal (1, -2, 2) / 3.
RING = np.array(
    [[20, -10, 40], [12, -9, 45], [0, -15, 45], [-4, -22, 40], [0, -30, 30], [8, -31, 25.0]]
)
NORMAL = np.array([1, -2, 2]) / 3


def nist(folder, name):
    stem = NIST / folder / name
    return np.loadtxt(f"{stem}.ds", skiprows=1), np.loadtxt(f"{stem}.fit")


def sine(a, b):
    return np.linalg.norm(np.cross(a, b))


@needs_shared_data
@pytest.mark.parametrize("number", range(1, 31))
def test_nist_circles_in_the_plane_and_in_space(number):
    points, published = nist("Circle2d", f"cir2d{number}")
    varying = np.ptp(points, axis=0) > 0

    flat = answer("circle", np.ascontiguousarray(points[:, varying]), 2)
    spatial = answer("circle", points, 2)

    assert flat.fit.shape[:2] == pytest.approx(published[:3][varying], abs=1e-9, rel=0)
    assert spatial.fit.shape[:3] == pytest.approx(published[:3], abs=1e-9, rel=0)
    assert sine(spatial.fit.shape[3:6], published[3:6]) < 1e-12
    for found in (flat, spatial):
        assert 2 * found.fit.shape[-1] == pytest.approx(published[-1], abs=1e-9, rel=0)
        assert found.gap <= 1e-3


@needs_shared_data
@pytest.mark.parametrize("name", ["sph9", "sph11", "sph20"])
def test_nist_spheres(name):
    points, published = nist("Sphere", name)

    found = answer("sphere", points, 2)

    assert found.fit.shape * [1, 1, 1, 2] == pytest.approx(published, abs=1e-8, rel=0)
    assert found.gap <= 1e-3


@pytest.mark.quick_cases(4)
@needs_shared_data
@pytest.mark.parametrize("name", ["cyl3", "cyl4", "cyl29"])
@pytest.mark.parametrize("seed", range(3))
def test_nist_cylinders_avoid_their_false_minima_however_they_are_turned(name, seed):
    points, published = nist("Cylinder", name)
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0] if seed else np.eye(3)

    shape = answer("cylinder", points @ turn, 2).fit.shape

    assert 2 * shape[-1] == pytest.approx(published[-1], abs=1e-8, rel=0)
    assert sine(shape[3:6], published[3:6] @ turn) < 1e-8
    assert sine(shape[3:6], published[:3] @ turn - shape[:3]) < 1e-8


SHAPES = {
    "turn": {"noise": 1e-3},
    "coarse": {"noise": 1e-2},
    "oval": {"noise": 1e-4, "oval": 1e-2},
    "burrs": {"noise": 1e-3, "burrs": 0.02},
    "half": {"noise": 1e-3, "degrees": 180},
    "arc": {"noise": 1e-5, "degrees": 15},
}


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("n", "offset"), [(20, 0), (500, 1e7), (30_000, 100)])
@pytest.mark.parametrize("kind", ["circle", "flat"])
def test_near_round_circles_are_proved(kind, name, n, offset):
    points = part(kind, n, rng=np.random.default_rng(0), **SHAPES[name]) + offset

    assert answer(kind, points, 2).gap <= 1e-3
    assert answer(kind, points, 1).gap <= 1e-3
    assert answer(kind, points, np.inf).gap <= 1e-9


def test_one_burr_among_many_points_sets_the_zone_and_joins_the_witness():
    points = part("circle", 300_000, 1e-5, np.random.default_rng(0))
    points[123_456] *= 1.01

    found = answer("circle", points, np.inf)

    assert found.gap <= 1e-9
    assert 123_456 in found.fit.lower.witness
    assert naive.annulus_width(points[found.fit.lower.witness]) / 2 >= found.fit.lower.value
    assert found.fit.cost == pytest.approx(0.005, rel=0.02)


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("n", [25, 20_000])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sphere", {}),
        ("sphere", {"degrees": 120}),
        ("cylinder", {}),
        ("cylinder", {"length": 0.2}),
        ("cylinder", {"length": 40}),
        ("cylinder", {"degrees": 120}),
    ],
)
def test_near_perfect_spheres_and_cylinders_are_proved(kind, options, n):
    points = part(kind, n, 1e-4, np.random.default_rng(0), **options) + 50

    for power, gap in ((2, 1e-3), (np.inf, 1e-6)):
        found = answer(kind, points, power)
        assert found.fit.shape[-1] == pytest.approx(1, abs=2e-3)
        assert found.gap <= gap


def scanned(turns, length, noise, rng, n=400):
    """A helical scan of a cylinder of radius 1."""
    along, radii = rng.random(n), 1 + noise * rng.normal(size=n)
    angles = 2 * np.pi * turns * along
    points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), length * along])
    return points @ np.linalg.qr(rng.normal(size=(3, 3)))[0], radii - 1


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 2, np.inf])
@pytest.mark.parametrize(("turns", "length"), [(1, 6), (1, 1), (0.7, 3), (2, 30), (12, 4)])
def test_a_helical_scan_finds_its_own_cylinder(turns, length, power):
    for seed in range(3):
        points, errors = scanned(turns, length, 1e-3, np.random.default_rng(seed))
        planted = np.linalg.norm(errors, power) ** (power if power < np.inf else 1)

        assert answer("cylinder", points, power).fit.cost <= planted


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("d", [2, 5, 40])
@pytest.mark.parametrize("power", [1, 2, np.inf])
def test_spheres_in_any_dimension(d, power):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, d))
    points *= (7 + 1e-5 * rng.normal(size=(3000, 1))) / np.linalg.norm(points, axis=1)[:, None]

    found = answer("sphere", points + 3, power)

    assert found.fit.shape == pytest.approx([3] * d + [7], abs=1e-4)
    assert found.gap <= 0.01


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("kind", ["circle", "ring", "sphere", "cylinder"])
@pytest.mark.parametrize("power", [0.5, 1])
def test_low_powers_ignore_stray_points(kind, power):
    rng = np.random.default_rng(0)
    points = part(kind, 6000, 1e-3, rng)
    points[::4] = rng.uniform(-2, 3, points[::4].shape)

    assert answer(kind, points, power).fit.shape[-1] == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("kind", ["circle", "flat", "sphere", "cylinder"])
@pytest.mark.parametrize("power", [0.5, 1, 2, 7, np.inf])
def test_perfect_shapes_have_no_gap(kind, power):
    found = answer(kind, part(kind, 50, 0, np.random.default_rng(0)) * 3 + 10, power)

    assert found.fit.shape[-1] == pytest.approx(3, abs=1e-11)
    assert found.gap == 0


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("power", [1e-4, 0.01, 30, 100])
@pytest.mark.parametrize("kind", ["circle", "flat"])
def test_extreme_powers_keep_a_bound_above_zero(kind, power):
    fit = answer(kind, part(kind, 40, 0.2, np.random.default_rng(0)), power).fit

    assert 0 < fit.lower.value <= fit.cost


def test_heavy_tails_that_a_sample_misses_do_not_mislead_least_squares():
    points = np.random.default_rng(3).standard_cauchy((12_000, 2))

    assert answer("circle", points, 2).gap <= 1e-3


def test_a_short_arc_is_fitted_by_distance_and_not_algebraically():
    x = [12.636, 11.295, 10.169, 9.003, 7.689, 6.464, 5.259, 4.0]
    x += [2.741, 1.536, 0.237, -0.904, -2.169, -3.295, -4.636]
    y = [16.727, 16.65, 17.227, 17.749, 17.474, 17.627, 18.219, 18.0]
    y += [18.219, 17.627, 17.968, 17.259, 17.227, 16.65, 16.727]

    shape = answer("circle", np.column_stack([x, y]), 2).fit.shape

    # The algebraic radius is 21.76.
    assert shape == pytest.approx([4.0378085945, -8.0123930711, 25.9899269373], abs=1e-5, rel=0)


@pytest.mark.parametrize("power", [1, 2, np.inf])
def test_a_small_circle_far_from_the_origin(power):
    offsets = np.array([[5, 0], [4, 3], [0, 5], [-3, 4], [-5, 0], [-4, -3], [3, -4]]) / 16

    shape = answer("circle", offsets + np.array([48e6, -36e6]), power).fit.shape

    assert shape == pytest.approx([48e6, -36e6, 0.3125], abs=1e-7, rel=0)


@pytest.mark.parametrize("power", [1, 2, np.inf])
def test_a_circle_whose_plane_misses_the_origin(power):
    shape = answer("circle", RING, power).fit.shape

    assert shape[[0, 1, 2, 6]] == pytest.approx([10, -20, 35, 15], abs=1e-9, rel=0)
    assert sine(shape[3:6], NORMAL) < 1e-12


@pytest.mark.parametrize("power", [1, 2, np.inf])
def test_a_cylinder_shorter_than_its_radius(power):
    points = np.vstack([RING + height * NORMAL for height in (-1.5, 0, 1.5)])

    shape = answer("cylinder", points, power).fit.shape

    assert shape[-1] == pytest.approx(15, abs=1e-8, rel=0)
    assert sine(shape[3:6], NORMAL) < 1e-9
    assert sine(NORMAL, shape[:3] - [10, -20, 35]) < 1e-8


@pytest.mark.parametrize("power", [1, 2, np.inf])
@pytest.mark.parametrize("n", [7, 9000])
@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize(
    ("kind", "directions", "word"),
    [
        ("circle", [[0.0, 0.0]], "collinear"),
        ("circle", [[0.2, 0.3]], "collinear"),
        ("circle", [[0.2, 0.3, -0.7]], "collinear"),
        ("sphere", [[0.2, 0.3, -0.7], [1, 0.1, 0]], "coplanar"),
        ("cylinder", [[0.2, 0.3, -0.7], [1, 0.1, 0]], "coplanar"),
    ],
)
def test_flat_points_are_refused(kind, directions, word, offset, n, power):
    points = np.random.default_rng(0).normal(size=(n, len(directions))) @ directions + offset

    with pytest.raises(InvalidInput, match=word):
        answer(kind, points, power)


@pytest.mark.parametrize(
    ("kind", "n"), [("circle", 2), ("ring", 2), ("sphere", 3), ("cylinder", 4)]
)
def test_too_few_points_of_positive_weight_are_refused(kind, n):
    points = part(kind, 9, 0.01, np.random.default_rng(0))

    with pytest.raises(InvalidInput, match=f"at least {n + 1} points"):
        answer(kind, points, 2, (np.arange(9) < n) * 1.0)


@pytest.mark.parametrize(("family", "d"), [(circles, 1), (circles, 4), (Sphere, 1), (Cylinder, 2)])
def test_a_wrong_dimension_is_refused(family, d):
    with pytest.raises(InvalidInput, match="columns"):
        family(d, Objective())


@pytest.mark.parametrize("power", [1, 2, np.inf])
def test_one_point_off_a_line_of_duplicates_defines_the_circle(power):
    points = np.tile([[-3.0, 4.0], [3.0, 4.0]], (20_000, 1))
    points[31_111] = 0, -5

    assert answer("circle", points, power).fit.shape == pytest.approx([0, 0, 5], abs=1e-9)


@pytest.mark.parametrize("power", [1, 2, np.inf])
def test_a_nearly_straight_arc_keeps_its_curvature(power):
    x = np.linspace(-1, 1, 41)
    points = np.column_stack([x, x**2 / 2e4 + 1e-9 * np.random.default_rng(0).normal(size=41)])

    assert answer("circle", points, power).fit.shape[-1] == pytest.approx(1e4, rel=1e-3)


@pytest.mark.quick_cases(5)
@pytest.mark.parametrize("kind", ["circle", "ring", "sphere", "cylinder"])
@pytest.mark.parametrize("power", [1, 2, 3])
def test_gradients_match_differences(kind, power):
    rng = np.random.default_rng(0)
    points = part(kind, 300, 0.05, rng)
    sample = Source(points, rng.uniform(0.5, 2, 300)).whole()
    family = family_of(kind, points.shape[1], power)
    adversary = family.coresets.adversary(sample)
    shapes = adversary.trial_shapes(sample, family.rough(sample, rng), 6, rng)
    shapes[:, -1] += 0.01  # off the points, where the cost may have a corner
    steps = 1e-7 * rng.normal(size=shapes.shape)

    costs, gradients = adversary.costs_and_gradients(sample, shapes)

    for shape, step, cost, gradient in zip(shapes, steps, costs, gradients, strict=True):
        below, here, above = (
            naive.cost(points, sample.weights, shape + side * step, power, kind == "ring")
            for side in (-1, 0, 1)
        )
        assert cost == pytest.approx(here, rel=1e-12)
        assert gradient @ step == pytest.approx((above - below) / 2, rel=1e-4, abs=1e-13 * cost)
