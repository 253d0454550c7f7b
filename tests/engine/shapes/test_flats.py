"""Flats against planted shapes, published fits and their own definitions."""

import json
from itertools import islice

import numpy as np
import pytest

from corefit.engine.core.fit import MAX, Objective
from corefit.engine.core.scatter import least_squares_bound
from corefit.engine.core.source import Source
from corefit.engine.coresets.moments import Moments, exact_coreset, exact_size
from corefit.engine.shapes.flats import Flats
from corefit.engine.shapes.flats.irls import orthonormal
from corefit.engine.threads import single_threaded_blas
from corefit.errors import InvalidInput
from tests.naive.costs import cost, distances
from tests.naive.optima import slab_width
from tests.shared_data import SHARED_DATA, needs_shared_data

SQUARES = Objective(2.0)


def solve(points, j, k=1, objective=SQUARES, through_origin=False, weights=None):
    family = Flats(np.shape(points)[1], objective, j, k, through_origin)
    with single_threaded_blas():
        return family.solve(Source(np.asarray(points), weights), np.random.default_rng(0))


def fields(shape):
    return {"type": "flats", "flats": [{"point": flat[0], "basis": flat[1:]} for flat in shape]}


def planted(n, d, j, k, seed=0, through_origin=False):
    """Flats of uneven sizes, the smallest with 2% of the points."""
    rng = np.random.default_rng(seed)
    shape = orthonormal(rng.normal(size=(k, j + 1, d)))
    shape[:, 0] *= 0 if through_origin else 3 / np.sqrt(d)
    shares = np.r_[0.02, 0.02 + rng.dirichlet(np.ones(k - 1)) * (1 - 0.02 * k)] if k > 1 else [1]
    flats = np.repeat(np.arange(k), np.rint(n * np.array(shares)).astype(int))
    points = 0.02 * rng.normal(size=(len(flats), d))
    for part, flat in enumerate(shape):
        points[flats == part] += flat[0] + rng.uniform(-5, 5, ((flats == part).sum(), j)) @ flat[1:]
    return points, shape


def gap(fit):
    return 1 - fit.lower.value / fit.cost


def angle(a, b):
    return np.linalg.norm(np.cross(a, b))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("power", [1.0, 2.0])
@pytest.mark.parametrize(
    ("n", "d", "j", "k"),
    [(20_000, 2, 1, 6), (5000, 20, 1, 6), (10_000, 3, 2, 3), (2000, 500, 3, 4)],
)
def test_planted_flats_are_found_down_to_the_smallest(n, d, j, k, power, seed):
    through_origin = d == 500 and seed == 0
    points, shape = planted(n, d, j, k, seed, through_origin)
    fit = solve(points, j, k, Objective(power), through_origin)
    assert fit.cost == pytest.approx(cost(points, None, fields(fit.shape), power), rel=1e-9)
    assert fit.lower.value <= fit.cost <= 1.01 * cost(points, None, fields(shape), power)
    assert d < 500 or gap(fit) < 0.05


@pytest.mark.slow
def test_the_largest_distance_to_several_lines_is_no_more_than_the_planted():
    points, shape = planted(10_000, 3, 1, 4)
    assert solve(points, 1, 4, MAX).cost <= cost(points, None, fields(shape), None)


@pytest.mark.slow
@pytest.mark.parametrize(("d", "k", "power"), [(2, 4, 2.0), (2, 4, 1.0), (3, 3, 2.0)])
def test_more_time_proves_several_lines_or_planes(d, k, power):
    points, _ = planted(5000, d, d - 1, k)
    family, source = Flats(d, Objective(power), d - 1, k), Source(points)
    start = family.solve(source, np.random.default_rng(0))
    fits = islice(family.improve(source, start, np.random.default_rng(1)), 100)
    assert any(0 <= gap(fit) < 0.1 for fit in fits)


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize(
    ("name", "k", "true_cost"), [("cars1", 2, 8872.556), ("1R2RC", 3, 1347.187)]
)
def test_motions_cost_no_more_than_the_true_ones(name, k, true_cost):
    points = np.loadtxt(SHARED_DATA / f"clustering/hopkins155/{name}.csv.gz", delimiter=",")
    assert solve(points, 3, k).cost <= true_cost


@needs_shared_data
def test_nist_lines_and_planes():
    files = json.loads((SHARED_DATA / "metrology/expected.json").read_text())["files"]
    files = [f for f in files if f["shape"] in ("line", "plane") and f["path"].startswith("nist")]
    assert len(files) == 4
    for file in files:
        points = np.loadtxt(SHARED_DATA / "metrology" / file["path"], skiprows=1)
        expected = {entry["quantity"]: entry["value"] for entry in file["expected"]}
        point, *basis = solve(points, 1 if file["shape"] == "line" else 2).shape[0]
        assert point == pytest.approx(expected["point"], abs=1e-9, rel=0)
        found = basis[0] if len(basis) == 1 else np.cross(*basis)
        wanted = expected.get("direction") or expected["normal"]
        assert angle(found, wanted) * np.ptp(points, axis=0).max() < 1e-9


def test_faults_that_other_libraries_have_had():
    grid = np.mgrid[0:500, 0:400].reshape(2, -1).T @ np.array([[2.0, 2, 1], [-2, 1, 2]]) / 100
    point, *basis = solve(grid, 2).shape[0]
    assert point == pytest.approx([1, 6.985, 6.485], abs=1e-9)
    assert angle(np.cross(*basis), np.array([1, -2, 2]) / 3) < 1e-9

    steep = solve([[7.02, 0], [6.98, 1], [7, 2], [7, 3], [6.98, 4], [7.02, 5]], 1)
    assert np.abs(steep.shape[0]) == pytest.approx(np.array([[7, 2.5], [0, 1]]), abs=1e-9)

    near = [[-3.5, 2.5], [-2.5, 3.5], [-0.5, -0.5], [0.5, 0.5], [2.5, -3.5], [3.5, -2.5]]
    far = solve(1e8 + np.array(near), 1)
    assert (far.cost, far.lower.value) == pytest.approx((3, 3), rel=1e-9)
    assert far.shape[0, 1].sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("through_origin", [False, True])
@pytest.mark.parametrize("thickness", [1.0, 1e-4, 1e-9])
@pytest.mark.parametrize(
    ("n", "d", "j"), [(5000, 3, 2), (5000, 40, 5), (900, 300, 4), (30, 400, 3)]
)
def test_least_squares_is_exact_on_slivers(n, d, j, thickness, through_origin):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, d)) * np.where(np.arange(d) < j, 10, thickness)
    points, weights = points @ np.linalg.qr(rng.normal(size=(d, d)))[0], rng.random(n)
    points += 0 if through_origin else 100
    offsets = points - (0 if through_origin else np.average(points, axis=0, weights=weights))
    spreads = np.linalg.svd(offsets * np.sqrt(weights)[:, None], compute_uv=False)
    fit = solve(points, j, through_origin=through_origin, weights=weights)
    assert fit.cost == pytest.approx(spreads[j:] @ spreads[j:], rel=1e-9 + 1e-13 / thickness)
    assert 0 <= gap(fit) < 1e-9 + 3e-14 * d / thickness


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("objective", [Objective(1.0), Objective(1.5), Objective(4.0), MAX])
@pytest.mark.parametrize(("d", "j"), [(2, 1), (3, 1), (3, 2), (12, 3)])
def test_one_thin_flat_is_proved_under_any_objective(d, j, objective):
    points, _ = planted(30_000, d, j, 1)
    fit = solve(points + 1e3, j, objective=objective)
    assert 0 <= gap(fit) < (1e-9 if objective.is_max else 2e-3)
    if objective.is_max:
        assert len(fit.lower.witness) <= (j + 1) * (d - j) + 4
        assert solve(points[fit.lower.witness], j, objective=MAX).cost >= fit.lower.value * (
            1 - 1e-9
        )


@pytest.mark.slow
def test_very_many_columns_get_a_close_bound_in_runs():
    points, _ = planted(300, 4200, 2, 1)
    squares = np.linalg.eigvalsh((points - points.mean(axis=0)) @ (points - points.mean(axis=0)).T)
    with single_threaded_blas():
        bound = least_squares_bound(Source(points + 100), 2, False)
    assert 0.97 * squares[:-2].sum() < bound < squares[:-2].sum()


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("power", [1.0, 2.0, 3.0])
@pytest.mark.parametrize(("d", "offset"), [(3, 0), (80, 0), (80, 1e7)])
def test_gradients_match_differences_of_the_cost(d, offset, power):
    rng = np.random.default_rng(0)
    points, shape = planted(1200, d, 2, 3)
    points, weights = points + offset, rng.random(len(points))
    shapes = orthonormal(shape + 0.01 * rng.normal(size=(2, *shape.shape)))
    shapes[:, :, 0] += offset
    family = Flats(d, Objective(power), 2, 3)
    whole = Source(points, weights).whole()
    costs, gradients = family.coresets.adversary(whole).costs_and_gradients(whole, shapes)
    for own, found, gradient in zip(shapes, costs, gradients, strict=True):
        step = 1e-5 * gradient / np.abs(gradient).max()
        low, middle, high = (
            cost(points, weights, fields(own + t * step), power) for t in (-1, 0, 1)
        )
        assert found == pytest.approx(middle, rel=1e-9)
        assert np.vdot(gradient, step) == pytest.approx((high - low) / 2, rel=5e-3)


def test_a_robust_subspace_ignores_outliers():
    points, shape = planted(4000, 30, 2, 1)
    points[:200] = shape[0, 0] + 25 * np.random.default_rng(1).normal(size=(200, 1)) * np.eye(30)[0]
    robust, plain = (solve(points, 2, objective=Objective(power)).shape for power in (1.0, 2.0))
    assert distances(points[200:], fields(robust)).mean() < 0.12
    assert distances(points[200:], fields(plain)).mean() > 0.5


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("d", [2, 3])
def test_the_thinnest_slab_of_round_points_is_exact(d):
    points = np.random.default_rng(0).normal(size=(8000, d))
    points /= np.linalg.norm(points, axis=1)[:, None]
    assert 0 <= gap(solve(points, d - 1, objective=MAX)) < 1e-9
    assert solve(points[:14], d - 1, objective=MAX).cost == pytest.approx(
        slab_width(points[:14]) / 2
    )


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("objective", [SQUARES, Objective(1.0), Objective(3.0), MAX])
@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("direction", [[0, 0, 0], [1, 0, 0], [1, 2, 3]])
def test_points_that_span_too_little_cost_nothing(direction, k, objective):
    fit = solve(5 + np.arange(9.0)[:, None] * direction, 2, k, objective)
    assert fit.cost < 1e-13
    assert fit.lower.value == 0
    assert fit.shape[0, 1:] @ fit.shape[0, 1:].T == pytest.approx(np.eye(2))


def test_bad_problems_and_shapes_are_refused():
    with pytest.raises(InvalidInput, match="at least 3 points"):
        solve([[0.0, 0, 0], [1, 1, 1]], 2)
    with pytest.raises(InvalidInput, match="j must be below"):
        Flats(2, SQUARES, 2)
    family = Flats(3, SQUARES, 2, through_origin=True)
    for point, basis, cause in [
        ([0, 0, 1], [[1, 0, 0], [0, 1, 0]], "origin"),
        ([0, 0, 0], [[1, 0, 0], [2, 0, 0]], "not independent"),
        ([0, 0, 0], [[1, 0, 0]], "2 basis rows"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            family.from_fields({"flats": [{"point": point, "basis": basis}]})


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("through_origin", [False, True])
@pytest.mark.parametrize("d", [2, 3, 9])
def test_an_exact_coreset_has_the_cost_of_every_flat(d, through_origin):
    rng = np.random.default_rng(d)
    points = rng.standard_t(2, size=(20_000, d)) * np.geomspace(1, 1e-5, d)
    points[:, 1] *= d != 3  # a constant column
    points, weights = points + (0 if through_origin else 50), rng.integers(3, size=20_000) + 0.0
    source = Source(points, weights)
    moments = Moments.of(source, through_origin)
    coreset = exact_coreset(source, moments, rng)
    assert len(coreset) <= exact_size(d, through_origin)
    assert (coreset.points == points[coreset.rows]).all()
    assert (coreset.weights > 0).all()
    assert moments.error(coreset, d - 1) < 1e-6
    for j in range(1, d):
        shape = fields(
            solve(points[rng.integers(20_000, size=d)], j, 1, SQUARES, through_origin).shape
        )
        own = cost(coreset.points, coreset.weights, shape, 2)
        assert own == pytest.approx(cost(points, weights, shape, 2), rel=1e-8, abs=1e-18)


@pytest.mark.parametrize("j", [1, 3])
def test_the_proved_error_of_a_sample_is_reached_and_never_passed(j):
    rng = np.random.default_rng(0)
    source = Source(rng.normal(size=(3000, 4)) * [3, 2, 1, 0.5])
    whole, family = source.whole(), Flats(4, SQUARES, j)
    sample = whole[:100].weighted(np.full(100, 30.0))

    def errors(shapes):
        adversary = family.coresets.adversary(sample)
        own, true = (adversary.costs_and_gradients(part, shapes)[0] for part in (sample, whole))
        return np.abs(own / true - 1)

    worst = orthonormal(rng.normal(size=(1, 1, j + 1, 4)))
    for stride in np.geomspace(1, 0.02, 30):
        shapes = orthonormal(worst + stride * rng.normal(size=(30, 1, j + 1, 4)))
        worst = shapes[[errors(shapes).argmax()]]
    assert errors(worst)[0] <= Moments.of(source, False).error(sample, j) <= 1.3 * errors(worst)[0]
