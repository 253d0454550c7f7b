"""Starting cones from algebraic fits, along trial axes or from trial apexes.

Along a given axis, a cone's points have x² + y² = 2·a·x + 2·b·y + (a quadratic in z), which is
linear in its unknowns and places the axis at (a, b). The points' (ρ, z) then lie on a line.
"""

from collections.abc import Callable

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Rows
from corefit.engine.core.linalg import frames_around
from corefit.engine.core.source import Sample
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.cone.pose import ConePose
from corefit.engine.shapes.surfaces.search import mean_of

_RIDGE = 1e-13  # of the normal equations, which few or flat points leave singular
# Places for an apex in the points' plane, in units of their size: 24 directions, 8 distances.
_APEXES = np.outer(np.exp(np.arange(24) * 2j * np.pi / 24), np.geomspace(0.3, 12, 8)).ravel()


def cones_along(
    sample: Sample, axes: Matrix, size: float, choose: Callable[[Floats], Rows]
) -> list[Pose]:
    """Fit a cone along each axis, and make poses of those chosen by their mean squares."""
    anchor, frames = mean_of(sample), frames_around(axes)
    shares = sample.weights / sample.weights.sum()
    x, y, z = np.moveaxis(frames @ ((sample.points - anchor) / size).T, 1, 0)
    terms = np.stack([2 * x, 2 * y, z * z, z, np.ones_like(z)], axis=1)
    shifts = _regressed(terms, x * x + y * y, shares)[:, :2]
    profiles = np.stack([np.hypot(x - shifts[:, :1], y - shifts[:, 1:]), z], axis=1)
    means = profiles @ shares
    profiles -= means[..., None]
    squares, directions = np.linalg.eigh((profiles * shares) @ profiles.mT)
    normals = directions[:, :, 0]  # (cos, −sin), up to its sign
    return [
        ConePose.of(
            anchor + size * shifts[row] @ frames[row, :2],
            frames[row, 2],
            float(np.arctan2(-normals[row, 1], normals[row, 0])),
            size * float(normals[row] @ means[row]),
            anchor,
            size,
        )
        for row in choose(squares[:, 0])
    ]


def flat_cones(sample: Sample, size: float, count: int) -> list[Pose]:
    """Fit up to `count` cones to a nearly flat patch, on which no trial axis is near enough.

    The height above its plane is nearly linear in the place and in the distance from the apex.
    Seen from that apex, the points' directions lie in a plane across the axis.
    """
    anchor, shares = mean_of(sample), sample.weights / sample.weights.sum()
    local = (sample.points - anchor) / size
    frame = np.linalg.eigh(local.T * shares @ local)[1].T
    height, x, y = frame @ local.T
    slants = np.abs(x + 1j * y - _APEXES[:, None])
    terms = np.stack(np.broadcast_arrays(slants, x, y, 1.0), axis=1)
    factors = _regressed(terms, height, shares)
    squares = np.square(np.einsum("ij,ijk->ik", factors, terms) - height) @ shares
    poses: list[Pose] = []
    for row in squares.argsort()[:count]:
        place = _APEXES[row].real, _APEXES[row].imag
        apex = np.array([factors[row, 1:] @ (*place, 1), *place]) @ frame
        lengths = np.linalg.norm(local - apex, axis=1) + _RIDGE
        directions, weights = (local - apex) / lengths[:, None], shares * lengths**2
        mean = np.average(directions, axis=0, weights=weights)
        axis = np.linalg.eigh((directions - mean).T * weights @ (directions - mean))[1][:, 0]
        angle = float(np.arccos(np.clip(mean @ axis, -1, 1)))
        poses.append(ConePose.of(anchor + size * apex, axis, angle, 0.0, anchor, size))
    return poses


def _regressed(terms: Cube, targets: Matrix, shares: Floats) -> Matrix:
    """Solve a stack of weighted least-squares problems, each with its terms in rows."""
    matrices = terms * shares @ terms.mT
    matrices += _RIDGE * np.eye(terms.shape[1]) * (matrices + _RIDGE)
    solved = np.linalg.solve(matrices, terms @ (targets * shares)[..., None])
    return np.asarray(solved[..., 0], np.float64)
