"""Give each shard to one worker, run tasks where their shards are, and outlast lost workers."""

import logging
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar
from uuid import uuid4

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker

from corefit.engine.interruption import checkpoint
from corefit.errors import JobFailed, Unavailable
from corefit.formats.shards.cache import Origin, Visit
from corefit.tasks.cluster import worker
from corefit.version import VERSION

_Result = TypeVar("_Result")

PATIENCE_SECONDS = 20.0  # for a scheduler, or for any worker; a restarted one takes a few
_POLL_SECONDS = 0.25
_TASKS_PER_THREAD = 2  # under way at once, so that no thread waits for a round trip
_MOST_LOSSES = 3  # of workers, by one task
_MOST_EXCESS = 1.25  # over an even share, that a worker keeps of what it has cached
_SENT_BYTES = 16 << 20  # at once

_log = logging.getLogger("corefit.cluster")


@dataclass(frozen=True)
class Task(Generic[_Result]):
    """Runs on the owner of its first origin. `work` makes what is sent, only once it is due."""

    origins: Sequence[Origin]
    work: Callable[[], Callable[[], _Result]]


class Cluster:
    """The keeper of one job's shards. On a worker it unpickles as that worker's own cache."""

    def __init__(self, address: str, scratch: Path | None = None) -> None:
        self._address, self._scratch = address, scratch
        self._client = _client(address)
        self._origins: dict[str, Origin] = {}
        self._owners: dict[str, str] = {}
        self._assigning = threading.Lock()
        self._paused_since: dict[str, float] = {}
        self._placeholder: Any = None
        self.threads: dict[str, int] = {}  # of each living worker

    def __reduce__(self) -> tuple[Any, ...]:
        return worker.own_cache, ()

    def each(self, visits: Sequence[Visit[_Result]]) -> Iterator[_Result]:
        tasks = [_visiting([visit]) for visit in visits]
        early: dict[int, _Result] = {}
        due = 0
        for at, (result,) in self.run(tasks):
            early[at] = result
            while due in early:
                yield early.pop(due)
                due += 1

    def briefly(self, visits: Sequence[Visit[_Result]]) -> list[_Result]:
        by_owner = defaultdict(list)
        for at, owner in enumerate(self.owners_of([origin for origin, _ in visits])):
            by_owner[owner].append(at)
        groups = list(by_owner.values())
        tasks = [_visiting([visits[at] for at in group]) for group in groups]
        found: dict[int, _Result] = {}
        for group, results in self.run(tasks):
            found.update(zip(groups[group], results, strict=True))
        return [found[at] for at in range(len(visits))]

    def owners_of(self, origins: Sequence[Origin]) -> list[str]:
        with self._assigning:
            self._origins.update((origin.key, origin) for origin in origins)
            if any(self._owners.get(origin.key) not in self.threads for origin in origins):
                self._assign()
            return [self._owners[origin.key] for origin in origins]

    def run(self, tasks: Sequence[Task[_Result]]) -> Iterator[tuple[int, _Result]]:
        """Yield each task's position and result, as they finish."""
        self.owners_of([origin for task in tasks for origin in task.origins])
        waiting, losses = list(range(len(tasks))), Counter[int]()
        running: dict[Any, tuple[int, str]] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        looked = time.monotonic()

        def lose(future: Any) -> None:
            at, _ = running.pop(future)
            future.release()
            losses[at] += 1
            if losses[at] >= _MOST_LOSSES:
                detail = f"one step outlived {_MOST_LOSSES} Dask workers; they may lack memory"
                raise JobFailed(detail, "worker_crashed")
            waiting.insert(0, at)

        try:
            while waiting or running:
                checkpoint()
                waiting[:] = self._start(tasks, waiting, running, finished)
                with suppress(Empty):
                    if (future := finished.get(timeout=_POLL_SECONDS)) in running:
                        if (result := self._result(future, running[future][1])) is _LOST:
                            lose(future)
                            looked = 0.0
                        elif isinstance(result, worker.OutOfReach):
                            waiting.insert(0, running.pop(future)[0])
                        else:
                            yield running.pop(future)[0], result
                if time.monotonic() - looked > _POLL_SECONDS:
                    looked, living = time.monotonic(), self._look()
                    for future in [own for own in running if running[own][1] not in living]:
                        lose(future)
        finally:
            for future in running:
                future.release()

    def _start(
        self,
        tasks: Sequence[Task[Any]],
        waiting: list[int],
        running: dict[Any, tuple[int, str]],
        finished: SimpleQueue[Any],
    ) -> list[int]:
        """Send what the workers have room for, and return the rest."""
        owners = self.owners_of([tasks[at].origins[0] for at in waiting])
        busy, rest = Counter(owner for _, owner in running.values()), []
        for at, owner in zip(waiting, owners, strict=True):
            if busy[owner] >= _TASKS_PER_THREAD * self.threads.get(owner, 1):
                rest.append(at)
                continue
            step = partial(worker.perform, tasks[at].origins, tasks[at].work())
            # Strictly there: another worker would fetch the shards a second time.
            future = self._client.submit(_Opaque(step), workers=[owner], key=f"corefit-{uuid4()}")
            running[future], busy[owner] = (at, owner), busy[owner] + 1
            future.add_done_callback(finished.put)
        return rest

    def _result(self, future: Any, owner: str) -> Any:
        """Fetch a result, and send what the worker lacked, unless the worker has gone."""
        while True:
            try:
                result = future.result(4 * _POLL_SECONDS)
                break
            except KilledWorker:
                return _LOST
            except Exception as error:
                if future.status == "error":
                    raise
                if not isinstance(error, TimeoutError) or owner not in self._look():
                    return _LOST
        try:
            for key in result.keys if isinstance(result, worker.OutOfReach) else ():
                self._send(self._origins[key], owner)
        except (OSError, KeyError):
            time.sleep(_POLL_SECONDS)  # for the scheduler to notice
            if owner in self._look():
                raise
            return _LOST
        return result

    def _send(self, origin: Origin, owner: str) -> None:
        draft = f"{worker.BRIEF}{uuid4().hex}"
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            origin.store(Path(folder), False)
            for path in Path(folder).iterdir():
                with path.open("rb") as file:
                    while block := file.read(_SENT_BYTES):
                        self._client.run(worker.receive, draft, path.name, block, workers=[owner])
        self._client.run(worker.accept, draft, origin.key, workers=[owner])

    def _look(self) -> dict[str, int]:
        """Forget the workers that have gone."""
        living: dict[str, int] = self._living()
        with self._assigning:
            self.threads = {name: count for name, count in self.threads.items() if name in living}
        return living

    def _living(self) -> dict[str, int]:
        """Return the thread count of each worker, unless it has been paused and idle for too long.

        Dask pauses a worker whose memory is nearly full, and it then starts no task.
        """
        workers = self._fetch_workers()
        now = time.monotonic()
        paused_since = {
            name: self._paused_since.get(name, now)
            for name, info in workers.items()
            if info["status"] == "paused" and not info["metrics"]["task_counts"].get("executing")
        }
        self._paused_since = paused_since
        return {
            name: info["nthreads"]
            for name, info in workers.items()
            if now - paused_since.get(name, now) <= PATIENCE_SECONDS
        }

    def _fetch_workers(self) -> Any:
        with suppress(OSError, RuntimeError):
            if self._client.status == "running":
                return self._client.sync(self._client.scheduler.identity)["workers"]
        raise Unavailable(f"the Dask scheduler at {self._address} was lost", "cluster_unreachable")

    def _assign(self) -> None:
        """Leave shards where they are cached, and deal out the others in long runs.

        A chunk that spans two workers must be fetched, so runs keep those few.
        """
        cached = self._holdings()
        load = dict.fromkeys(self.threads, 0.0)
        even = sum(own.size + 1 for own in self._origins.values()) / sum(self.threads.values())

        def give(origin: Origin, owner: str) -> None:
            self._owners[origin.key] = owner
            load[owner] += (origin.size + 1) / self.threads[owner]

        orphans = []
        for key, origin in self._origins.items():
            if self._owners.get(key) in load:
                give(origin, self._owners[key])
            elif key in cached and load[cached[key]] < _MOST_EXCESS * even:
                give(origin, cached[key])
            else:
                orphans.append(origin)
        owner = min(load, key=load.__getitem__)
        for origin in orphans:
            if load[owner] + origin.size / self.threads[owner] / 2 > even:
                owner = min(load, key=load.__getitem__)
            give(origin, owner)

    def _holdings(self) -> dict[str, str]:
        """Wait for workers, and return which of them has each cached key."""
        configured = dask.config.get("distributed.scheduler.no-workers-timeout", None)
        timeout = parse_timedelta(configured) or PATIENCE_SECONDS
        deadline = time.monotonic() + timeout
        is_told = False
        living = self._living()
        # An adaptive cluster starts a worker for this task, and keeps one while the result is held.
        self._placeholder = self._client.submit(int, key=f"corefit-placeholder-{uuid4()}")
        while True:
            try:
                found = self._client.run(worker.holdings, on_error="return")
            except ImportError:
                found = dict.fromkeys(living, ImportError())
            found = {name: own for name, own in found.items() if not isinstance(own, OSError)}
            if found.keys() & living.keys():
                break
            detail = f"the Dask cluster at {self._address} has no workers"
            remedy = "start one with `dask worker`, or raise Dask's `no-workers-timeout`"
            if self._paused_since:
                detail += (
                    f" except {len(self._paused_since)} that Dask has paused for lack of memory"
                )
                remedy = "restart them, or raise their `--memory-limit`"
            if time.monotonic() > deadline:
                raise Unavailable(f"{detail}; {remedy}", "no_workers")
            if not is_told:
                _log.warning("%s; waiting up to %g s for one", detail, timeout)
            is_told = True
            checkpoint()
            time.sleep(_POLL_SECONDS)
            living = self._living()
        for name, own in found.items():
            if isinstance(own, Exception) or own[0] != VERSION:
                detail = f"the Dask worker {name} must have corefit {VERSION} installed"
                raise Unavailable(detail, "version_mismatch")
        self.threads = {name: living[name] for name in sorted(found.keys() & living.keys())}
        return {key: name for name in self.threads for key in found[name][1]}


_LOST = object()


@dataclass(frozen=True)
class _Opaque:
    """Keeps Dask from searching a step's arguments for tasks, and from printing them."""

    step: Callable[[], Any]

    def __call__(self) -> Any:
        return self.step()

    def __repr__(self) -> str:
        return "corefit"


def _visiting(visits: Sequence[Visit[_Result]]) -> Task[list[_Result]]:
    return Task([origin for origin, _ in visits], lambda: partial(_visit, visits))


def _visit(visits: Sequence[Visit[_Result]]) -> list[_Result]:
    return worker.own_cache().briefly(visits)


def _client(address: str) -> Any:
    try:
        if _connect(address).status != "running":  # the scheduler was restarted
            _connect.cache_clear()
        return _connect(address)
    except (OSError, ValueError) as error:
        detail = f"no Dask scheduler answers at {address}"
        raise Unavailable(detail, "cluster_unreachable") from error


@cache
def _connect(address: str) -> Any:
    return Client(address, set_as_default=False, timeout=PATIENCE_SECONDS)
