"""Tell a watcher how far a job is, and time its stages."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from corefit.engine.interruption import Background

_INTERVAL, _HALF_WAY = 0.5, 4.0  # seconds

# Takes the fraction done, the stage's name, and the current gap where there is one.
Report = Callable[[float, str, float | None], None]


def unwatched(fraction: float, stage: str, gap: float | None) -> None:
    """Report to nobody."""


@dataclass
class Stages:
    """Reports each stage as it starts, and again twice a second for as long as it takes.

    Within a stage the fraction is an estimate, which nears the stage's end ever more slowly.
    """

    report: Report
    is_long: bool  # a job that may take a second; a short one is not worth a thread
    timings: dict[str, float] = field(default_factory=dict)
    gap: float | None = None
    _fraction: float = 0.0
    _telling: "threading.RLock" = field(default_factory=threading.RLock)

    @contextmanager
    def __call__(
        self, name: str, first: float, last: float, seconds: float = 0.0
    ) -> Iterator[None]:
        """Go from one fraction to another, evenly if the stage's `seconds` are known."""
        start, is_over = time.perf_counter(), threading.Event()
        failures: list[Exception] = []

        def tell_until_over() -> None:
            while not (is_over.wait(_INTERVAL) or failures):
                taken = time.perf_counter() - start
                share = min(taken / seconds, 1) if seconds else taken / (taken + _HALF_WAY)
                with self._telling:
                    try:
                        if not is_over.is_set():
                            self.tell(name, first + share * (last - first))
                    except Exception as error:
                        failures.append(error)

        self.tell(name, first)
        if self.is_long and self.report is not unwatched:
            Background().start(tell_until_over)
        try:
            yield
        finally:
            with self._telling:
                is_over.set()
        if failures:  # what the watcher raised is the job's error
            raise failures[0]
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start

    def tell(self, name: str, fraction: float = 0.0) -> None:
        """Report now. The fraction never falls."""
        with self._telling:
            self._fraction = max(self._fraction, fraction)
            self.report(self._fraction, name, self.gap)
