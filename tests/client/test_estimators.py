"""The estimators, as scikit-learn's users use them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, random_array
from sklearn import cluster, decomposition
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import corefit
from corefit.estimators import PCA, KCenter, KMeans, KMedians, ProjectiveClustering
from workbench.inputs import uneven_clusters

pytestmark = pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
# scikit-learn excuses its own KMeans from these.
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows change the random draws"
    for kind in ("dense", "sparse")
}


@pytest.mark.parametrize(
    "estimator", [KMeans(), KMedians(), KCenter(), PCA(), ProjectiveClustering()], ids=repr
)
@pytest.mark.slow
def test_it_passes_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXCUSED, on_fail=None, on_skip=None)

    failed = {
        own["check_name"]: repr(own["exception"])[:300]
        for own in results
        if own["status"] == "failed"
    }
    assert len(results) > 40
    assert failed == {}


@pytest.mark.parametrize("count", [2, 4, None, 0.95])
def test_pca_agrees_with_scikit_learn(count):
    points = load_iris().data

    own, theirs = (
        PCA(count, whiten=True).fit(points),
        decomposition.PCA(count, whiten=True).fit(points),
    )

    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
    ):
        np.testing.assert_allclose(getattr(own, name), getattr(theirs, name), atol=1e-8)
    np.testing.assert_allclose(own.transform(points), theirs.transform(points), atol=1e-8)


@pytest.mark.slow
def test_a_pipeline_is_searched_and_pickled_with_its_feature_names():
    frame, species = load_iris(return_X_y=True, as_frame=True)
    steps = make_pipeline(PCA(3), KMeans(), LogisticRegression(max_iter=500)).set_output(
        transform="pandas"
    )

    search = GridSearchCV(steps, {"kmeans__n_clusters": [1, 6]}, cv=3).fit(frame, species)

    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (search.best_params_, best.score(frame, species) > 0.9) == (
        {"kmeans__n_clusters": 6},
        True,
    )
    assert list(best[0].feature_names_in_) == list(frame)
    assert isinstance(best[:-1].transform(frame), pd.DataFrame)
    assert best[1].bounds_.lower <= best[1].inertia_


@pytest.mark.parametrize("make", [lambda: KMeans(4), lambda: KCenter(4), lambda: PCA(2)])
@pytest.mark.slow
def test_batches_cost_about_what_one_fit_does(make):
    points, streamed = uneven_clusters(30_000, 3, 4), make()
    for batch in np.split(points[np.argsort(points[:, 0])], 3):
        streamed.partial_fit(batch)

    assert streamed.score(points) >= (2.2 if isinstance(streamed, KCenter) else 1.02) * make().fit(
        points
    ).score(points)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_frames_names_say_which_column_is_the_latitude(method):
    frame = pd.DataFrame({"lon": [110.0, 111, 112], "lat": [60.0, 60, 60]})

    model = getattr(KMeans(1, metric="great_circle"), method)(frame)

    assert model.cluster_centers_[0] == pytest.approx([111, 60], abs=0.01)
    assert -model.score(frame) == pytest.approx(6181.8, rel=1e-4)
    assert np.square(model.transform(frame)).sum() == pytest.approx(6181.8, rel=1e-4)


def test_a_batch_after_a_fit_adds_to_it():
    places = np.array([[0.0, 0], [10, 0], [0, 10]])
    points = np.repeat(places, 2000, 0) + np.random.default_rng(0).normal(0, 0.4, (6000, 2))

    model = KMeans(3).fit(points).partial_fit(points[:2])

    assert model.transform(places).min(axis=1).max() < 0.2


def create_low_rank_points(sample_count=200, feature_count=8):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(sample_count, 3)) @ rng.normal(size=(3, feature_count))
    return 5 + 3 * signal + rng.normal(size=(sample_count, feature_count))


def assert_attributes_close(actual, expected, *names):
    for name in names:
        np.testing.assert_allclose(
            getattr(actual, name), getattr(expected, name), rtol=1e-7, atol=1e-9, err_msg=name
        )


VARIANCE_ATTRIBUTES = "explained_variance_", "explained_variance_ratio_", "singular_values_"


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [
        (PCA("mle"), "n_components"),
        (PCA(2.0), "n_components"),
        (PCA(1.0), "n_components"),
        (PCA(-0.5), "n_components"),
        (PCA(9), "n_components"),
        (KMeans(2.5), "n_clusters"),
        (KMeans(init="typo"), "init"),
        (KCenter(init="typo"), "init"),
        (KMeans(2, init=np.zeros((3, 8))), "init"),
        (KMeans(n_init=0), "n_init"),
        (KMeans(n_init="typo"), "n_init"),
        (KMeans(max_iter=0), "max_iter"),
        (KMeans(tol=-1), "tol"),
        (KMeans(max_iter=5, metric="cosine"), "max_iter"),
        (KMeans(tol=0.1, cutoff=1), "tol"),
        (ProjectiveClustering(2, 0.5), "n_components"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_unsupported_parameter_raises(estimator, parameter, method):
    with pytest.raises((ValueError, TypeError), match=parameter):
        getattr(estimator, method)(create_low_rank_points())


@pytest.mark.parametrize("estimator", [KMeans(max_iter=5), PCA(whiten=True, through_origin=True)])
def test_partial_fit_rejects_parameters_that_only_fit_applies(estimator):
    with pytest.raises(ValueError, match="partial_fit"):
        estimator.partial_fit(create_low_rank_points())


def test_pca_rejects_a_first_batch_that_spans_too_few_components():
    with pytest.raises(ValueError, match="n_components=3"):
        PCA(3).partial_fit(create_low_rank_points(3))


def test_partial_fit_does_not_discard_a_fit_without_a_coreset():
    points = create_low_rank_points()
    model = KMeans(2, coreset={"method": "none"}).fit(points).set_params(coreset=None)

    with pytest.raises(ValueError, match="coreset_"):
        model.partial_fit(points)


@pytest.mark.parametrize("total_weight", [1e-6, 0.5, 1 - 1e-7, 1, 1 + 1e-7, 1.01, 50])
def test_pca_variance_is_independent_of_the_scale_of_fractional_weights(total_weight):
    points = create_low_rank_points()
    weights = np.full(len(points), total_weight / len(points), np.float32)

    model = PCA(3).fit(points, sample_weight=weights)

    assert_attributes_close(model, decomposition.PCA(3).fit(points), "explained_variance_")


@pytest.mark.parametrize("through_origin", [False, True])
def test_pca_integer_weights_equal_repeated_rows(through_origin):
    points = create_low_rank_points()
    weights = np.random.default_rng(0).integers(4, size=len(points))
    expected = decomposition.TruncatedSVD(3) if through_origin else decomposition.PCA(3)

    model = PCA(3, through_origin=through_origin).fit(points, sample_weight=weights)

    assert_attributes_close(model, expected.fit(points.repeat(weights, 0)), *VARIANCE_ATTRIBUTES)


@pytest.mark.parametrize(
    ("shape", "count"),
    [((200, 8), 2), ((200, 8), 7), ((200, 8), None), ((200, 8), 0.8), ((6, 9), 3)],
)
def test_pca_score_is_the_log_likelihood(shape, count):
    points = create_low_rank_points(*shape)

    model = PCA(count).fit(points)

    expected = decomposition.PCA(count).fit(points)
    assert_attributes_close(model, expected, "noise_variance_", "n_samples_", "n_components_")
    assert model.score(points + 1) == pytest.approx(expected.score(points + 1))
    np.testing.assert_allclose(
        model.score_samples(csr_array(points)), expected.score_samples(points)
    )


def test_grid_search_selects_the_rank_of_the_signal():
    search = GridSearchCV(PCA(), {"n_components": [1, 3, 7]}, cv=2).fit(create_low_rank_points())

    assert search.best_params_ == {"n_components": 3}


@pytest.mark.parametrize(
    ("points", "count"),
    [
        (create_low_rank_points(), 3),
        (create_low_rank_points(), 8),
        (create_low_rank_points(4, 9), 4),
        (random_array((12, 600), density=0.1, format="csr", rng=0), 3),
    ],
    ids=["truncated", "full", "wide", "sparse"],
)
def test_pca_through_origin_equals_truncated_svd(points, count):
    model = PCA(count, through_origin=True).fit(points)

    expected = decomposition.TruncatedSVD(count, random_state=0).fit(points)
    assert_attributes_close(model, expected, *VARIANCE_ATTRIBUTES)
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-5)


@pytest.mark.parametrize("batch_size", [4, 100])
def test_pca_partial_fit_equals_one_fit(batch_size):
    points = create_low_rank_points()

    model = PCA(3).partial_fit(points[:batch_size]).partial_fit(points[batch_size:])

    expected = decomposition.PCA(3).fit(points)
    assert_attributes_close(model, expected, "components_", "mean_", *VARIANCE_ATTRIBUTES)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "options", [{}, {"max_iter": 1}, {"max_iter": 3}, {"tol": 0.05}, {"tol": 0}], ids=str
)
@pytest.mark.quick_cases(3)
def test_kmeans_from_given_centers_equals_scikit_learn(convert, options):
    rng = np.random.default_rng(0)
    points = convert(rng.normal(size=(300, 2)))
    weights = rng.uniform(0.5, 2, 300)
    start = np.vstack([rng.normal(size=(3, 2)), [100, 100]])  # the last cluster starts empty

    model = KMeans(4, init=start, **options).fit(points, sample_weight=weights)

    expected = cluster.KMeans(4, init=start, **options).fit(points, sample_weight=weights)
    assert_attributes_close(model, expected, "cluster_centers_", "labels_", "inertia_", "n_iter_")
    assert model.score(points, sample_weight=weights) == pytest.approx(-model.bounds_.upper)
    assert model.bounds_.lower <= KMeans(4).fit(points, sample_weight=weights).inertia_


def test_kmeans_random_init_equals_scikit_learn():
    points = create_low_rank_points()
    options = {"init": "random", "n_init": 1, "random_state": 3}

    model = KMeans(5, **options).fit(points)

    assert_attributes_close(model, cluster.KMeans(5, **options).fit(points), "cluster_centers_")


@pytest.mark.slow
def test_kmeans_costs_no_more_than_the_search_and_converges_on_request():
    points = np.random.default_rng(0).normal(size=(3000, 4))

    default = KMeans(6, effort="quick").fit(points)
    converged = KMeans(6, effort="quick", tol=0).fit(points)

    assert converged.inertia_ < default.inertia_
    assert default.inertia_ <= corefit.fit(points, k=6, effort="quick").bounds.upper
    means = [points[converged.labels_ == label].mean(axis=0) for label in range(6)]
    np.testing.assert_allclose(converged.cluster_centers_, means)


def test_runs_of_different_random_states_share_no_start():
    draws = []

    def create_start(points, cluster_count, random_state):
        draws.append(random_state.rand())
        return points[:cluster_count]

    for random_state in (0, 1, None, None):
        KMeans(2, init=create_start, max_iter=1, random_state=random_state).fit(np.eye(3))

    assert len(set(draws)) == 40


@pytest.mark.parametrize("estimator_class", [KMeans, KMedians, KCenter])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_clusters_keep_the_order_of_init(estimator_class, method):
    centers = pd.DataFrame({"a": [10.0, 0, 5], "b": [1.0, 2, 30]})
    points = centers.loc[np.arange(60) % 3] + np.random.default_rng(0).normal(0, 0.1, (60, 2))

    model = getattr(estimator_class(3, init=centers[["b", "a"]]), method)(points)

    np.testing.assert_allclose(model.cluster_centers_, centers, atol=0.3)


@pytest.mark.parametrize(
    "estimator",
    [KMeans(3), KMedians(3), KCenter(3), KMeans(3, cutoff=5), ProjectiveClustering(3, 0)],
    ids=repr,
)
@pytest.mark.quick_cases(2)
def test_partial_fit_keeps_cluster_indices(estimator):
    """The first two clusters merge, and the new one sorts before all the others."""
    rng = np.random.default_rng(0)
    centers = np.array([[0.0, 0], [2, 0], [30, 0]])
    estimator.partial_fit(np.repeat(centers, [30, 10, 20], 0) + rng.normal(0, 0.1, (60, 2)))
    expected_labels = estimator.predict(centers)
    batch = rng.normal([-50, 0], 0.1, (40, 2))

    estimator.partial_fit(batch)

    labels = estimator.predict(centers)
    assert labels[0] == labels[1] in expected_labels[:2]
    assert labels[2] == expected_labels[2]
    np.testing.assert_array_equal(estimator.labels_, estimator.predict(batch))
    assert estimator.inertia_ == pytest.approx(-estimator.score(batch))
