"""The enclosing ball of a stream, through a θ-grid. Its error is proved and never grows."""

from dataclasses import replace

import numpy as np

from corefit.engine.core.scaling import Scaling
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.coreset import Target
from corefit.engine.shapes.centers.directions import grid_error, grid_extremes, grid_steps
from corefit.engine.streaming.sketch import Numbered, Sketch, arrived
from corefit.engine.streaming.summary import Summary

_MOST_DIRECTIONS = 20_000  # each costs a product with every outer point


def ball_steps(d: int, target: Target) -> int | None:
    """Choose a grid for which upper ≤ (1 + ε) · lower, or None if it would be too large."""
    epsilon = target.epsilon and target.epsilon / (1 + target.epsilon)
    return grid_steps(d, replace(target, epsilon=epsilon), _MOST_DIRECTIONS)


class Extremes(Sketch):
    """Holds the stream's extreme point along each of the grid's directions."""

    def add(self, batch: Source, numbered: Numbered, rng: np.random.Generator) -> None:
        both = Sample.join([self.held, arrived(self._extremes(batch), numbered)])
        self.held = both[self._extremes(batch.over(both)).rows]

    def summary(self) -> Summary:
        return Summary(self.held, grid_error(self.family.d, self._steps()))

    def _extremes(self, source: Source) -> Sample:
        scaled = Scaling.of(source, self.family).source(source)
        return source.take(grid_extremes(scaled, self._steps()).rows)

    def _steps(self) -> int:
        steps = ball_steps(self.family.d, self.target)
        assert steps is not None
        return steps
