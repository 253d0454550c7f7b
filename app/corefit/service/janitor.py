"""The service's housekeeping: lost jobs, expiry, the disk, and what crashes leave behind."""

import time
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa

from corefit.service import logs, tables
from corefit.service.clock import Stillness
from corefit.service.database import Database
from corefit.service.datasets import Datasets
from corefit.service.files import DataFolder, remove, retry_removals
from corefit.service.jobs import Jobs
from corefit.service.runner import Runner
from corefit.service.storage import Storage

_TIDY_SECONDS = 1.0
_ORPHAN_SECONDS = 3600.0


class Janitor:
    def __init__(
        self,
        database: Database,
        folder: DataFolder,
        runner: Runner,
        jobs: Jobs,
        datasets: Datasets,
        storage: Storage,
    ) -> None:
        self._database, self._folder, self._runner = database, folder, runner
        self._orphans: Stillness[Path] = Stillness()
        self._next_search = 0.0
        self._failing: set[str] = set()
        self._chores: list[Callable[[], object]] = [
            database.clock.review,
            storage.maintain,
            self.recover,
            database.catch_up_with_ids,
            jobs.sweep,
            datasets.sweep,
            retry_removals,
            self._search,
        ]

    def run(self) -> None:
        while not self._runner.draining.wait(_TIDY_SECONDS):
            for chore in self._chores:
                self._attempt(chore)

    def recover(self) -> None:
        queue = self._runner.queue
        resumed = sum(queue.recover_node(node) for node in self._folder.clear_dead_nodes())
        if resumed := resumed + queue.recover_lapsed():
            logs.info("resuming interrupted jobs", count=resumed)
            self._runner.nudge()

    def _attempt(self, chore: Callable[[], object]) -> None:
        """One chore's trouble does not stop the others, and is logged once while it lasts."""
        try:
            chore()
        except Exception:
            if chore.__qualname__ not in self._failing:
                logs.exception("housekeeping failed", chore=chore.__qualname__)
            self._failing.add(chore.__qualname__)
        else:
            self._failing.discard(chore.__qualname__)

    def _search(self) -> None:
        """Forget old idempotency keys, and remove folders that two searches found without a row."""
        if time.monotonic() < self._next_search:
            return
        self._next_search = time.monotonic() + _ORPHAN_SECONDS
        keys, folder = tables.idempotency_keys, self._folder
        with self._database.writing() as connection:
            connection.execute(
                keys.delete().where(keys.c.expires_at < self._database.clock.earliest())
            )
        homes = {
            folder.jobs: tables.jobs,
            folder.datasets: tables.datasets,
            folder.streams: tables.streams,
        }
        orphans = [
            path for home, table in homes.items() for path in self._without_rows(home, table)
        ]
        for path in self._orphans.over(_ORPHAN_SECONDS / 2, dict.fromkeys(orphans)):
            logs.info("removing a folder that has no record", path=str(path))
            remove(path)

    def _without_rows(self, home: Path, table: sa.Table) -> list[Path]:
        known = sa.select(table.c.id).where(table.c.id == sa.bindparam("id"))
        if table is tables.jobs:
            known = known.where(table.c.deletion.is_(None))
        with self._database.reading() as connection:
            return [
                path for path in home.iterdir() if not connection.scalar(known, {"id": path.name})
            ]
