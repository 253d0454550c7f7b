"""The sample jobs that the id `example` names. They are run on demand, and never stored."""

import hashlib
import math
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corefit.formats.table import Table
from corefit.schemas.jobs import JOB_SPECS, Kind
from corefit.service.files import DataFolder
from corefit.service.intake import as_file
from corefit.service.records import JobRecord
from corefit.service.workers.errands import Errands
from corefit.service.workers.orders import KeptInput, RunJob
from corefit.version import VERSION

EXAMPLE, EXAMPLE_INSPECTION = "example", "example-inspection"

GROUPS = [[0, 0], [1, 0], [0, 1], [9, 9], [10, 9], [9, 10], [0, 9], [1, 10]]
_TURN = [math.tau * step / 24 for step in range(24)]
LOBES = [round(2 * math.cos(3 * angle), 2) for angle in _TURN]
BORE = [
    [round((10 + lobe / 1000) * side(angle), 4) for side in (math.cos, math.sin)]
    for angle, lobe in zip(_TURN, LOBES, strict=True)
]
FIT = {"problem": {"shape": "centers", "k": 3}, "include": ["labels"]}
INSPECTION = {
    "tolerance": 0.01,
    "diameter": {"min": 19.98, "max": 20.02},
    "part": {"serial": EXAMPLE},
}
PLAN: dict[str, Any] = {
    "name": "bush",
    "features": {"bore": {"rows": [0, 23]}},
    "checks": [
        {"feature": "bore", "characteristic": "roundness", "tolerance": 0.01},
        {"feature": "bore", "characteristic": "diameter", "min": 19.98, "max": 20.02},
        {"feature": "bore", "characteristic": "position", "nominal": [0, 0], "tolerance": 0.05},
    ],
}
_REQUESTS: dict[str, tuple[Kind, Any, dict[str, Any]]] = {
    EXAMPLE: ("fit", GROUPS, FIT),
    EXAMPLE_INSPECTION: ("inspection", BORE, INSPECTION),
}


@dataclass(frozen=True)
class Sample:
    job: JobRecord
    input: KeptInput
    output_folder: Path


class Samples:
    def __init__(self, folder: DataFolder, errands: Errands) -> None:
        self._folder, self._errands = folder, errands
        self._making = threading.Lock()
        self._made: dict[str, Sample] = {}

    def find(self, job_id: str) -> Sample | None:
        if job_id not in _REQUESTS:
            return None
        with self._making:
            if job_id not in self._made:
                self._made[job_id] = self._run(job_id, *_REQUESTS[job_id])
        return self._made[job_id]

    def _run(self, job_id: str, kind: Kind, points: Any, fields: dict[str, Any]) -> Sample:
        filename, content = as_file(Table.from_array(points))
        input, outputs = KeptInput("points", content, filename), self._folder.temporary()
        now = time.time()
        job = JobRecord(
            id=job_id,
            owner="",
            kind=kind,
            status="succeeded",
            version=VERSION,
            small=True,
            keyed=False,
            input_kind=input.kind,
            input_sha256=hashlib.sha256(content).hexdigest(),
            filename=filename,
            created_at=now,
            started_at=now,
            finished_at=now,
            spec=JOB_SPECS[kind].model_validate(fields).model_dump_json(exclude_none=True),
        )
        finished = self._errands.run(RunJob(kind, job.spec, input, outputs))
        return Sample(replace(job, **vars(finished)), input, outputs)
