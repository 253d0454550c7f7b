"""Where every rival of a fit must lie, from one pass of moments. A rival costs no more than it.

With ρ the distance to a centre c, the variance of ρ² is V + 4·sᵀCs, where C is the points'
covariance and s the offset of c from the algebraic centre. It is also at most the mean of
(ρ² − R²)² = deviation² · (ρ + R)², where the best R is the mean ρ, and ρ + R is at most
2(G + |s|). So every sphere has mean deviation² ≥ (V + 4λ|s|²) / 4(G + |s|)², λ being the least
eigenvalue of C. That bounds the cost from below, and |s| from above. The rivals are the sublevel
set of the cost, and their region is a ball around the fit's centre.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.core.linalg import spectral_norm, understated
from corefit.engine.core.passes import Data, additions, passed
from corefit.engine.core.transfer import from_squares
from corefit.engine.kernels.normal_equations import BLOCK
from corefit.engine.kernels.round import lifted_sums
from corefit.engine.rounding import EPS, LONG_SUM, SMALL_LENGTH, TINY, gamma
from corefit.engine.shapes.round.pose import RoundPose


@dataclass(frozen=True)
class LiftedMoments:
    """The means of the products of the lifts in `lifted_sums`, and the range of ρ and z."""

    matrix: Matrix
    rounding: float  # of each mean, as a share of the root of its two diagonal entries
    nearest: float
    farthest: float
    highest: float
    mean_curvature: float  # the root mean square of 1 / ρ
    displacement: float  # how far rounding may have moved each point

    @staticmethod
    def of(data: Data, pose: RoundPose, with_products: bool) -> "LiftedMoments":
        shift = pose.offset if with_products else pose.offset[: pose.across]
        parts = passed(data, lifted_sums, pose.packed, shift, with_products)
        sums, nearest, farthest, highest, curvatures = zip(*parts, strict=True)
        lower, size = np.sum(sums, axis=0), max(farthest) + max(highest) + pose.distance
        return LiftedMoments(
            (lower + np.tril(lower, -1).T) / lower[0, 0],
            gamma(32 + additions(data, BLOCK)),  # 32 more work out a product of two lifts
            min(nearest),
            max(farthest),
            max(highest),
            math.sqrt(sum(curvatures) / lower[0, 0]),
            gamma(8 + len(shift)) * size,  # subtracting the centre, turning, and taking ρ
        )


@dataclass(frozen=True)
class Region:
    """The most that a rival's centre is shifted across the axis, and its axis tilted (a slope)."""

    shift: float
    tilt: float = 0.0


def covariances(moments: Matrix) -> Matrix:
    """Turn the moments of (1, …) into covariances of the rest."""
    centred: Matrix = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
    return centred


@dataclass(frozen=True)
class SublevelSet:
    """The rivals: shapes whose mean deviation, in the norm of `power`, is at most `typical`."""

    pose: RoundPose
    lifted: LiftedMoments
    power: float
    typical: float
    has_free_axis: ClassVar[bool] = False

    @classmethod
    def around(cls, data: Data, pose: RoundPose, power: float, typical: float) -> Self:
        """Takes a pass, and adds to `typical` what rounding may have hidden of it."""
        lifted = LiftedMoments.of(data, pose, cls.has_free_axis)
        return cls(pose, lifted, power, typical + lifted.displacement)

    def locate(self) -> tuple[Region, float]:
        """Return their region, and a bound on their mean deviation, or below power 1 mean cost."""
        region, rms = self._locate()
        rms, widest = max(rms - self.lifted.displacement, 0.0), self._widest(region)
        return region, from_squares(rms, widest, self.power)

    def recentred(self, data: Data) -> Self:
        """Take the moments about the points, since a distant centre hides how they curve."""
        pose = self.pose.at(self.pose.anchor, 0.0)
        return replace(self, pose=pose, lifted=LiftedMoments.of(data, pose, self.has_free_axis))

    def _widest(self, region: Region) -> float:
        """Bound the best rival's largest deviation.

        A free radius is within the range of ρ, and a fixed one within `typical` of that range.
        """
        lifted = self.lifted
        spread = 2 * min(self.pose.size, math.hypot(lifted.farthest, lifted.highest))
        if region.shift < np.inf:
            move = region.shift + region.tilt * lifted.highest
            change = move + (lifted.farthest + move) * region.tilt**2 / 2
            spread = min(spread, lifted.farthest - lifted.nearest + 2 * change)
        return spread + (self.typical if self.pose.is_fixed else 0.0) + 4 * lifted.displacement

    def _level(self, region: Region) -> float:
        """Bound a rival's root mean square deviation."""
        ratio = self._widest(region) / self.typical if self.power < 2 else 1.0
        return self.typical * math.pow(ratio, max(1 - self.power / 2, 0)) + self.lifted.displacement

    @property
    def _usual_radius(self) -> float:
        """The root mean square of ρ."""
        square = self.pose.radius**2 + self.lifted.matrix[0, -1]
        return math.sqrt(square + gamma(LONG_SUM) * (self.pose.radius + self.lifted.farthest) ** 2)

    def _locate(self) -> tuple[Region, float]:
        """Return their region, and a bound on their root mean square deviation."""
        moments = covariances(understated(self.lifted.matrix, self.lifted.rounding))
        spheres = Spheres.of(moments[None], (self.lifted.farthest + self._usual_radius) / 2)
        region = Region(np.inf)
        # Below power 2, a smaller region gives a smaller level, and so a smaller region.
        for _ in range(1 if self.power >= 2 else 4 if self.power >= 1 else 24):
            region = Region(float(spheres.shifts(self._level(region))[0]))
        return region, float(spheres.bounds[0])

    def remainders(self, region: Region, whitening: Matrix, ends: Floats) -> tuple[Floats, Floats]:
        """Bound how far steps up to `ends` long move a point, and twice the mean remainder.

        |v + m| is within |m|² / 2|v| of its linearization.
        """
        moves = np.minimum(spectral_norm(whitening[:, : self.pose.across]) * ends, region.shift)
        return moves, moves**2 * self._curvature

    @property
    def _curvature(self) -> float:
        """Bound the mean of 1 / ρ, in the norm of the power."""
        most = 1 / (self.lifted.nearest + SMALL_LENGTH)
        return min(most, self.lifted.mean_curvature) if self.power <= 2 else most


@dataclass(frozen=True)
class Spheres:
    """For a stack of views of the points: V, λ, G, and how far the algebraic centre is moved."""

    variances: Floats
    least: Floats
    spans: Floats
    moved: Floats

    @staticmethod
    def of(stack: Cube, spans: Floats | float) -> "Spheres":
        """Take the covariances of the coordinates and, last, of ρ² about the present centre."""
        spreads, directions = np.linalg.eigh(stack[:, :-1, :-1])
        # LAPACK finds each eigenvalue to within a few ulps of the largest.
        is_solid = spreads[:, 0] > gamma(64) * spreads[:, -1]
        spreads = np.where(is_solid[:, None], spreads - gamma(16) * spreads[:, -1:], 1.0)
        crossed = (stack[:, -1:, :-1] @ directions)[:, 0]
        slopes = crossed / spreads
        variances = stack[:, -1, -1] - (slopes * crossed).sum(axis=1)
        moved = np.linalg.norm(slopes, axis=1) / 2
        return Spheres(
            np.maximum(variances, 0), np.where(is_solid, spreads[:, 0], 0), spans + moved, moved
        )

    @property
    def bounds(self) -> Floats:
        """The least root mean square deviation of any sphere."""
        variances, least = self.variances, self.least
        return np.sqrt(variances * least / (4 * self.spans**2 * least + variances + TINY))

    def shifts(self, levels: Floats | float) -> Floats:
        """The farthest that a centre can be if its root mean square deviation is within a level."""
        room, scaled = self.least - levels**2, levels**2 * self.spans
        roots = np.sqrt(np.maximum(scaled * self.spans * self.least - room * self.variances / 4, 0))
        farthest = np.where(
            room > 1e-3 * self.least, (scaled + roots) / np.maximum(room, SMALL_LENGTH), np.inf
        )
        # The root cancels, which leaves half of the digits, and the divisor loses three more.
        shifts: Floats = self.moved + (1 + 64 * math.sqrt(EPS)) * farthest
        return shifts
