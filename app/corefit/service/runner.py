"""Run queued jobs on a set of slots, each in its lane."""

import threading
import time
from collections.abc import Callable, Collection

from corefit.service.files import DataFolder
from corefit.service.memory import Memory
from corefit.service.queue import Lane, Queue
from corefit.service.records import JobRecord
from corefit.service.settings import Settings
from corefit.service.slot import Slot
from corefit.service.storage import Storage
from corefit.service.supervision import supervised
from corefit.service.waiters import Waiters
from corefit.service.workers.orders import KeptInput

_RELEASE_SECONDS = 2.0


class Runner:
    """`workers` general slots, and one for each of the other lanes."""

    def __init__(
        self, queue: Queue, folder: DataFolder, settings: Settings, memory: Memory, storage: Storage
    ) -> None:
        self.queue, self.folder, self.settings = queue, folder, settings
        self.memory, self.storage = memory, storage
        self.waiters = Waiters()
        self.draining = threading.Event()
        self.stopping = threading.Event()
        lanes = [Lane.INSPECTIONS, Lane.SHORT, *[Lane.GENERAL] * settings.workers, Lane.GUEST]
        self.slots = [Slot(self, lane) for lane in lanes] if settings.workers else []
        self._holding_memory: set[str] = set()

    @property
    def warm_count(self) -> int:
        return sum(slot.worker is not None for slot in self.slots)

    @property
    def is_warm(self) -> bool:
        """Whether each lane has a worker. The guest lane starts one only when it is needed."""
        cold = {slot.lane for slot in self.slots} - {
            slot.lane for slot in self.slots if slot.worker
        }
        return cold <= {Lane.GUEST}

    def start(self) -> None:
        for slot in self.slots:
            supervised(f"{slot.lane.value} slot", slot.run).start()
        self.nudge()

    def admit(self, job: JobRecord, input: KeptInput, store: Callable[[], None]) -> None:
        """Call `store`. An idle worker gets the job first, and works while the disk does."""
        for slot in self.slots:
            if slot.lane.takes(job) and self.passed_over(slot.lane) == () and slot.reserve():
                slot.run_now(job, input, store)
                return
        store()
        for slot in self.slots:
            if slot.lane.takes(job):
                slot.nudge()

    def nudge(self) -> None:
        for slot in self.slots:
            slot.nudge()

    def passed_over(self, lane: Lane) -> Collection[str] | None:
        """Return the names whose jobs a lane leaves just now, or None if it takes no job at all."""
        if lane in (Lane.INSPECTIONS, Lane.SHORT):
            return ()
        if self._holding_memory:
            if self._holding_memory <= self._running():
                return None
            self._holding_memory = set()
        if lane is Lane.GENERAL:
            return ()
        served = [slot.job for slot in self.slots if slot.lane is Lane.GENERAL]
        return {job.owner for job in served if job} if all(served) else None

    def wait_for_memory(self, ousted: JobRecord) -> None:
        """Start no long job until one of those that crowded this one out has ended."""
        heavy = [slot.job for slot in self.slots if (worker := slot.worker) and worker.use.is_heavy]
        self._holding_memory = {job.id for job in heavy if job} - {ousted.id}

    def is_running(self, job_id: str) -> bool:
        return job_id in self._running()

    def interrupt(self, job_id: str) -> None:
        """Stop work on a job that was cancelled or deleted, and wake whoever waits for it."""
        for slot in self.slots:
            slot.interrupt(job_id)
        self.waiters.wake(job_id)

    def drain(self) -> None:
        """Take no more jobs, give the running ones a while, then put them back in the queue."""
        self.draining.set()
        self.nudge()
        stop_at = time.monotonic() + self.settings.drain_seconds
        while self.warm_count and (late := time.monotonic() - stop_at) < _RELEASE_SECONDS:
            if late > 0:
                self.stopping.set()
            time.sleep(0.01)
        self.stopping.set()
        self.waiters.close()

    def _running(self) -> set[str]:
        return {job.id for slot in self.slots if (job := slot.job)}
