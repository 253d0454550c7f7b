"""Merge and reduce, for any family with a coreset for every shape (McGregor 2012).

Each level holds a union of coresets. When it has four times as many points as one coreset, it
is reduced to one and joins the level above, so O(size · log n) points are held. A union has the
worst of its parts' errors, and a reduction composes its own with that.
"""

from dataclasses import replace

import numpy as np

from corefit.engine.core.sampling import positive_points
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.coreset import EXACT, Error, worst
from corefit.engine.reduction import reduce
from corefit.engine.streaming.sketch import Numbered, Sketch, arrived
from corefit.engine.streaming.summary import Summary, composed, spare_error

_FAN_IN = 4  # coresets that fill a level
_FIRST_CAPACITY = 4096  # for an epsilon, until a reduction shows what size it needs
_COUNT, _CAPACITY, _ERROR, _IS_PROVED = range(4)


class Tree(Sketch):
    """`notes["levels"]` has a row for each level, whose points lie together in `held`."""

    def add(self, batch: Source, numbered: Numbered, rng: np.random.Generator) -> None:
        levels, capacities = self._levels()
        self._reach(levels, capacities, 0)
        if batch.extent.count < capacities[0]:
            carried, level = Summary(arrived(positive_points(batch), numbered), EXACT), 0
        else:  # a large batch is reduced where it lies, and never copied
            reduced = self._reduce(batch, EXACT, 0, capacities, rng)
            carried, level = replace(reduced, sample=arrived(reduced.sample, numbered)), 1
        while True:
            self._reach(levels, capacities, level)
            sample = Sample.join([levels[level].sample, carried.sample])
            error = worst([levels[level].error, carried.error])
            if len(sample) < capacities[level]:
                levels[level] = Summary(sample, error)
                break
            reduced = self._reduce(batch.over(sample), error, level, capacities, rng)
            carried = replace(reduced, sample=reduced.sample.within(sample))
            levels[level] = Summary(sample[:0], EXACT)
            level += 1
        self.held = Sample.join([own.sample for own in levels])
        self.notes["levels"] = np.array(
            [
                (len(own.sample), capacity, own.error.value, own.error.is_proved)
                for own, capacity in zip(levels, capacities, strict=True)
            ]
        )

    def summary(self) -> Summary:
        error = worst([level.error for level in self._levels()[0]])
        return Summary(self.held.in_order(), error)

    def _levels(self) -> tuple[list[Summary], list[int]]:
        levels, capacities, start = [], [], 0
        for row in self.notes.get("levels", ()):
            stop = start + int(row[_COUNT])
            error = Error(float(row[_ERROR]), bool(row[_IS_PROVED]))
            levels.append(Summary(self.held[start:stop], error))
            capacities.append(int(row[_CAPACITY]))
            start = stop
        return levels, capacities

    def _reach(self, levels: list[Summary], capacities: list[int], level: int) -> None:
        if level == len(levels):
            levels.append(Summary(self.held[:0], EXACT))
            guess = 2 * capacities[-1] if capacities else _FIRST_CAPACITY
            capacities.append(_FAN_IN * self.target.size if self.target.size else guess)

    def _reduce(
        self,
        source: Source,
        error: Error,
        level: int,
        capacities: list[int],
        rng: np.random.Generator,
    ) -> Summary:
        # A level's error is the worst of all its audits, so those after the first can be short.
        target = replace(
            self.target, is_quick=bool(self.target.size) and level + 1 < len(capacities)
        )
        if target.epsilon is not None:
            # Each level spends a falling share of what is left, so the total never reaches it.
            target = replace(target, epsilon=spare_error(target.epsilon, error) / (level + 3))
        coreset = reduce(source, self.family, target, rng)
        sample, own = coreset.sample, coreset.error
        if target.epsilon is not None:
            # Where no allowed size is enough, the promise comes first.
            if own.value > target.epsilon or not own.is_for_every_shape:
                sample, own = positive_points(source), EXACT
            capacities[level] = max(capacities[level], _FAN_IN * len(sample))
        return Summary(sample, composed(error, own, self.family.objective.is_max))
