"""Real processes, really killed."""

import json
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import corefit
from tests.serving import (
    ASYNC,
    PATIENT,
    eventually,
    form,
    is_gone,
    job_with_status,
    kill_all,
    long_fit,
    npy,
    ok,
    open_http_client,
    send_request,
)
from workbench.service import HANG_TIMEOUT_SECONDS


@pytest.mark.slow
def test_accepted_work_survives_sigkill_and_sigterm(launch):
    server = launch(workers=1, max_job_crashes=1, lease_seconds=600, drain_seconds=0.3)
    server.wait_until_ready()
    with open_http_client(server) as http:
        stream = ok(http.post("/v1/streams", json={"problem": {"shape": "centers", "k": 1}}), 201)
        batch = {"content": npy(np.eye(3)), "headers": {"Idempotency-Key": "batch"}}
        ok(http.post(f"/v1/streams/{stream['id']}/points", **batch))
        running = ok(http.post("/v1/fits", json=long_fit(), headers=ASYNC), 202)
        job_with_status(http, running["id"], "running")
        queued = ok(http.post("/v1/fits", json=long_fit(0.1), headers=ASYNC), 202)
        family = server.family()

        server.kill()

        eventually(lambda: all(map(is_gone, family)))
        server.start()
        server.wait_until_ready()
        assert job_with_status(http, running["id"], "running")["started_at"] > queued["created_at"]
        assert ok(http.post(f"/v1/streams/{stream['id']}/points", **batch))["n"] == 3
        assert len(list(server.data_dir.glob("files-*/nodes/*.lock"))) == 1

        with send_request(server, "GET", running["links"]["self"], headers=PATIENT) as waiting:
            with open_http_client(server) as later:  # connections are accepted in order
                ok(later.get("/v1/jobs"))
            assert server.stop() == 0
            assert json.load(waiting.getresponse())["status"] == "queued"

        server.settings |= {"drain_seconds": HANG_TIMEOUT_SECONDS, "max_job_crashes": 3}
        server.start()
        server.wait_until_ready()
        kill_all(server.family()[1:])  # the template too
        ok(http.post(running["links"]["cancel"]))
        assert ok(http.get(queued["links"]["self"], headers=PATIENT))["status"] == "succeeded"

        with ThreadPoolExecutor() as threads:
            posting = threads.submit(http.post, "/v1/fits", json=long_fit(1), headers=PATIENT)
            eventually(lambda: posting.done() or ok(http.get("/v1/jobs?status=running"))["items"])
            assert server.stop() == 0
            assert ok(posting.result())["status"] == "succeeded"


@pytest.mark.slow
def test_two_servers_and_two_workers_on_postgres_lose_no_job_and_no_batch(launch, postgres_url):
    settings = {"database": postgres_url, "threads": 1}
    servers = [launch(workers=0, **settings) for _ in range(2)]
    workers = [launch("worker", workers=1, **settings) for _ in range(2)]
    clients = [corefit.Client(each.wait_until_ready().url, retries=14) for each in servers]
    stream = clients[0].create_stream(k=1, size=50)
    rng, killing = random.Random(0), True

    def send(client):
        accepted = []
        while killing:
            request = long_fit(0.3) if len(accepted) % 3 == 0 else {"points": np.eye(3), "k": 2}
            accepted.append(client.submit("fit", idempotency_key=uuid.uuid4().hex, **request).id)
            client.add_points(stream, np.eye(2))
            time.sleep(0.4)
        return accepted

    with ThreadPoolExecutor(2) as threads:
        senders = [threads.submit(send, client) for client in clients]
        try:
            for victim in rng.sample(servers + workers, 4):
                eventually(lambda: list(clients[0].jobs(status="running")))
                time.sleep(rng.random() / 5)
                victim.kill()
                victim.start()
                victim.wait_for("listening" if victim in servers else "working")
        finally:
            killing = False
    accepted = [job_id for sender in senders for job_id in sender.result()]

    for job_id in accepted:
        first, second = (client.result(job_id, timeout=HANG_TIMEOUT_SECONDS) for client in clients)
        assert first.to_json() == second.to_json()
    assert sorted(job.id for job in clients[0].jobs()) == sorted(accepted)
    assert clients[1].stream(stream).n == 2 * len(accepted)
    assert [process.stop() for process in workers] == [0, 0]


@pytest.mark.slow
def test_a_large_job_runs_on_the_dask_cluster_and_gives_the_same_bits(launch, client):
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    points = np.random.default_rng(0).normal(size=(1_200_000, 3)).astype(np.float32)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "processes": False,
        "protocol": "tcp",
    }

    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        server = launch(workers=1, dask=cluster.scheduler_address).wait_until_ready()
        with corefit.Client(server.url) as remote:
            remote.fit(points[:1000], k=2)
            assert cluster.scheduler.n_tasks == 0
            there, here = (
                each.fit(dataset=each.upload(points), k=2, method="none")
                for each in (remote, client)
            )
        assert cluster.scheduler.n_tasks > 0
        server.stop()

    assert there.bounds == here.bounds
    assert there.shape.to_json() == here.shape.to_json()


@pytest.mark.slow
def test_a_file_that_ends_its_parser_is_the_callers_fault(launch):
    server = launch(workers=1, max_job_crashes=1)
    server.wait_until_ready()
    slow = b"x,y\n" + b'"1 234,5","2,5"\n' * 2_000_000
    with open_http_client(server) as http:
        upload = form(slow, {"problem": {"shape": "centers", "k": 1}})
        job = ok(http.post("/v1/fits/upload", headers=ASYNC, **upload), 202)
        eventually(lambda: list(server.data_dir.rglob("reading-*")))

        kill_all(
            [
                own
                for own in server.family()
                if any(file.path.endswith("input") for file in own.open_files())
            ]
        )

        error = job_with_status(http, job["id"], "failed")["error"]
    assert (error["status"], error["code"]) == (422, "bad_file")
