"""Levenberg–Marquardt, for Σ w · |deviation|^power over the poses of one surface.

With J the Jacobian, r the deviations and s = w · |r|^(power − 2), a step solves

    (Gauss–Newton matrix + damping · Jᵀ diag(s) J) · step = −Jᵀ diag(s) r,

so heavy damping turns it into a short step of iteratively reweighted least squares (Marquardt
1963). Below power 2 the cost has a corner at r = 0. There |r| is replaced by √(r² + smoothing²),
and the smoothing falls tenfold at a time. The result is a local minimum that costs no more than
the start. A parameter that the points do not determine stays where it is.
"""

from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Stop
from corefit.engine.core.passes import Data, passed, weight_of
from corefit.engine.optimize.pose import Pose
from corefit.engine.rounding import LEAST_COST, TINY

_SMOOTHING_FALL = 10.0
_MOST_WORK = 1 << 18  # parameters squared, over all the steps at one smoothing
_LEAST_DAMPING = 1e-9  # below power 2, where the Gauss–Newton matrix can vanish
_RIDGE = 1e-14  # of the diagonal, which keeps the matrix regular


@dataclass(frozen=True)
class Options:
    """`tolerance` is the share of the cost that a step must promise, and `steps` limits them.

    The first and last smoothing are shares of the typical deviation.
    """

    tolerance: float
    steps: int
    first_smoothing: float
    last_smoothing: float


ROUGH = Options(1e-2, 15, 0.1, 0.1)
QUICK = Options(1e-4, 40, 0.3, 0.03)
EXACT = Options(1e-24, 100, 0.03, 3e-9)
PASSES = Options(1e-13, 40, 0.03, 0.003)  # where a step is a pass over many points
LOW_POWER_PASSES = Options(1e-9, 40, 0.03, 3e-6)  # below power 1, smoothing shifts a minimum more


@dataclass(frozen=True)
class NormalEquations:
    """A pose's smoothed cost and, divided by the power, that cost's derivatives."""

    pose: Pose
    cost: float
    squares: float  # Σ s · r²
    gradient: Floats  # Jᵀ diag(s) r
    reweighted: Matrix  # Jᵀ diag(s) J
    gauss_newton: Matrix

    @staticmethod
    def of(data: Data, pose: Pose, power: float, smoothing: float = 0.0) -> "NormalEquations":
        """Takes one pass."""
        parts = passed(data, pose.normal_sums, power, smoothing)
        (first, second), free = parts[0] if len(parts) == 1 else np.sum(parts, axis=0), pose.free
        matrices = first[free][:, free], second[free][:, free]
        return NormalEquations(
            pose, float(second[-1, -1]), float(first[-1, -1]), first[-1, free], *matrices
        )


@dataclass(frozen=True)
class Minimum:
    """`equations` are those of a pose nearby whose gradient vanishes, to build a bound on."""

    pose: Pose
    cost: float
    equations: NormalEquations
    stop: Stop


def levenberg_marquardt(data: Data, pose: Pose, power: float, options: Options) -> Minimum:
    """Descend from a pose. Each step is one pass over the data."""
    best = NormalEquations.of(data, pose, power)
    if power >= 2:
        best, _, stop = _damped_steps(data, best, power, 0.0, options.tolerance, options.steps)
        return Minimum(best.pose, best.cost, best, stop)
    weight, stationary, stop = weight_of(data), best, Stop.CONVERGED
    share, typical = options.first_smoothing, (best.cost / weight) ** (1 / power)
    travel = np.zeros_like(best.gradient)
    while share > options.last_smoothing / 2 and share * typical > pose.resolution / 16:
        # Once the smoothing is small, the minimum moves in proportion to it.
        smoothing, guess = share * typical, travel / _SMOOTHING_FALL if share < 1e-4 else 0 * travel
        start = NormalEquations.of(data, pose.moved(guess), power, smoothing)
        tolerance = max(options.tolerance, 1e-3 * share * share)  # well within the smoothing's bias
        end, travel, ended = _damped_steps(data, start, power, smoothing, tolerance, options.steps)
        pose, travel = end.pose, travel + guess
        if share > 1e-5 and smoothing > 1e6 * pose.resolution:  # else rounding hides the gradient
            stationary, stop = end, ended
        previous, typical = typical, min(typical, (end.cost / weight) ** (1 / power))
        if typical > previous / 4:  # otherwise the smoothing was large beside the new deviations
            share /= _SMOOTHING_FALL
    last = NormalEquations.of(data, pose, power)
    best = last if last.cost < best.cost else best
    stationary = stationary if stationary.cost < 1.01 * best.cost else best
    return Minimum(best.pose, best.cost, stationary, stop)


def _damped_steps(
    data: Data, here: NormalEquations, power: float, smoothing: float, tolerance: float, steps: int
) -> tuple[NormalEquations, Floats, Stop]:
    """Descend at one smoothing. Also returns the sum of the steps."""
    weight, travel = weight_of(data), np.zeros(len(here.gradient))
    damping, least_damping, last_gain = 0.0, _LEAST_DAMPING if power < 2 else 0.0, np.inf
    for _ in range(min(steps, 4 + _MOST_WORK // len(travel) ** 2)):
        if not LEAST_COST < here.cost < 1 / LEAST_COST:
            return here, travel, Stop.STALLED
        scales, resolution = here.reweighted.diagonal() * max(power - 1, 1), here.pose.resolution
        matrix = here.gauss_newton + (damping + least_damping) * here.reweighted
        matrix.flat[:: len(scales) + 1] += (_RIDGE + 1e-4 * damping) * scales + TINY
        step = np.linalg.solve(matrix, -here.gradient).astype(np.float64, copy=False)
        gain = -float(step @ here.gradient)
        # Below the cost's own rounding, go on while the steps shrink: they are still accurate.
        typical = (here.cost / weight) ** (1 / power) + resolution
        noise = 4 * power * here.cost * resolution / typical
        if not tolerance * here.cost < gain < np.inf or last_gain / 2 < gain <= noise:
            return here, travel, Stop.STALLED if damping > 1 else Stop.CONVERGED
        there = NormalEquations.of(data, here.pose.moved(step), power, smoothing)
        if there.cost < here.cost + (noise if gain <= noise else 0):
            here, last_gain, travel = there, gain, travel + step
            damping = damping / 8 if damping > 1e-3 else 0.0
        elif gain <= noise:
            return here, travel, Stop.CONVERGED
        else:
            damping = max(8 * damping, 0.05)
    return here, travel, Stop.OUT_OF_WORK
