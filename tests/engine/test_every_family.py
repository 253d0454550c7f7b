"""What holds for every family, objective and method. A new family only adds a row to SHAPES."""

import numpy as np
import pytest
from scipy.stats import special_ortho_group

from corefit.engine.core.source import Source
from corefit.engine.shapes.surfaces.family import Surface
from corefit.formats.table import Table
from corefit.schemas.evaluations import EvaluationSpec
from corefit.schemas.fits import FitSpec
from corefit.tasks.context import Context
from corefit.tasks.evaluate import run_evaluation
from corefit.tasks.problems import family_for
from tests.naive import costs as naive
from workbench.inputs import centers, cone, fit, noisy_flats, uneven_clusters


def shell(n, d, kept=None):
    """Points near the unit sphere in the first `kept` coordinates."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, d))
    points[:, :kept] /= np.linalg.norm(points[:, :kept], axis=1, keepdims=True)
    return points + 0.01 * rng.normal(size=(n, d))


SHAPES = {
    "center": (centers(1), lambda n: uneven_clusters(n, 3, 2)),
    "centers": (centers(3), lambda n: uneven_clusters(n, 2, 3, spread=12, seed=3)),
    "centers-9d": (centers(2), lambda n: uneven_clusters(n, 9, 2, seed=3)),
    "plane": ({"shape": "flats", "j": 2}, lambda n: noisy_flats(n, 3, 2, 1)),
    "subspace": (
        {"shape": "flats", "j": 2, "through_origin": True},
        lambda n: noisy_flats(n, 8, 1, 1),
    ),
    "lines": ({"shape": "flats", "j": 1, "k": 2}, lambda n: noisy_flats(n, 3, 1, 2)),
    "circle": ({"shape": "circle"}, lambda n: shell(n, 2)),
    "circle-3d": ({"shape": "circle"}, lambda n: shell(n, 3, 2) * [1, 1, 0.01]),
    "sphere": ({"shape": "sphere"}, lambda n: shell(n, 3)),
    "cylinder": ({"shape": "cylinder"}, lambda n: shell(n, 3, 2)),
    "cone": ({"shape": "cone"}, lambda n: cone(n, 30, np.random.default_rng(0), noise=0.01)[0]),
}
OBJECTIVES = {"squares": 2.0, "l1": 1.0, "cubes": 3.0, "roots": 0.5, "max": None}
NO_CORESET = {"method": "none"}

every_shape = pytest.mark.parametrize("name", SHAPES)
every_objective = pytest.mark.parametrize("power", OBJECTIVES.values(), ids=OBJECTIVES)
main_objectives = pytest.mark.parametrize("power", [2.0, 1.0, None], ids=["squares", "l1", "max"])


def case(name, power, n):
    problem, make = SHAPES[name]
    objective = {"objective": "max"} if power is None else {"power": power}
    return make(n).astype(float), problem | objective


def evaluate(points, problem, shape, weights=None):
    spec = EvaluationSpec(problem=problem, shape=shape)
    return run_evaluation(spec, Table.from_array(points, weights), Context()).result.cost


def family_of(name):
    points, problem = case(name, 2.0, 10)
    return family_for(FitSpec(problem=problem).problem, points.shape[1])


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("name", [own for own in SHAPES if isinstance(family_of(own), Surface)])
def test_a_surfaces_deviations_follow_its_jacobian(name):
    points, family = case(name, 2.0, 200)[0], family_of(name)
    pose = family.find(Source(points), np.random.default_rng(0)).pose

    slopes = [
        (pose.moved(step).deviations(points) - pose.moved(-step).deviations(points)) / 2e-7
        for step in 1e-7 * np.eye(len(pose.parameters))
    ]

    np.testing.assert_allclose(pose.linearized(points)[0], slopes, atol=1e-5)


@pytest.mark.quick_cases(4)
@every_shape
@every_objective
def test_costs_are_exact_and_coresets_are_weighted_subsets(name, power):
    points, problem = case(name, power, 900)
    rng = np.random.default_rng(1)
    weights = rng.integers(4, size=900) * 0.5
    points[weights == 0] *= 50  # weightless points must not count
    methods = ["auto", "uniform"] + ["sensitivity", "peeling"] * (power is not None)

    for method in methods:
        options = {"coreset": {"size": 150, "method": method}, "include": ["labels", "distances"]}
        result = fit(points, problem, weights, **options)

        shape, coreset = result.shape.model_dump(), result.coreset
        distances = naive.distances(points, shape)
        # Below power 1, the rounding of a distance near 0 is magnified.
        precision = 1e-6 if power == 0.5 else 1e-9
        cost = naive.cost(points, weights, shape, power)
        assert result.bounds.upper == pytest.approx(cost, rel=precision)
        assert 0 <= result.bounds.lower <= result.bounds.upper
        assert result.labels == distances.argmin(axis=1).tolist()
        np.testing.assert_allclose(result.distances, distances.min(axis=1), rtol=1e-9, atol=1e-11)
        assert 0 < len(set(coreset.indices)) == len(coreset.indices) <= 150
        np.testing.assert_array_equal(coreset.points, points[coreset.indices])
        assert min(coreset.weights) > 0
        assert weights[coreset.indices].min() > 0
        assert (coreset.sensitivity is None) == (power is None or method == "uniform")
        for scale in np.geomspace(1e-4, 10, 6):
            tried = naive.shaken(shape, scale, rng)
            if problem.get("through_origin"):
                tried["flats"][0]["point"] *= 0
            cost = naive.cost(points, weights, tried, power)
            assert result.bounds.lower <= cost
            if coreset.error.scope == "every_shape":
                own = naive.cost(coreset.points, coreset.weights, tried, power)
                assert abs(own / cost - 1) <= coreset.error.value + 1e-12


@pytest.mark.quick_cases(3)
@every_shape
@main_objectives
def test_a_weight_of_three_costs_the_same_as_three_copies(name, power):
    points, problem = case(name, power, 120)
    weights = np.tile([3, 1], 60)
    copies = np.repeat(points, weights, axis=0)

    weighted = fit(points, problem, weights, coreset=NO_CORESET)
    repeated = fit(copies, problem, coreset=NO_CORESET)

    assert evaluate(copies, problem, weighted.shape) == pytest.approx(weighted.bounds.upper, 1e-9)
    assert weighted.bounds.upper == pytest.approx(repeated.bounds.upper, 1e-3)


@pytest.mark.quick_cases(1)
@every_shape
@main_objectives
def test_one_and_two_threads_give_the_same_bits(name, power):
    points, problem = case(name, power, 36_000)

    one, two = (
        fit(points, problem, threads=threads, coreset={"size": 100}).model_dump(exclude={"timings"})
        for threads in (1, 2)
    )

    assert one == two


@pytest.mark.quick_cases(4)
@every_shape
@main_objectives
def test_moving_and_turning_the_points_leaves_the_cost(name, power):
    points, problem = case(name, power, 200)
    turned = points @ special_ortho_group.rvs(points.shape[1], random_state=0)
    moved = turned + (0 if problem.get("through_origin") else 1e6)

    before, after = (fit(own, problem, coreset=NO_CORESET).bounds for own in (points, moved))

    assert after.upper == pytest.approx(before.upper, 1e-3)
    assert max(before.lower, after.lower) <= min(before.upper, after.upper) * (1 + 1e-6)


@pytest.mark.quick_cases(1)
@every_shape
@main_objectives
@pytest.mark.parametrize(("scale", "weight"), [(1e-100, 1e80), (1e100, 1e-80)])
def test_tiny_and_huge_scales_give_the_scaled_answer(name, power, scale, weight):
    points, problem = case(name, power, 260)

    plain = fit(points, problem, coreset=NO_CORESET)
    scaled = fit(points * scale, problem, np.full(260, weight), coreset={"size": 60})

    factor = scale if power is None else weight * scale**power
    assert scaled.bounds.upper / factor == pytest.approx(plain.bounds.upper, 1e-3)
    assert scaled.bounds.lower / factor <= plain.bounds.upper
    np.testing.assert_array_equal(scaled.coreset.points, (points * scale)[scaled.coreset.indices])
    if power is not None:
        assert sum(scaled.coreset.weights) == pytest.approx(260 * weight, 0.05)


@pytest.mark.quick_cases(1)
@every_shape
@main_objectives
def test_the_default_call_reaches_its_epsilon(name, power):
    points, problem = case(name, power, 3000)

    result = fit(points, problem)

    warned = "epsilon_not_reached" in [warning.code for warning in result.warnings]
    assert result.coreset.error.value <= 0.1
    assert not warned
