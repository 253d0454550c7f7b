"""What is asked of a coreset, and what comes back."""

from dataclasses import dataclass
from typing import Literal

from corefit.engine.core.source import Sample

Method = Literal["auto", "sensitivity", "peeling", "uniform"]

MOST_POINTS = 100_000  # where the search for an epsilon gives up
_LEAST_EPSILON = 1e-15  # only a whole input meets it or any smaller one, whose square may be 0


@dataclass(frozen=True)
class Target:
    """Exactly one of `epsilon` and `size` is given.

    `is_quick` takes a smaller pool and audit. `is_capped` lets a sum stop short of `epsilon`.
    """

    method: Method = "auto"
    epsilon: float | None = None
    size: int | None = None
    is_quick: bool = False
    is_capped: bool = False

    def __post_init__(self) -> None:
        if self.epsilon is not None:
            object.__setattr__(self, "epsilon", max(self.epsilon, _LEAST_EPSILON))


@dataclass(frozen=True)
class Error:
    """A bound on |cost(coreset, F) / cost(input, F) − 1|, for every shape F or for the optimum."""

    value: float
    is_proved: bool
    is_for_every_shape: bool = True


EXACT = Error(0.0, is_proved=True)


def worst(errors: list[Error]) -> Error:
    """The error of a union of coresets of disjoint inputs (Xiao's Remark 1)."""
    return Error(max(error.value for error in errors), all(error.is_proved for error in errors))


@dataclass(frozen=True)
class Total:
    """The sum of the points' sensitivities, each a true upper bound if `is_proved`."""

    value: float
    is_proved: bool


@dataclass(frozen=True)
class Coreset:
    sample: Sample
    error: Error
    sensitivity: Total | None = None
