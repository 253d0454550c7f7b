"""Two paths that take the same points agree on the cost and the warnings."""

import numpy as np
import pytest
from scipy import sparse

import corefit
from workbench.awkward.metrics import convert_to_degrees
from workbench.inputs import documents


def make_rare_groups(rng):
    """A unit cluster, and four groups of three points far from it."""
    points = np.zeros((6000, 600))
    points[:, :3] = rng.normal(size=(6000, 3))
    points[np.arange(12), 3 + np.arange(12) // 3] = 300
    return points


def make_one_hot_rows(rng):
    points = np.zeros((1000, 600))
    points[np.arange(1000), rng.integers(40, size=1000)] = 1
    return points


def make_dated_rows(rng):
    """One-hot rows, and a date that is 0 in one row."""
    points = make_one_hot_rows(rng)
    points[1:, 50] = 20_150 + rng.integers(6, size=999)
    return points


def make_distant_halves(rng):
    """One-hot rows in three groups, each far out along its own column."""
    points = make_one_hot_rows(rng)
    points[np.arange(1000), 50 + np.arange(1000) % 3] = 1e6
    return points


def make_filled_rows(rng):
    points = make_one_hot_rows(rng)
    points[[3, 500, 501], 99] = 1e20
    return points


def make_text(rng):
    return documents(1000, 600, 5, seed=int(rng.integers(1000))).toarray()


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    "problem",
    [
        {"k": 5},
        pytest.param({"k": 7, "power": 1}, marks=pytest.mark.slow),
        pytest.param({"k": 7, "power": 0.5}, marks=pytest.mark.slow),
        pytest.param({"k": 7, "metric": "cosine"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "make_points",
    [
        make_rare_groups,
        make_one_hot_rows,
        make_dated_rows,
        make_distant_halves,
        make_filled_rows,
        make_text,
    ],
)
def test_sparse_and_dense_centers_agree(make_points, problem, request):
    points = make_points(np.random.default_rng(0))

    result = corefit.fit(sparse.csr_array(points), problem, method="none")

    dense = corefit.fit(points, problem, method="none")
    assert max(result.bounds.lower, dense.bounds.lower) <= result.bounds.upper * (1 + 1e-9)
    assert get_warning_codes(result) == get_warning_codes(dense)
    assert result.bounds.upper <= 1.02 * dense.bounds.upper
    if make_points is make_rare_groups and "metric" in problem:
        reason = "the directions are uniform, and the dense fit's local minimum is 2.5% higher"
        request.applymarker(pytest.mark.xfail(reason=reason))
    assert dense.bounds.upper <= 1.02 * result.bounds.upper


@pytest.mark.parametrize("make_points", [make_dated_rows, make_text])
def test_sparse_and_dense_subspaces_agree(make_points):
    points = make_points(np.random.default_rng(0))

    result = corefit.fit(sparse.csr_array(points), j=4, method="none")

    dense = corefit.fit(points, j=4, method="none")
    assert result.bounds.upper == pytest.approx(dense.bounds.upper, rel=1e-3)
    assert get_warning_codes(result) == get_warning_codes(dense)


@pytest.mark.parametrize(
    "problem",
    [
        {},
        pytest.param({"power": 1}, marks=pytest.mark.slow),
        pytest.param({"cutoff": 200}, marks=pytest.mark.slow),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_sweep_agrees_with_a_fit_at_each_k(seed, problem):
    rng = np.random.default_rng(seed)
    centers = 300 * rng.normal(size=(5, 3))
    labels = np.r_[np.repeat([1, 2, 3, 4], 3), np.zeros(19_988, int)]
    points = rng.normal(size=(20_000, 3)) + centers[labels]

    sweep = corefit.fit(points, k=7, sweep=True, method="none", **problem).sweep

    for step in sweep:
        cost = corefit.fit(points, k=step.k, method="none", **problem).bounds.upper
        assert step.lower <= cost * (1 + 1e-9)
        assert step.upper <= 1.02 * cost


@pytest.mark.parametrize("power", [0.1, 0.5])
@pytest.mark.parametrize(
    "options", [{"metric": "great_circle"}, {"metric": "cosine"}, {"standardize": True}], ids=str
)
def test_the_upper_bound_is_the_cost_of_the_returned_centers(options, power):
    points = convert_to_degrees(np.random.default_rng(0).normal(size=(100, 3)))

    fit = corefit.fit(points, k=20, power=power, method="none", **options)

    result = corefit.evaluate(points, fit=fit, include=["distances"])
    assert result.cost == pytest.approx(fit.bounds.upper, rel=1e-9)
    assert not np.any((result.distances > 0) & (result.distances < 1e-13))
