"""The references of a polar trace without a radius: limaçons, radius + centre · (cos, sin).

They are linear in their three numbers, so least squares is one solve and the others are linear
programs, whose multipliers prove the minimum zone.
"""

from collections.abc import Sequence

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.inspection.geometry import LEAST_SQUARES, MIN_ZONE, SIDES, Zone
from corefit.engine.optimize.chebyshev import linear_fit
from corefit.engine.rounding import TINY, gamma
from corefit.errors import InvalidInput


def limacons(points: Matrix, names: Sequence[str], threads: int = 1) -> dict[str, Zone]:
    """Take rows of angle and deviation. With half a turn empty, the touching ones are left out."""
    terms = _terms(points)
    jacobian = -terms.T[:3].copy()
    spreads, directions = np.linalg.eigh(jacobian @ jacobian.T / max(len(points), 1))
    if spreads[0] < 1e-13:
        raise InvalidInput("a profile needs 3 or more distinct angles", "too_few_points")
    inverse, fit, rest = directions / spreads @ directions.T, np.zeros(3), points[:, 1]
    for _ in range(2):  # the second solve restores the digits that a short arc loses
        step = -inverse @ (jacobian @ rest) / len(points)
        fit, rest = fit + step, rest + step @ jacobian
    peak, found = float(np.abs(rest).max()), {}

    def moved(step: Floats, contacts: Rows | None = None, lower: float | None = None) -> Zone:
        own, is_centred = fit + step, lower is not None
        zone = Zone.of(
            terms, np.append(-own, 1).__rmatmul__, threads, is_centred, contacts, origin=own[:2]
        )
        return zone.through(_terms, points, radius=float(own[2]), lower=lower)

    if LEAST_SQUARES in names:
        found[LEAST_SQUARES] = moved(np.zeros(3))
    if MIN_ZONE in names:
        # A better limaçon differs from this one by at most twice the peak at every angle.
        bounds = 2.1 * peak * np.sqrt(inverse.diagonal())
        best = linear_fit(jacobian, rest, bounds)
        held, columns = rest[best.contacts], jacobian[:, best.contacts]
        multipliers = best.multipliers * np.sign(held + best.step @ columns)
        # Each sum has at most four terms, and so has each deviation.
        lower = multipliers @ held - (np.abs(columns @ multipliers) + gamma(4)) @ bounds
        lower -= gamma(4) * (np.abs(fit).sum() + peak)
        found[MIN_ZONE] = moved(best.step, best.contacts, 2 * max(float(lower), 0.0))
    for name in SIDES.keys() & names:
        bounds, side = np.full(2, 1e6 * peak + TINY), SIDES[name]
        best = linear_fit(jacobian[:2], rest, bounds, side)
        if np.abs(best.step).max() < bounds[0] / 2 or not peak:
            radius = side * (side * (rest + best.step @ jacobian[:2])).max()
            found[name] = moved(np.append(best.step, radius), best.contacts)
    return found


def _terms(points: Matrix) -> Matrix:
    angles, deviations = points.T
    return np.column_stack([np.cos(angles), np.sin(angles), np.ones(len(angles)), deviations])
