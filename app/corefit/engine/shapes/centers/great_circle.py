"""k centres on a sphere, where distance is the shorter arc of a great circle.

An arc rises with its chord and is never shorter. So the nearest centre is the same, and a bound
for chords holds for arcs.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Bound, Fit, Shape
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.coreset import Coreset, Error, Target
from corefit.engine.coresets.maxima import Maxima, covering_radius
from corefit.engine.kernels.nearest import assign_points
from corefit.engine.rounding import TINY, ULPS, round_down, round_up
from corefit.engine.shapes.centers.lloyd import Pass
from corefit.engine.shapes.centers.net import net_coreset
from corefit.engine.shapes.centers.spherical import Spherical, descend_on_sphere, improve_through
from corefit.engine.shapes.remeasured import Remeasured, RemeasuredConstructions

_MOST_PASSES = 100
_LEAST_COSINE = 0.1  # of half an arc's angle; it limits the pull of a point near the antipode


class GreatCircles(Remeasured):
    inner: Spherical

    def bent(self, distances: Floats) -> Floats:
        diameter = 2 * self.inner.radius
        return np.asarray(diameter * np.arcsin(np.minimum(distances / diameter, 1)))

    def pulls(self, distances: Floats) -> Floats:
        sines = distances / (2 * self.inner.radius)
        stretches = (self.bent(distances) + TINY) / (distances + TINY)
        cosines = np.sqrt(np.maximum(1 - sines**2, _LEAST_COSINE**2))
        return np.asarray(stretches ** (self.objective.power - 1) / cosines)

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        return self._along(source, self.inner.solve(source, rng), _MOST_PASSES)

    def solve_quickly(self, source: Source, rng: np.random.Generator) -> Fit:
        return self._along(source, self.inner.solve_quickly(source, rng), 0)

    def bound(self, source: Source, fit: Fit, rng: np.random.Generator) -> Bound:
        return self._raised(self.inner.bound(source, fit, rng))

    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        return self._descended(source, shape, 3 if is_brief else _MOST_PASSES).shape

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        along = partial(self._along, source, passes=_MOST_PASSES)
        return improve_through(self.inner, source, fit, rng, along, self._raised)

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        return self.inner.rough(sample, rng)

    def cut_bounds(
        self, source: Source, fit: Fit, cutoff: float, is_patient: bool, rng: np.random.Generator
    ) -> Iterator[Bound]:
        return self.inner.cut_bounds(source, fit, cutoff, is_patient, rng)

    @property
    def coresets(self) -> Constructions:
        return _Constructions(self)

    def _along(self, source: Source, by_chords: Fit, passes: int) -> Fit:
        if self.objective.is_max:
            fit = self.measure(source, by_chords.shape)
        else:
            fit = self._descended(source, by_chords.shape, passes)
        return fit.bounded(self._raised(by_chords.lower))

    def _descended(self, source: Source, centers: Shape, passes: int) -> Fit:
        return descend_on_sphere(self.inner, partial(self._pass, source), centers, passes)

    def _pass(self, source: Source, centers: Shape) -> Pass:
        tallies, totals, sums = zip(*source.map(partial(self._sums, centers)), strict=True)
        return Pass(self.fit_from(centers, list(tallies)), np.sum(totals, 0), np.sum(sums, 0))

    def _sums(self, centers: Shape, chunk: Chunk) -> tuple[Matrix, Matrix, Matrix]:
        labels, chords = self.inner.nearest(chunk.points, centers)
        weights = chunk.weights * self.pulls(chords)
        found = assign_points(chunk.points, weights, centers, self.objective.power)
        return self.tally(labels, self.bent(chords), chunk.weights), *found[2:]

    def _raised(self, bound: Bound) -> Bound:
        """A cap of angle θ up to a right angle lies in a free ball of radius R·sin θ."""
        if not self.objective.is_max:
            return bound
        radius = self.inner.radius
        sine = max(round_down(bound.value / radius) - ULPS, 0.0)
        return replace(bound, value=max(round_down(radius * math.asin(min(sine, 1))), bound.value))


class _Constructions(RemeasuredConstructions):
    def maxima(self) -> Maxima:
        return _Net(self.family)


class _Net(Maxima):
    """A net covers the points within some chord, and so within that chord's arc."""

    def for_every_shape(
        self, source: Source, fit: Fit, target: Target, rng: np.random.Generator
    ) -> Coreset | None:
        target = replace(
            target, epsilon=target.epsilon and target.epsilon / (1 + target.epsilon**2)
        )
        found = net_coreset(source, self.family, fit, target, rng)
        return found and replace(found, error=self._along(found.error, fit))

    def error_of(self, source: Source, fit: Fit, subset: Sample) -> Error:
        arc = round_up(self.family.lengths(np.array([covering_radius(source, subset)]))[0])
        return Error(arc and arc / max(arc, fit.lower.value), is_proved=True)

    def sketch(self, target: Target) -> None:
        assert isinstance(self.family, GreatCircles)
        self.family.inner.coresets.maxima().sketch(target)

    def _along(self, error: Error, fit: Fit) -> Error:
        """The error is the chord over a length that is at most the chord and the fit's cost."""
        if not 0 < error.value < 1:
            return error
        chord = error.value / (1 - error.value) * fit.cost
        assert isinstance(self.family, GreatCircles)
        chord = min(chord, 2 * self.family.inner.radius) + TINY
        stretch = self.family.lengths(np.array([chord]))[0] / chord
        return replace(error, value=min(round_up(error.value * stretch), 1.0))
