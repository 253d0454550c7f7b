import csv
import io
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.serving import (
    ASYNC,
    PATIENT,
    THREE_POINTS,
    eventually,
    form,
    is_gone,
    job_with_status,
    kill_all,
    long_fit,
    npy,
    ok,
    open_http_client,
    problem,
    ring,
    start_stalled_job,
)


@pytest.fixture
def running(http):
    """A long job that fills the shared service's one general slot."""
    job = ok(http.post("/v1/fits", json=long_fit(), headers=ASYNC), 202)
    yield job_with_status(http, job["id"], "running")
    http.delete(job["links"]["self"])


def test_a_long_job_shows_progress_and_holds_up_no_short_one(http, running):
    queued = ok(http.post("/v1/fits", json=long_fit(), headers=ASYNC), 202)

    short = ok(http.post("/v1/fits", json=THREE_POINTS))

    assert short["status"] == "succeeded"
    assert eventually(lambda: ok(http.get(running["links"]["self"]))["progress"]["gap"]) > 0
    assert ok(http.get(queued["links"]["self"]))["status"] == "queued"
    assert problem(http.get(f"{queued['links']['self']}/plot.svg"), 409)
    assert ok(http.post(queued["links"]["cancel"]))["status"] == "cancelled"


def test_cancel_ends_the_worker_and_wakes_those_who_wait(http, server, running):
    workers = server.workers()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(http.get, running["links"]["self"], headers=PATIENT)

        cancelled = ok(http.post(running["links"]["cancel"]))

        assert cancelled["status"] == ok(waiting.result())["status"] == "cancelled"
    eventually(lambda: any(map(is_gone, workers)))
    assert ok(http.post("/v1/fits", json=long_fit(0.05), headers=PATIENT))["status"] == "succeeded"


def test_cancel_leaves_a_finished_job_and_delete_removes_its_files(http, server):
    job = ok(http.post("/v1/fits", json=THREE_POINTS | {"include": ["labels"]}))
    home = job["links"]["self"]
    assert list(server.data_dir.rglob(job["id"]))

    assert ok(http.post(f"{home}/cancel")) == job
    assert http.delete(home).status_code == 204

    assert problem(http.get(home), 404)["code"] == "not_found"
    assert not list(server.data_dir.rglob(job["id"]))


@pytest.mark.slow
def test_a_job_survives_the_death_of_its_worker(http, server):
    ok(http.post("/v1/fits", json=long_fit(0.01)))  # the general slot then has an idle worker
    first = start_stalled_job(server, http)

    kill_all(server.workers())

    done = ok(http.get(first["links"]["self"], headers=PATIENT))
    assert done["status"] == "succeeded"
    assert done["started_at"] > first["started_at"]


@pytest.mark.slow
def test_a_job_that_keeps_losing_its_worker_fails_with_a_reason(http, server, running):
    def kill_and_look():
        job = ok(http.get(running["links"]["self"]))
        if job["status"] == "running":
            kill_all(server.workers())
        return job["error"]

    assert eventually(kill_and_look)["code"] == "worker_crashed"
    assert ok(http.post("/v1/fits", json=THREE_POINTS, headers=PATIENT))["status"] == "succeeded"


def test_a_repeated_key_makes_one_job_even_at_the_same_moment(http):
    headers = {"Idempotency-Key": str(uuid.uuid4())} | PATIENT

    def post(request):
        return http.post("/v1/fits", json=request, headers=headers)

    with ThreadPoolExecutor(8) as threads:
        jobs = [ok(response) for response in threads.map(post, [THREE_POINTS] * 8)]

    assert len({job["id"] for job in jobs}) == 1
    assert ok(post(dict(reversed(THREE_POINTS.items()))))["id"] == jobs[0]["id"]
    for change in ({"seed": 1}, {"points": [[0, 0], [1, 0], [9, 8]]}):
        assert problem(post(THREE_POINTS | change), 422)["code"] == "idempotency_key_reused"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("path", "first", "other"),
    [
        ("/v1/datasets", {"content": npy(ring())}, {"content": npy(ring(9))}),
        ("/v1/inspections/upload", form(npy(ring()), {}), form(npy(ring(90)), {})),
        (
            "/v1/streams",
            {"json": {"problem": {"shape": "centers", "k": 1}}},
            {"json": {"problem": {"shape": "centers", "k": 2}}},
        ),
    ],
)
def test_every_post_honours_its_key(http, path, first, other):
    headers = {"Idempotency-Key": str(uuid.uuid4())}

    made, again = (http.post(path, headers=headers, **first).json() for _ in range(2))

    assert made["id"] == again["id"]
    assert problem(http.post(path, headers=headers, **other), 422)


def test_records_are_found_by_part_verdict_and_time_and_export_as_csv(http):
    lot = uuid.uuid4().hex
    jobs = []
    for serial, tolerance in [("A:1", 0.01), ("=SUM(1)", 0.001), ("ü 3", 0.01)]:
        part = {"lot": lot, "serial": serial}
        request = {"points": ring().tolist(), "tolerance": tolerance, "part": part}
        jobs.append(ok(http.post("/v1/inspections", json=request)))

    def found(*parts, **query):
        page = ok(http.get("/v1/jobs", params={"part": [f"lot:{lot}", *parts], **query}))
        assert all(item["result"] is None for item in page["items"])
        return [[job["id"] for job in jobs].index(item["id"]) for item in page["items"]], page[
            "next"
        ]

    assert found() == ([2, 1, 0], None)
    assert found("serial:A:1")[0] == found("serial: A:1")[0] == [0]
    assert found(verdict="fail")[0] == [1]
    assert found(created_after=jobs[1]["created_at"])[0] == [2, 1]
    assert found(created_before=jobs[1]["created_at"])[0] == [0]
    assert found(limit=2, cursor=found(limit=2)[1]) == ([0], None)
    assert problem(http.get("/v1/jobs?verdikt=fail"), 422)
    text = http.get("/v1/jobs.csv", params={"part": f"lot:{lot}"}).content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["part.serial"] for row in rows] == ["ü 3", "'=SUM(1)", "A:1"]
    assert [row["verdict"] for row in rows] == ["pass", "fail", "pass"]
    assert float(rows[0]["value"]) == pytest.approx(0.004)
    assert float(rows[0]["diameter"]) == pytest.approx(20)


def test_each_check_has_its_own_columns(http):
    part, size = {"lot": uuid.uuid4().hex}, {"max": 19.9}
    ok(
        http.post(
            "/v1/inspections",
            json={"points": ring().tolist(), "tolerance": 0.01, "diameter": size, "part": part},
        )
    )

    text = http.get("/v1/jobs.csv", params={"part": f"lot:{part['lot']}"}).content.decode(
        "utf-8-sig"
    )

    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["check.roundness.verdict"], row["check.diameter.verdict"]) == ("pass", "fail")
    assert float(row["check.diameter.largest"]) == pytest.approx(20)
    assert "above 19.9" in row["check.diameter.explanation"]


@pytest.mark.slow
def test_trying_the_examples_stores_nothing(launch):
    server = launch(workers=0).wait_until_ready()
    with open_http_client(server) as http:
        http.base_url = f"{server.url}/v1"
        for path in ok(http.get("/jobs/example"))["links"].values():
            assert http.get(server.url + path).is_success
        assert "Roundness report" in http.get("/jobs/example/report.html").text
        batch = {"points": THREE_POINTS["points"]}
        assert ok(http.post("/streams/example/points", json=batch))["n"] == 3
        for kind in ("jobs", "datasets", "streams"):
            assert ok(http.get(f"/{kind}/example"))["id"] == "example"
            assert ok(http.get(f"/{kind}"))["items"] == []
            assert http.delete(f"/{kind}/example").status_code == 204


def test_a_record_outlives_its_dataset_and_can_be_repeated(http, server):
    dataset = ok(http.post("/v1/datasets", content=npy(ring())), 201)["id"]
    record = ok(http.post("/v1/inspections", json={"dataset": dataset, "tolerance": 0.01}))
    fit = ok(http.post("/v1/fits", json={"dataset": dataset, "problem": {"shape": "circle"}}))

    assert http.delete(f"/v1/datasets/{dataset}").status_code == 204

    assert problem(http.post("/v1/inspections", json={"dataset": dataset}), 404)
    kept = http.get(record["links"]["input"]).content
    again = ok(
        http.post("/v1/inspections/upload", **form(kept, record["spec"] | {"dataset": None}))
    )
    assert again["result"] == record["result"]
    assert record["expires_at"] is None
    assert record["input_sha256"] in http.get(record["links"]["report"]).text
    http.delete(record["links"]["self"])
    assert not list(server.data_dir.rglob(dataset))
    assert http.get(fit["links"]["plot"]).status_code == 200
    assert problem(http.get(fit["links"]["input"]), 404)


def test_a_profiles_record_can_be_repeated(http):
    profile = {"deviations": [2, 0, -2, 0] * 30, "radius": 10}
    record = ok(http.post("/v1/inspections", json={"profile": profile, "form_units": "um"}))

    kept = http.get(record["links"]["input"]).json()

    assert (
        ok(http.post("/v1/inspections", json=record["spec"] | kept))["result"] == record["result"]
    )
    assert record["result"]["value"] == pytest.approx(4)
    assert "form_units" in problem(http.post("/v1/inspections", json=kept), 422)["detail"]


@pytest.mark.slow
def test_a_queued_job_keeps_its_deleted_dataset(http, running):
    dataset = ok(http.post("/v1/datasets", content=npy(ring())), 201)["id"]
    request = {"dataset": dataset, "problem": {"shape": "circle"}, "time_limit": 0.1}
    job = ok(http.post("/v1/fits", json=request, headers=ASYNC), 202)

    http.delete(f"/v1/datasets/{dataset}")
    http.post(running["links"]["cancel"])

    assert ok(http.get(job["links"]["self"], headers=PATIENT))["status"] == "succeeded"


def test_requests_are_logged_and_counted(http, server):
    response = http.get("/v1/jobs/none%0A%7B", headers={"X-Request-Id": "trace-1"})

    entry = eventually(lambda: [e for e in server.events() if e.get("request_id") == "trace-1"])[0]
    assert response.headers["x-request-id"] == "trace-1"
    assert (entry["status"], entry["path"]) == (404, "/v1/jobs/none\n{")
    metrics = http.get("/metrics").text
    assert 'method="GET",route="/v1/jobs/{id}",status="404"' in metrics
    assert 'corefit_open_jobs{status="queued"}' in metrics
    assert problem(http.put("/v1/fits"), 405)["code"] == "method_not_allowed"
