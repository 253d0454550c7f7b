"""Every method has an input on which it comes within 1% of a real shape's cost.

So a bound that a change inflates by 1% exceeds that cost there, and fails.
"""

import sys

import numpy as np
import pytest

from corefit.engine.core.fit import Bound
from corefit.errors import BoundDisproved
from tests import parts
from tests.naive import costs as naive
from tests.round_inputs import part
from workbench.inputs import centers, cone, fit, noisy_flats, ring_with_burrs, uneven_clusters
from workbench.service import HANG_TIMEOUT_SECONDS
from workbench.summaries import Stream, merge


def normal(*size, seed=0):
    return np.random.default_rng(seed).normal(size=size)


MAX, LINE, CIRCLE = {"objective": "max"}, {"shape": "flats", "j": 1}, {"shape": "circle"}
THIN, RING = noisy_flats(200, 3, 1, 1, 0.01), ring_with_burrs(200)
WARPED = np.c_[RING, 1e-3 * normal(200)]
TUBE = part("cylinder", 100, 1e-3, np.random.default_rng(0))
SEAT = cone(300, 30, np.random.default_rng(0), noise=1e-5)[0]
SPLIT = np.c_[np.tile([-0.5, 0.5], 1500), 0.45 * normal(3000, 40, seed=1)]
CASES = {
    "k-means of 8 points": ("partitions", normal(8, 2), centers(2)),
    "k-means": ("prices", uneven_clusters(300, 2, 3), centers(3)),
    "k-median": ("prices", uneven_clusters(300, 2, 3), centers(3, power=1)),
    "far clusters": ("separated_clusters", uneven_clusters(20_000, 16, 3, 30), centers(3)),
    "near clusters": ("pairwise", uneven_clusters(60, 30, 3, 1), centers(3)),
    "clusters in noise": ("spectrum", SPLIT, centers(2)),
    "mean": ("convexity", normal(99, 3), centers(1)),
    "median": ("convexity", normal(99, 3), centers(1, power=1)),
    "a power near 0": ("separation", [[0.0], [1], [50]], centers(2, power=0.005)),
    "ball": ("witness", normal(99, 5), centers(1, **MAX)),
    "k-center of pairs": ("witness", [[0.0], [1], [50], [50.5]], centers(2, **MAX)),
    "k-center": ("set_cover", normal(60, 2), centers(3, **MAX)),
    "k-center of simplices": ("pairwise", np.r_[np.eye(9), np.eye(9) + 9], centers(2, **MAX)),
    "line": ("spectrum", THIN, LINE),
    "strip": ("convex_hull", THIN[:, :2], LINE | MAX),
    "narrowest line": ("weighted_witnesses", THIN, LINE | MAX),
    "line, cubes": ("reweighted_spectrum", THIN, LINE | {"power": 3}),
    "line, L1": ("dual", THIN, LINE | {"power": 1}),
    "two lines": ("prices", noisy_flats(200, 2, 1, 2, 0.01, 1), LINE | {"k": 2}),
    "circle": ("moments", RING, CIRCLE),
    "circle of a cloud": ("branch_and_bound", normal(30, 2), CIRCLE),
    "zone": ("witness", RING, CIRCLE | MAX),
    "zone of a cloud": ("witness", normal(30, 2), CIRCLE | MAX),
    "circle in space": ("moments", WARPED, CIRCLE),
    "cylinder": ("moments", TUBE, {"shape": "cylinder"}),
    "cylindrical zone": ("witness", TUBE, {"shape": "cylinder"} | MAX),
    "cone": ("quadric", SEAT, {"shape": "cone"}),
    "conical zone": ("witness", SEAT, {"shape": "cone"} | MAX),
}


def tightened(name, gap):
    _, points, problem = CASES[name]
    time_limit = None if gap is None else HANG_TIMEOUT_SECONDS
    return fit(points, problem, coreset={"method": "none"}, max_gap=gap, time_limit=time_limit)


@pytest.fixture
def inflate(monkeypatch):
    """Make a method's bounds 1% too large where they are first stated."""

    def patch(inflated):
        original = Bound.__init__

        def init(self, value, method, witness=None):
            is_copy = sys._getframe(1).f_globals["__name__"] == "dataclasses"
            original(self, value * (1 if is_copy or method != inflated else 1.01), method, witness)

        monkeypatch.setattr(Bound, "__init__", init)

    return patch


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("name", CASES)
def test_the_bound_is_true_and_within_one_percent(name):
    method, points, problem = CASES[name]

    result = tightened(name, 0.008)

    power = None if problem.get("objective") else problem.get("power", 2)
    cost = naive.cost(points, None, result.shape.model_dump(), power)
    assert result.bounds.method == method
    assert cost / 1.01 < result.bounds.lower <= cost * (1 + 1e-12)


@pytest.mark.quick_cases(9)
@pytest.mark.parametrize("name", CASES)
def test_inflating_the_bound_by_one_percent_fails(name, inflate):
    inflate(CASES[name][0])

    with pytest.raises(BoundDisproved):
        tightened(name, 0)


def test_a_disproved_bound_is_dropped_with_a_warning(inflate):
    inflate("spectrum")

    with pytest.warns(BoundDisproved):
        result = fit(THIN, LINE)

    assert (result.bounds.lower, result.bounds.gap, result.bounds.method) == (0, 1, "trivial")
    (warning,) = result.warnings
    assert warning.code == "bound_disproved"
    assert '"spectrum"' in warning.detail


def test_a_merge_reports_a_disproved_bound(inflate):
    coreset = fit(THIN, LINE).coreset
    inflate("spectrum")

    with pytest.warns(BoundDisproved):
        result = merge([coreset], LINE)

    assert [warning.code for warning in result.warnings] == ["bound_disproved"]


def test_a_k_center_stream_checks_its_own_bound(inflate):
    stream = Stream(centers(2, **MAX), epsilon=0.1).send([[0.0], [1], [50]])
    bounds = stream.fit().bounds
    assert bounds.lower == pytest.approx(0.5)

    inflate("witness")
    with pytest.raises(BoundDisproved):
        stream.fit()


@pytest.mark.parametrize(
    ("method", "characteristic", "points"),
    [("witness", "roundness", RING), ("convex_hull", "flatness", noisy_flats(99, 3, 2, 1))],
)
def test_a_disproved_zone_fails_no_part(inflate, method, characteristic, points):
    options = {"characteristic": characteristic, "tolerance": 1e-6}
    assert parts.inspect(points, **options).verdict == "fail"
    inflate(method)

    with pytest.warns(BoundDisproved):
        result = parts.inspect(points, **options)

    assert result.verdict == "indeterminate"
    assert "bound_disproved" in [warning.code for warning in result.warnings]
