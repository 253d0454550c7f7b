"""corefit.fit and corefit.Client."""

import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

import corefit
from corefit import errors
from tests.serving import EXAMPLES, long_fit, ring

RNG = np.random.default_rng(0)
BLOBS = np.concatenate([RNG.normal(center, 1, (2000, 2)) for center in (0, 10, 20)])
WEIGHTS = RNG.uniform(0.5, 2, len(BLOBS))


@pytest.fixture(params=["in process", "over HTTP"])
def door(request, client):
    return corefit if request.param == "in process" else client


def test_both_doors_give_the_same_bits(client):
    options = {"weights": WEIGHTS, "k": np.int64(3), "size": 200, "include": ["labels"]}

    here, there = corefit.fit(BLOBS, **options), client.fit(BLOBS, **options)

    assert there.pop("job_id")
    assert (here | {"timings": 0}).keys() == there.keys()
    assert corefit.Record(here, timings=0).to_json() == corefit.Record(there, timings=0).to_json()
    assert (here.shape.centers.shape, there.labels.dtype.kind) == ((3, 2), "i")


@pytest.mark.quick_cases(1)
def test_a_coreset_goes_straight_into_scikit_learn(door):
    result = door.fit(BLOBS, {"shape": "centers", "k": 3}, coreset={"epsilon": 0.1})

    coreset = result.coreset
    model = KMeans(3, n_init=3, random_state=0).fit(coreset.points, sample_weight=coreset.weights)

    assert -model.score(BLOBS) <= 1.1 * result.bounds.upper
    np.testing.assert_array_equal(BLOBS[coreset.indices], coreset.points)


@pytest.mark.quick_cases(1)
def test_frames_and_files_keep_their_column_names(door):
    frame = pd.read_csv(EXAMPLES / "clusters.csv").assign(point_id=lambda frame: frame.index)

    from_frame, from_file = door.fit(frame, k=5), door.fit(EXAMPLES / "clusters.csv", k=5)

    assert from_frame.input.columns == from_file.input.columns == ["x", "y"]
    assert from_frame.bounds.upper == pytest.approx(from_file.bounds.upper)


def test_results_can_be_merged_and_evaluated(door):
    parts = [door.fit(part, k=3, size=300).coreset for part in (BLOBS[::2], BLOBS[1::2])]

    merged = door.fit(coresets=parts)
    cost = door.evaluate(BLOBS, problem=parts[0].problem, shape=merged.shape).cost

    assert cost <= 1.02 * door.fit(BLOBS, k=3).bounds.upper


def test_inspections_take_arrays_and_profiles(door):
    assert door.inspect(ring(), tolerance=0.003).verdict == "fail"
    profile = {"deviations": np.tile([1.0, 0, -1, 0], 30)}
    assert door.inspect(profile=profile, form_units="um").value == pytest.approx(2)


@pytest.mark.parametrize(
    ("points", "options", "words"),
    [
        ([[0, 0], [1, np.nan]], {"k": 1}, "row 1"),
        ([[0, 0], [1, 1], [2, 2]], {"shape": "circle"}, "line"),
        (BLOBS, {"k": 2, "colour": "red"}, "colour: unknown field"),
        (BLOBS, {"k": 2, "epsilon": float("nan")}, "epsilon"),
        (BLOBS, {}, "problem"),
    ],
)
def test_bad_input_raises_invalid_input(door, points, options, words):
    with pytest.raises(corefit.InvalidInput, match=words):
        door.fit(points, **options)


def test_rows_past_the_inline_limit_still_arrive(door):
    result = door.fit(np.arange(100_001.0), k=1, method="none", include=["distances"])

    assert result.distances[[0, -1]] == pytest.approx(50_000)


def test_a_job_can_be_followed_timed_out_and_cancelled(client):
    job, stages = client.submit("fit", **long_fit()), []

    def record_and_cancel(*progress):
        stages.append(progress)
        client.cancel(job)

    with pytest.raises(TimeoutError):
        client.result(job, timeout=0.05)
    with pytest.raises(errors.JobFailed, match="cancelled"):
        client.result(job, record_and_cancel)

    assert stages
    client.delete_job(job)
    with pytest.raises(errors.NotFound):
        client.job(job)


def test_an_answer_lost_on_the_way_is_retried_without_counting_twice(server):
    lost = set()

    def lose_each_first_answer(response):
        request = response.request
        if (name := (request.method, request.url.path)) not in lost:
            lost.add(name)
            raise httpx.ReadError("lost")

    with corefit.Client(server.url) as client:
        client.http.event_hooks["response"] = [lose_each_first_answer]
        dataset, stream = client.upload(BLOBS), client.create_stream(k=3, size=100)
        client.add_points(stream, BLOBS, weights=WEIGHTS)
        assert client.add_points(stream, dataset=dataset).n == 2 * len(BLOBS)
        result = client.inspect(EXAMPLES / "bore.csv", part={"case": "lost answer"})
        assert [job.id for job in client.jobs(part={"case": "lost answer"})] == [result.job_id]
        assert [each.sha256 for each in client.datasets()].count(dataset.sha256) == 1
        client.delete_dataset(dataset)


@pytest.mark.slow
def test_the_client_and_the_server_never_load_the_engine():
    code = (
        "import sys, corefit, corefit.api.server; corefit.Client; sys.exit('numba' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
