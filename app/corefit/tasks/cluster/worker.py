"""What runs on a Dask worker: its cache of shards, and the tasks that read it."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from distributed import get_worker

from corefit.engine.threads import single_threaded_blas
from corefit.formats.shards.cache import Cache, Origin
from corefit.version import VERSION

_Result = TypeVar("_Result")

BRIEF = "brief-"  # begins the key of rows that only one job can use
_KEPT_SECONDS, _BRIEF_SECONDS, _SWEEP_SECONDS = 24 * 3600, 600, 60
_LEAST_FREE = 0.1  # of the disk; with less, every idle entry is kept only briefly


@dataclass(frozen=True)
class OutOfReach:
    """A task's answer where the worker must first be sent these origins' tables."""

    keys: list[str]


def own_cache() -> Cache:
    return _cache_in(get_worker().local_directory)


def holdings(dask_worker: Any) -> tuple[str, list[str]]:
    """Return this worker's version of corefit, and the keys that it has cached."""
    return VERSION, [path.name for path in _cache_in(dask_worker.local_directory).folder.iterdir()]


@single_threaded_blas()
def perform(origins: Sequence[Origin], work: Callable[[], _Result]) -> _Result | OutOfReach:
    folder, lacking = own_cache().folder, []
    for origin in origins:
        try:
            os.utime(folder / origin.key)  # so that it is not swept meanwhile
        except FileNotFoundError:
            lacking += [] if origin.is_within_reach() else [origin.key]
    return OutOfReach(lacking) if lacking else work()


def receive(draft: str, name: str, block: bytes, dask_worker: Any) -> None:
    """Append to a file of a table that is being sent."""
    folder = _cache_in(dask_worker.local_directory).folder / draft
    folder.mkdir(exist_ok=True)
    with (folder / name).open("ab") as file:
        file.write(block)


def accept(draft: str, key: str, dask_worker: Any) -> None:
    folder = _cache_in(dask_worker.local_directory).folder
    (folder / draft).mkdir(exist_ok=True)
    if not (folder / key).exists():
        (folder / draft).rename(folder / key)


@cache
def _cache_in(directory: str) -> Cache:
    """Dask removes a worker's directory when it ends, or after a crash when the next starts."""
    folder = Path(directory, "corefit")
    folder.mkdir(exist_ok=True)
    threading.Thread(target=_keep_sweeping, args=(folder,), daemon=True).start()
    return Cache(folder)


def _keep_sweeping(folder: Path) -> None:
    while folder.exists():
        with suppress(OSError):
            sweep(folder)
        time.sleep(_SWEEP_SECONDS)


def sweep(folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    is_tight = disk.free < _LEAST_FREE * disk.total
    for entry in folder.iterdir():
        kept = _BRIEF_SECONDS if is_tight or entry.name.startswith(BRIEF) else _KEPT_SECONDS
        used = max(path.stat().st_mtime for path in (entry, *entry.iterdir()))
        if time.time() - used > kept:
            shutil.rmtree(entry.rename(folder / f"{BRIEF}gone-{entry.name}"))
