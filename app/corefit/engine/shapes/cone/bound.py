"""A lower bound for cones, from the quadric Q = Q₀ + η that each one lies in (see `quadrics.py`).

With A the quadratic part of Q, a point at distance δ from its zeros has |Q| ≤ δ·(|∇Q| + |A|·δ). So

    δ ≥ u·|Q|, where u = 2 / (G + √(G² + 4X)), for any G ≥ |∇Q| and X ≥ |A|·|Q| at that point.

Let t measure η, such that its root mean square on the points is at least t and about t.
Then G, |A| and |Q| grow at most linearly in t.

1. The root mean square of Q is at least t − that of Q₀, which limits t for every rival of the fit.
2. It is also at least that of the best quadric, which gives a first bound.
3. By Hölder's inequality, any multipliers λ give |λ|·|δ| ≥ Σ λ·u·Q, which is linear in η. The
   fit's own multipliers nearly cancel the part of η that moves a cone, and cones have hardly any
   other. What is left is nearly the fit's cost.

Where the points lie on two quadrics, as two circles or under nine points do, the bound is 0.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.core.fit import NO_BOUND, Bound, Objective
from corefit.engine.core.linalg import proved_whitening, spectral_norm, understated
from corefit.engine.core.passes import Data, additions, passed, weight_of
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.rounding import LONG_SUM, SMALL_LENGTH, TINY, gamma, round_down, round_up
from corefit.engine.shapes.cone.pose import ConePose
from corefit.engine.shapes.cone.quadrics import Cones, Reference, forms
from corefit.engine.shapes.surfaces.search import Found

_WITNESSES = 200  # well-spread points, which join a zone's contacts
_LEVELS = (1.0, 0.8, 0.6, 0.4, 0.2, 0.1)  # of the fit; a lower one confines its rivals more tightly
_BLOCK = 4096  # points, whose terms stay in the cache
_SMOOTHING = 3e-3  # of the typical deviation; below power 2, smaller multipliers would not cancel
_TIGHTENINGS = 2  # of t, each by the cones that the last one left
_CLOSE = 0.1  # a change of A within which a descent finds any better cone
_MOST_DRIFT = 0.01  # of η's root mean square, that the rounding of its values may be
_LINEAR = [2, 4, 5, 8]  # where x, y, z and 1 are in the basis


class _Rivals:
    """What two passes say of all quadrics. Rates are per unit of t."""

    def __init__(self, data: Data, pose: ConePose) -> None:
        self.reference = reference = Reference.of(pose)
        sums, radii, slopes, peaks = _by_blocks(data, partial(_moments, reference))
        moments, basis = sums.sum(axis=0) / weight_of(data), reference.basis
        self.rounding = gamma(16 + additions(data, _BLOCK))
        self.displacement = gamma(16) * float(
            radii.max()
        )  # of a point, by turning it and by the frame
        # A value of the basis is a few products of lengths up to this one.
        largest = radii.max() + math.hypot(*reference.center) + abs(reference.distance)
        self.error, self.slope_error = gamma(16) * largest**2, gamma(16) * largest
        self.slope, self.peak = slopes.max() + self.slope_error, peaks.max() + self.error
        self.rms = float(math.sqrt(moments[-1, -1]) * (1 + self.rounding) + self.error)
        # Any nine quadrics will do for η. Those with gradients across Q₀'s change its scale least.
        slopes = np.einsum(
            "iab,bc,ac->i", basis[:, :3], moments[_LINEAR][:, _LINEAR], basis[-1, :3]
        )
        mixes = np.column_stack([np.eye(9), -slopes[:-1] / (slopes[-1] + SMALL_LENGTH)])
        moments = understated(moments, self.rounding)
        self.crossed = moments[-1]  # Q₀ times each of the basis
        with np.errstate(invalid="ignore"):
            white = proved_whitening(mixes @ moments @ mixes.T, self.rounding)
        self.mixes = white[0] @ mixes if white else mixes
        self.drift = self.error * float(np.linalg.norm(self.mixes, axis=0).sum())
        self.is_regular = white is not None and self.drift < _MOST_DRIFT
        if white and self.is_regular:
            quadrics = np.tensordot(self.mixes, basis, 1)
            rates = _by_blocks(data, partial(_rates, reference, quadrics))
            self.slope_rate, self.peak_rate = (
                own.max() * (1 + _MOST_DRIFT) + self.drift for own in rates
            )
            self.bend_rate = spectral_norm(quadrics[:, :3, :3].reshape(9, 9))
            # Least squares takes from Q₀'s mean square no more than this, by the whitened moments.
            taken = math.hypot(*(self.mixes @ moments[-1])) ** 2 * (1 + white[1])
            self.least_rms = math.sqrt(max(moments[-1, -1] - taken, 0)) - self.error

    def gains(self, t: float, slopes: Floats | float, values: Floats | float) -> Floats:
        """Return u for all quadrics up to t, where G is `slopes` and |Q₀| at most `values`."""
        bends = (1 + self.bend_rate * t) * (values + self.peak_rate * t)
        return np.asarray(2 / (slopes + np.sqrt(slopes * slopes + 4 * bends) + TINY))

    def mean_at(self, rms: float, power: float) -> float:
        """Bound the mean distance where t is `rms` + that of Q₀. The bound rises with `rms`.

        Below power 2, the mean of |Q|^power is at least rms² / (largest |Q|)^(2 − power).
        """
        t = rms + self.rms
        rms = max(rms - self.drift * t, 0.0)
        share = rms / (self.peak + self.peak_rate * t)
        mean = float(self.gains(t, self.slope + self.slope_rate * t, self.peak)) * rms
        mean = round_down(mean * share ** max(2 / power - 1, 0), LONG_SUM / min(power, 1))
        root = min(power, 1)  # below power 1 a mean is no norm, and the costs subtract instead
        return float(max(mean**root - self.displacement**root, 0.0) ** (1 / root))

    def _limit(self, typical: float, power: float) -> float:
        """Return a t beyond which every quadric's mean distance is over `typical`, or infinity."""
        rms = max(typical * self.slope / 2, self.error)
        while self.is_regular and rms * self.slope_rate < 1e3 * self.slope:
            if self.mean_at(rms, power) > typical:
                return float(rms + self.rms)
            rms *= 1.1
        return np.inf

    def cones(self, typical: float, power: float) -> tuple[Cones, float] | None:
        """Return a set that holds every cone within `typical`, and its t, if there is one.

        The mean of Q² is that of Q₀², plus t², plus twice that of Q₀·η, which for cones is small.
        """
        if (t := self._limit(typical, power)) == np.inf:
            return None
        root = min(power, 2) / 2
        for _ in range(_TIGHTENINGS):
            cones = Cones(self.reference, t * self.mixes, t * self.drift)
            gain = float(self.gains(t, self.slope + self.slope_rate * t, self.peak))
            peak = self.peak + self.peak_rate * t
            rms = peak * ((typical + self.displacement) / gain / peak) ** root  # as in `mean_at`
            rms = round_up(rms, LONG_SUM) + self.error + self.drift * t
            t = min(t, math.sqrt(max(rms**2 - self.crossed[-1] + 2 * cones.most(self.crossed), 0)))
        return Cones(self.reference, t * self.mixes, t * self.drift), t


def confines_rivals(sample: Sample, pose: ConePose, rms: float) -> bool:
    """Whether every cone that fits as well as this one is close to it."""
    found = _Rivals(sample, pose).cones(rms / pose.size, 2.0)
    return found is not None and spectral_norm(found[0].quadrics[:, :3, :3].reshape(9, 9)) < _CLOSE


def quadric_bound(source: Source, found: Found, objective: Objective) -> Bound:
    """Bound the cost of every cone, given a good one. A sum takes from three to eight passes."""
    pose, weight, power = found.pose, source.extent.weight, objective.power
    assert isinstance(pose, ConePose)
    if not 0 < found.cost < np.inf:
        return NO_BOUND
    if not objective.is_max:
        mean = _least_mean(source, source, pose, power, (found.cost / weight) ** (1 / power))
        return Bound(round_down(weight * mean**power, LONG_SUM * max(power, 1)), "quadric")
    # Any weights on some witnesses bound the largest distance, and the contacts' bound it best.
    assert found.zone is not None
    contacts = found.sample[found.zone.contacts].weighted(found.zone.multipliers)
    spread = farthest_first(found.sample.points, _WITNESSES)[0]
    some = found.sample[np.union1d(spread, found.zone.contacts)]
    mean = _least_mean(some.weighted(np.ones(len(some))), contacts, pose, 2.0, found.cost)
    return Bound(mean, "witness", np.unique(some.rows))


def _least_mean(spread: Data, held: Data, pose: ConePose, power: float, typical: float) -> float:
    """Bound the greater of a cone's mean distances on two sets. `spread` must include `held`."""
    rivals, typical = _Rivals(spread, pose), typical / pose.size
    if not rivals.is_regular:
        return 0.0
    least = rivals.mean_at(rivals.least_rms, power) if rivals.least_rms > 0 else 0.0
    for level in typical * np.array(_LEVELS):
        if power >= 1 and level > least and (found := rivals.cones(level, power)):
            # The cones outside that set cost more than the level, and the others at least this.
            least = max(least, min(_dual_bound(rivals, held, *found, power, typical), level))
    return round_down(least * pose.size)


def _dual_bound(
    rivals: _Rivals, data: Data, cones: Cones, t: float, power: float, typical: float
) -> float:
    """Bound the mean distance of a set of cones."""
    weight, step = weight_of(data), partial(_dual_sums, rivals, cones.quadrics, t, power, typical)
    sums, sizes, norms = _by_blocks(data, step)
    sums, size = sums.sum(axis=0) / weight, sizes.sum() / weight
    norm = norms.max() if power == 1 else (norms.sum() / weight) ** (1 - 1 / power)
    # Each value of the basis is off by `error`, and its sum by `rounding` of the largest, which
    # is `error` / γ(16). The narrowed ellipsoid is within 1.2 times the whole.
    lost = size * (rivals.error + 1.2 * t * rivals.drift * (1 + rivals.rounding / gamma(16)))
    lost += size * rivals.rounding * rivals.peak
    value = (sums[-1] - cones.most(sums) - lost) / (norm or np.inf)
    return round_down(max(value, 0.0), LONG_SUM) - rivals.displacement


def _by_blocks(data: Data, step: Callable[[Matrix, Floats], tuple[Any, ...]]) -> list[Floats]:
    """Take a pass, and stack each of the step's results over the blocks."""
    blocks = [block for chunk in passed(data, _blocks_of, step) for block in chunk]
    return [np.array(results) for results in zip(*blocks, strict=True)]


def _blocks_of(points: Matrix, weights: Floats, step: Callable[..., Any]) -> list[Any]:
    starts = range(0, len(points), _BLOCK)
    return [step(points[at : at + _BLOCK], weights[at : at + _BLOCK]) for at in starts]


def _moments(reference: Reference, points: Matrix, weights: Floats) -> tuple[Any, ...]:
    """Return the basis's weighted products, and the largest |p|, |∇Q₀| and |Q₀|."""
    local, values, gradients = reference.terms(points)
    largest = (math.sqrt(_squares(own).max()) for own in (local, gradients, values[-1:]))
    return values * weights @ values.T, *largest


def _rates(reference: Reference, quadrics: Cube, points: Matrix, _: Floats) -> tuple[float, float]:
    """Return the most that |∇η| and |η| can be in an ellipsoid."""
    local = reference.terms(points)[0]
    values = _squares(forms(quadrics, local, local))
    return math.sqrt(_gradient_squares(quadrics, local).max()), math.sqrt(values.max())


def _dual_sums(
    rivals: _Rivals,
    quadrics: Cube,
    t: float,
    power: float,
    typical: float,
    points: Matrix,
    weights: Floats,
) -> tuple[Floats, float, float]:
    """Return Σ w·λ·u·basis, Σ w·|λ|·u, and Σ w·|λ|^dual power or, at power 1, the largest |λ|."""
    local, values, gradients = rivals.reference.terms(points)
    slopes, own = np.sqrt(_squares(gradients)), values[-1]
    # Only the part of ∇η along ∇Q₀ adds to its length at first order.
    normals = np.vstack([gradients / (slopes + SMALL_LENGTH), 0 * slopes])
    along = 2 * np.sqrt(_squares(forms(quadrics, local, normals)))
    most = np.sqrt(slopes * (slopes + 2 * along) + _gradient_squares(quadrics, local))
    most += 2 * (rivals.slope_error + t * rivals.drift)
    gains = rivals.gains(t, most, np.abs(own) + rivals.error)
    ratios = own / (slopes + _SMOOTHING * np.sqrt(np.abs(own)) + TINY) / typical
    multipliers = ratios * (ratios * ratios + _SMOOTHING**2) ** (power / 2 - 1)
    sizes = np.abs(multipliers)
    norm = sizes.max() if power == 1 else weights @ sizes ** (power / (power - 1))
    return values @ (weights * multipliers * gains), weights @ (sizes * gains), norm


def _gradient_squares(quadrics: Cube, local: Matrix) -> Floats:
    """Return Σ |∇ηᵢ|² at each point, which bounds |∇η|² in their ellipsoid."""
    return _squares(np.linalg.qr(2 * quadrics[:, :3].reshape(-1, 4), "r") @ local)


def _squares(columns: Matrix) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))
