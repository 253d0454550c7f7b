import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.serving import PATIENT, npy, ok, problem

SPEC = {"problem": {"shape": "centers", "k": 2}, "coreset": {"size": 100}, "seed": 7}


@pytest.fixture
def stream(http):
    return ok(http.post("/v1/streams", json=SPEC), 201)["id"]


def test_a_stream_takes_json_binary_and_datasets_and_lends_its_defaults(http, stream):
    url = f"/v1/streams/{stream}/points"
    dataset = ok(http.post("/v1/datasets", content=npy([[10.0, 10], [10, 12]])), 201)["id"]

    ok(http.post(url, json={"points": [[0, 0]], "weights": [3]}))
    ok(http.post(url, content=b'{"points": [[4, 0]]}'))
    ok(http.post(url, content=npy([[1.0, 0]])))
    last = ok(http.post(url, json={"dataset": dataset}))
    job = ok(http.post("/v1/fits", json={"stream": stream}))

    assert (last["n"], last["held"]) == (5, 5)
    assert (job["spec"]["seed"], job["spec"]["coreset"]["size"]) == (7, 100)
    np.testing.assert_allclose(sorted(job["result"]["shape"]["centers"]), [[1, 0], [10, 11]])
    evaluation = ok(http.post("/v1/evaluations", json={"stream": stream, "fit": job["id"]}))
    assert evaluation["result"]["cost"] == pytest.approx(14)
    assert stream in [each["id"] for each in ok(http.get("/v1/streams"))["items"]]


def test_a_bad_batch_changes_nothing(http, stream):
    url = f"/v1/streams/{stream}/points"
    assert problem(http.post("/v1/fits", json={"stream": stream}), 422)
    before = ok(http.post(url, json={"points": [[0, 0]]}))

    assert problem(http.post(url, json={"points": [[0, 0, 0]]}), 422)
    assert problem(http.post(url, content=npy([[np.nan, 0]])), 422)

    assert ok(http.get(f"/v1/streams/{stream}")) == before
    assert http.delete(f"/v1/streams/{stream}").status_code == 204
    assert problem(http.post(url, json={"points": [[0, 0]]}), 404)


def test_concurrent_senders_lose_nothing_and_retries_count_once(http, server, stream):
    rng = np.random.default_rng(0)
    batches = [(str(uuid.uuid4()), npy(rng.normal(size=(150, 2)))) for _ in range(12)]

    def send(batch):
        headers = {"Idempotency-Key": batch[0]}
        return ok(http.post(f"/v1/streams/{stream}/points", content=batch[1], headers=headers))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(send, sorted(batches * 2)))

    result = ok(http.post("/v1/fits", json={"stream": stream}, headers=PATIENT))["result"]
    assert result["input"]["n"] == result["input"]["total_weight"] == 1800
    assert len(list(server.data_dir.glob(f"*/streams/{stream}/*"))) == 1


def test_coresets_posted_back_are_merged(http):
    parts = [[[0, 0], [2, 0]], [[10, 10], [10, 12]]]
    coresets = [
        ok(http.post("/v1/fits", json=SPEC | {"points": points}))["result"]["coreset"]
        for points in parts
    ]

    merged = ok(http.post("/v1/fits", json={"coresets": coresets}))

    assert sorted(merged["result"]["shape"]["centers"]) == [[1, 0], [10, 11]]
    assert http.get(merged["links"]["plot"]).status_code == 200
    circle = {"coresets": coresets, "problem": {"shape": "circle"}}
    assert problem(http.post("/v1/fits", json=circle), 422)
    torn = {"coresets": [coresets[0] | {"weights": [1]}]}
    assert "weights" in problem(http.post("/v1/fits", json=torn), 422)["detail"]


@pytest.mark.slow
def test_small_batches_of_a_large_shape_wait_in_files_and_all_count(http):
    spec = {"problem": {"shape": "centers", "k": 8}, "coreset": {"size": 300}}
    stream = ok(http.post("/v1/streams", json=spec), 201)["id"]
    points = np.random.default_rng(0).normal(size=(40 * 50, 32))

    def send(batch):
        return ok(http.post(f"/v1/streams/{stream}/points", content=npy(batch)))["held"]

    held = [send(batch) for batch in np.split(points, 40)]

    assert held[:32] == list(range(50, 1650, 50))
    assert held[32] <= 50 + 300  # the first batch, and a coreset of the 32 that waited
    assert problem(http.post(f"/v1/streams/{stream}/points", json={"points": [[0, 0]]}), 422)
    result = ok(http.post("/v1/fits", json={"stream": stream}, headers=PATIENT))["result"]
    coreset = result["coreset"]
    assert result["input"]["n"] == pytest.approx(sum(coreset["weights"])) == 2000
    np.testing.assert_array_equal(coreset["points"], points[coreset["indices"]])
    assert max(coreset["indices"]) >= 1950
