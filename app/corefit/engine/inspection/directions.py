"""Signs and zero directions that stay the same from one part to the next."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.errors import InvalidInput

# Parts are often set at exactly 45°, where noise would break a tie. These weights move each
# change of nearest axis to about 47° or 48°, where nobody sets one.
_PRECEDENCE = np.array([1.0, 1.06, 1.12])
_LEAST_SINE = 0.01  # of the angle between a zero direction and the axis


def nearest_axis(direction: Floats) -> int:
    """Name the coordinate axis nearest to a direction. Near a tie, z comes before y before x."""
    return int((np.abs(direction) * _PRECEDENCE[: len(direction)]).argmax())


def is_near_a_change(direction: Floats) -> bool:
    """Whether a turn of about half a degree would give a direction another nearest axis."""
    second, first = np.sort(np.abs(direction) * _PRECEDENCE)[-2:]
    return bool(first < 1.02 * second)


def oriented(direction: Floats) -> Floats:
    """Point a direction the way of its nearest coordinate axis."""
    result: Floats = direction * np.sign(direction[nearest_axis(direction)]) + 0.0
    return result


def plane_axes(normal: Floats, zero: Floats | None = None) -> Matrix:
    """Return the directions of 0° and 90° around a unit normal.

    0° is nearest to the unit vector `zero`. By default that is x for a normal near z, y for one
    near x, and z for one near y.
    """
    if zero is None:
        zero = np.eye(3)[(nearest_axis(normal) + 1) % 3]
    first = zero - (zero @ normal) * normal
    if (sine := np.linalg.norm(first)) < _LEAST_SINE:
        raise InvalidInput("`zero_direction` lies along the axis; it must point away from it")
    first /= sine
    return np.array(
        [first, normal[[1, 2, 0]] * first[[2, 0, 1]] - normal[[2, 0, 1]] * first[[1, 2, 0]]]
    )
