"""Bounds against published values, and on inputs large enough to be summarized."""

import json
from functools import cache
from itertools import islice

import numpy as np
import pytest

from corefit.engine.core.fit import MAX, Objective
from corefit.engine.core.source import Source
from corefit.engine.shapes.centers import Centers
from corefit.engine.shapes.centers.bounds import sums
from corefit.engine.threads import single_threaded_blas
from tests.shared_data import SHARED_DATA, needs_shared_data
from workbench.inputs import photograph, uneven_clusters

OBJECTIVES = {"kmeans": Objective(2.0), "kmedian": Objective(1.0), "kcenter": MAX}


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with single_threaded_blas():
        yield


@cache
def load(path):
    return np.loadtxt(SHARED_DATA / "clustering" / path, delimiter=",")


def references():
    for name in ("expected.json", "computed.json"):
        entries = json.loads((SHARED_DATA / "clustering" / name).read_text())
        yield from ({"tolerance": 1e-9} | entry for entry in entries)


def tightened(points, objective, k, steps, gap=0.0, threads=1):
    source, rng = Source(points, threads=threads), np.random.default_rng(0)
    family = Centers(source.d, objective, k)
    fit = family.solve(source, rng)
    for fit in islice(family.improve(source, fit, rng), steps):  # noqa: B020
        if fit.lower.value >= fit.cost * (1 - gap):
            break
    return fit


def rough_bound(points, repeats, objective, k, steps):
    """Bound repeated points from a quick fit, as the search for a good one is not on test."""
    source, rng = Source(np.repeat(points, repeats, axis=0)), np.random.default_rng(0)
    family = Centers(source.d, objective, k)
    if objective.is_max:
        return tightened(np.repeat(points, repeats, axis=0), objective, k, steps).lower.value
    fit = family.measure(
        source, family.rough(Source(points[:: len(points) // 9000 + 1]).whole(), rng)
    )
    bounds = islice(sums.tightening(source, fit, objective, rng), steps)
    quick = sums.quick_bound(source, fit, objective, rng)
    return max(bound.value for bound in (quick, *bounds)) / repeats


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize("repeats", [1, 200])
def test_no_bound_exceeds_a_reference_value(repeats):
    ratios = []
    for entry in references():
        points, objective = load(entry["path"]), OBJECTIVES[entry["objective"]]
        if repeats * len(points) <= 250_000:
            steps = 2 if points.shape[1] <= 4 else int(repeats == 1)
            bound = rough_bound(points, repeats, objective, entry["k"], steps)
            assert 0 < bound <= entry["value"] * (1 + entry["tolerance"]), entry
            ratios.append(bound / entry["value"])
    assert np.median(ratios) > 0.9


@pytest.mark.quick_cases(1)
@needs_shared_data
@pytest.mark.parametrize(
    ("path", "objective", "k"),
    [
        ("classics/iris.csv", "kmeans", 5),
        ("classics/ruspini.csv", "kmeans", 7),
        ("tsplib/gr666.csv", "kmeans", 10),
        ("tsplib/p654.csv", "kmedian", 5),
        ("tsplib/pr439.csv", "kcenter", 10),
    ],
)
def test_the_gap_closes_on_a_known_optimum(path, objective, k):
    *_, entry = (
        e for e in references() if (e["path"], e["objective"], e["k"]) == (path, objective, k)
    )
    fit = tightened(load(path), OBJECTIVES[objective], k, 150, gap=1e-3)
    assert entry["value"] * 0.998 <= fit.lower.value <= entry["value"] * (1 + entry["tolerance"])


@pytest.mark.slow
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_photograph_is_proved_within_five_percent(objective):
    fit = tightened(photograph(), OBJECTIVES[objective], 8, 120, gap=0.05)
    assert 0.95 * fit.cost <= fit.lower.value <= fit.cost


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("n", "d", "k", "spread", "gap"),
    [(100_000, 2, 40, 15, 0.1), (100_000, 16, 20, 6, 0.02), (3000, 16, 6, 1, 0.15)],
)
def test_uneven_clusters_are_proved_within_their_gap(n, d, k, spread, gap):
    fit = tightened(uneven_clusters(n, d, k, spread), Objective(), k, 30, gap=gap)
    assert (1 - gap) * fit.cost <= fit.lower.value <= fit.cost


@pytest.mark.slow
@pytest.mark.parametrize(("d", "spread"), [(2, 5), (16, 8), (16, 1)])
def test_bounds_are_the_same_on_one_thread_and_two(d, spread):
    points = uneven_clusters(20_000 if spread > 1 else 2500, d, 6, spread)
    one, two = (tightened(points, Objective(), 6, 4, threads=threads) for threads in (1, 2))
    assert one.lower.value == two.lower.value > 0
