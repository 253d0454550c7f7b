"""Shards as stored tables on this machine's disk, each fetched when it is first needed."""

import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from corefit.disk import sync
from corefit.engine.interruption import checkpoint
from corefit.engine.threads import in_parallel
from corefit.formats.reading import SCRATCH_PREFIX

_Result = TypeVar("_Result")

_BATCH = 16  # visits for each thread, between two reports of progress


class Origin(Protocol):
    """Rows that can be stored as a table. `key` differs wherever the rows may."""

    @property
    def key(self) -> str: ...

    @property
    def size(self) -> int: ...

    def is_within_reach(self) -> bool: ...

    def store(self, folder: Path, is_durable: bool) -> None: ...


# An origin, and what to do with the folder that holds its table.
Visit = tuple[Origin, Callable[[Path], _Result]]


class Keeper(Protocol):
    """Holds the tables of shards: a cache here, or the caches of a cluster."""

    def each(self, visits: Sequence[Visit[_Result]]) -> Iterator[_Result]:
        """Make long visits, such as first ones, side by side. The results come in order."""

    def briefly(self, visits: Sequence[Visit[_Result]]) -> list[_Result]:
        """Make visits that each read a few rows."""


class Cache:
    """A folder that `is_durable` survives a crash, and several processes may share it."""

    def __init__(self, folder: Path, threads: int = 1, is_durable: bool = False) -> None:
        self.folder, self._threads, self._is_durable = folder, threads, is_durable
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def each(self, visits: Sequence[Visit[_Result]]) -> Iterator[_Result]:
        step = _BATCH * self._threads
        for start in range(0, len(visits), step):
            yield from in_parallel(self._visit, visits[start : start + step], self._threads)

    def briefly(self, visits: Sequence[Visit[_Result]]) -> list[_Result]:
        return list(map(self._visit, visits))

    def entry(self, origin: Origin) -> Path:
        entry = self.folder / origin.key
        if not entry.exists():
            with self._locks[origin.key]:
                if not entry.exists():
                    self._fill(origin, entry)
        return entry

    def _visit(self, visit: Visit[_Result]) -> _Result:
        checkpoint()
        origin, step = visit
        return step(self.entry(origin))

    def _fill(self, origin: Origin, entry: Path) -> None:
        """An entry appears whole or not at all."""
        draft = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=self.folder))
        try:
            origin.store(draft, self._is_durable)
            draft.rename(entry)
        except OSError:
            if not entry.exists():  # else another process was quicker
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        if self._is_durable:
            sync(self.folder)
