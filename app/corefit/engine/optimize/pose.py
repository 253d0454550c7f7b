"""What the local solvers need to know of a surface."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.passes import Extremes, scan_deviations
from corefit.engine.core.source import Source
from corefit.engine.kernels.normal_equations import normal_sums
from corefit.engine.rounding import EPS

# A centre or an apex this many times the points' size away stands in for one at infinity. Any
# farther, and rounding it would cost more than the remaining curvature does.
FARTHEST = 1e7

_ANGLES = ("axis", "angle")
_ROWS_AT_ONCE = 8192  # their Jacobian stays in the cache


@dataclass(frozen=True, kw_only=True)
class Pose(ABC):
    """One shape, in the parameters that suit points of about `size` around `anchor`.

    A step changes each of the `parameters`, apart from those whose name is `held`.
    """

    anchor: Floats
    size: float
    held: tuple[str, ...] = ()

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """Name each number in a step. "axis" and "angle" are in radians, and the rest lengths."""

    @abstractmethod
    def expansion(self, points: Matrix) -> Matrix:
        """Return a column for each point: ∂ deviation / ∂ each parameter, then the deviation.

        A deviation is the distance to the surface, with a sign for the side if there are two.
        """

    @abstractmethod
    def stepped(self, step: Floats) -> "Pose":
        """Change every parameter. The deviations must follow the Jacobian, to first order."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """Return the pose for points multiplied by `factor`, its anchor and size included."""

    @property
    def resolution(self) -> float:
        """The distance that storing this pose hides."""
        return EPS * (math.hypot(*self.anchor) + 2 * self.size)

    def deviations(self, points: Matrix) -> Floats:
        return np.asarray(self.expansion(points)[-1])

    def scan(self, source: Source) -> Extremes:
        """Find the extreme deviations of all the points, in one pass."""
        return scan_deviations(source, self.deviations)[0]

    def normal_sums(
        self, points: Matrix, weights: Floats, power: float, smoothing: float
    ) -> tuple[Matrix, Matrix]:
        """Run `kernels.normal_equations.normal_sums` on the expansion."""
        pieces = [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(points) or 1, _ROWS_AT_ONCE)]
        sums = [
            normal_sums(self.expansion(points[rows]), weights[rows], power, smoothing)
            for rows in pieces
        ]
        return sum(first for first, _ in sums), sum(second for _, second in sums)  # type: ignore[return-value]

    def step_scales(self) -> Floats:
        """Return the step in each free parameter that moves the surface by 1 near the points."""
        scales = [1 / self.size if name in _ANGLES else 1.0 for name in self.parameters]
        return np.array(scales)[self.free]

    @property
    def free(self) -> slice | Rows:
        """Pick the parameters that are not held."""
        return _free(self.parameters, self.held)

    def linearized(self, points: Matrix) -> tuple[Matrix, Floats]:
        """Return the Jacobian, with a row for each free parameter, and the deviations."""
        expansion = self.expansion(points)
        return expansion[self.free], expansion[-1]

    def moved(self, step: Floats) -> "Pose":
        """Take a step in the free parameters."""
        whole = np.zeros(len(self.parameters))
        whole[self.free] = step
        return self.stepped(whole)


@cache
def _free(parameters: tuple[str, ...], held: tuple[str, ...]) -> slice | Rows:
    rows = [row for row, name in enumerate(parameters) if name not in held]
    return slice(len(rows)) if rows == list(range(len(rows))) else np.array(rows)
