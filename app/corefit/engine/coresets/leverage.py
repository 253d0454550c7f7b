"""Sensitivities of points projected on their own part, from a well-conditioned basis.

This is Xiao's Lemma 3, with Lewis weights as the basis. Write x for a point's lift, z for the
power, G = Σ w·u·x·xᵀ for any positive u, and q = xᵀG⁻¹x. For every linear function, Hölder's
inequality bounds a point's share of Σ w·|v·x|^z by M·w·q^(z/2), where M = max u·q^(1 − z/2)
for z ≤ 2, and M = (Σ w·u^(z/(z − 2)))^(z/2 − 1) above. A norm of several such functions is a
Gaussian average of single ones, so the bound holds for it too. M is near 1 once u ≈ q^(z/2 − 1).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix, Rows
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Source
from corefit.engine.rounding import SMALL_SQUARE, gamma

_LEWIS_ROUNDS = 3  # each takes a pass, and any number gives a true bound
_LEAST_EIGENVALUE = 1e-9  # of a Gram matrix with a unit diagonal; below it, rounding shows
_ESTIMATE_FROM = 4096  # points, where the result is only an estimate


@dataclass(frozen=True)
class Leverage:
    """For each part, a basis B with q = |x·B|², and the factor M."""

    family: Family
    shape: Shape
    bases: Cube
    factors: Floats
    is_proved: bool

    @property
    def width(self) -> int:
        return len(self.bases[0])

    def rates(self, points: Matrix, labels: Labels) -> Floats:
        """Return each point's bound per unit of its weight."""
        forms = self.forms(self.family.coresets.lift(points, self.shape, labels), labels)
        rates: Floats = self.factors.take(labels) * forms ** (self.family.objective.power / 2)
        return rates

    def forms(self, lifts: Matrix, labels: Labels) -> Floats:
        forms = np.empty(len(lifts))
        for part, rows in by_part(labels, len(self.bases)):
            whitened = lifts[rows] @ self.bases[part]
            forms[rows] = np.einsum("ij,ij->i", whitened, whitened)
        return np.maximum(forms, SMALL_SQUARE, out=forms)


def estimated_leverage(
    source: Source, family: Family, fit: Fit, rng: np.random.Generator
) -> Leverage:
    """Find the bases from a sample, for a lift in which distances are only nearly linear."""
    sample = spread_sample(source, _ESTIMATE_FROM, rng)
    return replace(leverage_of(source.over(sample), family, fit), is_proved=False)


def leverage_of(source: Source, family: Family, fit: Fit) -> Leverage:
    """Find the bases from all the points.

    That proves the bounds if, for any other shape, the distance to it from a point's projection
    on its part is the norm of a linear function of the point's lift.
    """
    power = family.objective.power
    previous = current = None
    for _ in range(1 if power == 2 else _LEWIS_ROUNDS):
        grams = np.sum(source.map(partial(_grams, family, fit.shape, current)), axis=0)
        bases, conditioned = zip(*map(whitening, grams), strict=True)
        # LAPACK finds an eigenvalue to a few ulps of 1, which is that share of the least one.
        factors = np.full(len(grams), 1 + gamma(8) / _LEAST_EIGENVALUE)
        previous, current = (
            current,
            Leverage(family, fit.shape, np.array(bases), factors, all(conditioned)),
        )
    assert current is not None
    if previous is None:
        return current
    found = source.map(partial(_factor_terms, previous, current))
    slack = np.max(found, axis=0) if power < 2 else np.sum(found, axis=0) ** (power / 2 - 1)
    return replace(current, factors=current.factors * slack)


def whitening(gram: Matrix) -> tuple[Matrix, bool]:
    """Return B with BᵀGB = I, and whether G was conditioned well enough to trust it."""
    lengths = np.sqrt(np.diag(gram))
    scales = np.divide(1, lengths, np.zeros(len(gram)), where=lengths > 0)
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None] + np.diag(lengths == 0))
    basis = scales[:, None] * vectors / np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    return basis, bool(values[0] >= _LEAST_EIGENVALUE)


def by_part(labels: Labels, parts: int) -> Iterator[tuple[int, Rows | slice]]:
    """Yield each part that has points, with their rows."""
    if parts == 1:
        yield 0, slice(None)
        return
    order = np.argsort(labels.astype(np.min_scalar_type(parts)), kind="stable")
    counts = np.bincount(labels, minlength=parts)
    for part, stop in enumerate(np.cumsum(counts)):
        if counts[part]:
            yield part, order[stop - counts[part] : stop]


def _lewis_weights(leverage: Leverage, lifts: Matrix, labels: Labels) -> Floats:
    # Above power 3 the plain iteration would oscillate. Any positive u gives a true bound.
    return leverage.forms(lifts, labels) ** min(leverage.family.objective.power / 2 - 1, 0.5)


def _lifted(family: Family, shape: Shape, chunk: Chunk) -> tuple[Matrix, Labels, Floats]:
    points, weights = chunk.points, chunk.weights
    if not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    single = family.parts == 1
    labels = np.zeros(len(points), np.int32) if single else family.nearest(points, shape)[0]
    return family.coresets.lift(points, shape, labels), labels, weights


def _grams(family: Family, shape: Shape, previous: Leverage | None, chunk: Chunk) -> Cube:
    lifts, labels, weights = _lifted(family, shape, chunk)
    if previous is not None:
        weights = weights * _lewis_weights(previous, lifts, labels)
    grams = np.zeros((family.parts, lifts.shape[1], lifts.shape[1]))
    for part, rows in by_part(labels, family.parts):
        grams[part] = (lifts[rows].T * weights[rows]) @ lifts[rows]
    return grams


def _factor_terms(previous: Leverage, current: Leverage, chunk: Chunk) -> Floats:
    family, power = current.family, current.family.objective.power
    lifts, labels, weights = _lifted(family, current.shape, chunk)
    lewis = _lewis_weights(previous, lifts, labels)
    if power > 2:
        terms = weights * lewis ** (power / (power - 2))
        return np.bincount(labels, terms, family.parts).astype(np.float64)
    largest = np.zeros(family.parts)
    np.maximum.at(largest, labels, lewis * current.forms(lifts, labels) ** (1 - power / 2))
    return largest
