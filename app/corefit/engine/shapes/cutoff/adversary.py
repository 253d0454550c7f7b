"""How an audit varies centers under a cutoff.

A point beyond the cutoff has no gradient, so an ascent cannot carry a center to the regions that
the coreset overweights or underweights. These starts put centers there, greedily.
"""

from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import Adversary
from corefit.engine.shapes.remeasured import RemeasuredAdversary, RemeasuredConstructions

_CANDIDATES_PER_CENTER = 3  # from the coreset, and as many from the reference
_MIN_CANDIDATES = 32
_CHEAP_DISTANCES = 200_000  # candidates times reference points, that any audit can afford
_KEPT_SHARES = (0.0, 0.5, 0.85)  # of the fit's centers, that each start keeps


class CutoffConstructions(RemeasuredConstructions):
    def adversary(self, coreset: Sample) -> Adversary:
        if not self.family.is_points:
            return super().adversary(coreset)
        return _GreedyAdversary(self.family, coreset, self.family.inner.coresets.adversary(coreset))


@dataclass(frozen=True)
class _GreedyAdversary(RemeasuredAdversary):
    def build_greedy_shapes(
        self, reference: Sample, shape: Shape, rng: np.random.Generator
    ) -> list[Shape]:
        coreset = self.coreset
        k = len(shape)
        points = np.vstack([coreset.points, reference.points])
        excess_weights = np.concatenate([coreset.weights, -reference.weights])
        candidates = self._choose_candidates(reference, shape, rng)
        labels, distances = self.family.nearest(coreset.points, shape)
        inlier_weights = coreset.weights * (distances <= self.family.cutoff)
        heaviest_first = shape[np.argsort(-np.bincount(labels, inlier_weights, k))]
        bases = [heaviest_first[:count] for count in {int(share * k) for share in _KEPT_SHARES}]
        base_costs = np.array([self._compute_costs(points, base) for base in bases])
        scores = np.array(
            [
                np.maximum(base_costs - self._compute_costs(points, center), 0) @ excess_weights
                for center in candidates[:, None]
            ]
        )
        shapes = super().build_greedy_shapes(reference, shape, rng)
        for base, costs, base_scores in zip(bases, base_costs, scores.T, strict=True):
            for sign in (1, -1):
                ranking = np.argsort(-sign * base_scores)
                added = self._choose_centers(
                    points, sign * excess_weights, costs, candidates[ranking], k - len(base)
                )
                shapes.append(np.vstack([base, added]))
        return shapes

    def _choose_candidates(
        self, reference: Sample, shape: Shape, rng: np.random.Generator
    ) -> Matrix:
        """Return the coreset's points of the highest cost, and random points of the reference."""
        affordable_count = _CHEAP_DISTANCES // len(reference)
        count = max(
            _CANDIDATES_PER_CENTER * len(shape), _MIN_CANDIDATES, min(affordable_count, 200)
        )
        costs = self.coreset.weights * self._compute_costs(self.coreset.points, shape)
        costliest = self.coreset.points[np.argsort(-costs)[:count]]
        return np.vstack([costliest, reference.points[rng.integers(len(reference), size=count)]])

    def _choose_centers(
        self, points: Matrix, signed_weights: Floats, costs: Floats, ranked: Matrix, count: int
    ) -> Shape:
        """Take `count` of the `ranked` candidates, skipping those whose gain others have taken."""
        current_costs = costs
        chosen: list[int] = []
        for index, center in enumerate(ranked[:, None]):
            if len(chosen) == count:
                break
            center_costs = self._compute_costs(points, center)
            gain_alone = np.maximum(costs - center_costs, 0) @ signed_weights
            if np.maximum(current_costs - center_costs, 0) @ signed_weights >= gain_alone / 2:
                chosen.append(index)
                current_costs = np.minimum(current_costs, center_costs)
        return ranked.take(np.resize(chosen or [0], count), axis=0)

    def _compute_costs(self, points: Matrix, centers: Shape) -> Floats:
        """Return each point's cost per unit of weight. `centers` may be empty."""
        power = self.family.objective.power
        if not len(centers):
            return np.full(len(points), self.family.cutoff**power)
        return self.family.nearest(points, centers)[1] ** power
