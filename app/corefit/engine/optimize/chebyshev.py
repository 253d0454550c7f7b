"""The Chebyshev fit: the pose whose largest |deviation| is least, also called the minimum zone.

Each step solves the linear program

    minimize max over i of |rᵢ + Jᵢ · step|, with the step inside a trust region,

and the region grows or shrinks with how well that predicted (Madsen 1975). Near a minimum with
one contact more than there are parameters, this is Newton's method. The minimum is a local one.
"""

import math
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.fit import Stop
from corefit.engine.core.source import Sample
from corefit.engine.kernels.simplex import linear_minimax
from corefit.engine.optimize.levenberg_marquardt import Options, levenberg_marquardt
from corefit.engine.optimize.pose import Pose

_MOST_WORK = 1 << 27  # points times dimensions squared, over all the programs of one fit
_RISING_POWERS, _BRIEF = (4.0, 16.0, 64.0), Options(1e-2, 8, 0.3, 0.03)


@dataclass(frozen=True)
class LinearFit:
    """A linear program's step, the rows that hold its peak up, and their multipliers."""

    step: Floats
    contacts: Rows
    multipliers: Floats  # positive, and they add up to 1
    peak: float


@dataclass(frozen=True)
class ChebyshevFit:
    """A pose with its largest deviation, and the contacts and multipliers of its last program."""

    pose: Pose
    peak: float
    contacts: Rows
    multipliers: Floats
    stop: Stop


def heights(deviations: Floats, side: int) -> Floats:
    """Return what is minimized: |deviation| for `side` 0, and else the deviation on that side."""
    return side * deviations if side else np.abs(deviations)


def chebyshev_fit(points: Matrix, pose: Pose, steps: int = 100, side: int = 0) -> ChebyshevFit:
    """Descend on the largest of the `heights`.

    A one-sided fit needs its size held, and may have no minimum far away, so it stays near the
    start. In high dimension the programs are too dear, and sums of rising powers do most of it.
    """
    affordable = _MOST_WORK // (points.size * points.shape[1])
    if affordable < 4 and not side:
        pose = _by_powers(points, pose)
    jacobian, deviations = pose.linearized(points)
    contacts, multipliers = heights(deviations, side).argmax(0, keepdims=True), np.ones(1)
    peak, ratio = float(heights(deviations[contacts], side)[0]), 0.0
    widest = 2 * float(np.ptp(deviations)) if side else pose.size
    trust_radius, stop = widest if side else min(64 * peak, widest), Stop.OUT_OF_WORK
    for _ in range(min(steps, affordable)):
        scales, own = pose.step_scales(), heights(deviations, side)
        # After a step that went as planned the next is short, and only points near the peak count.
        rows = np.flatnonzero(own >= (peak - np.ptp(own) / 5 if 0.99 < ratio < 1.01 else -np.inf))
        fit = linear_fit(jacobian.take(rows, axis=1), deviations[rows], trust_radius * scales, side)
        contacts, multipliers, promised = rows[fit.contacts], fit.multipliers, peak - fit.peak
        if promised <= pose.resolution / 2:
            stop = Stop.CONVERGED
            break
        moved, length = pose.moved(fit.step), float(np.abs(fit.step / scales).max())
        linear = moved.linearized(points)
        if heights(linear[1], side).max() > peak - 0.75 * promised:
            # With few contacts the valley is curved, and a straight step climbs its side. A short
            # second-order correction comes back down, so that the next step can be long.
            moved = moved.moved(linear_fit(*linear, length / 4 * scales, side).step)
            linear = moved.linearized(points)
        lowered = float(heights(linear[1], side).max())
        ratio = (peak - lowered) / promised
        if ratio <= 0 and promised <= 8 * pose.resolution:
            stop = Stop.STALLED
            break
        trust_radius = min(max(trust_radius, 4 * length), widest) if ratio > 0.25 else length / 4
        if ratio > 0:
            pose, peak, (jacobian, deviations) = moved, lowered, linear
    return ChebyshevFit(pose, peak, contacts, multipliers, stop)


def linear_fit(jacobian: Matrix, deviations: Floats, bounds: Floats, side: int = 0) -> LinearFit:
    """Minimize the largest height of deviations + step · jacobian, over |step| ≤ bounds."""
    if side:
        gradients, offsets = side * jacobian, side * deviations
    else:
        gradients, offsets = np.hstack([jacobian, -jacobian]), np.append(deviations, -deviations)
    step, rows, multipliers = linear_minimax(gradients, offsets, bounds)
    peak = multipliers @ (offsets[rows] + step @ gradients[:, rows])
    return LinearFit(step, rows % len(deviations), multipliers, float(peak))


def _by_powers(points: Matrix, pose: Pose) -> Pose:
    """The points are scaled to keep the peak near 1, where no power overflows."""
    for power in _RISING_POWERS:
        factor = 2.0 ** -math.frexp(np.abs(pose.deviations(points)).max())[1]
        even = Sample(points * factor, np.ones(len(points)), np.arange(len(points)))
        pose = levenberg_marquardt(even, pose.scaled(factor), power, _BRIEF).pose.scaled(1 / factor)
    return pose
