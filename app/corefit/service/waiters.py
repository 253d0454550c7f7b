"""Wake the requests that wait for a job, from whichever thread ended it."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corefit.service.records import JobRecord

_News = asyncio.Future[JobRecord | None]


class Waiters:
    def __init__(self) -> None:
        self.closed, self.count = False, 0
        self._lock = threading.Lock()
        self._waiting: dict[str, set[_News]] = {}

    @contextmanager
    def watching(self, job_id: str) -> Iterator[_News]:
        """Yield a future of the finished job, or of None where the database must be asked."""
        news: _News = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiting.setdefault(job_id, set()).add(news)
        self.count += 1
        try:
            yield news
        finally:
            self.count -= 1
            with self._lock:
                (others := self._waiting.get(job_id, set())).discard(news)
                if not others:
                    self._waiting.pop(job_id, None)

    def wake(self, job_id: str, job: JobRecord | None = None) -> None:
        with self._lock:
            for news in self._waiting.pop(job_id, ()):
                news.get_loop().call_soon_threadsafe(news.set_result, job)

    def close(self) -> None:
        """End every wait, now and from now on."""
        self.closed = True
        for job_id in list(self._waiting):
            self.wake(job_id)
