"""Sparse input, against the same matrix made dense."""

import gzip
import io

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import normalize

import corefit
from workbench.awkward.flat_errors import worst_flat_error
from workbench.inputs import documents

pytestmark = pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
X = documents(4000, 540, 8)
DENSE, WEIGHTS = X.toarray(), np.random.default_rng(0).integers(4, size=4000).astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("through_origin", [False, True])
def test_a_subspace_has_the_optimal_cost_a_true_bound_and_a_proved_coreset(through_origin, weights):
    options = {"j": 6, "through_origin": through_origin, "weights": weights}

    result = corefit.fit(X, **options, size=1500, include=["coordinates", "distances"])

    best, (flat,) = corefit.fit(DENSE, **options, method="none"), result.shape.flats
    along = (DENSE - flat.point) @ flat.basis.T
    distances = np.linalg.norm(DENSE - flat.point - along @ flat.basis, axis=1)
    np.testing.assert_allclose(result.coordinates, along, atol=1e-12)
    np.testing.assert_allclose(result.distances, distances, rtol=1e-9)
    own = np.ones(4000) if weights is None else weights
    assert result.bounds.upper == pytest.approx(own @ distances**2, rel=1e-10)
    assert result.variances == pytest.approx(np.average(along**2, axis=0, weights=own))
    assert 0.85 * best.bounds.upper <= result.bounds.lower <= best.bounds.upper
    assert result.bounds.upper <= 1.0002 * best.bounds.upper
    coreset = result.coreset
    assert sparse.issparse(coreset.points)
    assert (coreset.points != X[coreset.indices]).nnz == 0
    if weights is None:
        dense = corefit.Record(coreset, points=coreset.points.toarray())
        found = worst_flat_error(DENSE, dense, 6, through_origin)
        assert (coreset.error.kind, found <= coreset.error.value <= 0.2) == ("proved", True)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("power", [1, 2])
def test_centres_have_an_exact_cost_that_is_no_higher_than_on_the_dense_matrix(power, metric):
    problem = {"k": 8, "power": power, "metric": metric}
    scaled = sparse.csr_array(X.multiply(1 + (metric == "cosine") * WEIGHTS[:, None]))

    result = corefit.fit(scaled, problem, weights=WEIGHTS, size=400, include=["labels"])

    distances = cdist(DENSE, result.shape.centers)
    assert result.bounds.upper == pytest.approx(WEIGHTS @ distances.min(axis=1) ** power, rel=1e-10)
    np.testing.assert_array_equal(result.labels, distances.argmin(axis=1))
    rival = corefit.fit(DENSE, problem, weights=WEIGHTS, method="none").bounds.upper
    assert 0.3 * rival <= result.bounds.lower <= result.bounds.upper <= 1.002 * rival
    assert corefit.evaluate(scaled, fit=result, weights=WEIGHTS).cost == pytest.approx(
        result.bounds.upper
    )
    coreset = result.coreset
    points = normalize(coreset.points).toarray()
    tuned = KMeans(8, random_state=0).fit(points, sample_weight=coreset.weights).cluster_centers_
    own, true = (
        w @ cdist(p, tuned).min(axis=1) ** power
        for p, w in ((points, coreset.weights), (DENSE, WEIGHTS))
    )
    assert abs(own / true - 1) <= coreset.error.value <= 0.7


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("distinct", "j"), [(5, 4), (5, 8), (12, 20), (30, 30)])
def test_a_flat_that_holds_nearly_every_row_is_found_to_full_precision(distinct, j, seed):
    rows = X[np.arange(3000) % distinct]
    blurred = rows + 1e-6 * X[:3000]

    found = corefit.fit(blurred, j=j, seed=seed, method="none").bounds.upper

    assert corefit.fit(rows, j=j, seed=seed, method="none").bounds.gap == 0
    dense = blurred.toarray()
    best = np.square(np.linalg.svd(dense - dense.mean(axis=0), compute_uv=False)[j:]).sum()
    assert found <= 1.01 * best


@pytest.mark.slow
def test_repeated_rows_cost_nothing_and_a_column_of_years_costs_no_digits():
    assert corefit.fit(X[np.arange(3000) % 5], k=6).bounds.upper < 1e-24
    assert corefit.fit(X[np.arange(3000) % 5], j=5).bounds.gap == 0
    years = sparse.hstack([X, 2e9 + WEIGHTS[:, None] / 10])

    result = corefit.fit(years, j=3, method="none")

    best = corefit.fit(years.toarray(), j=3, method="none").bounds.upper
    assert result.bounds.lower <= best <= result.bounds.upper * (1 + 1e-9) <= 1.001 * best


@pytest.mark.slow
def test_long_rows_still_get_a_true_bound(monkeypatch):
    monkeypatch.setattr("corefit.engine.sparse.points._GRAM_WORK", 0)
    monkeypatch.setattr("corefit.engine.sparse.points._GRAM_WORK_PER_ENTRY", 3)

    result = corefit.fit(X, j=3, size=500)

    assert 0 < result.bounds.lower <= corefit.fit(DENSE, j=3, method="none").bounds.upper
    dense = corefit.Record(result.coreset, points=result.coreset.points.toarray())
    assert result.coreset.error.kind == "measured"
    assert worst_flat_error(DENSE, dense, 3, False) <= result.coreset.error.value


def saved(kind, matrix):
    file = io.BytesIO()
    if kind == "npz":
        sparse.save_npz(file, matrix.tocsc())
    elif kind == "mtx":
        mmwrite(file, matrix)
    else:
        dump_svmlight_file(matrix, np.ones(matrix.shape[0]), file, zero_based=kind == "from 0")
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    "resaved", [bytes, gzip.compress, lambda data: data.replace(b"\n", b"\r\n")]
)
@pytest.mark.parametrize("kind", ["npz", "mtx", "from 0", "from 1"])
def test_each_kind_of_file_gives_the_same_fit(tmp_path, kind, resaved):
    data = saved(kind, X)
    (path := tmp_path / "points").write_bytes(data if kind == "npz" else resaved(data))

    result = corefit.fit(path, j=2, method="none")

    assert result.bounds.upper == pytest.approx(corefit.fit(X, j=2, method="none").bounds.upper)


@pytest.mark.slow
def test_a_libsvm_file_without_the_first_column_is_still_aligned_with_its_fit(tmp_path):
    rows = np.flatnonzero(DENSE[:, 0] == 0)[:20]
    (tmp_path / "all.svm").write_bytes(saved("from 0", X))
    (tmp_path / "few.svm").write_bytes(saved("from 0", X[rows]))
    result = corefit.fit(tmp_path / "all.svm", k=4, method="none", include=["distances"])

    found = corefit.evaluate(tmp_path / "few.svm", fit=result, include=["distances"])

    np.testing.assert_allclose(found.distances, result.distances[rows])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 2, "objective": "max"}, "sparse input takes"),
        ({"j": 1, "k": 2}, "sparse input takes"),
        ({"k": 2, "standardize": True}, "centring would fill"),
        ({"k": 2, "cutoff": 1}, "`cutoff` does not apply"),
    ],
)
def test_what_cannot_be_promised_is_refused_with_the_reason(options, cause):
    with pytest.raises(corefit.InvalidInput, match=cause):
        corefit.fit(X, **options)


def test_bad_sparse_input_is_refused_with_its_place(tmp_path):
    with pytest.raises(corefit.InvalidInput, match="row 1, column 2"):
        corefit.fit(sparse.csr_array([[1, 0, 0], [0, 0, np.nan]]), k=1)
    with pytest.raises(corefit.InvalidInput, match="row 4000 has length 0"):
        corefit.fit(sparse.vstack([X, 0 * X[:1]]), k=2, metric="cosine")
    (tmp_path / "a").write_text("1 1:2 3:4\n1 2:x\n")
    with pytest.raises(corefit.InvalidInput, match='line 2: "2:x"'):
        corefit.fit(tmp_path / "a", k=1)
    arrays = {"format": b"csr", "shape": [1, 2], "data": [1.0], "indices": [9], "indptr": [0, 1]}
    np.savez(tmp_path / "b.npz", **arrays)
    with pytest.raises(corefit.InvalidInput, match="sparse matrix"):
        corefit.fit(tmp_path / "b.npz", k=1)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("matrix", [X, X[:60, :30]], ids=["wide", "small"])
@pytest.mark.parametrize("problem", [{"k": 3}, {"j": 2}])
def test_a_sparse_result_has_its_files_and_its_json(tmp_path, problem, matrix):
    names = ("plot.svg", "coreset.csv", "coreset.npz")

    result = corefit.fit(matrix, problem, size=40, save={name: tmp_path / name for name in names})

    assert (sparse.load_npz(tmp_path / "coreset.npz") != result.coreset.points).nnz == 0
    assert (tmp_path / "coreset.csv").read_text().startswith("index,column,value,weight")
    assert '"indptr"' in result.to_json()
    assert corefit.evaluate(matrix, fit=result.to_json()).cost == pytest.approx(result.bounds.upper)


@pytest.mark.slow
def test_cosine_holds_for_rows_whose_every_entry_is_small():
    dense = np.zeros((4, 400_000))
    dense[:, :70_000] = 1
    for at in range(4):
        dense[at, 70_000 + at * 7001 : 70_000 + (at + 1) * 7001] = 1
    optimum = 2 * (4 - np.linalg.norm(normalize(dense).sum(axis=0)))

    result = corefit.fit(sparse.csr_array(dense), k=1, metric="cosine")

    assert result.bounds.lower <= optimum * (1 + 1e-9)
    assert result.bounds.upper == pytest.approx(optimum)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [0, 1e-175])
def test_a_huge_row_of_no_weight_leaves_the_bound_true(weight):
    rest = sparse.random(1500, 3000, 0.003, random_state=np.random.default_rng(0), format="csr")
    matrix = sparse.csr_array(sparse.vstack([np.eye(1, 3000) * 1e85, rest]))
    options = {"j": 2, "through_origin": True, "size": 50, "include": ["distances"]}
    clean = corefit.fit(rest, **options)

    result = corefit.fit(matrix, weights=np.r_[weight, np.ones(1500)], **options)

    assert result.bounds.lower <= clean.bounds.upper + 1e-5
    if weight == 0:
        assert result.bounds == clean.bounds
        assert np.array_equal(result.coreset.indices, clean.coreset.indices + 1)
        assert result.distances[1:] == pytest.approx(clean.distances)


@pytest.mark.slow
def test_centers_of_equal_norm_stay_within_the_measured_error():
    columns = np.random.default_rng(0).integers(20_000, size=48_000)
    matrix = sparse.csr_array((np.ones(48_000), columns, 8 * np.arange(6001)), (6000, 20_000))

    result = corefit.fit(matrix, k=20, size=1000)

    coreset = result.coreset
    kept = {"points": coreset.points, "weights": coreset.weights}
    directions = corefit.fit(**kept, k=20, metric="cosine", method="none").shape.centers
    shape = {
        "problem": result.problem,
        "shape": {"type": "centers", "centers": 8**0.5 * directions},
    }
    ratio = corefit.evaluate(**kept, **shape).cost / corefit.evaluate(matrix, **shape).cost
    assert 0.1 < 1 - ratio <= coreset.error.value < 0.5


@pytest.mark.parametrize("j", [38, 39, 45])
def test_a_flat_that_holds_nearly_all_one_hot_rows_has_a_measured_error(j):
    one_hot = np.eye(40)[np.random.default_rng(0).integers(40, size=3000)]
    matrix = sparse.hstack([sparse.csr_array(one_hot), sparse.csr_array((3000, 560))], "csr")

    coreset = corefit.fit(matrix, j=j, size=1500).coreset

    shares = coreset.weights @ one_hot[coreset.indices] / one_hot.sum(axis=0)
    assert coreset.error.kind == "measured"
    assert np.abs(shares - 1).max() <= coreset.error.value < 2


def make_one_hot_rows():
    return np.eye(600)[1 + np.random.default_rng(0).integers(8, size=300)]


@pytest.mark.parametrize("problem", [{"k": 3}, {"j": 1}])
def test_a_large_column_does_not_excuse_the_distances_in_the_others(problem):
    rows = make_one_hot_rows()
    rows[:, 0] = 1.7e18 + np.arange(300) % 3 * 1e14

    bounds = corefit.fit(sparse.csr_array(rows), problem, method="none").bounds

    assert bounds.gap == pytest.approx(1 - bounds.lower / bounds.upper)


@pytest.mark.parametrize(("offset", "large_value"), [(0, 1e12), (0, 1e20), (1.7e15, 1.7e15)])
def test_the_cost_beside_a_shifted_column_is_that_of_the_returned_centers(offset, large_value):
    rows = make_one_hot_rows()
    rows[:, 0] = offset + np.random.default_rng(1).uniform(0, 10, 300)
    rows[:180, 0] = large_value

    result = corefit.fit(sparse.csr_array(rows), k=4, method="none")

    cost = cdist(rows, result.shape.centers, "sqeuclidean").min(axis=1).sum()
    assert result.bounds.upper == pytest.approx(cost, rel=1e-9)


@pytest.mark.parametrize("problem", [{"k": 2}, {"k": 1, "power": 0.5}, {"j": 2}])
@pytest.mark.parametrize(
    "rows",
    [np.eye(1, 600), np.zeros((5, 600)), 1e-170 * make_one_hot_rows()],
    ids=["one row", "zeros", "tiny"],
)
def test_degenerate_sparse_input_gets_consistent_bounds(rows, problem):
    bounds = corefit.fit(sparse.csr_array(rows), problem).bounds

    assert 0 <= bounds.lower <= bounds.upper < 1e-80
