"""What every kind of stream keeps and can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corefit.engine.arrays import Rows
from corefit.engine.core.family import Family
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.coreset import Target
from corefit.engine.pipeline import Answer, Request
from corefit.engine.progress import Report
from corefit.engine.streaming.summary import Summary, fit_summary

Notes = dict[str, NDArray[Any]]

Numbered = Callable[[Rows], Rows]  # from a batch's rows to the stream's


class Sketch(ABC):
    """Its whole state is the `held` points, with rows in order of arrival, and a few arrays."""

    def __init__(self, family: Family, target: Target, held: Sample, notes: Notes) -> None:
        self.family, self.target, self.held, self.notes = family, target, held, notes

    @abstractmethod
    def add(self, batch: Source, numbered: Numbered, rng: np.random.Generator) -> None:
        """Take in a batch that has some positive weight."""

    @abstractmethod
    def summary(self) -> Summary:
        """Return the held points as a coreset of everything that was added."""

    def keeps_promise(self, epsilon: float | None, answer: Answer) -> bool:
        """Whether `epsilon` is a promise about this answer's bounds, and is met."""
        return False

    def fit(
        self, family: Family, extent: Extent, request: Request, threads: int, report: Report
    ) -> Answer:
        """Fit the stream's own family, or one that it covers."""
        return fit_summary(replace(self.summary(), extent=extent), family, request, threads, report)


def arrived(sample: Sample, numbered: Numbered) -> Sample:
    """Count a batch's rows from the start of the stream."""
    return replace(sample, rows=numbered(sample.rows))
