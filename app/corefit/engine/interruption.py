"""Stop waiting for work at Ctrl-C or at a deadline, however long its current step is.

Compiled code and LAPACK cannot be interrupted, so the work runs on another thread while the
caller waits. Work that is left behind unwinds at its next kernel, and its results are dropped.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np

from corefit.engine.arrays import Flags

_Result = TypeVar("_Result")

_LONGEST_WAIT = 0.1  # seconds; on Windows, Ctrl-C is seen only between waits
_NEVER: Flags = np.zeros(1, np.bool_)
_stop_flag = ContextVar("stop_flag", default=_NEVER)


class Abandoned(BaseException):
    """Nobody waits for this work any more."""


def stop_flag() -> Flags:
    """Return one flag for a long kernel to poll. It is set once this work is abandoned."""
    return _stop_flag.get()


def checkpoint() -> None:
    if _stop_flag.get()[0]:
        raise Abandoned


class Background:
    """Runs work on another thread. Leaving its `with` block abandons what is still running."""

    def __init__(self) -> None:
        self._flag = np.zeros(1, np.bool_)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flag[0] = True

    def start(self, work: Callable[[], _Result]) -> Future[_Result]:
        context = copy_context()
        context.run(_stop_flag.set, self._flag)
        return _threads(os.getpid()).submit(context.run, work)


def finishes_by(deadline: float, future: Future[Any]) -> bool:
    """Wait for the work, but not past `deadline`, which is on the clock of `time.monotonic`."""
    while not future.done() and (left := deadline - time.monotonic()) > 0:
        checkpoint()
        wait([future], min(left, _LONGEST_WAIT))
    return future.done()


def interruptibly(work: Callable[[], _Result]) -> _Result:
    """Do the work so that Ctrl-C, which only the main thread receives, ends the wait at once."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    with Background() as background:
        future = background.start(work)
        finishes_by(math.inf, future)
        return future.result()


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """Idle threads are reused. The limit is so high that no work waits for abandoned work."""
    return ThreadPoolExecutor(1024, thread_name_prefix="corefit-background")
