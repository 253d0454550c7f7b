"""Carry a lower bound over to points that rounding has moved, or to a higher power."""

from corefit.engine.rounding import LONG_SUM, round_down


def after_moving(bound: float, movement: float, power: float) -> float:
    """Bound the optimum of points whose Σ weight · move^power is at most `movement`.

    This is Minkowski's inequality, and below power 1 the plain triangle inequality.
    """
    root = max(power, 1.0)
    return float(max(bound ** (1 / root) - movement ** (1 / root), 0.0) ** root)


def at_higher_power(bound: float, weight: float, power: float, higher: float) -> float:
    """Bound the optimum under a power at least as high, by Jensen's inequality."""
    if higher == power:
        return bound
    mean = round_down(bound / weight, LONG_SUM)  # the weight is a long sum
    return round_down(weight * mean ** (higher / power), LONG_SUM)


def from_squares(rms: float, widest: float, power: float) -> float:
    """Bound a mean of distances up to `widest` by their root mean square.

    Below power 1 the mean could underflow, so the result is the mean of distance^power.
    """
    if power >= 2:
        return rms
    return float((rms**2 / widest ** (2 - power)) ** (1 / max(power, 1)))
