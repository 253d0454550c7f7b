"""The soak's callers: a mixed crowd, a station and a greedy name, with a tally of their answers."""

import io
import json
import multiprocessing
import random
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np

KEYS = "crowd:crowd,station:station,greedy:greedy"

_SHARES = {"inspection": 50, "small fit": 30, "upload": 10, "batch": 9, "long fit": 1}
_PROBLEM = {"shape": "centers", "k": 3}
_BATCH_ROWS = 300


class Load:
    def __init__(self, url: str) -> None:
        self.url, self.statuses = url, []
        self.accepted: list[tuple[str, str]] = []  # names and ids
        self.deleted: set[str] = set()
        self.shapes: dict[str, set[str]] = defaultdict(set)
        self.station_seconds: list[float] = []
        self._batch_keys: list[str] = []
        rng = np.random.default_rng(0)
        angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(10, 1e-3, (720, 1))
        few = rng.normal(size=(_BATCH_ROWS, 2))
        with self.client("crowd") as http:
            dataset = http.post("/v1/datasets", content=_npy(rng.normal(size=(200_000, 3)))).json()
            stream = http.post("/v1/streams", json={"problem": _PROBLEM, "coreset": {"size": 200}})
        self._stream = stream.headers["location"]
        long = {"dataset": dataset["id"], "problem": _PROBLEM | {"k": 12}, "time_limit": 1}
        form = {"file": _npy(ring), "spec": (None, '{"problem": {"shape": "circle"}}')}
        self._requests = {
            "inspection": ("/v1/inspections", {"json": {"points": ring.tolist(), "tolerance": 1}}),
            "small fit": ("/v1/fits", {"json": {"points": few.tolist(), "problem": _PROBLEM}}),
            "upload": ("/v1/fits/upload", {"files": form}),
            "batch": (f"{self._stream}/points", {"content": _npy(few)}),
            "long fit": ("/v1/fits", {"json": long}),
        }

    def client(self, name: str) -> httpx.Client:
        return _client(self.url, name, self.statuses)

    def mix(self, stop: threading.Event, seed: int) -> None:
        rng = random.Random(seed)
        with self.client("crowd") as http:
            while not stop.is_set():
                (kind,) = rng.choices(list(_SHARES), list(_SHARES.values()))
                if not self._send(http, "crowd", kind):
                    time.sleep(0.2)

    def station(self, stop: threading.Event) -> None:
        """A part's time runs until its verdict, through any refusals."""
        with self.client("station") as http:
            while not stop.wait(0.05):
                start = time.monotonic()
                while not self._send(http, "station", "inspection"):
                    if stop.wait(0.1):
                        return
                self.station_seconds.append(time.monotonic() - start)

    def seconds_to_a_new_job(self) -> float:
        start = time.monotonic()
        with self.client("crowd") as http:
            while not self._send(http, "crowd", "small fit") and time.monotonic() - start < 60:
                time.sleep(0.1)
        return time.monotonic() - start

    def delete_finished_jobs(self) -> None:
        for name in ("crowd", "station"):
            with self.client(name) as http:
                for job_id, status in _listed(http).items():
                    if status == "succeeded":
                        self.deleted.add(job_id)
                        http.delete(f"/v1/jobs/{job_id}").raise_for_status()

    def outcomes(self) -> Counter:
        stored = dict.fromkeys(self.deleted, "deleted on purpose")
        for name in {name for name, _ in self.accepted}:
            with self.client(name) as http:
                stored = _listed(http) | stored
        return Counter(stored.get(job_id, "lost") for _, job_id in self.accepted)

    def counts_each_batch_once(self) -> bool:
        """Send every batch again with its key, the refused and the unanswered ones too."""
        path, body = self._requests["batch"]
        with self.client("crowd") as http:
            for key in self._batch_keys:
                http.post(path, headers={"Idempotency-Key": key}, **body).raise_for_status()
            return http.get(self._stream).json()["n"] == _BATCH_ROWS * len(self._batch_keys)

    def _send(self, http: httpx.Client, name: str, kind: str) -> bool:
        path, body = self._requests[kind]
        if kind == "batch":
            self._batch_keys.append(key := uuid.uuid4().hex)
            body = body | {"headers": {"Idempotency-Key": key}}
        with suppress(httpx.TransportError):
            if (response := http.post(path, **body)).is_success:
                return kind == "batch" or self._follow(http, name, kind, response.json())
        return False

    def _follow(self, http: httpx.Client, name: str, kind: str, job: dict) -> bool:
        self.accepted.append((name, job["id"]))
        while job.get("status") in ("queued", "running"):
            job = http.get(job["links"]["self"], headers={"Prefer": "wait=30"}).json()
        if job.get("result") and kind != "long fit":  # only a time limit reads the clock
            self.shapes[kind].add(str(job["result"].get("shape") or job["result"]["value"]))
        return job.get("status") == "succeeded"


@contextmanager
def greedy_name(load: Load) -> Iterator[None]:
    """Run it in a process of its own, so that its threads do not slow the station's client."""
    context = multiprocessing.get_context("spawn")
    stop, tally = context.Event(), context.SimpleQueue()
    (process := context.Process(target=_be_greedy, args=(load.url, stop, tally))).start()
    tally.get()
    try:
        yield
    finally:
        stop.set()
        statuses, accepted = tally.get()
        process.join()
    load.statuses += statuses
    load.accepted += [("greedy", job_id) for job_id in accepted]
    with load.client("greedy") as http:
        for job_id, status in _listed(http).items():
            if status in ("queued", "running"):
                load.deleted.add(job_id)
                http.delete(f"/v1/jobs/{job_id}").raise_for_status()


def _be_greedy(url: str, stop, tally) -> None:
    """Hour-long fits, a full queue, 150 batches at once and four JSON bodies of 58 MB."""
    rng, statuses, accepted = np.random.default_rng(1), [], []
    hard = {"points": rng.normal(size=(5000, 6)).round(3).tolist(), "problem": _PROBLEM | {"k": 12}}
    large = {"points": rng.normal(size=(1_400_000, 2)).tolist(), "problem": _PROBLEM}
    bodies = [hard | {"max_gap": 0, "time_limit": 3600}, hard, large]
    endless, short, large = (json.dumps(body).encode() for body in bodies)
    batch = _npy(rng.normal(size=(10_000, 3)))
    with _client(url, "greedy", statuses) as http:
        stream = http.post("/v1/streams", json={"problem": _PROBLEM}).headers["location"]

        def keep_sending(path: str, body: bytes) -> None:
            while not stop.is_set():
                response = http.post(path, content=body, headers={"Prefer": "respond-async"})
                if not response.is_success:
                    time.sleep(1)
                elif path == "/v1/fits":
                    accepted.append(response.json()["id"])

        for _ in range(3):
            accepted.append(
                http.post("/v1/fits", content=endless, headers={"Prefer": "respond-async"}).json()[
                    "id"
                ]
            )
        work = (
            [(f"{stream}/points", batch)] * 150
            + [("/v1/fits", short)] * 20
            + [("/v1/fits", large)] * 4
        )
        tally.put("started")
        with ThreadPoolExecutor(len(work)) as threads:
            senders = [threads.submit(keep_sending, *each) for each in work]
    tally.put((statuses, accepted))
    for sender in senders:
        sender.result()


def _client(url: str, name: str, statuses: list[int]) -> httpx.Client:
    return httpx.Client(
        base_url=url,
        timeout=120,
        headers={"Authorization": f"Bearer {name}"},
        event_hooks={"response": [lambda response: statuses.append(response.status_code)]},
        limits=httpx.Limits(max_connections=None),
    )


def _npy(points: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, points)
    return file.getvalue()


def _listed(http: httpx.Client) -> dict[str, str]:
    found, query = {}, {"limit": 1000}
    while True:
        page = http.get("/v1/jobs", params=query).raise_for_status().json()
        found |= {job["id"]: job["status"] for job in page["items"]}
        if page["next"] is None:
            return found
        query["cursor"] = page["next"]
