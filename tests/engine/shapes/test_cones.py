"""Cones: published answers, planted ones, exact costs and true bounds."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import corefit
from corefit.engine.core.fit import MAX, SQUARES, Objective, Stop
from corefit.engine.core.source import Source
from corefit.engine.optimize.chebyshev import chebyshev_fit
from corefit.engine.optimize.levenberg_marquardt import EXACT, levenberg_marquardt
from corefit.engine.shapes.cone.bound import quadric_bound
from corefit.engine.shapes.cone.family import Cone
from corefit.engine.shapes.surfaces.search import cost_on
from tests.naive import costs as naive
from tests.shared_data import SHARED_DATA, needs_shared_data
from workbench.inputs import cone
from workbench.summaries import Stream

POWERS = [2.0, 1.0, None, 3.0, 0.5]


def fit(points, power=2.0, **options):
    objective = {"objective": "max"} if power is None else {"power": power}
    return corefit.fit(points, shape="cone", **objective, **{"method": "none"} | options)


def pose_of(points, fields):
    family = Cone(3, SQUARES)
    return family.pose_in(Source(points), family.from_fields(fields))


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize("number", [3, 4, 26])
def test_nists_cones_are_reproduced(number):
    stem = SHARED_DATA / "metrology" / "nist_l2" / "Cone" / f"con{number}"
    points = np.loadtxt(stem.with_suffix(".ds"), skiprows=1)

    shape = fit(points).shape

    along, degrees = (points.mean(axis=0) - shape.apex) @ shape.axis, shape.half_angle_degrees
    found = [*(shape.apex + along * shape.axis), *shape.axis, along * np.sin(np.radians(degrees))]
    published = np.loadtxt(stem.with_suffix(".fit"))
    assert [*found, 2 * degrees] == pytest.approx(published, abs=1e-9, rel=0)


@pytest.mark.slow
@pytest.mark.parametrize("arc", [360, 90, 20])
@pytest.mark.parametrize("half_angle", [1, 10, 45, 75, 85])
def test_a_planted_cone_never_costs_less_than_the_fit(half_angle, arc):
    for seed, power in enumerate(POWERS):
        rng = np.random.default_rng([half_angle, arc, seed])
        n, slant, noise = (
            rng.choice([12, 200, 6000]),
            rng.choice([0.2, 4]),
            10 ** rng.uniform(-6, -2),
        )
        points, planted = cone(n, half_angle, rng, arc=arc, slant=slant, noise=noise)

        assert fit(points, power).bounds.upper <= naive.cost(points, None, planted, power)


@pytest.mark.slow
def test_nine_points_on_a_flat_arc_find_the_planted_cone_among_near_minima():
    for seed in range(12):
        points, planted = cone(9, 85, np.random.default_rng(seed), arc=45, noise=3e-6)

        assert fit(points).bounds.upper <= naive.cost(points, None, planted, 2.0)


@pytest.mark.slow
@pytest.mark.parametrize("power", [1.0, 1.5, 2.0, 4.0, None])
def test_the_bound_holds_around_a_cone_that_is_not_the_best(power):
    objective, shares = MAX if power is None else Objective(power), []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        noise, options = 10 ** rng.uniform(-6, -3), {"arc": rng.choice([360, 120]), "slant": 0.5}
        points, _ = cone(300, rng.uniform(2, 80), rng, noise=noise, oval=2 * noise, **options)
        source = Source(points, rng.uniform(0.2, 5, 300))
        best = Cone(3, objective).find(source, rng)
        for scale in (0, 0.1, 1, 10):
            pose = best.pose.moved(scale * noise * best.pose.step_scales() * rng.normal(size=6))
            cost, zone = cost_on(best.sample, pose, objective), chebyshev_fit(points, pose, 1)
            other = replace(best, pose=pose, cost=cost, zone=zone)
            shares.append(quadric_bound(source, other, objective).value / best.cost)
    assert (0.8 if power == 1 else 0.95) < max(shares) <= 1


@pytest.mark.parametrize("power", [2.0, None])
def test_an_oval_valve_seat_is_proved_within_a_few_percent(power):
    points, _ = cone(2000, 45, np.random.default_rng(0), slant=0.15, noise=5e-5, oval=2e-4)

    assert fit(points, power).bounds.gap < 0.05


@pytest.mark.parametrize("half_angle", [0.5, 40, 89])
def test_the_jacobian_predicts_a_step_also_behind_the_apex(half_angle):
    rng = np.random.default_rng(0)
    planted = cone(9, half_angle, rng)[1]
    points = planted["apex"] + rng.normal(size=(300, 3))
    pose = pose_of(points, planted)

    jacobian, deviations = pose.linearized(points)

    assert np.abs(deviations) == pytest.approx(naive.distances(points, planted)[:, 0])
    for row, step in zip(jacobian, 1e-8 * np.eye(6), strict=True):
        rise = pose.moved(step).deviations(points) - pose.moved(-step).deviations(points)
        assert row == pytest.approx(rise / 2e-8, abs=1e-4, rel=1e-4)


def test_a_held_axis_keeps_its_direction():
    points, planted = cone(200, 20, np.random.default_rng(0))
    start = replace(pose_of(points, planted).moved(np.full(6, 0.01)), held=("axis",))

    end = levenberg_marquardt(Source(points), start, 2.0, EXACT)

    assert end.stop is Stop.CONVERGED
    assert end.pose.frame[2] == pytest.approx(start.frame[2], abs=1e-14)
    assert end.cost < np.square(start.deviations(points)).sum() / 2
    assert (
        levenberg_marquardt(Source(points), start, 2.0, replace(EXACT, steps=1)).stop
        is Stop.OUT_OF_WORK
    )


@pytest.mark.parametrize(("degrees", "squared_cosine"), [(30, 0.75), (45, 0.5), (60, 0.25)])
def test_a_cost_keeps_its_digits_where_the_points_lie_on_the_cone(degrees, squared_cosine):
    points, planted = cone(50, degrees, np.random.default_rng(0), noise=0)
    planted["axis"] = planted["axis"] / np.linalg.norm(planted["axis"])

    found = corefit.evaluate(
        points, problem={"shape": "cone"}, shape=planted, include=["distances"]
    )

    exact = np.vectorize(Fraction, otypes=[object])
    offsets, axis = exact(points) - exact(planted["apex"]), exact(planted["axis"])
    values = Fraction(squared_cosine) * (offsets**2).sum(axis=1) - (offsets @ axis) ** 2 / (
        axis @ axis
    )
    slopes = np.linalg.norm(points - planted["apex"], axis=1) * np.sin(np.radians(2 * degrees))
    np.testing.assert_allclose(found.distances, np.abs(values.astype(float)) / slopes, rtol=1e-9)


def test_points_on_a_cylinder_cost_no_more_than_on_that():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 100)
    radii = 1 + 1e-4 * np.cos(3 * angles)
    ring = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    points = np.vstack([np.c_[ring, np.full(100, height)] for height in (-1, 0, 1)])

    result = fit(points)

    assert result.bounds.upper <= corefit.fit(points, shape="cylinder").bounds.upper * 1.001
    assert result.shape.half_angle_degrees < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("power", [2.0, 1.0])
def test_a_separate_search_finds_no_more_than_the_stated_error(power):
    rng = np.random.default_rng(0)
    points, _ = cone(4000, 25, rng, arc=200, noise=0.01)

    result = fit(points, power, method="auto", size=200)

    found = naive.worst_error(points, result.coreset, dict(result.shape), power, 1500, rng)
    assert result.coreset.error.value / 10 < found <= result.coreset.error.value


@pytest.mark.slow
def test_a_stream_of_a_cone_brackets_the_batch_fit():
    points, _ = cone(6000, 30, np.random.default_rng(0), noise=1e-3)

    bounds = Stream({"shape": "cone"}, size=300).send(points, 3).fit().bounds

    assert 0 < bounds.lower <= fit(points).bounds.upper <= bounds.upper


@pytest.mark.parametrize(
    ("points", "code"),
    [
        (np.eye(9, 2), "wrong_dimension"),
        (np.eye(5, 3), "too_few_points"),
        (np.random.default_rng(0).normal(size=(20, 3)) * [1, 1, 0], "degenerate_points"),
    ],
)
def test_points_that_define_no_cone_are_refused(points, code):
    with pytest.raises(corefit.InvalidInput) as refusal:
        fit(points)

    assert refusal.value.code == code
