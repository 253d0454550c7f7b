"""What the tests of the service have in common."""

import io
import json
import os
import time
import uuid
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from workbench.service import HANG_TIMEOUT_SECONDS

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
THREE_POINTS = {"points": [[0, 0], [1, 0], [9, 9]], "problem": {"shape": "centers", "k": 2}}
ASYNC = {"Prefer": "respond-async"}
PATIENT = {"Prefer": f"wait={HANG_TIMEOUT_SECONDS - 10}"}


def long_fit(seconds=600):
    """A fit that runs until its time limit, since no bound closes the gap on noise."""
    points = np.random.default_rng(0).normal(size=(1000, 6)).round(3).tolist()
    problem = {"shape": "centers", "k": 12}
    options = {"coreset": {"method": "none"}, "max_gap": 0, "time_limit": seconds}
    return {"points": points, "problem": problem, **options}


def ring(n=360, lobe=0.002):
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    radii = 10 + lobe * np.cos(3 * angles)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def form(content, spec, filename="points.csv"):
    return {"files": {"file": (filename, content)}, "data": {"spec": json.dumps(spec)}}


def open_http_client(server, key=None):
    """Return a client whose POSTs wait for their job, unless they set `Prefer` themselves.

    The service's default wait of 3 s would turn a 200 into a 202 on a slow machine.
    """

    def set_default_wait(request):
        if request.method == "POST":
            request.headers.setdefault("Prefer", PATIENT["Prefer"])

    return httpx.Client(
        base_url=server.url,
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=HANG_TIMEOUT_SECONDS,
        event_hooks={"request": [set_default_wait]},
    )


@contextmanager
def send_request(server, method, path, **options):
    """Write a whole request to a new connection, and yield that without reading the response."""
    address = server.url.removeprefix("http://")
    with closing(HTTPConnection(address, timeout=HANG_TIMEOUT_SECONDS)) as connection:
        connection.request(method, path, **options)
        yield connection


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status
    return body


def eventually(look):
    """Return the first true value that `look` gives."""
    deadline = time.monotonic() + HANG_TIMEOUT_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def job_with_status(http, job_id, status):
    def look():
        job = ok(http.get(f"/v1/jobs/{job_id}"))
        return job["status"] == status and job

    return eventually(look)


def start_stalled_job(server, http):
    """Suspend the server's idle workers, and return a job that runs until they are killed."""
    for worker in server.workers():
        worker.suspend()
    job = ok(http.post("/v1/fits", json=THREE_POINTS | {"time_limit": 0.01}, headers=ASYNC), 202)
    return eventually(lambda: (own := ok(http.get(job["links"]["self"])))["started_at"] and own)


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def new_postgres_database():
    """An empty database on the server that TEST_POSTGRES_URL names."""
    admin_url = os.environ.get("TEST_POSTGRES_URL")
    if not admin_url:
        pytest.skip("no PostgreSQL: set TEST_POSTGRES_URL, as `source .ci/postgres` does")
    import psycopg
    import sqlalchemy

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield sqlalchemy.make_url(admin_url).set(database=name).render_as_string(False)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
