"""A stream keeps a small summary of all the batches that it was sent."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from corefit.schemas.base import Model, Result, Seed
from corefit.schemas.fits import CoresetOptions
from corefit.schemas.shapes import Problem


class StreamSpec(Model):
    """What the summary must preserve. These are also the defaults for a fit on the stream."""

    problem: Problem
    coreset: CoresetOptions = Field(default_factory=CoresetOptions)
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.coreset.method == "none":
            raise ValueError('a stream is a coreset, so its method cannot be "none"')
        self.coreset.check_applies(self.problem)
        self.coreset.capped = False  # a stream keeps its promise, however large it grows
        return self


class Stream(Result):
    id: str
    n: int
    """Points seen."""
    held: int
    """Points kept."""
    problem: Problem
    coreset: CoresetOptions
    seed: int
    created_at: datetime


class StreamPage(Result):
    items: list[Stream]
    next: str | None = None
    """Pass this as `cursor` for the next page."""
