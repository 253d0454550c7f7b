import io
import json

import numpy as np
import pytest

from corefit.errors import CorefitError, InvalidInput
from corefit.formats.table import Table
from corefit.schemas.evaluations import EvaluationSpec
from corefit.schemas.streams import StreamSpec
from corefit.tasks.context import Context
from corefit.tasks.streams import add_batch, run_stream_evaluation
from tests.naive import centers as naive_centers
from tests.naive import costs as naive
from workbench.inputs import centers, fit, noisy_flats, ring_with_burrs
from workbench.summaries import Stream


def sorted_clusters(k, each, d=2):
    rng = np.random.default_rng(0)
    return (8 * rng.normal(size=(k, 1, d)) + rng.normal(size=(k, each, d))).reshape(-1, d)


def assert_bounds_hold(result, points, power, best):
    cost = naive.cost(points, None, result.shape.model_dump(), power)
    assert result.bounds.lower <= best * (1 + 1e-12)
    assert cost <= result.bounds.upper * (1 + 1e-12)
    np.testing.assert_array_equal(result.coreset.points, points[result.coreset.indices])
    return cost


@pytest.mark.slow
def test_a_sorted_stream_matches_the_batch_fit():
    points = sorted_clusters(10, 20_000)

    stream = Stream(centers(10), size=1000).send(points, 100)

    result, best = stream.fit(), fit(points, centers(10)).bounds.upper
    assert assert_bounds_hold(result, points, 2, best) <= 1.01 * best
    rng = np.random.default_rng(0)
    found = naive.worst_centers_error(points, result.coreset, result.shape.centers, 2, 2, rng)
    assert found <= min(0.08, result.coreset.error.value)
    assert stream.most_held <= 12_000
    assert (result.input.n, result.bounds.kind) == (200_000, "estimated")
    assert len(result.coreset.points) <= 1000


@pytest.mark.slow
@pytest.mark.parametrize("order", ["given", "reversed", "shuffled"])
def test_the_order_of_arrival_does_not_matter(order):
    rng = np.random.default_rng(0)
    points = np.repeat(100.0 * np.arange(8), 2500)[:, None] * [1, 0] + rng.normal(size=(20000, 2))
    points = {"given": points, "reversed": points[::-1], "shuffled": rng.permutation(points)}[order]

    shape = Stream(centers(8)).send(points, 40).fit().shape

    assert naive.cost(points, None, shape.model_dump(), 2) == pytest.approx(40140.567, 0.01)


@pytest.mark.slow
def test_an_epsilon_holds_at_every_length():
    points, stream = sorted_clusters(3, 40_000), Stream(centers(3), epsilon=0.3)

    for part in np.split(points, 4):
        result = stream.send(part, 10).fit()
        assert result.coreset.error.value <= 0.3
        assert not result.warnings

    assert stream.most_held < 20_000


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("problem", "power", "points"),
    [
        ({"shape": "circle"}, 1, ring_with_burrs(9000)),
        ({"shape": "circle"}, None, ring_with_burrs(9000)),
        ({"shape": "flats", "j": 2}, 2, noisy_flats(9000, 4, 2, 1)),
        ({"shape": "flats", "j": 2}, None, noisy_flats(9000, 3, 2, 1)),
        ({"shape": "flats", "j": 1, "k": 2}, 2, noisy_flats(9000, 2, 1, 2)),
    ],
)
def test_the_tree_serves_every_family(problem, power, points):
    problem = problem | ({"power": power} if power else {"objective": "max"})
    points = points[np.argsort(points[:, 0])]

    stream = Stream(problem, size=200).send(points, 18)

    best = fit(points, problem).bounds.upper
    assert assert_bounds_hold(stream.fit(), points, power, best) <= 1.05 * best
    assert stream.most_held < 2400


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("growth", [1.0, 1e8])
@pytest.mark.parametrize(("k", "factor"), [(1, 1.05), (8, 2.05)])
def test_ball_and_k_center_streams_keep_their_promise(k, factor, growth):
    points = sorted_clusters(12, 2000, d=3) * np.geomspace(1, growth, 24_000)[:, None]
    problem = centers(k, objective="max")

    stream = Stream(problem, epsilon=0.05).send(points, 12)

    result = stream.fit()
    assert_bounds_hold(result, points, None, fit(points, problem, coreset={"size": 9}).bounds.upper)
    assert result.bounds.upper <= factor * result.bounds.lower
    assert (result.bounds.kind, result.coreset.error.kind) == ("proved", "proved")
    assert stream.most_held <= 5000
    assert not result.warnings
    if k == 1:
        assert naive_centers.ball_radius(points[result.bounds.witness]) >= result.bounds.lower


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(10))
def test_a_k_center_stream_is_right_after_every_point(seed):
    rng = np.random.default_rng(seed)
    points = np.round(rng.normal(size=(12, 2)) * 3.0 ** rng.integers(0, 9, size=(12, 1)))
    points[1] = points[0]
    stream = Stream(centers(2, objective="max"), epsilon=0.5)

    for n in range(1, 13):
        result = stream.send(points[n - 1 : n]).fit()
        best = fit(points[:n], centers(2, objective="max")).bounds.upper
        assert_bounds_hold(result, points[:n], None, best)
        assert result.bounds.upper <= 2.5 * result.bounds.lower


def test_a_smaller_k_than_the_streams_meets_epsilon_or_says_so():
    points = np.random.default_rng(0).random((3000, 2))
    stream = Stream(centers(4, objective="max"), epsilon=0.1).send(points)

    result = stream.fit(problem=centers(3, objective="max"))

    assert bool(result.warnings) == (result.bounds.upper > 2.1 * result.bounds.lower)


def test_a_summarys_sensitivities_are_not_proved_for_its_input():
    points = np.repeat(100 * np.eye(10), 50, axis=0)

    coreset = Stream(centers(10), size=3).send(points, 5).fit().coreset

    assert coreset.sensitivity.kind == "estimated"


def test_a_short_stream_is_exact_and_keeps_its_weights():
    points = [[0, 0], [1, 0], [0, 2], [10, 10], [11, 10], [30, 0]]
    stream = Stream(centers(3)).send(points, 3, [1, 1000, 3, 7, 11, 2])

    result = stream.fit()

    assert (result.input.total_weight, result.bounds.kind) == (1024, "proved")
    assert result.bounds.upper == pytest.approx(20.22598494909252, 1e-9)
    spec = EvaluationSpec(problem=centers(3), shape=result.shape)
    cost = run_stream_evaluation(spec, stream.spec, stream.state.data, Context()).result.cost
    assert cost == pytest.approx(result.bounds.upper)


def test_later_batches_are_matched_by_column_name():
    stream = Stream(centers(1)).send([[1, 10]], names=["a", "b"]).send([[30, 3]], names=["b", "a"])

    assert stream.fit().shape.centers == [[2, 20]]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: Stream({"shape": "flats", "j": 2, "k": 2}), "give a size"),
        (lambda: Stream(centers(9, objective="max"), size=10), "too small"),
        (lambda: Stream(centers(2, objective="max"), epsilon=1e-9), "larger one"),
        (lambda: Stream(centers(1, objective="max")).send(np.eye(20)), "20 dimensions"),
        (
            lambda: Stream({"shape": "sphere", "objective": "max"}).send(np.eye(9)),
            "in 9 dimensions",
        ),
        (lambda: Stream(centers(2)).send(np.eye(2)).send(np.eye(3)), "3 coordinates"),
        (lambda: Stream(centers(2)).send(np.eye(2)).send([[1e200, 0]]), "within"),
        (lambda: Stream(centers(2)).fit(), "no points"),
        (lambda: Stream(centers(2)).send(np.eye(4)).fit(problem=centers(3)), "k = 2"),
        (lambda: Stream(centers(2)).send(np.eye(4)).fit(include=["labels"]), "input is gone"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(act, cause):
    with pytest.raises(InvalidInput, match=cause):
        act()


def test_state_from_a_newer_format_is_not_misread():
    data = io.BytesIO()
    np.savez(data, header=json.dumps({"format_version": 3}))

    with pytest.raises(CorefitError, match="format 3"):
        add_batch(
            StreamSpec(problem=centers(1)),
            data.getvalue(),
            Table.from_array([[1]]),
            Context(),
            None,
        )
