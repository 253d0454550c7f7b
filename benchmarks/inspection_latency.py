"""A station's request beside a bare FastAPI endpoint that only parses the same body.

The request has 3,600 points as JSON, asks for four references and a filter, and is stored
durably. The target is a median of at most twice the bare endpoint's.

    python -m benchmarks.inspection_latency
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from workbench.service import running_service

TARGET = 2.0
_WARM_UP = 30

bare = FastAPI()


class Body(BaseModel):
    points: list[list[float]]
    tolerance: float
    filter: dict[str, float]
    part: dict[str, str]


@bare.post("/v1/inspections")
def parse(body: Body) -> dict[str, int]:
    return {"n": len(body.points)}


@contextmanager
def bare_endpoint() -> Iterator[httpx.Client]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.inspection_latency:bare"]
    server = subprocess.Popen([*command, "--port", str(port), "--log-level", "warning"])
    transport = httpx.HTTPTransport(retries=6)  # until it listens
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=transport) as http:
            yield http
    finally:
        server.terminate()
        server.wait()


def part(serial: int, decimals: int) -> bytes:
    """Another part for each request."""
    rng = np.random.default_rng(serial)
    angles = np.radians(np.arange(3600) / 10)
    lobes = sum(0.002 / k * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 9))
    radii = 10 + lobes + rng.normal(0, 0.0002, len(angles))
    points = np.column_stack([35 + radii * np.cos(angles), radii * np.sin(angles) - 12.5])
    spec = {"tolerance": 0.01, "filter": {"max_upr": 150}, "part": {"serial": str(serial)}}
    return json.dumps({"points": points.round(decimals).tolist(), **spec}).encode()


def post(http: httpx.Client, body: bytes) -> tuple[float, dict]:
    start = time.perf_counter()
    response = http.post(
        "/v1/inspections", content=body, headers={"Content-Type": "application/json"}
    )
    return time.perf_counter() - start, response.raise_for_status().json()


def compare(
    name: str, service: httpx.Client, peer: httpx.Client, count: int, decimals: int = 15
) -> float:
    """Take turns, so that both meet the same machine. Returns the ratio of the medians."""
    times = []
    for serial in range(count + _WARM_UP):
        body = part(serial, decimals)
        seconds, job = post(service, body)
        assert job["result"]["verdict"] == "pass"
        assert len(job["result"]["references"]) == 4
        times.append((seconds, post(peer, body)[0]))
    medians, tails = np.percentile(times[_WARM_UP:], [50, 99], axis=0) * 1000
    ratio = medians[0] / medians[1]
    print(
        f"{name:18} corefit {medians[0]:.2f} ms (p99 {tails[0]:.2f}), "
        f"bare {medians[1]:.2f} ms (p99 {tails[1]:.2f}), ratio {ratio:.2f}"
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500)
    count = parser.parse_args().requests
    with bare_endpoint() as peer, running_service() as client:
        # Short numbers are quicker to parse, and parsing is all that the bare endpoint does.
        ratios = [compare(f"idle, {n} decimals", client.http, peer, count, n) for n in (15, 6)]
        points = np.random.default_rng(0).normal(size=(300_000, 8))
        problem = {"shape": "centers", "k": 100}
        job = client.submit("fit", points, problem=problem, max_gap=0, time_limit=600)
        compare("beside a long fit", client.http, peer, count)
        assert client.http.get(f"/v1/jobs/{job.id}").json()["status"] == "running"
        client.http.post(f"/v1/jobs/{job.id}/cancel")
    print(
        f"target: idle ratio at most {TARGET:g}:",
        ["met" if r <= TARGET else "MISSED" for r in ratios],
    )


if __name__ == "__main__":
    main()
