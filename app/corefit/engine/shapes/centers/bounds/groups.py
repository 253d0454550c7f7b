"""Deal an input into groups. Their optima add up to at most the whole input's."""

import numpy as np

from corefit.engine.arrays import Floats
from corefit.engine.core.source import Sample, Source
from corefit.engine.core.transfer import at_higher_power
from corefit.engine.rounding import LONG_SUM, round_down


class Groups:
    """One row of each stretch goes to each of `most` groups, from a random start."""

    def __init__(self, source: Source, most: int, rng: np.random.Generator) -> None:
        self.source, self.most = source, most
        self._turns = rng.integers(most, size=-(-source.n // most))

    def union(self, count: int, index: int) -> Sample:
        """Fetch the points of positive weight in the groups that equal `index` modulo `count`."""
        places = (np.arange(index, self.most, count) + self._turns[:, None]) % self.most
        rows = (places + self.most * np.arange(len(places))[:, None]).ravel()
        group = self.source.take(rows[rows < self.source.n])
        return group if group.weights.all() else group[group.weights > 0]

    def total(self, values: Floats, power: float, higher: float) -> float:
        """Add up bounds for disjoint groups under one power, and carry that to a higher one."""
        value = round_down(values.sum(), LONG_SUM)
        return at_higher_power(value, self.source.extent.weight, power, higher)
