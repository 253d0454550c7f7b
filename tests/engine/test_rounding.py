"""Rounding excuses only what it can explain: by column, by row, and in a cost's last digits."""

import numpy as np
import pytest

import corefit
from corefit import Record
from corefit.client.conversion import record
from workbench.awkward.adversary import worst_error
from workbench.awkward.shapes import exact_cost
from workbench.inputs import centers, fit, ring_with_burrs
from workbench.summaries import Stream, merge

pytestmark = pytest.mark.filterwarnings("error", "ignore::corefit.CorefitWarning")

LINE, MAX = {"shape": "flats", "j": 1}, {"objective": "max"}
NO_CORESET = {"method": "none"}


def power_of(problem):
    return None if problem.get("objective") else problem.get("power", 2)


def true_cost(points, result, problem, weights=None):
    weights = np.ones(len(points)) if weights is None else weights
    return exact_cost(points, weights, record(result.shape.model_dump(), Record), power_of(problem))


def error_found(points, result, problem, weights=None):
    own, rng = record(result.model_dump(), Record), np.random.default_rng(0)
    weights = np.ones(len(points)) if weights is None else weights
    return worst_error(points, weights, own.coreset, [own.shape], power_of(problem), rng)


def timestamped(n):
    rng = np.random.default_rng(0)
    return np.c_[1.7e18 + np.sort(rng.uniform(0, 86400e9, n)), rng.normal(size=(n, 2))]


@pytest.mark.slow
@pytest.mark.parametrize("objective", [{}, {"power": 1}, MAX], ids=str)
def test_timestamps_do_not_hide_the_readings(objective):
    points, problem = timestamped(8000), LINE | objective

    result = fit(points, problem)

    bounds = result.bounds
    assert bounds.upper == pytest.approx(true_cost(points, result, problem), 1e-9)
    assert bounds.gap == pytest.approx(1 - bounds.lower / bounds.upper, abs=1e-9)
    assert len(result.coreset.points) < 2000
    assert error_found(points, result, problem) <= result.coreset.error.value + 1e-12 <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("objective", [{}, MAX], ids=str)
@pytest.mark.parametrize("door", ["merge", "stream"])
def test_summaries_of_timestamped_readings_bound_the_true_cost(door, objective):
    points, problem = timestamped(50_000), LINE | objective

    if door == "merge":
        result = merge([fit(half, problem).coreset for half in np.split(points, 2)], problem)
    else:
        result = Stream(problem).send(points, 5).fit()

    cost, best = true_cost(points, result, problem), fit(points, problem).bounds.upper
    assert result.bounds.kind == "proved"
    assert result.bounds.lower <= best
    assert cost <= result.bounds.upper <= 1.15 * best


@pytest.mark.slow
@pytest.mark.parametrize("fill", [1e20, 9.97e36, "weight"])
@pytest.mark.parametrize(
    "problem",
    [centers(4), centers(4, **MAX), LINE, LINE | MAX, {"shape": "circle", "power": 0.5}],
    ids=str,
)
def test_a_fill_value_is_named_and_hides_no_gap_or_error(problem, fill):
    points, weights = ring_with_burrs(2000), np.ones(2000)
    if fill == "weight":
        weights[1234] = 1e20
    else:
        points[1234, 1] = fill

    result = fit(points, problem, weights)

    bounds, cost = result.bounds, true_cost(points, result, problem, weights)
    assert bounds.upper == pytest.approx(cost, 1e-9)
    if bounds.gap or fill != "weight":  # the heavy point's own rounding can be all of the cost
        assert bounds.gap == pytest.approx(1 - bounds.lower / bounds.upper, abs=1e-9)
    (warning,) = [own for own in result.warnings if own.code == "extreme_value"]
    cause = "a weight of 1e+20" if fill == "weight" else f"{fill:g} in column 1"
    assert warning.detail.startswith(f"row 1234 has {cause}")
    if result.coreset.error.scope == "every_shape":
        assert error_found(points, result, problem, weights) <= result.coreset.error.value + 1e-9


def test_max_gap_goes_on_beside_a_fill_value():
    points = np.random.default_rng(0).normal(size=(5000, 3))
    points[7, 0] = 1e20

    result = fit(points, centers(4), coreset=NO_CORESET, max_gap=1e-6, time_limit=0.3)

    assert "gap_not_reached" in [warning.code for warning in result.warnings]


@pytest.mark.slow
def test_a_stream_names_an_extreme_row_by_its_arrival():
    points = np.random.default_rng(0).normal(size=(30_000, 2))
    points[21_000, 0] = 9.97e36

    result = Stream(centers(3), size=300).send(points, 6).fit()

    (warning,) = [own for own in result.warnings if own.code == "extreme_value"]
    assert warning.detail.startswith("row 21000 has")
    assert result.coreset.error.value > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 1e-3, 1e6])
@pytest.mark.parametrize("power", [2, 1, 0.5, None])
def test_points_on_a_shape_have_no_gap_and_no_warning(power, scale):
    angles = np.linspace(0, 6, 400)
    points = scale * (np.c_[np.cos(angles), np.sin(angles)] + [3, -40])

    result = fit(points, {"shape": "circle"} | ({"power": power} if power else MAX))

    assert (result.bounds.gap, result.warnings) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_nearly_flat_sphere_has_its_exact_cost(seed):
    points = np.random.default_rng(seed).normal(size=(500, 3)) * [1, 1, 1e-4]
    problem = {"shape": "sphere"} | MAX

    result = fit(points, problem, coreset=NO_CORESET, include=["distances"])

    assert result.bounds.upper == pytest.approx(true_cost(points, result, problem), 1e-9)
    assert max(result.distances) == result.bounds.upper
    assert result.bounds.lower > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem", [{"shape": "circle"}, {"shape": "sphere"}, {"shape": "cylinder"}, LINE], ids=str
)
def test_a_low_power_counts_the_points_that_lie_on_the_shape(problem):
    points, problem = np.random.default_rng(0).normal(size=(12, 3)), problem | {"power": 0.1}

    result = fit(points, problem)

    cost = corefit.evaluate(points, problem=problem, shape=result.shape.model_dump()).cost
    assert result.bounds.upper == cost == pytest.approx(true_cost(points, result, problem), 1e-9)


def test_labels_survive_a_float32_overflow():
    shape = {"type": "centers", "centers": [[0], [2.6e19], [0], [2.7e19], [0]]}

    result = corefit.evaluate(
        [[3e19], [3e19 + 1e5]], problem=centers(5), shape=shape, include=["labels"]
    )

    assert result.labels.tolist() == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_k_center_streams_are_true_where_float32_overflows(seed):
    points = 2e19 * np.random.default_rng(seed).normal(size=(200, 2))
    problem = centers(4, **MAX)

    result = Stream(problem, epsilon=0.3).send(points, 4).fit()

    assert result.bounds.lower <= fit(points, problem).bounds.upper
    assert true_cost(points, result, problem) <= result.bounds.upper


@pytest.mark.slow
def test_a_coarse_column_does_not_hide_a_fine_one_that_moves_with_it():
    steps = np.arange(1000) % 5

    coreset = corefit.fit(np.column_stack([1.7e18 + 256 * steps, steps]), j=1).coreset

    kept, whole = coreset.weights @ coreset.points[:, 1] ** 2, np.sum(steps**2)
    assert abs(kept / whole - 1) <= coreset.error.value + 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("row", [0, 13])
def test_a_fill_value_in_a_column_of_zeros_excuses_no_other_row(row):
    points = np.pad(np.random.default_rng(0).normal(size=(1000, 4)), ((0, 0), (0, 1)))
    points[1:12, 4], points[row, 4] = 1, 1e20

    result = corefit.fit(points, k=4, method="none")

    assert result.bounds.gap == pytest.approx(1 - result.bounds.lower / result.bounds.upper)
    assert "extreme_value" in [warning.code for warning in result.warnings]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("problem", [{"k": 5, "power": 1}, {"k": 5}, {"j": 1, "k": 3}], ids=str)
def test_a_coarse_column_excuses_nothing_along_the_others(problem):
    rng = np.random.default_rng(0)
    points = np.column_stack(
        [1.7e18 + 256 * rng.integers(8, size=300), rng.normal(0, 300, (300, 8))]
    )

    assert corefit.fit(points, method="none", **problem).bounds.gap > 0.1


@pytest.mark.parametrize(("far", "noise"), [(4e8, 1e-9), (1e7, 1e-10), (5e4, 1e-12)])
def test_a_far_row_on_a_line_does_not_blur_the_hull_of_the_others(far, noise):
    rng = np.random.default_rng(0)
    along = rng.uniform(-1, 1, 1000)
    points = np.column_stack([along, along + rng.normal(0, noise, 1000)])
    points[13] = far

    coreset = corefit.fit(points, j=1, objective="max", epsilon=0.01).coreset

    kept, whole = (np.abs(own[:, 0] - own[:, 1]).max() for own in (coreset.points, points))
    assert kept >= whole * (1 - coreset.error.value)
