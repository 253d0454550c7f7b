"""Awkward small inputs, for every family: an honest answer or a clear refusal, never a crash."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corefit.errors import InvalidInput
from tests.naive import costs as naive
from workbench.inputs import centers, fit, uneven_clusters

PROBLEMS = [
    centers(1),
    centers(3),
    {"shape": "flats", "j": 1},
    {"shape": "flats", "j": 1, "k": 2},
    {"shape": "circle"},
    {"shape": "sphere"},
    {"shape": "cylinder"},
]


@st.composite
def awkward_inputs(draw, least_d):
    """Lattice points are often repeated, collinear or cocircular; then squash, scale and shift."""
    d = draw(st.integers(least_d, 3))
    rows = st.lists(st.integers(-3, 3), min_size=d, max_size=d)
    points = np.array(draw(st.lists(rows, min_size=1, max_size=14)), float)
    points[:, 0] *= draw(st.sampled_from([1, 1, 1e-7]))
    scale = draw(st.sampled_from([1, 1e-40, 1e40]))
    points = (points + draw(st.sampled_from([0, 0, 1e7]))) * scale
    choices = st.sampled_from([0, 1e-9, 1, 1, 3, 1e12])
    weights = draw(st.none() | st.lists(choices, min_size=len(points), max_size=len(points)))
    return points, weights


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data(), power=st.sampled_from([None, 1.0, 2.0, 3.5]), size=st.integers(1, 15))
def test_any_answer_is_honest(problem, data, power, size):
    points, weights = data.draw(awkward_inputs(3 if problem["shape"] == "cylinder" else 2))
    objective = {"objective": "max"} if power is None else {"power": power}
    try:
        result = fit(points, problem | objective, weights, coreset={"size": size})
    except InvalidInput:
        count = len(points) if weights is None else np.count_nonzero(weights)
        # A round shape may also be refused for points that are too nearly straight.
        assert count < {"centers": 1, "flats": 2}.get(problem["shape"], np.inf)
        return

    shape, bounds = result.shape.model_dump(), result.bounds
    # Compare typical distances, which rounding moves by a few ulps of the largest number.
    total = 1 if power is None else result.input.total_weight
    typical = (np.array([bounds.lower, bounds.upper]) / total) ** (1 / (power or 1))
    exact = (naive.cost(points, weights, shape, power) / total) ** (1 / (power or 1))
    blur = 1e-14 * (np.abs(points).max() + shape.get("radius", 0))
    assert typical[1] == pytest.approx(exact, rel=1e-9, abs=blur)
    assert 0 <= typical[0] <= typical[1]
    assert 0 <= bounds.gap <= 1
    assert 0 < len(result.coreset.points) <= size
    assert min(result.coreset.weights) > 0
    other = fit(points, problem | objective, weights, coreset={"method": "none"}, seed=1).bounds
    assert typical[0] <= (other.upper / total) ** (1 / (power or 1)) * (1 + 1e-9) + blur


@pytest.mark.slow
@pytest.mark.parametrize("objective", [{}, {"objective": "max"}])
def test_memory_does_not_grow_as_n_times_k(objective):
    points = uneven_clusters(1_000_000, 2, 20)

    tracemalloc.start()
    fit(points, centers(200, **objective), coreset={"size": 1000}, include=["labels"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 60 * len(points)  # one float32 for each centre would be 800 a point
