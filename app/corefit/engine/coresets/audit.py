"""Measure the error of a coreset for a sum: search for the shapes on which it is most wrong.

The search climbs log(cost on the coreset / cost on a reference) in both directions. The
reference is a much larger, independent coreset, and the worst shapes are confirmed on all the
points. Trying random shapes without climbing finds only about a quarter as much.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.certificate import is_perfect
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.source import Sample, Source
from corefit.engine.rounding import LEAST_COST, TINY

# A separate search on all the points finds over twice as much on about one input in 300.
MARGIN = 2.25
_STARTS = 28  # of each kind, and up to four times as many where that is cheap
_RIVALS = 8  # other local minima to climb from
_RIVAL_POINTS_PER_PART = 24  # up to 8 times as many
_LONE_RIVALS = 6  # if these all lead back to the fit, no more are sought
_PIVOT_DISTANCE = 100  # times the median distance from the median point
_MAX_PIVOTS = 24
_START_WORK = 4e6  # points times parameters, over the starts of one kind
_STARTS_PER_BREADTH = 4  # affordable ones, for each further set of climbs
_MOST_BREADTH = 3  # times as many shapes are climbed, where that is cheap
_ROUNDS = ((5, 5), (2, 7))  # shapes kept, and steps taken with them
_QUASI_NEWTON_STEPS, _MEMORY = 24, 6  # of L-BFGS, and the past steps that it keeps


@dataclass(frozen=True)
class Effort:
    """How long a search is. `allowance` is about what the full search would add to its result."""

    starts: int  # of each kind
    rivals: int
    rounds: Sequence[tuple[int, int]]
    further: int = 0  # shapes that go on by quasi-Newton steps
    further_steps: int = 0
    allowance: float = 1.0
    is_confirmed: bool = True

    @staticmethod
    def full(reference_size: int, shape: Shape) -> "Effort":
        affordable = _START_WORK / (reference_size * shape.size)
        breadth = int(min(1 + affordable / _STARTS_PER_BREADTH, _MOST_BREADTH))
        rounds = [(breadth * kept, taken) for kept, taken in _ROUNDS]
        # A shape with many numbers takes longer to settle.
        steps = min(_QUASI_NEWTON_STEPS + shape.size // 6, _QUASI_NEWTON_STEPS * breadth)
        starts = int(np.clip(affordable, _STARTS, 4 * _STARTS))
        return Effort(starts, _RIVALS * breadth, rounds, breadth, steps)

    @staticmethod
    def probe(reference_size: int, shape: Shape) -> "Effort":
        """A quick guess at the full search's result."""
        starts = 2 * Effort.full(reference_size, shape).starts // 7
        return Effort(starts, _RIVALS // 2, [(1, 8)], allowance=1.15, is_confirmed=False)


# For a shape of hundreds of numbers. Its error adds up from many small ones, which any start finds.
BRIEF = Effort(starts=4, rivals=2, rounds=[(1, 12)], allowance=1.3)


@dataclass(frozen=True)
class Adversary(ABC):
    """The ways to vary a family's shapes against one coreset. Shapes come in stacks.

    Gradients, step scales and steps share one layout, which is by default that of a shape.
    """

    family: Family
    coreset: Sample

    @abstractmethod
    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        """Return each Σ weight · distance^power and its gradient. It runs hundreds of times."""

    @abstractmethod
    def trial_shapes(
        self, sample: Sample, shape: Shape, count: int, rng: np.random.Generator
    ) -> Shape:
        """Mix `shape` shaken at many scales, with parts moved away, and shapes through points."""

    @abstractmethod
    def distant_shapes(self, shape: Shape, count: int, rng: np.random.Generator) -> Shape:
        """Make shapes through points of the coreset, which lead to other local minima."""

    def build_greedy_shapes(
        self, reference: Sample, shape: Shape, rng: np.random.Generator
    ) -> list[Shape]:
        """Build shapes where the coreset and `reference` differ most, if no ascent leads there."""
        return []

    @abstractmethod
    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        """Return the change in each parameter that moves each shape by about its length."""

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        """Take steps, and keep the shapes valid: unit axes, orthonormal bases, radii ≥ 0."""
        return shapes + steps


@dataclass(frozen=True)
class Comparison:
    """A coreset beside a reference. Costs below `floor` are rounding, and count as equal."""

    adversary: Adversary
    reference: Sample
    floor: float

    @np.errstate(all="ignore")
    def log_ratios(self, shapes: Shape) -> tuple[Floats, Shape, Floats]:
        """Return each shape's log ratio, its gradient, and the typical distance to the shape."""
        own, own_gradients = self.adversary.costs_and_gradients(self.adversary.coreset, shapes)
        true, true_gradients = self.adversary.costs_and_gradients(self.reference, shapes)
        own, true = own + self.floor, true + self.floor
        ratios, gradients = np.log(own / true), (own_gradients.T / own - true_gradients.T / true).T
        power = self.adversary.family.objective.power
        typical = (true / self.reference.weights.sum()) ** (1 / power)
        return _finite(ratios), _finite(gradients), typical


def rounding_floor(source: Source, family: Family, fit: Fit) -> float:
    """Return the cost below which two costs count as equal, since both are rounding.

    Unless the fit is perfect no shape costs much less than it, and the floor stays far below.
    """
    power = family.objective.power
    floor = source.extent.weight * (16 * float(column_resolution(source).min())) ** power
    if is_perfect(source, family, fit):
        return max(floor, fit.cost * 16**power, LEAST_COST)
    return max(min(floor, 1e-4 * fit.cost), LEAST_COST)


def audit(
    source: Source, comparison: Comparison, shape: Shape, effort: Effort, rng: np.random.Generator
) -> float:
    """Return the worst error found, with a margin."""
    adversary, reference = comparison.adversary, comparison.reference
    family, coreset = adversary.family, adversary.coreset
    trials = [
        adversary.trial_shapes(own, shape, effort.starts, rng) for own in (coreset, reference)
    ]
    distant = adversary.distant_shapes(shape, effort.starts, rng)
    rivals = _rivals(family, coreset, shape, distant[: effort.rivals], rng)
    greedy = [start[None] for start in adversary.build_greedy_shapes(reference, shape, rng)]
    starts = np.concatenate([*trials, distant, rivals, *greedy])
    halves = source.each(comparison.log_ratios, np.array_split(starts, 2))
    ratios = np.concatenate([found[0] for found in halves])

    def ascend(sign: int) -> tuple[Shape, float]:
        ranked = starts[np.argsort(-sign * ratios, kind="stable")[: effort.rounds[0][0]]]
        shapes, peaks = climb(comparison, ranked, sign, effort.rounds)
        if effort.further:
            shapes, peaks = _climb_further(
                comparison, shapes[: effort.further], sign, effort.further_steps
            )
        return shapes[0], sign * float(peaks[0])

    floor = comparison.floor
    errors = [1e-12]
    climbs = source.each(ascend, [1, -1])
    highest = max(abs(ratio) for _, ratio in climbs)
    for worst, ratio in climbs:
        if effort.is_confirmed and abs(ratio) > 0.75 * highest:  # or it is not worth a pass
            own = adversary.costs_and_gradients(coreset, worst[None])[0][0]
            confirmed = np.log((own + floor) / (family.measure(source, worst).cost + floor))
            # The climb also exploits the reference's own error, so it counts for a little less.
            ratio = max(confirmed, 0.8 * ratio, key=abs) if np.isfinite(confirmed) else ratio
        errors.append(stated_error(ratio, effort))
    return max(errors)


def stated_error(log_ratio: float, effort: Effort) -> float:
    """Add the margin to what a search found. No cost can be more than wholly missed."""
    error = float(MARGIN * np.expm1(effort.allowance * log_ratio))
    return error if log_ratio > 0 else min(-error, 1.0)


def _rivals(
    family: Family, coreset: Sample, shape: Shape, starts: Shape, rng: np.random.Generator
) -> Shape:
    """Return other local minima, each from a distant start on a random part of the coreset.

    The coreset is balanced around the fit, and a rival that costs little more sees other errors.
    """
    rivals, is_alone = starts.copy(), True
    fitted = family.nearest(coreset.points, shape)[1]
    pivots = coreset[:0] if family.is_points else _find_pivots(coreset)
    for count, rival in enumerate(rivals, 1):
        size = int(_RIVAL_POINTS_PER_PART * family.parts * 8 ** rng.random())
        some = coreset[rng.permutation(len(coreset))[:size]]
        if len(some) < len(coreset):
            some = Sample.join([some, pivots])
        rival[:] = family.descend(Source(some.points, some.weights), rival, is_brief=True)
        if is_alone and len(rivals) > _LONE_RIVALS and family.parts == 1:
            changes = np.abs(family.nearest(coreset.points, rival)[1] - fitted)
            is_alone = bool(coreset.weights @ changes < coreset.weights @ fitted)
            if is_alone and count == _LONE_RIVALS:
                return rivals[:count]
    return rivals


def _find_pivots(coreset: Sample) -> Sample:
    """Return the points so far from the rest that every cheap shape passes near them.

    Such shapes differ by a rotation about these points, along a valley too narrow for an ascent.
    """
    squared_distances = np.square(coreset.points - np.median(coreset.points, axis=0)).sum(axis=1)
    far_points = coreset[squared_distances > _PIVOT_DISTANCE**2 * np.median(squared_distances)]
    return far_points[:_MAX_PIVOTS]


def _finite(values: Shape) -> Shape:
    return np.where(np.isfinite(values), values, 0.0)


@np.errstate(all="ignore")
def climb(
    comparison: Comparison, shapes: Shape, sign: int, rounds: Sequence[tuple[int, int]]
) -> tuple[Shape, Floats]:
    """Climb from the first shapes, dropping the least promising after each round.

    Each row of a shape has its own step, which shrinks unless its slope keeps its direction.
    Returns the highest shape of each climb that is left, and its height, the highest first.
    """
    adversary = comparison.adversary
    rates = np.full((*shapes.shape[:-1], 1), 0.4)
    previous, summits, peaks = np.zeros_like(rates), shapes, np.full(len(shapes), -np.inf)
    for count, steps in rounds:
        kept = np.argsort(-peaks, kind="stable")[:count]
        shapes, rates, previous = shapes[kept], rates[kept], previous[kept]
        summits, peaks = summits[kept], peaks[kept]
        for _ in range(steps):
            ratios, gradients, lengths = comparison.log_ratios(shapes)
            is_higher = sign * ratios > peaks
            summits[is_higher], peaks[is_higher] = shapes[is_higher], sign * ratios[is_higher]
            step_scales = adversary.step_scales(shapes, lengths)
            heading = sign * gradients * step_scales
            heading /= np.sqrt(np.square(heading).mean(axis=-1, keepdims=True)) + TINY
            agreement = (heading * previous).mean(axis=-1, keepdims=True)
            rates = rates * np.exp(0.1 * agreement - 0.1)
            change = rates * (heading + 0.2 * previous) * step_scales
            shapes, previous = adversary.moved(shapes, _finite(change)), heading
    order = np.argsort(-peaks, kind="stable")
    return summits[order], peaks[order]


@np.errstate(all="ignore")
def _climb_further(
    comparison: Comparison, shapes: Shape, sign: int, most_steps: int
) -> tuple[Shape, Floats]:
    """Go on by limited-memory BFGS (Nocedal 1980), which follows the ridges that slow a climb.

    Steps are counted in step scales. One that does not rise is undone, and the next is shorter.
    """
    adversary, count = comparison.adversary, len(shapes)
    ratios, gradients, lengths = comparison.log_ratios(shapes)
    step_scales = adversary.step_scales(shapes, lengths)
    layout = gradients.shape
    peaks, gradients = sign * ratios, (sign * gradients * step_scales).reshape(count, -1)
    longest = np.full(count, 0.3 * math.sqrt(adversary.family.parts))
    pairs: deque[tuple[Matrix, Matrix]] = deque(maxlen=_MEMORY)
    for _ in range(most_steps):
        steps = _quasi_newton(gradients, pairs)
        norms = np.linalg.norm(steps, axis=1) + TINY
        steps *= np.minimum(longest / norms, 1 if pairs else np.inf)[:, None]
        trials = adversary.moved(shapes, _finite(steps.reshape(layout) * step_scales))
        ratios, new, _ = comparison.log_ratios(trials)
        new, is_higher = (sign * new * step_scales).reshape(count, -1), sign * ratios > peaks
        pairs.append((steps, gradients - new))
        longest = np.where(is_higher, 1.5 * longest, 0.4 * np.minimum(longest, norms))
        shapes[is_higher], peaks[is_higher] = trials[is_higher], sign * ratios[is_higher]
        gradients[is_higher] = new[is_higher]
    order = np.argsort(-peaks, kind="stable")
    return shapes[order], peaks[order]


def _quasi_newton(gradients: Matrix, pairs: Sequence[tuple[Matrix, Matrix]]) -> Matrix:
    """The two-loop recursion for each row, from past steps and the falls in slope along them."""
    steps, scales, terms = gradients.copy(), np.full(len(gradients), 1e3), []
    for step, fall in reversed(pairs):
        curvature = np.vecdot(step, fall)
        inverse = np.where(curvature > TINY, 1 / curvature, 0.0)  # other pairs are skipped
        share = inverse * np.vecdot(step, steps)
        steps -= share[:, None] * fall
        terms.append((step, fall, inverse, share))
    for _, fall, inverse, _ in reversed(terms):
        scales = np.where(inverse > 0, 1 / (inverse * np.vecdot(fall, fall)), scales)
    steps *= scales[:, None]
    for step, fall, inverse, share in reversed(terms):
        steps += (share - inverse * np.vecdot(fall, steps))[:, None] * step
    return steps
