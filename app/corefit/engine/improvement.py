"""Improve a fit and its bound until a gap is met, in stretches that each end on time."""

import time
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from corefit.engine.core.certificate import Certificate, reconciled
from corefit.engine.core.exact import exactly
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.source import Source
from corefit.engine.interruption import Background, finishes_by


class Improvement(Background):
    """`best` only gets better. A step that is under way at a deadline goes on in the background."""

    def __init__(
        self,
        source: Source,
        family: Family,
        first: Certificate,
        max_gap: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.best, self._source, self._family, self._max_gap = first, source, family, max_gap
        self._steps = family.improve(source, first.fit, rng)
        self._pending: Future[Certificate | None] | None = None
        self._is_exhausted = False

    @property
    def is_done(self) -> bool:
        """Whether the gap is met, more work would not help, or a bound has proved faulty."""
        return self._is_exhausted or self.best.gap <= self._max_gap or bool(self.best.disproved)

    def advance(self, deadline: float) -> bool:
        """Take a step, and say if there is reason and time for another."""
        if self.is_done or time.monotonic() >= deadline:
            return False
        self._pending = self._pending or self.start(self._step)
        if not finishes_by(deadline, self._pending):
            return False
        found, self._pending = self._pending.result(), None
        self.best, self._is_exhausted = found or self.best, found is None
        return True

    def _step(self) -> Certificate | None:
        found: Fit | None = next(self._steps, None)
        if found is None:
            return None
        source, family, best = self._source, self._family, self.best.fit
        is_same = found.shape is best.shape
        found = replace(best, lower=found.lower) if is_same else exactly(source, family, found)
        return reconciled(source, family, best.or_better(found))
