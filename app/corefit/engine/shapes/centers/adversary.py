"""How an audit varies k centres."""

import numpy as np

from corefit.engine.arrays import Floats
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import Adversary
from corefit.engine.kernels.multipliers import two_nearest
from corefit.engine.kernels.nearest import assign_points
from corefit.engine.kernels.tally import COST


class CenterAdversary(Adversary):
    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        costs, gradients, power = (
            np.empty(len(shapes)),
            np.empty_like(shapes),
            self.family.objective.power,
        )
        for i, shape in enumerate(shapes):
            _, _, totals, residual_sums = assign_points(sample.points, sample.weights, shape, power)
            costs[i], gradients[i] = totals[:, COST].sum(), residual_sums[:, : self.family.d]
        return costs, -power * gradients

    def trial_shapes(
        self, sample: Sample, shape: Shape, count: int, rng: np.random.Generator
    ) -> Shape:
        k = self.family.parts
        labels, _ = self.family.nearest(sample.points, shape)
        picks = rng.integers(len(sample), size=(count, k))
        offsets = sample.points[picks] - shape[labels[picks]]
        shapes = shape + offsets * 10 ** rng.uniform(-1.5, 0.2, (count, 1, 1))
        # Every other shape has some of its centres, or all of them, on points of the sample.
        moved = rng.random((count, k)) < rng.choice([1.5 / k, 0.3, 0.6, 1.0], (count, 1))
        moved[::2] = False
        shapes[moved] = sample.points[picks[moved]]
        shapes[0] = shape
        return shapes

    def distant_shapes(self, shape: Shape, count: int, rng: np.random.Generator) -> Shape:
        """Give up centres that are missed little, and put them on costly points.

        Two shapes in three cut a cluster instead, since matching its moments does not match its
        halves. Either a spare centre straddles it with its own, far enough apart to outweigh what
        was given up, or its own retreats until it is as far away as the next one.
        """
        sample, k, power = self.coreset, self.family.parts, self.family.objective.power
        labels, distances = self.family.nearest(sample.points, shape)
        reached = np.cumsum(sample.weights * distances**power)
        drawn = np.searchsorted(reached[:-1], rng.random((count, k)) * reached[-1])
        weights = np.bincount(labels, sample.weights, k)
        losses = weights * _to_next_center(shape) ** power
        shapes = np.repeat(shape[None], count, axis=0)
        for index, (own, rows) in enumerate(zip(shapes, drawn, strict=True)):
            order = np.argsort(losses * np.exp(rng.normal(0, 1.5, k)))
            host, given = labels[rows[0]], order[order != labels[rows[0]]][:1]
            if index % 3 == 2 and len(given):
                point, heading = sample.points[rows[0]], rng.normal(size=self.family.d)
                next_one = np.linalg.norm(np.delete(shape, host, axis=0) - point, axis=1).min()
                own[host] = point + next_one * heading / np.linalg.norm(heading)
            elif index % 3 == 1 and len(given) and distances[rows[0]] > 0:
                offset = sample.points[rows[0]] - shape[host]
                ratio = min(losses[given[0]] / weights[host] / distances[rows[0]] ** power, 1e8)
                arm = offset * (1 + ratio) ** (1 / max(power, 1)) * np.exp(rng.normal(0, 0.5))
                middle = shape[host] + offset * rng.random() ** 2
                own[host], own[given] = middle + arm, middle - arm
            else:
                moved = order[: int(k ** rng.random() ** 2 + rng.random())]
                own[moved] = sample.points[rows[moved]]
        return shapes

    def build_greedy_shapes(
        self, reference: Sample, shape: Shape, rng: np.random.Generator
    ) -> list[Shape]:
        """Put the centers on the coreset's heaviest points: overall, and within each cluster.

        Below power 1 a point's cost falls steeply only next to it, where no ascent leads.
        """
        if self.family.objective.power >= 1:
            return []
        heaviest_first = self.coreset.points[np.argsort(-self.coreset.weights)]
        labels = self.family.nearest(heaviest_first, shape)[0]
        clusters, first_indices = np.unique(labels, return_index=True)
        by_cluster = shape.copy()
        by_cluster[clusters] = heaviest_first[first_indices]
        return [np.resize(heaviest_first, shape.shape), by_cluster]

    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        return lengths[:, None, None] / np.sqrt(self.family.d)  # type: ignore[no-any-return]


def _to_next_center(centers: Shape) -> Floats:
    """Return each centre's distance from the nearest other, or 0 if it is alone."""
    return np.asarray(np.nan_to_num(np.sqrt(two_nearest(centers.T, centers.T)[1][1]), posinf=0.0))
