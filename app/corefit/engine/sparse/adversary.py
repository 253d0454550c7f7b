"""How an audit varies k centers of sparse points. Shapes have one row per center.

In high dimension a coreset is most wrong on centers that overfit its own rows. A free gradient
ascent does not reach them: a point's distances to the centers differ so little that whichever
center moves nearest to the mean takes all the points. So a second ascent holds the centers that
compete for the same points at equal distances from those points' mean.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.core.fit import Shape
from corefit.engine.rounding import TINY
from corefit.engine.shapes.centers.adversary import CenterAdversary
from corefit.engine.sparse.assignment import nearest, sums_by
from corefit.engine.sparse.centers import Clustering
from corefit.engine.sparse.points import SparsePoints


@dataclass(frozen=True)
class SparseAdversary(CenterAdversary):
    def compute_cost(self, points: SparsePoints, shape: Shape) -> float:
        centers = np.ascontiguousarray(shape.T)
        return Clustering.from_centers(points, centers, self.family.objective.power).cost

    def costs_and_gradients(self, points: SparsePoints, shapes: Shape) -> tuple[Floats, Shape]:  # type: ignore[override]
        """Takes one shape. Its last column stands for the omitted ones, and does not move."""
        (shape,) = shapes
        power = self.family.objective.power
        labels, squared_distances = nearest(points, np.ascontiguousarray(shape.T))
        costs = points.weights * squared_distances ** (power / 2)
        irls_weights = power * costs / (squared_distances + TINY)
        gradient = shape * np.bincount(labels, irls_weights, len(shape))[:, None]
        gradient -= sums_by(points, labels, irls_weights, len(shape)).T
        gradient[:, -1] = 0
        return np.array([costs.sum()]), gradient[None]


@dataclass(frozen=True)
class CenterGroups:
    """Groups of centers that are nearer to each other than their points are to them.

    For each center, `indices` has its group, `means` (k, d) the mean of that group's points,
    `spreads` their root mean square distance from it, and `weights` the weight of its own points.
    """

    indices: Labels
    means: Matrix
    spreads: Floats
    weights: Floats

    @staticmethod
    def from_clustering(clustering: Clustering, shape: Shape, weights: Floats) -> "CenterGroups":
        """`shape` has the centers of `clustering`, in the columns that the audit uses."""
        k = len(shape)
        cluster_weights = np.bincount(clustering.labels, weights, k) + TINY
        cluster_squares = np.bincount(clustering.labels, weights * clustering.squared_distances, k)
        variances = cluster_squares / cluster_weights
        gram = shape @ shape.T
        squared_gaps = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
        groups = connected_components(squared_gaps < variances[:, None], directed=False)[1]
        shares = (groups[:, None] == groups) * cluster_weights
        shares /= shares.sum(axis=1, keepdims=True)
        means = shares @ shape
        spreads = np.sqrt(shares @ (variances + np.square(shape - means).sum(axis=1)))
        return CenterGroups(groups, means, spreads, np.asarray(cluster_weights))

    def shuffle_labels(self, labels: Labels, rng: np.random.Generator) -> Labels:
        """Replace each label with a random one of the same group."""
        members = np.argsort(self.indices).astype(np.int32)
        sizes = np.bincount(self.indices)
        groups = self.indices[labels]
        return members[(np.cumsum(sizes) - sizes)[groups] + rng.integers(sizes[groups])]

    def set_radius(self, shape: Shape, radius: float | None = None) -> Shape:
        """Move each center along its ray from its group's mean, to `radius` spreads from it.

        The default `radius` is the weighted mean of the centers' own.
        """
        offsets = shape - self.means
        norms = np.sqrt(np.vecdot(offsets, offsets)) + TINY
        if radius is None:
            shares = self.weights * self.spreads
            radius = float(shares @ norms / (shares @ self.spreads + TINY))
        offsets /= norms[:, None]
        offsets *= radius * self.spreads[:, None]
        return np.asarray(offsets + self.means)


@dataclass(frozen=True)
class EqualRadiusAdversary(SparseAdversary):
    groups: CenterGroups

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        return self.groups.set_radius(shapes[0] + steps[0])[None]
