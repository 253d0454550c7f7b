"""How large the input's ordinary values are, column by column, and which rows lie far beyond.

One length cannot say what rounding hides in a whole table: a column of nanosecond timestamps
rounds to hundreds beside readings that round to 1e-16, and one fill value dwarfs its column.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix, Points
from corefit.engine.core.source import Chunk, Extent, Sample, Source
from corefit.engine.rounding import ULPS

_GLANCE = 63  # rows, whose medians stand for the ordinary values
MOST_ORDINARY = 1e3  # times a column's median magnitude
EXTREME = 1e9  # times the median deviation; a sum with such a value keeps 7 digits of the others


def column_resolution(source: Source) -> Floats:
    """Return the length that rounding hides in each column's ordinary values.

    A column that is mostly zero takes the finest of the others, since turning the axes mixes
    those into it. Its few other values may all be fill values.
    """
    largest = np.maximum(np.abs(source.extent.low), np.abs(source.extent.high))
    magnitudes = np.abs(glance_at(source).points)
    sizes = np.minimum(largest, MOST_ORDINARY * _usual(magnitudes))
    finest = sizes.min(where=sizes > 0, initial=sizes.max())
    sizes[2 * np.count_nonzero(magnitudes, axis=0) < len(magnitudes)] = finest
    return np.asarray(ULPS * sizes)


@dataclass(frozen=True)
class Ordinary:
    """The box, and the greatest weight, beyond which a row is extreme, as a fill value is."""

    low: Floats
    high: Floats
    heaviest: float

    @staticmethod
    def of(source: Source, far: float = EXTREME) -> "Ordinary | None":
        """Return None unless there are rows of both kinds, which usually takes no pass."""
        glance, extent = glance_at(source), source.extent
        if len(glance) < 4:
            return None
        middle = _medians(glance.points)
        # A column that is mostly one value is as wide as that value is large.
        widths = _medians(np.abs(glance.points - middle))
        if not widths.all():
            usual = _usual(np.abs(glance.points))
            # The few values in a column of zeros may all be fill values.
            typical = widths.max() or _usual(np.abs(glance.points).reshape(-1, 1))[0]
            usual = np.where(middle == 0, np.minimum(usual, MOST_ORDINARY * typical), usual)
            widths = np.where(widths > 0, widths, usual)
        span, heaviest = far * widths, EXTREME * float(_medians(glance.weights[:, None])[0])
        found = Ordinary(middle - span, middle + span, heaviest)
        is_heavy = source.is_weighted and extent.weight > heaviest
        if not found.has_far_rows(extent) and not (
            is_heavy and max(source.map(_heaviest)) > heaviest
        ):
            return None
        return found if found.holds(glance.points, glance.weights).any() else None

    def has_far_rows(self, extent: Extent) -> bool:
        return bool((self.low > extent.low).any() or (self.high < extent.high).any())

    def holds(self, points: Points, weights: Floats) -> Flags:
        return self._is_inside(points) & (weights <= self.heaviest)

    def ordinary_weights(self, points: Points, weights: Floats) -> Floats:
        return np.where(self.holds(points, weights), weights, 0.0)

    def extreme_weights(self, points: Points, weights: Floats) -> Floats:
        return np.where(self.holds(points, weights), 0.0, weights)

    def tamed_weights(self, most: float, points: Points, weights: Floats) -> Floats:
        """Leave the far rows out, and give the heavy ones the weight `most`."""
        return np.where(
            self._is_inside(points), np.where(weights > self.heaviest, most, weights), 0.0
        )

    def _is_inside(self, points: Points) -> Flags:
        return np.asarray(((points >= self.low) & (points <= self.high)).all(axis=1))

    def extreme_rows(self, source: Source, most: int) -> tuple[int, Sample]:
        """Count the extreme rows, and return the first of them."""
        counts, samples = zip(*source.map(partial(self._extreme_rows, most)), strict=True)
        return sum(counts), Sample.join(samples)[:most]

    def _extreme_rows(self, most: int, chunk: Chunk) -> tuple[int, Sample]:
        rows = np.flatnonzero(self.extreme_weights(chunk.points, chunk.weights))
        return len(rows), chunk.take(rows[:most])


def glance_at(source: Source) -> Sample:
    """Take rows of positive weight from all over the input, whatever their weights are."""
    count = min(source.n, _GLANCE)
    glance = source.take(np.arange(count) * source.n // count)
    if source.is_weighted and 2 * np.count_nonzero(glance.weights) < count:
        return Sample.join(source.map(partial(_positive_rows, -(-count // source.chunk_count))))
    return glance[glance.weights > 0] if source.is_weighted else glance


def _positive_rows(count: int, chunk: Chunk) -> Sample:
    rows = np.flatnonzero(chunk.weights)
    return chunk.take(rows[:: max(len(rows) // count, 1)])


def _medians(values: Matrix) -> Floats:
    """Return each column's lower median, which is one of its values."""
    return np.asarray(np.sort(values, axis=0)[(len(values) - 1) // 2])


def _usual(magnitudes: Matrix) -> Floats:
    """Return the median of each column's values above 0, or infinity where it has none."""
    ordered = np.sort(np.where(magnitudes > 0, magnitudes, np.inf), axis=0)
    middles = (np.count_nonzero(magnitudes, axis=0) - 1) // 2
    return np.asarray(ordered[middles, np.arange(len(middles))])


def _heaviest(chunk: Chunk) -> float:
    return float(chunk.weights.max())
