"""Run independent steps on threads, with results in order and BLAS on one thread."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from corefit.machine import usable_cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_inside = threading.local()
_pinning = threading.Lock()
_pins: list[Any] = []


def in_parallel(
    step: Callable[[_Item], _Result], items: Sequence[_Item], threads: int
) -> list[_Result]:
    """Return `step` of each item. The caller is one of the threads; nested calls run in turn."""
    helpers = min(threads, len(items)) - 1
    if helpers < 1 or getattr(_inside, "step", False):
        return [step(item) for item in items]
    results: dict[int, _Result] = {}
    pending = iter(range(len(items)))

    def work() -> None:
        _inside.step = True
        try:
            for index in pending:
                results[index] = step(items[index])
        finally:
            _inside.step = False
            for _ in pending:  # after a failure, leave nothing for the other threads
                pass

    futures = [_pool(os.getpid()).submit(copy_context().run, work) for _ in range(helpers)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(items))]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Pin BLAS to one thread, so that its sums come out the same on every machine size."""
    with _pinning:
        _pins.append(None if _pins else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _pinning:
            if first := _pins.pop():  # the last caller to leave restores the setting
                first.restore_original_limits()


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(usable_cores(), 2), thread_name_prefix="corefit")


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy's BLAS must be loaded to be found

    return ThreadpoolController().select(user_api="blas")
