"""One job at a time, on one worker process, from its claim to its stored outcome."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from corefit.errors import CorefitError, InvalidInput, JobFailed, StorageFull, Unavailable
from corefit.service import logs, metrics
from corefit.service.files import remove
from corefit.service.memory import Crowded
from corefit.service.queue import Lane
from corefit.service.records import JobRecord
from corefit.service.workers.orders import Failure, KeptInput, RunJob
from corefit.service.workers.process import Worker, WorkerDied

if TYPE_CHECKING:
    from corefit.service.runner import Runner

_POLL_SECONDS = 0.1  # for jobs that another process queued
_QUICK_SECONDS = 1.0


class Slot:
    def __init__(self, runner: "Runner", lane: Lane) -> None:
        self.lane = lane
        self.worker: Worker | None = None
        self.job: JobRecord | None = None
        self._runner = runner
        self._queue = runner.queue
        self._busy = threading.Lock()  # held from taking a job until it has ended
        self._switching = threading.Lock()  # keeps a late interrupt from hitting the next job
        self._backlog = True  # the queue may hold a job for this slot
        self._interrupted = False
        self._inbox: SimpleQueue[tuple[JobRecord, RunJob] | None] = SimpleQueue()

    def reserve(self) -> bool:
        """Take this slot for a new job, unless that would jump the queue."""
        if self._backlog or not self._busy.acquire(False):
            return False
        if self.worker and self.worker.is_alive() and not self._runner.draining.is_set():
            return True
        self._busy.release()
        return False

    def run_now(self, job: JobRecord, input: KeptInput, store: Callable[[], None]) -> None:
        vars(job).update(self._queue.new_lease())
        order = self._send(job, input)
        try:
            store()
        except BaseException:
            self.interrupt(job.id)
            raise
        finally:
            self._inbox.put((job, order))

    def nudge(self) -> None:
        self._backlog = True
        if self._inbox.empty():
            self._inbox.put(None)

    def interrupt(self, job_id: str) -> None:
        with self._switching:
            if self.job and self.job.id == job_id and self.worker is not None:
                self._interrupted = True
                self.worker.interrupt()

    def run(self) -> None:
        """After an error, such as a lost database, the lease of any job that it had lapses."""
        while self.worker is not None or not self._runner.draining.is_set():
            handed = None
            with suppress(Empty):
                handed = self._inbox.get(timeout=_POLL_SECONDS)
            if handed is None and not self._busy.acquire(False):
                continue
            try:
                handed = handed or self._claim()
                ending = handed and self._see_through(*handed)
            except BaseException:
                if self.job is not None:
                    self._drop_worker()
                raise
            finally:
                with self._switching:
                    self.job, self._interrupted = None, False
                self._busy.release()
            if handed and ending:
                self._announce(handed[0], ending)
            if self._backlog:
                self.nudge()

    def _claim(self) -> tuple[JobRecord, RunJob] | None:
        runner, self._backlog = self._runner, False
        passed_over = runner.passed_over(self.lane)
        is_needed = not runner.draining.is_set() and (
            self.lane is not Lane.GUEST
            or (passed_over is not None and self._queue.next_in(self.lane, passed_over))
        )
        if self.worker and not (is_needed and self.worker.is_alive()):
            self._drop_worker()
        if not is_needed:
            return None
        if self.worker is None:
            is_patient = self.lane in (Lane.GENERAL, Lane.GUEST)
            self.worker = Worker(runner.settings, runner.folder, runner.memory, is_patient)
            passed_over = runner.passed_over(self.lane)
        if passed_over is None or not runner.storage.can_store_results():
            return None
        if (job := self._queue.claim(self.lane, passed_over)) is None:
            return None
        self._backlog = True
        return job, self._send(job, self._queue.input_of(job))

    def _send(self, job: JobRecord, input: KeptInput) -> RunJob:
        assert self.worker is not None
        self.job = job
        order = RunJob(job.kind, job.spec, input, job.output_folder(self._runner.folder))
        self.worker.send(order)
        return order

    def _see_through(self, job: JobRecord, order: RunJob) -> dict[str, Any] | None:
        """Return the columns that ended the job, or None if it did not end here."""
        assert self.worker is not None
        ending = None
        try:
            while not self.worker.has_replied():
                if not self._may_go_on(job, self.worker):
                    self._drop_worker()
                    break
            else:
                ending = self._queue.ending(job, "succeeded") | vars(self.worker.reply(order))
        except WorkerDied:
            was_reading = self.worker.was_reading()
            self._drop_worker()
            ending = None if self._interrupted else self._count_crash(job, was_reading)
        except Crowded:
            logs.warning("a job waits for memory, and will start again", job=job.id)
            self._drop_worker()
            self._runner.wait_for_memory(job)
            self._queue.release(job, small=False)
        except CorefitError as error:
            if self._will_pass(error):
                logs.warning("a job will start again", job=job.id, cause=error.code)
                self._runner.stopping.wait(_POLL_SECONDS)
                self._commit(job, None)
            else:
                ending = self._failure(job, error)
        if ending is not None and not self._commit(job, ending):
            ending = None
        if ending is None or ending["status"] != "succeeded":
            remove(order.output_folder)
        return ending

    def _may_go_on(self, job: JobRecord, worker: Worker) -> bool:
        """Renew the lease and show progress, or give the job back."""
        with suppress(Unavailable, StorageFull):  # work on: the database may be back in time
            if self._runner.stopping.is_set():
                self._queue.release(job)
            elif self._overstays(worker):
                self._queue.release(job, small=False)  # not short after all, and in the way
                self._runner.nudge()
            else:
                progress = worker.progress and json.dumps(vars(worker.progress))
                return self._queue.change(job, {"renewed_at": time.time(), "progress": progress})
            return False
        return not self._runner.stopping.is_set()

    def _will_pass(self, error: CorefitError) -> bool:
        """A job that is too large for the room that is left fails. On a full disk, any would."""
        if isinstance(error, StorageFull):
            return not self._runner.storage.can_store_results()
        return isinstance(error, Unavailable)

    def _overstays(self, worker: Worker) -> bool:
        is_late = self.lane is Lane.SHORT and worker.seconds > _QUICK_SECONDS
        return is_late and self._queue.next_in(Lane.SHORT) is not None

    def _count_crash(self, job: JobRecord, was_reading: bool) -> dict[str, Any] | None:
        crashes = job.crashes + 1
        logs.warning("a worker died", job=job.id, crashes=crashes)
        if crashes < self._runner.settings.max_job_crashes:
            self._queue.release(job, crashes=crashes)
            self._runner.nudge()
            return None
        if was_reading:
            detail = f"the file ended its parser {crashes} times, so it is probably damaged"
            return self._failure(job, InvalidInput(f"{detail}; export it again", "bad_file"))
        detail = f"the job's worker process died {crashes} times, perhaps for lack of memory"
        return self._failure(job, JobFailed(detail, "worker_crashed"))

    def _failure(self, job: JobRecord, error: CorefitError) -> dict[str, Any]:
        return self._queue.ending(job, "failed") | {"error": json.dumps(vars(Failure.of(error)))}

    def _commit(self, job: JobRecord, ending: dict[str, Any] | None) -> bool:
        """Store the outcome, or with none give the job back, outlasting a spell without room."""
        while True:
            try:
                return self._queue.finish(job, ending) if ending else self._queue.release(job)
            except (Unavailable, StorageFull):
                if self._runner.stopping.wait(0.5):
                    raise

    def _announce(self, job: JobRecord, ending: dict[str, Any]) -> None:
        self._runner.waiters.wake(job.id, JobRecord(**vars(job) | ending))
        seconds = max(ending["finished_at"] - job.started_at, 0)
        metrics.job_seconds.labels(job.kind, ending["status"]).observe(seconds)

    def _drop_worker(self) -> None:
        worker, self.worker = self.worker, None
        if worker is not None:
            worker.close()
