"""Lower bounds around a fit: its cost grows faster than the distances bend.

Write a rival's deviations as r + J · step + remainder. The cost of the linear part is convex, and
lies above a few curves in t, the length of the step in the metric JᵀJ. The remainder is quadratic
in t, and capped by the rivals' region. So

    optimum ≥ min over t of (highest curve at t − remainder at t),

in the norm of the power. For a near-round fit that is its own cost. Where JᵀJ is singular, only
the first bound of `moments.py` is left.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.linalg import proved_whitening, spectral_norm
from corefit.engine.core.passes import Data, passed, weight_of
from corefit.engine.core.source import Sample
from corefit.engine.kernels.round import band_sums
from corefit.engine.optimize.levenberg_marquardt import NormalEquations
from corefit.engine.rounding import LEAST_COST, SMALL_LENGTH, TINY, gamma, round_up
from corefit.engine.shapes.round.bounds.moments import LiftedMoments, Region, SublevelSet
from corefit.engine.shapes.round.pose import RoundPose

_RUNGS = np.linspace(0, 1, 200)  # of a geometric ladder of step lengths
_CANCELLED = 1 << 32  # ulps, of a difference of terms that are up to FARTHEST times as large


def sum_bound(
    kind: type[SublevelSet], data: Data, power: float, equations: NormalEquations
) -> float:
    """Bound Σ w · distance^power over all shapes, given the normal equations of a good one."""
    pose, weight = equations.pose, weight_of(data)
    assert isinstance(pose, RoundPose)
    lifted = LiftedMoments.of(data, pose, kind.has_free_axis)
    typical = (equations.cost / weight) ** (1 / power)
    if not typical < np.inf or (power >= 1 and typical < lifted.displacement):
        return 0.0
    # Below power 1 a mean is no norm, and the displacement adds to the cost instead.
    root = min(power, 1.0)
    mean = (equations.cost / weight) ** (root / power) + lifted.displacement**root
    # The root is taken by logarithms, and held within 1e±100 so that its square is a float.
    exponent = min(max((math.log(mean) + 4 * lifted.rounding) / root, -230), 230)
    upper = math.exp(exponent + gamma(2 * 230))
    rivals, growth = kind(pose, lifted, power, upper), None
    if power >= 2:
        growth = _steep_growth(rivals, equations, weight)
    elif power >= 1:
        growth = _gentle_growth(rivals, equations, data)
    bound = _bound(rivals, growth)
    if pose.is_distant and bound < upper**root / 2:
        bound = max(bound, rivals.recentred(data).locate()[1])
    # Each of the few sums behind the bound is off by `rounding`, which the power multiplies.
    return float(weight * bound ** (power / root) * (1 - 8 * lifted.rounding * power / root))


def peak_bound(
    kind: type[SublevelSet], witnesses: Sample, pose: RoundPose, multipliers: Floats
) -> float:
    """Bound the witnesses' largest distance. The first of them are contacts, with `multipliers`."""
    even = witnesses.weighted(np.ones(len(witnesses)))
    jacobian, deviations = pose.linearized(even.points)
    rivals = kind.around(even, pose, np.inf, peak := float(np.abs(deviations).max()))
    lifted = rivals.lifted
    if peak <= lifted.displacement:
        return 0.0
    frame = proved_whitening(jacobian @ jacobian.T / len(even), lifted.rounding)
    if frame is None:
        return _bound(rivals, None)
    (whitening, magnified), held, least = frame, deviations[: len(multipliers)], multipliers.min()
    white = whitening @ jacobian[:, : len(multipliers)]
    drift = float(np.linalg.norm(white @ (multipliers * np.sign(held)))) + magnified
    # Changes at the contacts average 0 under the multipliers, so some contact must get worse.
    square = (
        np.linalg.eigvalsh((white * multipliers) @ white.T)[0] - magnified * len(even) - drift**2
    )
    curves = [
        (multipliers @ np.abs(held), drift, 0, 0),
        (np.abs(held).min(), drift, math.sqrt(max(least * square, 0)), 0),
        (0, 0, 1 - magnified, peak),
    ]
    return _bound(rivals, _Growth(rivals, np.array(curves), 1.0, whitening))


def contact_bound(contacts: Matrix, pose: RoundPose) -> float:
    """Bound a sphere's largest distance from its d + 2 contacts alone, over all centres.

    Moving the centre by δ adds at least 2γ|δ| to some ρ²(outer) − ρ²(inner), where γ is the
    radius of a ball about 0 in the hull of the differences between inner and outer contacts. It
    adds at most 2|δ| to ρ(outer) + ρ(inner). So no zone is narrower than both this one and γ.
    """
    deviations, m = pose.deviations(contacts), pose.across
    if len(contacts) != m + 2:
        return 0.0
    is_outer, local = deviations > 0, (contacts - contacts[0]) / pose.size
    local = local if m == len(pose.center) else local @ pose.frame[:2].T
    # Its inverse maps (1, 1, difference) to the mix of outer and of inner contacts that gives it.
    mixing = np.vstack([is_outer, ~is_outer, local.T * np.sign(deviations)])
    left, sizes, right = np.linalg.svd(mixing)
    if sizes[-1] < 1e-9 * sizes[0]:
        return 0.0
    # An inverse is off by the error of the entries times the square of its own norm.
    inverse, magnified = (right.T / sizes) @ left.T, gamma(16 * m) * sizes[0] / sizes[-1] ** 2
    rates = np.linalg.norm(inverse[:, 2:], axis=1) + magnified
    room = ((inverse[:, 0] + inverse[:, 1] - magnified) / rates).min() * pose.size
    width = deviations[is_outer].min() - deviations[~is_outer].max()
    # A deviation takes m / 2 + 3 roundings, and 8 more where the points are turned to a frame.
    displacement = gamma(1.5 + m / 4 + (4 if m < len(pose.center) else 0)) * (pose.radius + width)
    return max(float(min(width, room) / 2 - displacement), 0.0)


@dataclass(frozen=True)
class _Growth:
    """A curve (a, b, c, s) says that the mean cost is at least a − b·t + max(c·t − s, 0)^exponent.

    A step of length t is `whitening`ᵀ times a vector of that length.
    """

    rivals: SublevelSet
    curves: Matrix
    exponent: float
    whitening: Matrix

    @cached_property
    def edges(self) -> Floats:
        """Cuts t into intervals, the last of which has no end."""
        typical = self.rivals.typical
        return np.append(
            0, 1e-6 * typical * (1e6 + 1e7 * self.rivals.pose.size / typical) ** _RUNGS
        )

    @cached_property
    def means(self) -> Floats:
        """The least mean of the linearized deviations in each interval."""
        (base, drift, rate, start), power = self.curves.T[..., None], self.rivals.power
        costs = base + np.maximum(rate * self.edges - start, 0) ** self.exponent
        costs[:, :-1] -= drift * self.edges[1:]
        costs[drift[:, 0] > 0, -1] = 0  # the others never fall
        means: Floats = np.maximum(costs.max(axis=0), 0) ** (1 / power if power < np.inf else 1)
        return means

    def within(self, region: Region) -> float:
        """Bound the rivals' mean deviation. A Jacobian's row is off by at most 32 ulps."""
        ends = np.append(self.edges[1:], np.inf)
        moves, bends = self.rivals.remainders(region, self.whitening, ends)
        least = (self.means - bends / 2 - gamma(32) * moves).min()
        return float(least) - self.rivals.lifted.displacement

    def anywhere(self) -> float:
        """Bound the mean deviation of every sphere, with no need of a region.

        For a new centre and radius, (ρ'² − R'²) / (ρ + R) is exactly linear in the shift δ and
        in η = (R'² − R² − |δ|²) / 2R. It is the linearized deviation, but for a share
        (|δ| + |η|) / (ρ + R) of the old one, and the new deviation times (ρ' + R') / (ρ + R).
        """
        pose, lifted = self.rivals.pose, self.rivals.lifted
        shifts = self.whitening[:, :-1]
        growths = self.whitening[:, -1] - shifts @ pose.lean[: pose.across]
        shift, growth = spectral_norm(shifts), round_up(math.hypot(*growths), _CANCELLED)
        # In the last interval this is a ratio of lines, which rises if it starts above 0.
        _, drift, rate, start = self.curves.T
        ends = np.append(self.edges[1:], self.edges[-1])
        means = np.append(self.means[:-1], (rate * ends[-1] - start)[drift == 0].max())
        span = lifted.nearest + pose.radius + SMALL_LENGTH
        errors = (self.rivals.typical / span + gamma(32)) * (shift + growth) * ends
        bounds = (means - errors) / (1 + (2 * shift + growth) * ends / span)
        return float(bounds.min()) - lifted.displacement


@np.errstate(over="ignore")
def _bound(rivals: SublevelSet, growth: _Growth | None) -> float:
    """Return the best bound, in the equations of `SublevelSet.locate`."""
    (region, bound), pose, power = rivals.locate(), rivals.pose, rivals.power
    if growth is None:
        return bound
    if region.shift < np.inf:
        bound = max(bound, growth.within(region))
    is_free_sphere = not rivals.has_free_axis and not pose.is_fixed
    if bound < rivals.typical * (1 - 1e-5) and is_free_sphere and not 2 < power < np.inf:
        bound = max(bound, growth.anywhere())
    return bound


def _steep_growth(rivals: SublevelSet, equations: NormalEquations, weight: float) -> _Growth | None:
    """From power 2 up, |x|^power is convex in x², so it lies above reweighted least squares."""
    scale = weight * rivals.typical ** (rivals.power - 2)
    frame = (
        proved_whitening(equations.reweighted / scale, rivals.lifted.rounding)
        if scale > LEAST_COST
        else None
    )
    if frame is None:
        return None
    whitening, magnified = frame
    drift = (
        float(np.linalg.norm(whitening @ equations.gradient)) / scale + magnified * rivals.typical
    )
    rate = math.sqrt(rivals.power / 2 * scale / weight)
    curve = equations.cost / weight - (rate * drift) ** 2, 0, rate, rate * drift
    return _Growth(rivals, np.array([curve]), 2.0, whitening)


def _gentle_growth(rivals: SublevelSet, equations: NormalEquations, data: Data) -> _Growth | None:
    """Below power 2, far points lie above their tangents, and near ones supply the growth.

    For the near ones, the norm of the change is bounded by its sum of squares and its maximum.
    """
    pose, power, weight = rivals.pose, rivals.power, weight_of(data)
    rows = len(data) if isinstance(data, Sample) else data.chunk_rows
    frame = proved_whitening(
        NormalEquations.of(data, pose, 2.0).reweighted / weight, rivals.lifted.rounding
    )
    if frame is None:
        return None
    rounding = rivals.lifted.rounding + gamma(rows)  # a band's sums go point by point
    whitening, magnified = frame[0], frame[1] + 4 * rounding * len(frame[0])
    parts = passed(data, band_sums, pose.packed, power, rivals.typical, whitening)
    sums = np.sum([part[0] for part in parts], axis=0) / weight
    longest = np.maximum.accumulate(np.max([part[1] for part in parts], axis=0)) * (1 + magnified)
    near = sums.cumsum(axis=0)
    far = np.vstack([sums[::-1, -1].cumsum(axis=0)[::-1], np.zeros(sums.shape[1])])
    least = np.maximum(np.linalg.eigvalsh(near[:, :-1, :-1])[:, 0] - magnified, 0)
    rates = (least / np.maximum(longest, TINY) ** (1 - power / 2)) ** (1 / power)
    drifts = np.linalg.norm(far[:, :-1], axis=1)
    drifts[:-1] += magnified * far[:-1, -1] ** (1 - 1 / power) * math.sqrt(longest[-1])
    starts = (near[:, -1, -1] * (1 + rounding)) ** (1 / power)
    curves = far[:, -1] * (1 - rounding), power * drifts, np.append(0, rates), np.append(0, starts)
    # The solver's own multipliers give one more tangent, and it is level.
    base = (
        power * equations.squares * (1 - rounding) - (power - 1) * equations.cost * (1 + rounding)
    ) / weight
    drift = float(
        np.linalg.norm(whitening @ equations.gradient)
    ) / weight + magnified * rivals.typical ** (power - 1) * math.sqrt(longest[-1])
    level = base, power * drift, 0, 0
    return _Growth(rivals, np.vstack([np.column_stack(curves), level]), power, whitening)
