"""Starting shapes from algebraic fits, which need no start themselves but are biased."""

import math

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.core.source import Sample
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.round import stack_gradients
from corefit.engine.optimize.pose import FARTHEST
from corefit.engine.shapes.round.pose import RoundPose


def algebraic_starts(sample: Sample, blank: RoundPose) -> list[RoundPose]:
    """Fit a sphere to all the points, or a circle to their view along the blank pose's axis."""
    local, shares = sample.points - blank.anchor, sample.weights / sample.weights.sum()
    is_a_view = blank.across < len(blank.center)
    seen = local @ blank.frame[:2].T if is_a_view else local
    (center,), (radius,), _ = taubin(seen[None], shares, blank.size)
    return sized(blank, center @ blank.frame[:2] if is_a_view else center, radius)


def random_subsets(points: Matrix, count: int, size: int, rng: np.random.Generator) -> Cube:
    """The first begins with the two farthest points, in case all else is as one beside them."""
    subsets = points[rng.integers(len(points), size=(count, size))]
    subsets[0, :2] = points[np.resize(farthest_first(points, 2)[0], 2)]
    return subsets


def normals_of(triples: Cube) -> Matrix:
    return np.cross(triples[:, 1] - triples[:, 0], triples[:, 2] - triples[:, 0])


def through_subsets(subsets: Cube, frames: Cube | None, blank: RoundPose) -> tuple[Matrix, Floats]:
    """Return the centres and radii of shapes through points that are given about the anchor."""
    turned = subsets if frames is None else subsets @ frames.mT
    seen = turned[..., : blank.across]
    centers, radii, _ = taubin(seen, np.full(seen.shape[1], 1 / seen.shape[1]), blank.size)
    centers[0], radii[0] = seen[0, :2].mean(axis=0), math.dist(*seen[0, :2]) / 2  # a diameter
    if frames is not None:
        centers = np.einsum("ij,ijk->ik", np.column_stack([centers, turned[:, 0, 2]]), frames)
    return centers + blank.anchor, np.full(len(radii), blank.radius) if blank.is_fixed else radii


def cheapest(
    sample: Sample,
    blank: RoundPose,
    shapes: tuple[Matrix, Floats, Cube | None],
    power: float,
    count: int,
) -> list[RoundPose]:
    """Make poses of the `count` shapes with the least distinct costs."""
    centers, radii, frames = shapes
    costs = stack_gradients(sample.points, sample.weights, blank.packed_like(*shapes), power)[0]
    return [
        blank.at(centers[best], radii[best], None if frames is None else frames[best, 2])
        for best in np.unique(costs, return_index=True)[1][:count]
    ]


def sized(
    blank: RoundPose, shift: Floats, radius: float, axis: Floats | None = None
) -> list[RoundPose]:
    """Make a pose. With a given radius, an arc's centre is tried on either side of it."""
    if not blank.is_fixed:
        return [blank.at(blank.anchor + shift, radius, axis)]
    shift = shift * (blank.radius / radius)
    return [blank.at(blank.anchor + side * shift, radius, axis) for side in (1, -1)]


def taubin(stack: Cube, shares: Floats, size: float) -> tuple[Matrix, Floats, Floats]:
    """Fit a sphere to each set of points (Taubin 1991): centres, radii, mean squares."""
    means = shares @ stack
    terms = np.empty((len(stack), stack.shape[2] + 1, stack.shape[1]))
    centred = np.subtract(stack.mT, means[..., None], out=terms[:, 1:])
    squares = np.einsum("sjn,sjn->sn", centred, centred)
    spreads = np.sqrt(squares @ shares) + 1e-30 * size
    terms[:, 0] = (squares - spreads[:, None] ** 2) / (2 * spreads[:, None])
    costs, vectors = np.linalg.eigh((terms * shares) @ terms.mT)
    curvatures = vectors[:, 0, 0] / spreads
    curvatures = np.copysign(np.maximum(np.abs(curvatures), 1 / (FARTHEST * size)), curvatures)
    arms = vectors[:, 1:, 0] / -curvatures[:, None]
    return means + arms, np.sqrt(np.square(arms).sum(axis=1) + spreads**2), costs[:, 0]
