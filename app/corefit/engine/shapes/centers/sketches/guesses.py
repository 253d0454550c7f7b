"""k-center of a stream within 2 + ε, in O(k/ε · log 1/ε) space (McGregor 2012).

Guesses ℓ at the optimal radius run side by side, a factor 1 + δ apart and spanning a factor α.
Each opens a centre at any point farther than 2ℓ from its others. If it needs k + 1, they are
input points more than 2ℓ apart, which proves that the optimum exceeds ℓ. The guess is then
multiplied by α and fed its own centres, so it covers every point within 2ℓ · α / (α − 1).
The least guess is within 1 + δ of one that failed, so the ratio is 2(1 + δ) · α / (α − 1).
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Bound
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.coreset import Error, Target
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.pipeline import Answer, Request
from corefit.engine.progress import Report
from corefit.engine.rounding import FORMULA, gamma
from corefit.engine.shapes.centers.bounds.packing import distinct_points
from corefit.engine.streaming.sketch import Numbered, Sketch, arrived
from corefit.engine.streaming.summary import Summary, with_fit
from corefit.errors import InvalidInput

_ROUNDING = 1 + gamma(FORMULA)  # of a distance, in up to some thousands of dimensions
_LEAST_SPREAD = 1e-130  # squared distances must not underflow


@cache
def ladder(k: int, target: Target) -> tuple[float, int] | None:
    """Return 1 + δ and the number of guesses, or None if the target is too small for any."""
    sizes = [target.epsilon] if target.epsilon else np.geomspace(0.02, 4, 60)
    for epsilon in sizes:
        step = 1 + epsilon / 2.6
        left = (1 + epsilon / 2) / step / (1 + 1e-9)  # what α / (α − 1) may be
        if left <= 1:
            return None
        count = math.ceil(math.log(left / (left - 1)) / math.log(step))
        if target.size is None or k * count + k + 1 <= target.size:
            return step, count
    return None


@dataclass
class _Guess:
    radius: float  # ℓ
    drift: float  # how far a point may be from the old centres that stand for it
    centers: Sample

    @property
    def cover_radius(self) -> float:
        return (2 * self.radius + self.drift) * _ROUNDING


class Guesses(Sketch):
    """`notes` has each guess's radius, drift and centres, and the witness of the lower bound.

    Until k + 1 distinct points have come, there are no guesses and those points are held.
    """

    def add(self, batch: Source, numbered: Numbered, rng: np.random.Generator) -> None:
        guesses, witness = self._guesses(), self._rows(self.notes.get("witness", np.empty(0, int)))
        lower = float(self.notes.get("lower", 0.0))
        if not guesses:
            apart = distinct_points(batch, self.family.parts + 1, rng)[0]
            apart = Sample.join([self.held, arrived(apart, numbered)])
            spread = max(batch.extent.diagonal, np.ptp(apart.points, axis=0).max())
            if 0 < spread < _LEAST_SPREAD:
                raise InvalidInput(
                    f"the points lie within {_LEAST_SPREAD:g} of each other; scale them up",
                    "out_of_range",
                )
            rows, spacings = farthest_first(apart.points, self.family.parts + 1)
            self.held = witness = apart[np.sort(rows)]
            if len(rows) <= self.family.parts:
                return
            lower = float(spacings[-1]) / 2
            radii = lower * self._ladder()[0] ** np.arange(1, self._ladder()[1] + 1)
            guesses = [_Guess(radius, 0.0, witness[:1]) for radius in radii]
            for guess in guesses:
                lower, witness = self._feed(guess, apart, lower, witness)
        for index in range(batch.chunk_count):
            chunk = batch.chunk(index)
            points = arrived(chunk.positive(), numbered)
            if len(points):
                lower, witness = self._feed_all(guesses, points, lower, witness)
        self._keep(guesses, lower, witness)

    def summary(self) -> Summary:
        guesses = self._guesses()
        if not guesses:
            return Summary(self.held, Error(0.0, is_proved=True))
        radius, lower = min(guess.cover_radius for guess in guesses), self._lower().value
        # They cover within `radius`, and hold the witnesses, so any shape costs `lower` on them.
        return Summary(self.held, Error(radius / (radius + lower), is_proved=True))

    def keeps_promise(self, epsilon: float | None, answer: Answer) -> bool:
        return epsilon is not None and answer.fit.cost <= (2 + epsilon) * answer.fit.lower.value

    def fit(
        self, family: Family, extent: Extent, request: Request, threads: int, report: Report
    ) -> Answer:
        guesses = self._guesses()
        if guesses and request.target is not None and request.target.epsilon is not None:
            # Here epsilon is about the bounds, so the coreset is all the held points.
            request = replace(request, target=Target(size=len(self.held)))
        answer = super().fit(family, extent, request, threads, report)
        if not guesses:
            return answer
        source, fit = Source(self.held.points, self.held.weights), answer.fit
        # Whatever the shape, a point is within a guess's cover radius of one of its centres.
        upper = min(
            guess.cover_radius
            + family.nearest(guess.centers.points, fit.shape)[1].max() * _ROUNDING
            for guess in guesses
        )
        fit = replace(fit, cost=min(fit.cost, float(upper)))
        best = min(guesses, key=lambda guess: guess.cover_radius)
        if best.cover_radius < fit.cost and len(best.centers) <= family.parts:
            rows = np.minimum(np.arange(family.parts), len(best.centers) - 1)
            own = family.measure(source, best.centers.points[rows])
            fit = replace(own, cost=best.cover_radius, lower=fit.lower)
        return with_fit(answer, source, family, fit.bounded(self._lower()))

    def _feed_all(
        self, guesses: list[_Guess], points: Sample, lower: float, witness: Sample
    ) -> tuple[float, Sample]:
        """Show each guess only the points that it may not cover, judging by nearby anchors."""
        glance = points.points[:: max(len(points) // 2048, 1)]
        anchors = glance[farthest_first(glance, 16 * self.family.parts)[0]]
        labels, squares = nearest_centers(points.points, anchors)
        order = np.argsort(
            labels.astype(np.int16) if len(anchors) < 1 << 15 else labels, kind="stable"
        )
        points, offsets, labels = points[order], np.sqrt(squares[order]), labels[order]
        starts = np.searchsorted(labels, np.arange(len(anchors) + 1))
        widths = np.zeros(len(anchors))
        np.maximum.at(widths, labels, offsets)
        for guess in guesses:
            room = 2 * guess.radius / _ROUNDING - _distances(anchors, guess.centers)
            doubtful = [
                starts[cell] + np.flatnonzero(offsets[starts[cell] : starts[cell + 1]] > room[cell])
                for cell in np.flatnonzero(widths > room)
            ]
            if doubtful:
                lower, witness = self._feed(guess, points[np.concatenate(doubtful)], lower, witness)
        return lower, witness

    def _feed(
        self, guess: _Guess, points: Sample, lower: float, witness: Sample
    ) -> tuple[float, Sample]:
        """Open centres until the guess covers the points, and return the best failure so far."""
        step, count = self._ladder()
        while True:
            distances = _distances(points.points, guess.centers)
            is_uncovered = distances > 2 * guess.radius
            if not is_uncovered.any():
                return lower, witness
            opened = Sample.join([guess.centers, points[distances.argmax(axis=0, keepdims=True)]])
            points = points[is_uncovered]
            if len(opened) <= self.family.parts:
                guess.centers = opened
                continue
            if guess.radius > lower:
                lower, witness = guess.radius, opened
            guess.drift += 2 * guess.radius
            guess.radius *= step**count
            points, guess.centers = Sample.join([guess.centers, points]), guess.centers[:1]

    def _keep(self, guesses: list[_Guess], lower: float, witness: Sample) -> None:
        held = Sample.join([witness, *(guess.centers for guess in guesses)]).distinct()
        self.held = held.in_order()
        centers = np.full((len(guesses), self.family.parts), -1)
        for rows, guess in zip(centers, guesses, strict=True):
            rows[: len(guess.centers)] = guess.centers.rows
        self.notes.update(
            guesses=np.array([(guess.radius, guess.drift) for guess in guesses]),
            centers=centers,
            lower=np.array(lower),
            witness=witness.rows,
        )

    def _guesses(self) -> list[_Guess]:
        stored = zip(self.notes.get("guesses", ()), self.notes.get("centers", ()), strict=True)
        return [
            _Guess(float(radius), float(drift), self._rows(rows[rows >= 0]))
            for (radius, drift), rows in stored
        ]

    def _rows(self, rows: Rows) -> Sample:
        return self.held[np.searchsorted(self.held.rows, rows)]

    def _lower(self) -> Bound:
        return Bound(
            float(self.notes["lower"]) / _ROUNDING, "witness", np.sort(self.notes["witness"])
        )

    def _ladder(self) -> tuple[float, int]:
        found = ladder(self.family.parts, self.target)
        assert found is not None
        return found


def _distances(points: Matrix, centers: Sample) -> Floats:
    squares = nearest_centers(points, centers.points)[1]
    return np.asarray(np.sqrt(squares))
