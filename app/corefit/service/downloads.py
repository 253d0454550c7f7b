"""A job's files."""

import io
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from corefit.errors import Conflict, NotFound
from corefit.service.files import DataFolder, remove
from corefit.service.jobs import Jobs
from corefit.service.queue import Queue
from corefit.service.records import JobRecord
from corefit.service.samples import Samples
from corefit.service.workers.errands import Errands
from corefit.service.workers.orders import KeptInput, Render

_WHY_ABSENT = {
    "input": "a stream keeps only a summary of its points",
    "plot": "an evaluation is not drawn",
    "report": "only inspections and parts have a report",
    "results": "only inspections and parts have results for a plant",
    "coreset": 'only a fit has a coreset, and not with the method "none"',
    "rows": "the job's `include` asked for no values",
}


class Downloads:
    """A returned path is temporary, and the caller's to remove."""

    def __init__(
        self, folder: DataFolder, jobs: Jobs, queue: Queue, errands: Errands, samples: Samples
    ) -> None:
        self._samples = samples
        self._folder = folder
        self._jobs = jobs
        self._queue = queue
        self._errands = errands

    def open_input(self, owner: str, job_id: str) -> tuple[BinaryIO, str | None]:
        """Return the input and its name. Once it is open, a delete cannot cut it short."""
        job = self._having(owner, job_id, "input")
        with suppress(FileNotFoundError):
            if input := self._input(job):
                content = input.content
                return (
                    content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
                ), input.filename
        raise NotFound("the job's input or dataset has been deleted")

    def render(self, owner: str, job_id: str, name: str) -> Path:
        job = self._having(owner, job_id, name)
        draws = name in ("plot.svg", "report.html") and job.input_kind not in ("stream", "coresets")
        input = self._input(job) if draws and job.drawing is None else None
        target, sample = self._folder.temporary(), self._samples.find(job.id)
        outputs = sample.output_folder if sample else job.output_folder(self._folder)
        try:
            self._errands.run(Render(name, vars(job), input, outputs, target))
        except Exception:
            remove(target)
            self._jobs.get(owner, job_id)  # a 404 if the job was deleted meanwhile
            raise
        return target

    def _having(self, owner: str, job_id: str, name: str) -> JobRecord:
        job = self._jobs.get(owner, job_id)
        if name in job.downloads():
            return job
        if job.status != "succeeded" and name != "input":
            raise Conflict(f"the job has no {name}, since its status is {job.status}", "no_result")
        raise NotFound(f"the job has no {name}: {_WHY_ABSENT[name.partition('.')[0]]}")

    def _input(self, job: JobRecord) -> KeptInput | None:
        sample = self._samples.find(job.id)
        input = sample.input if sample else self._queue.input_of(job)
        return input if isinstance(input.content, bytes) or input.content.exists() else None
