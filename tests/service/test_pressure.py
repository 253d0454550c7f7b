"""Running out of disk, descriptors or memory is survivable, and no name takes it all."""

import json
import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np
import pytest

from corefit.engine.progress import unwatched
from corefit.engine.shapes.centers import Centers
from corefit.errors import TooLarge
from corefit.schemas.requests import FitRequest
from corefit.service.callers import Caller
from corefit.service.core import Service
from corefit.service.memory import Crowded, Memory
from corefit.service.settings import Settings
from corefit.service.workers.orders import RunJob
from corefit.service.workers.work import Workshop
from tests.serving import (
    ASYNC,
    PATIENT,
    THREE_POINTS,
    eventually,
    form,
    job_with_status,
    long_fit,
    npy,
    ok,
    open_http_client,
    problem,
    ring,
    send_request,
    start_stalled_job,
)
from workbench import faults
from workbench.service import HANG_TIMEOUT_SECONDS

PART = {"points": ring(3600).tolist(), "tolerance": 0.01}


@pytest.fixture
def disk():
    with ExitStack() as stack:
        try:
            mounted = stack.enter_context(faults.small_disk(64))
        except PermissionError as error:
            pytest.skip(str(error))
        yield mounted


@contextmanager
def stall_first_batch(server, stream_id):
    """Block the worker that next reads a new stream's state, by replacing that with a FIFO.

    Yields a function that returns once the worker is blocked. The exit lets it continue.
    """
    (state_path,) = server.data_dir.glob(f"files-*/streams/{stream_id}/*")
    state = state_path.read_bytes()
    state_path.unlink()
    os.mkfifo(state_path)
    descriptors = []

    def open_fifo_if_read():
        with suppress(OSError):  # ENXIO until the worker has opened it
            descriptors.append(os.open(state_path, os.O_WRONLY | os.O_NONBLOCK))
        return descriptors

    try:
        yield lambda: eventually(open_fifo_if_read)
    finally:
        state_path.unlink()
        state_path.write_bytes(state)
        for descriptor in descriptors:
            os.set_blocking(descriptor, True)
            with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as fifo:
                fifo.write(state)


def metric(http, name):
    lines = http.get("/metrics").raise_for_status().text.splitlines()
    return float(next(line for line in lines if line.startswith(f"{name} ")).split()[-1])


@pytest.mark.slow
def test_a_station_that_fills_its_disk_can_delete_its_way_out(launch, disk):
    server = launch(workers=1, data_dir=disk / "data").wait_until_ready()
    with open_http_client(server) as http:
        records, body = [], json.dumps(PART)
        while (response := http.post("/v1/inspections", content=body)).is_success:
            records.append(response.json()["links"])
        assert problem(response, 507)["code"] == problem(http.get("/health/ready"), 503)["code"]
        assert (metric(http, "corefit_ready"), len(records) > 200) == (0, True)
        assert 27 << 20 < metric(http, "corefit_disk_free_bytes") < 32 << 20
        eventually(lambda: list(disk.rglob("ballast")))

        with faults.filled_by_another_program(disk):
            assert "pass" in http.get(records[0]["report"]).raise_for_status().text
            for links in records[1:]:
                assert http.delete(links["self"]).status_code == 204

        eventually(lambda: http.get("/health/ready").is_success)
        eventually(lambda: (server.data_dir / "corefit.db").stat().st_size < 4 << 20)
        assert ok(http.post("/v1/inspections", content=body))["verdict"] == "pass"


@pytest.mark.slow
def test_rows_that_find_no_room_say_so(launch, disk):
    server = launch(workers=1, data_dir=disk / "data").wait_until_ready()
    points = np.random.default_rng(0).integers(256, size=(5_000_000, 1), dtype=np.uint8)
    centre = {"type": "centers", "centers": [[0]]}
    spec = {"problem": {"shape": "centers", "k": 1}, "shape": centre, "include": ["distances"]}
    with open_http_client(server) as http:
        job = ok(http.post("/v1/evaluations/upload", headers=PATIENT, **form(npy(points), spec)))
        assert job["error"]["code"] == "storage_full"


@pytest.mark.slow
def test_more_clients_than_descriptors_stop_no_job_and_silent_ones_are_closed(launch):
    server = launch(workers=1, descriptors=400, max_silence_seconds=2).wait_until_ready()
    with open_http_client(server) as http:
        running = ok(http.post("/v1/fits", json=long_fit(1), headers=ASYNC), 202)
        with faults.silent_clients(server, 500) as clients, open_http_client(server) as newcomer:
            assert ok(newcomer.post("/v1/inspections", json=PART))["verdict"] == "pass"
            for client in clients:
                client.settimeout(HANG_TIMEOUT_SECONDS)
                with suppress(ConnectionError):
                    assert client.recv(4096)[:12] in (b"", b"HTTP/1.1 503")
        assert ok(http.get(running["links"]["self"], headers=PATIENT))["status"] == "succeeded"


@pytest.mark.slow
def test_workers_that_die_while_no_file_can_be_opened_are_replaced_afterwards(launch):
    server = launch(workers=1).wait_until_ready()
    with open_http_client(server) as http:
        running = start_stalled_job(server, http)
        with faults.without_descriptors(server):
            for worker in server.workers():
                worker.kill()
            eventually(lambda: http.get("/health/ready").status_code == 503)
            assert problem(http.post("/v1/datasets", content=npy(ring())), 503)
            time.sleep(1.5)  # lets an attempt to replace the workers fail
        eventually(lambda: http.get("/health/ready").is_success)
        assert ok(http.get(running["links"]["self"], headers=PATIENT))["status"] == "succeeded"


@pytest.mark.slow
def test_a_greedy_name_keeps_nobody_from_the_workers_or_the_queue(launch):
    server = launch(workers=1, api_keys="a:a,b:b", max_queued_jobs=4).wait_until_ready()
    large_part = form(npy(ring(2_600_000).astype(np.float32)), {"tolerance": 0.01})
    with open_http_client(server, "a") as greedy, open_http_client(server, "b") as other:
        first = ok(greedy.post("/v1/fits", json=long_fit(), headers=ASYNC), 202)
        job_with_status(greedy, first["id"], "running")
        answers = [greedy.post("/v1/fits", json=long_fit(), headers=ASYNC) for _ in range(5)]
        assert [answer.status_code for answer in answers] == [202] * 4 + [429]

        for http in (greedy, other):
            job = ok(http.post("/v1/inspections/upload", headers=PATIENT, **large_part))
            assert job["verdict"] == "pass"
        assert ok(other.post("/v1/fits", json=long_fit(0.2), headers=PATIENT))["result"]
        assert [job["id"] for job in ok(greedy.get("/v1/jobs?status=running"))["items"]] == [
            first["id"]
        ]


def test_an_upload_does_not_wait_for_a_flood_of_batches_and_none_is_lost(server, http):
    stream = ok(http.post("/v1/streams", json={"problem": {"shape": "centers", "k": 3}}), 201)
    path = f"/v1/streams/{stream['id']}"
    batch = npy(ring(10))
    with ExitStack() as stack:
        with stall_first_batch(server, stream["id"]) as wait_until_stalled:
            connections = [
                stack.enter_context(send_request(server, "POST", f"{path}/points", body=batch))
                for _ in range(80)
            ]
            wait_until_stalled()

            ok(http.post("/v1/datasets", content=npy(ring())), 201)

            assert ok(http.get(path))["n"] == 0
        responses = [connection.getresponse() for connection in connections]

        assert [response.status for response in responses] == [200] * 80
        row_counts = sorted(json.load(response)["n"] for response in responses)
    assert row_counts == list(range(10, 801, 10))
    assert ok(http.get(path))["n"] == 800


@pytest.mark.slow
def test_jobs_that_do_not_fit_in_memory_together_take_turns(launch):
    server = launch(workers=3, max_job_memory="340MB").wait_until_ready()
    points = np.random.default_rng(0).integers(256, size=(10_000_000, 3), dtype=np.uint8)
    hungry = form(
        npy(points), long_fit(2) | {"points": None, "problem": {"shape": "centers", "k": 40}}
    )
    with open_http_client(server) as http:
        jobs = [ok(http.post("/v1/fits/upload", headers=ASYNC, **hungry), 202) for _ in range(3)]
        ended = [ok(http.get(job["links"]["self"], headers=PATIENT)) for job in jobs]
    assert [job["error"] for job in ended] == [None] * 3
    assert any("waits for memory" in entry["event"] for entry in server.events())


@pytest.mark.slow
def test_bodies_are_held_within_the_memory_budget_and_a_silent_one_is_a_408(launch):
    server = launch(workers=1, max_memory="650MB", max_silence_seconds=2).wait_until_ready()
    head = b"POST /v1/fits HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{"
    address = ("127.0.0.1", int(server.settings["port"]))
    with ExitStack() as stack, open_http_client(server) as http:
        senders = [
            stack.enter_context(socket.create_connection(address, HANG_TIMEOUT_SECONDS))
            for _ in range(12)
        ]
        for sender in senders:
            sender.sendall(head % 45_000_000)
        assert ok(http.post("/v1/inspections", json=PART))["verdict"] == "pass"
        assert {sender.recv(12) for sender in senders} == {b"HTTP/1.1 408", b"HTTP/1.1 429"}

        profile = b'{"profile": {"deviations": [' + b"1," * 5_000_000 + b"1]}}"
        assert "MAX_MEMORY" in problem(http.post("/v1/inspections", content=profile), 413)["detail"]


def test_large_bodies_that_fill_a_names_share_leave_room_for_a_small_one():
    memory = Memory(Settings(max_memory="2GB"))
    with ExitStack() as stack:
        take = stack.enter_context(memory.holding("station"))
        for amount in (1 << bits for bits in range(30, 20, -1)):
            with suppress(Crowded, TooLarge):
                take(amount)
        with suppress(Crowded, TooLarge):
            while True:
                take(1000)
        before = memory.used

        stack.enter_context(memory.holding("station"))(200_000)

        assert memory.used == before + 200_000


def test_lists_leave_out_a_large_shape(http):
    shape = {"type": "centers", "centers": np.random.default_rng(0).random((200, 50)).tolist()}
    request = {"points": [[0] * 50], "problem": {"shape": "centers", "k": 200}, "shape": shape}
    job = ok(http.post("/v1/evaluations", json=request))

    page = http.get("/v1/jobs?kind=evaluation&limit=1")

    assert (ok(page)["items"][0]["id"], len(page.content) < 2000) == (job["id"], True)
    assert ok(http.get(job["links"]["self"]))["spec"]["shape"]["centers"] == shape["centers"]


def test_a_time_limit_as_long_as_the_jobs_still_gives_the_best_so_far(
    tmp_path, monkeypatch, manual_clock
):
    def improve_slowly(self, source, first, rng):
        while True:
            manual_clock.elapsed_seconds += 1
            yield first

    monkeypatch.setattr(Centers, "improve", improve_slowly)
    monkeypatch.setattr(tempfile, "tempdir", None)  # Workshop sets it, so have it restored
    settings = Settings(data_dir=tmp_path / "data", max_job_seconds=100)
    with closing(Service(settings)) as service:
        job = service.submissions.submit(Caller("line"), "fit", FitRequest(**long_fit(100)))
        order = RunJob("fit", job.spec, service.queue.input_of(job), tmp_path / "output")

        finished = Workshop(settings, tmp_path / "scratch", unwatched).perform(order)

    assert 50 < manual_clock.elapsed_seconds < 90
    assert [warning["code"] for warning in json.loads(finished.result)["warnings"]] == [
        "gap_not_reached"
    ]


@pytest.mark.slow
def test_clients_that_leave_are_not_waited_for(launch):
    server = launch(workers=0).wait_until_ready()
    with open_http_client(server) as http:
        path = ok(http.post("/v1/fits", json=THREE_POINTS, headers=ASYNC), 202)["links"]["self"]
    request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nPrefer: wait=600\r\n\r\n".encode()
    for _ in range(50):
        with socket.create_connection(("127.0.0.1", int(server.settings["port"]))) as client:
            client.sendall(request)

    assert eventually(lambda: sum(entry.get("path") == path for entry in server.events()) == 50)


@pytest.mark.slow
def test_a_stalled_batch_holds_up_neither_large_json_nor_the_shutdown(launch):
    server = launch(workers=0, drain_seconds=0.5).wait_until_ready()
    large = {"points": np.random.default_rng(0).random((250_000, 2)).tolist()}
    with open_http_client(server) as http, ThreadPoolExecutor() as threads:
        stream = ok(http.post("/v1/streams", json={"problem": THREE_POINTS["problem"]}), 201)
        with stall_first_batch(server, stream["id"]) as wait_until_stalled:
            batch = threads.submit(http.post, f"/v1/streams/{stream['id']}/points", json=large)
            wait_until_stalled()
            ok(http.post("/v1/inspections", json=large, headers=ASYNC), 202)
            assert server.stop() == 0
        assert problem(batch.result(), 503)["code"] == "draining"
