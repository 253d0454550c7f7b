"""Quadrics near a cone, as symmetric matrices on p = (x, y, z, 1).

Coordinates are about the pose's anchor, in its frame and in units of its size. There the cone is
Q₀ = cos²·ρ² − (sin·z + distance)² = 0. Any quadric is a multiple of Q₀ + η, or a limit of such,
for η in a space of nine others. A set of η is an ellipsoid: Σ vᵢ·ηᵢ over all |v| ≤ 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.core.linalg import spectral_norm
from corefit.engine.rounding import TINY
from corefit.engine.shapes.cone.pose import ConePose

_NARROWINGS = 3  # each limits the ellipsoid by what the last one allows
_SHARE = 0.1  # of each added limit, in an ellipsoid that holds their intersection
_THINNEST = 1e-4  # that a limit makes an ellipsoid, so that its axes keep six digits


def _others() -> Cube:
    """Every product of two of (x, y, z, 1) but z², with |p|² and x² − y² for x² and y²."""
    rows, columns = np.triu_indices(4, 1)
    products = np.eye(4)[rows, :, None] * np.eye(4)[columns, None, :]
    squares = [np.diag(own) for own in ([1.0, 1, 1, 0], [1.0, -1, 0, 0], [0.0, 0, 0, 1])]
    return np.vstack([(products + products.mT) / 2, squares])


OTHERS = _others()


def forms(quadrics: Cube, left: Matrix, right: Matrix) -> Matrix:
    """Return leftᵀ·Q·right, with a row for each quadric and a column for each point."""
    return quadrics.reshape(-1, 16) @ (left[:, None] * right).reshape(16, -1)


@dataclass(frozen=True)
class Reference:
    """The fitted cone Q₀, whose axis passes through `center`."""

    pose: ConePose
    center: Floats
    sine: float
    cosine: float
    distance: float

    @staticmethod
    def of(pose: ConePose) -> "Reference":
        center, sine = pose.frame @ (pose.center - pose.anchor) / pose.size, math.sin(pose.angle)
        distance = float(pose.distance / pose.size - center[2] * sine)
        return Reference(pose, center[:2], sine, math.cos(pose.angle), distance)

    @property
    def factors(self) -> Matrix:
        """Three linear forms X, Y and Z, with Q₀ = X² + Y² − Z²."""
        across = self.cosine * np.column_stack([np.eye(2, 3), -self.center])
        return np.vstack([across, [0, 0, self.sine, self.distance]])

    @property
    def basis(self) -> Cube:
        """The nine others, and last Q₀."""
        return np.vstack([OTHERS, [self.factors.T * (1, 1, -1) @ self.factors]])

    def terms(self, points: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """Return the points' p, the basis's values and ∇Q₀, each with a column for each point."""
        local = np.ones((4, len(points)))
        local[:3] = self.pose.frame / self.pose.size @ (points - self.pose.anchor).T
        x, y, z = self.factors @ local
        values = np.vstack([forms(OTHERS, local, local), x * x + y * y - z * z])
        return local, values, 2 * np.array([self.cosine * x, self.cosine * y, -self.sine * z])

    @property
    def apex(self) -> Floats:
        """The p at which X, Y and Z vanish, up to a factor."""
        return np.array([*(self.center * self.sine), -self.distance, self.sine])

    def most_at_apex(self, quadrics: Cube) -> float:
        """Bound η at the apex, for the cones in an ellipsoid.

        Take a basis in which Q₀ is diag(1, 1, −1, 0), so that it ends with the apex. Its third
        vector may be any on the axis. A cone's matrix is singular, so its last entry is wᵀ·B⁻¹·w,
        for B its first three rows and columns, and w the rest of the last row.
        """
        least, basis = np.inf, np.eye(3, 4) / self.cosine
        for z, one in ((0.0, 1.0), (self.sine, self.distance)):
            length = self.sine * z + self.distance * one
            basis[2] = np.array([*(self.center * one), z, one]) / max(abs(length), 1e-30)
            room = 1 - spectral_norm((basis @ quadrics @ basis.T).reshape(9, 9))
            if room > 0.1 and abs(length) > 1e-30:
                least = min(least, spectral_norm(quadrics @ self.apex @ basis.T) ** 2 / room)
        return least


class Cones:
    """The cones within an ellipsoid, whose rows are mixes of the reference's basis.

    Three numbers of η lead away from the cones: two of ovality, and its value at the apex. For a
    cone they are quadratic in the other six. `error` bounds the rounding of an entry of η.
    """

    def __init__(self, reference: Reference, mixes: Matrix, error: float) -> None:
        basis, apex = reference.basis, reference.apex
        self.numbers = _ovality(basis), (basis @ apex @ apex)[:, None]
        self.mixes, self.quadrics = mixes, np.tensordot(mixes, basis, 1)
        for _ in range(_NARROWINGS):
            at_apex = reference.most_at_apex(self.quadrics) + error * float(apex @ apex)
            self.limits = _most_ovality(self.quadrics) + error, at_apex
            metric = (1 - 2 * _SHARE) * np.eye(9)
            for numbers, limit in zip(self.numbers, self.limits, strict=True):
                own = mixes @ numbers
                own /= max(limit, _THINNEST * spectral_norm(own), TINY)
                metric += _SHARE * own @ own.T
            values, vectors = np.linalg.eigh(metric)
            self.mixes = vectors.T / np.sqrt(values * (1 - 1e-6))[:, None] @ mixes
            self.quadrics = np.tensordot(self.mixes, basis, 1)

    def most(self, function: Floats) -> float:
        """Bound |f(η)| for a linear f, given on the basis. Any multiples of the numbers may go."""
        linear, numbers = self.mixes @ function, self.mixes @ np.hstack(self.numbers)
        limits = np.repeat(self.limits, (2, 1))
        numbers[:, limits == np.inf], limits[limits == np.inf] = 0, 0
        factors = np.linalg.lstsq(numbers, linear)[0]
        limited = math.hypot(*(factors * limits)[:2]) + abs(factors[2] * limits[2])
        return min(math.hypot(*linear), math.hypot(*(linear - numbers @ factors)) + limited)


def _ovality(quadrics: Cube) -> Matrix:
    return np.column_stack([quadrics[:, 0, 0] - quadrics[:, 1, 1], 2 * quadrics[:, 0, 1]])


def _most_ovality(quadrics: Cube) -> float:
    """A cone's quadratic part is κ·(cos²·I − a·aᵀ), for an axis a that is tilted by τ.

    Its ovality is κ·sin²τ, the length of (Q_xz, Q_yz) is κ·sinτ·cosτ, and (Q_xx + Q_yy) / 2 − Q_zz,
    which is 1 for Q₀, is κ·cos²τ less half of the ovality.
    """
    ovality = spectral_norm(_ovality(quadrics))
    change = (quadrics[:, 0, 0] + quadrics[:, 1, 1]) / 2 - quadrics[:, 2, 2]
    room = 1 - math.hypot(*change) - ovality / 2
    return spectral_norm(quadrics[:, :2, 2]) ** 2 / room if room > 0.1 else np.inf
