"""The reference circles and limaçons, against brute force and known faults."""

import numpy as np
import pytest

from corefit.engine.inspection.limacons import limacons
from corefit.engine.inspection.round_forms import Circles, Cylinders, Spheres
from corefit.errors import InvalidInput
from tests.naive import round as naive
from tests.parts import ring, turn
from tests.round_inputs import answer, awkward, part

TURN = np.linspace(0, 2 * np.pi, 3600, endpoint=False)
ALL = ("least_squares", "min_zone", "min_circumscribed", "max_inscribed")


def reference_circles(points, names=ALL, near=None):
    return Circles(None, None).zones(points, names, near=near)


def reference_limacons(angles, deviations):
    return limacons(np.column_stack([angles, deviations]), ALL)


def one(points, name):
    return reference_circles(np.array(points, float), [name])[name]


def check_circles(seed):
    points, weights = awkward("circle", np.random.default_rng(seed))
    points = np.unique(points[weights > 0], axis=0)
    blur = 1e-9 * np.ptp(points, axis=0).max() + 1e-14 * np.abs(points).max()

    found = reference_circles(points)

    assert found["max_inscribed"].radius == pytest.approx(naive.empty_radius(points), abs=blur)
    assert found["min_zone"].lower <= naive.annulus_width(points) * (1 + 1e-12)
    assert np.ptp(found["min_zone"].deviations) <= naive.annulus_width(points) + 200 * blur
    for name, side in (("max_inscribed", 1), ("min_circumscribed", -1)):
        assert (side * found[name].deviations).min() >= -blur
        assert np.abs(found[name].deviations[found[name].contacts]).max() <= blur


@pytest.mark.slow
def test_the_circles_are_global_optima():
    for seed in range(80):
        check_circles(seed)


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
def test_five_lobes_give_the_three_known_radii_at_any_scale(scale):
    radii = 10 + 0.01 * np.cos(5 * TURN)
    points = np.column_stack([radii * np.cos(TURN) + 3, radii * np.sin(TURN) - 4]) * scale

    circles = reference_circles(points)
    traced = reference_limacons(TURN, (radii + 3 * np.cos(TURN) - 4 * np.sin(TURN)) * scale)

    for found in (circles, traced):
        for name, radius in zip(ALL, (10, 10, 10.01, 9.99), strict=True):
            assert found[name].radius / scale == pytest.approx(radius, abs=1e-9)
            assert found[name].origin / scale == pytest.approx([3, -4], abs=1e-9)
        assert found["min_zone"].lower / scale == pytest.approx(0.02, rel=1e-9)


@pytest.mark.slow
def test_the_inscribed_circle_of_a_noisy_oval_is_the_best_of_many_local_ones():
    points = part("circle", 60, 1e-4, np.random.default_rng(0), oval=0.02)

    assert one(points, "max_inscribed").radius == pytest.approx(naive.empty_radius(points), 1e-12)


@pytest.mark.parametrize(
    ("points", "center", "radius"),
    [
        ([[-3, 2], [7, 2], [1, 2.25]], [2, 2], 5),
        ([[3105, 820], [3105, 820], [3097, 824], [3100, 821], [3097, 816]] * 2, [3100, 820], 5),
        ([[113, 50], [95, 62], [95, 38], [101, 52]], [100, 50], 13),
    ],
)
def test_circumscribed_circles_that_other_libraries_missed(points, center, radius):
    found = one(points, "min_circumscribed")

    assert [*found.origin, found.radius] == pytest.approx([*center, radius], abs=1e-9, rel=0)


def test_inscribed_circles_that_other_libraries_missed():
    quarter = np.array([13, 12 + 5j, 5 + 12j])
    polygon = np.concatenate([quarter * 1j**turns for turns in range(4)])
    sliver = [[x, y] for x in range(8) for y in (0, 1e-9)]

    found = one(np.column_stack([polygon.real, polygon.imag]), "max_inscribed")

    assert [*found.origin, found.radius] == pytest.approx([0, 0, 13], abs=1e-9)
    assert one(sliver, "max_inscribed").radius == pytest.approx(0.5, abs=1e-9)


def test_scattered_points_have_no_inscribed_circle():
    lattice = np.mgrid[:60, :60].reshape(2, -1).T * 1.0

    assert "max_inscribed" not in reference_circles(lattice, ["max_inscribed"])


@pytest.mark.parametrize("degrees", [360, 200, 90])
@pytest.mark.parametrize("seed", range(4))
def test_limacons_match_a_general_linear_program(degrees, seed):
    rng = np.random.default_rng(seed)
    angles = np.radians(degrees) * rng.random(200)
    trace = rng.normal(size=200) + 40 * np.cos(angles + 1)
    slopes, free = np.array([np.cos(angles), np.sin(angles), np.ones(200)]), np.full(3, 1e6)

    found = reference_limacons(angles, trace)

    fit = found["least_squares"]
    assert [*fit.origin, fit.radius] == pytest.approx(np.linalg.lstsq(slopes.T, trace)[0])
    width = 2 * naive.linear_minimax(np.hstack([slopes, -slopes]), np.append(trace, -trace), free)
    assert np.ptp(found["min_zone"].deviations) == pytest.approx(width, rel=1e-9)
    assert found["min_zone"].lower == pytest.approx(width, rel=1e-9)
    for name, side in (("min_circumscribed", 1), ("max_inscribed", -1)):
        assert (name in found) == (degrees > 180)
        if name in found:
            radius = side * naive.linear_minimax(slopes[:2], side * trace, free[:2])
            assert found[name].radius == pytest.approx(radius, rel=1e-9)


def test_a_flat_trace_has_all_four_limacons():
    found = reference_limacons(TURN, np.zeros(3600))

    assert [np.abs(found[name].deviations).max() for name in ALL] == [0] * 4


@pytest.mark.parametrize("kind", ["circle", "sphere", "cylinder"])
def test_a_fixed_radius_centres_the_zone_on_it(kind):
    points = part(kind, 400, 1e-4, np.random.default_rng(0), degrees=50)

    geometries = {"circle": Circles(1.0, None), "sphere": Spheres(1.0)}

    found = geometries.get(kind, Cylinders(1.0, None, None)).zones(points, ALL)

    assert set(found) == {"least_squares", "min_zone"}
    assert found["least_squares"].radius == found["min_zone"].radius == 1
    assert np.std(found["least_squares"].deviations) < 1.1e-4
    width = 2 * np.abs(found["min_zone"].deviations).max()
    assert width * (1 - 1e-5) <= found["min_zone"].lower <= width


def test_a_start_or_an_estimate_leads_to_the_same_circle():
    points = part("circle", 500, 1e-3, np.random.default_rng(0), degrees=250)
    found = reference_circles(points)

    assert one(points, "estimate").origin == pytest.approx(found["least_squares"].origin, abs=1e-5)
    for moved in (points + 0.01, 2 * points + [5, 1]):
        for name, other in reference_circles(points, near=one(moved, "least_squares")).items():
            assert other.origin == pytest.approx(found[name].origin, abs=1e-12)


def test_degenerate_profiles_are_refused():
    with pytest.raises(InvalidInput, match="collinear"):
        reference_circles(np.array([[1.0, -2], [3, 1], [5, 4], [9, 10], [11, 13]]))
    with pytest.raises(InvalidInput, match="distinct angles"):
        reference_limacons(np.array([0.0, 1, 1, 0]), np.arange(4.0))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("seed", "n"), [(9, 3000), (11, 3000), (9, 24_000)])
def test_least_squares_heeds_far_points_that_a_sample_misses(seed, n):
    rng = np.random.default_rng(seed)
    points = ring(turn(n, rng.choice([360, 90])), 1e-3 * rng.normal(size=n))
    points[rng.choice(n, 3)] += rng.normal(size=(3, 2)) * rng.choice([100, 300, 1000]) * n / 3000
    deviations = one(points, "least_squares").deviations
    assert deviations @ deviations <= 1.001 * answer("circle", points, 2).fit.lower.value


@pytest.mark.parametrize("degrees", [360, 200])
def test_scans_of_many_points_reach_the_circles_of_the_points_that_matter(degrees):
    rng = np.random.default_rng(0)
    few = part("circle", 60, 0.01, rng, degrees=degrees)
    wanted = reference_circles(few)
    # Points on the middle circle of the zone change none of the three.
    zone, angles = wanted["min_zone"], np.arctan2(*few.T[::-1])
    near = rng.choice(angles, 20_000) + 1e-9 * rng.normal(size=20_000)
    filler = np.column_stack([np.cos(near), np.sin(near)])
    filler = filler[np.minimum(wanted["max_inscribed"].deviations_of(filler), zone.peak) > 1e-3]
    filler = filler[wanted["min_circumscribed"].deviations_of(filler) < -1e-3]

    found = reference_circles(rng.permutation(np.vstack([few, filler])))

    assert len(filler) > 5000
    for name in ALL[1:]:
        assert found[name].radius == pytest.approx(
            wanted[name].radius, abs=1e-4 * (degrees < 360) + 1e-12
        )
