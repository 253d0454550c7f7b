"""Lower bounds on the cost of every sphere or cylinder whose centre or axis lies in a box.

The points lie in the unit ball. Chart -1 holds centres as they are. Chart j holds the distant
centres b / a with b[j] = 1, and keeps a in slot j, so that a = 0 is a flat. There the distance
to the centre, less a constant, is f = (|a·x − b| − |b|) / a. A cylinder's box starts with the
centre in the plane across its axis, and ends with the two angles that turn the axis.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.kernels.simplex import dual_simplex
from corefit.engine.kernels.tally import raised
from corefit.engine.rounding import EPS, LEAST_COST, TINY

NEAR = -1
LOWER, MIDDLE_COST, EFFECTS = 0, 1, slice(2, None)
# Turning a point of the unit ball twice and taking its distance takes under 32 roundings.
_ROUNDING = 16 * EPS


@kernel
def bound_boxes(
    axes: Matrix,
    weights: Floats,
    variances: Floats,
    power: float,
    radius: float,
    charts: Rows,
    middles: Matrix,
    halves: Matrix,
) -> Matrix:
    """Return a row for each box: its LOWER bound, its middle's cost, and its sides' EFFECTS.

    `axes` has a column for each point. Costs are (Σ w · distance^power)^(1/power), for weights
    that add up to 1 and a power from 1 to infinity. The radius is free if it is negative.
    A point with a variance stands for a group of that mean: by Jensen's inequality the group
    costs at least what its mean distance does, and its variance only adds to the bend.
    """
    (d, n), k = axes.shape, middles.shape[1]
    m = d if k == d else 2
    seen, moves, jacobian = np.empty((d + 1, n)), np.zeros((3, n)), np.empty((k + m, n))
    values, errors, multipliers = np.empty(n), np.empty((2, n)), np.empty((3, n))
    out = np.empty((len(charts), 2 + k))
    for box in range(len(charts)):
        middle, half, chart = middles[box], halves[box], charts[box]
        _turn(axes, middle, half, seen, moves)
        for i in range(n):
            moves[0, i] = np.sqrt(variances[i] + (moves[0, i] if k > d else 0.0))
        if chart == NEAR:
            _near_model(seen, moves, middle, half, m, values, jacobian, errors)
        else:
            _far_model(seen, moves, middle, half, m, chart, values, jacobian, errors)
        if k > d:
            sine = np.sin(middle[2])
            for i in range(n):
                jacobian[2, i] = -seen[2, i] * jacobian[k + 1, i]
                jacobian[3, i] = (
                    -moves[2, i] * jacobian[k, i] - seen[0, i] * sine * jacobian[k + 1, i]
                )
        if power == np.inf:
            lower, upper = _bound_peak(values, jacobian, errors, half, radius)
        else:
            lower, upper = _bound_sum(
                values, jacobian, errors, half, radius, weights, power, multipliers
            )
        out[box, LOWER], out[box, MIDDLE_COST] = lower - _ROUNDING * (1 + max(radius, 0.0)), upper
        width = 0.0
        for j in range(k):
            width += half[j]
        for j in range(k):
            mean, square = 0.0, 0.0
            for i in range(n):
                mean += jacobian[j, i] / n
                square += jacobian[j, i] ** 2 / n
            steep = np.sqrt(abs(square - mean * mean if radius < 0 else square))
            out[box, 2 + j] = half[j] * (steep + width)
    return out


@helper
def _turn(axes: Matrix, middle: Floats, half: Floats, seen: Matrix, moves: Matrix) -> None:
    """Fill the points as a box's axis sees them, then their lengths, and how far they can move.

    `moves` gets the square of the most that a projection moves to first order, the most that it
    moves beyond that, and the height after the first of the two turns.
    """
    d, n = axes.shape
    for i in range(n):
        seen[d, i] = 0.0
    for j in range(d):
        for i in range(n):
            seen[j, i] = axes[j, i]
            seen[d, i] += axes[j, i] ** 2
    for i in range(n):
        seen[d, i] = np.sqrt(seen[d, i])
    if len(middle) > d:
        ca, sa, cb, sb = np.cos(middle[2]), np.sin(middle[2]), np.cos(middle[3]), np.sin(middle[3])
        pitch, yaw = half[2], half[3]
        for i in range(n):
            x, y, z = seen[0, i], seen[1, i], seen[2, i]
            seen[0, i], moves[2, i] = x * cb - z * sb, x * sb + z * cb
            seen[1, i], seen[2, i] = y * ca - moves[2, i] * sa, y * sa + moves[2, i] * ca
        for i in range(n):
            sideways = pitch * abs(seen[2, i]) + yaw * abs(seen[0, i] * sa)
            moves[0, i] = sideways**2 + (yaw * moves[2, i]) ** 2
            moves[1, i] = seen[d, i] * (pitch + yaw) ** 2 / 2


@helper
def _near_model(
    seen: Matrix,
    moves: Matrix,
    middle: Floats,
    half: Floats,
    m: int,
    values: Floats,
    jacobian: Matrix,
    errors: Matrix,
) -> None:
    """Fill ρ, its Jacobian in the box and in the point, and how far below and above it strays.

    A length is convex, and |v + e| ≤ |v| + v·e / |v| + |e|² / 2|v|.
    """
    n, k, corner = len(values), len(middle), 0.0
    for i in range(n):
        values[i] = 0.0
    for j in range(m):
        corner += half[j] ** 2
        at = middle[j]
        for i in range(n):
            values[i] += (seen[j, i] - at) ** 2
    corner = np.sqrt(corner)
    for i in range(n):
        values[i] = np.sqrt(values[i]) + TINY
        move = corner + moves[0, i]
        bend = move * move / (2 * values[i])
        errors[0, i] = moves[1, i]
        errors[1, i] = moves[1, i] + (bend if bend < 2 * move else 2 * move)
    for j in range(m):
        at = middle[j]
        for i in range(n):
            jacobian[k + j, i] = (seen[j, i] - at) / values[i]
        for i in range(n):
            jacobian[j, i] = -jacobian[k + j, i]


@helper
def _far_model(
    seen: Matrix,
    moves: Matrix,
    middle: Floats,
    half: Floats,
    m: int,
    chart: int,
    values: Floats,
    jacobian: Matrix,
    errors: Matrix,
) -> None:
    """Do the same for f, which is the mean of x · unit(s·a·x − b) over s from 0 to 1.

    The second derivative of unit(v) along e is at most 2/√3 · |e|² / |v|².
    """
    n, k, a, half_a = len(values), len(middle), middle[chart], half[chart]
    length, shortest, half_b = 1.0, 1.0, 0.0
    for j in range(m):
        if j != chart:
            length += middle[j] ** 2
            shortest += max(abs(middle[j]) - half[j], 0.0) ** 2
            half_b += half[j] ** 2
    length, shortest, half_b = np.sqrt(length), np.sqrt(shortest), np.sqrt(half_b)
    squares, spans = errors[0], errors[1]
    for i in range(n):
        squares[i] = values[i] = 0.0
    for j in range(m):
        b = 1.0 if j == chart else middle[j]
        for i in range(n):
            squares[i] += seen[j, i] ** 2
            values[i] += b * seen[j, i]
    for i in range(n):
        square, along = squares[i], values[i]
        spans[i] = span = np.sqrt(length * length + a * (a * square - 2 * along))
        values[i] = (a * square - 2 * along) / (span + length)
        jacobian[chart, i] = (square - values[i] * (a * square - along) / span) / (span + length)
    for j in range(m):
        b = 1.0 if j == chart else middle[j]
        for i in range(n):
            jacobian[k + j, i] = (a * seen[j, i] - b) / spans[i]
        if j != chart:
            for i in range(n):
                rise = values[i] * (jacobian[k + j, i] - b / length) - 2 * seen[j, i]
                jacobian[j, i] = rise / (spans[i] + length)
    for i in range(n):
        x, move = np.sqrt(squares[i]), moves[0, i]
        inverse, swing = 1 / (shortest - (abs(a) + half_a) * x), half_a * x
        bend = 0.58 * x * (half_b * (half_b + swing) + swing * swing / 3) * inverse * inverse
        mixed = move * (half_b + swing + (abs(a) + half_a) * move / 2) * inverse
        errors[0, i] = errors[1, i] = bend + mixed + moves[1, i]


@subroutine
def _bound_peak(
    values: Floats, jacobian: Matrix, errors: Matrix, half: Floats, radius: float
) -> tuple[float, float]:
    """Bound the largest distance, by the multipliers of the linearized problem."""
    n, k = len(values), len(half)
    low, high = _range(values)
    level = (low + high) / 2 if radius < 0 else radius
    gradients, offsets, bounds = np.empty((k + 1, 2 * n)), np.empty(2 * n), np.empty(k + 1)
    bounds[k] = (high - low) / 2 if radius < 0 else 0.0
    for j in range(k):
        bounds[j] = half[j]
        bounds[k] += 8 * half[j] * (1 + half[j]) if radius < 0 else 0.0  # more than f can change
        for i in range(n):
            gradients[j, i], gradients[j, n + i] = jacobian[j, i], -jacobian[j, i]
    for i in range(n):
        gradients[k, i], gradients[k, n + i] = -1.0, 1.0
        offsets[i] = values[i] - level - errors[0, i]
        offsets[n + i] = level - values[i] - errors[1, i]
    _, rows, multipliers = dual_simplex(gradients, offsets, bounds)
    lower = 0.0
    for slot in range(len(rows)):
        lower += multipliers[slot] * offsets[rows[slot]]
    for j in range(k + 1):
        slope = 0.0
        for slot in range(len(rows)):
            slope += multipliers[slot] * gradients[j, rows[slot]]
        lower -= (abs(slope) + _ROUNDING) * bounds[j]
    return lower, max(high - level, level - low)


@subroutine
def _bound_sum(
    values: Floats,
    jacobian: Matrix,
    errors: Matrix,
    half: Floats,
    radius: float,
    weights: Floats,
    power: float,
    multipliers: Matrix,
) -> tuple[float, float]:
    """Bound the norm by Hölder's inequality, with the multipliers of the box's middle.

    Those of two radii around the best one are mixed to add up to 0, so the radius drops out.
    """
    n = len(values)
    least, most = _range(values)
    low, high = (least - EPS, most + 2 * EPS * (1 + abs(most))) if radius < 0 else (radius, radius)
    below, above, spare = multipliers[0], multipliers[1], multipliers[2]
    upper, surplus = _multipliers(values, weights, low, power, below)
    shortfall, mix = -_multipliers(values, weights, high, power, above)[1], 0.0
    if radius < 0:
        level = 0.0
        for i in range(n):
            level += weights[i] * values[i]
        for turn in range(60):
            cost, balance = _multipliers(values, weights, level, power, spare)
            upper = min(upper, cost)
            if balance > 0:
                low, surplus, below, spare = level, balance, spare, below
            else:
                high, shortfall, above, spare = level, -balance, spare, above
            mix = surplus / (surplus + shortfall) if surplus > 0 else 0.0
            if (high - low) * min(surplus, shortfall) <= 1e-6 * upper + 1e-3 * half[0]:
                break
            level = low + (high - low) * (mix if turn % 2 else 0.5)
    lower, width = 0.0, most - least + abs(low - least)
    for i in range(n):
        spare[i] = multiplier = below[i] + mix * (above[i] - below[i])
        lower += multiplier * (
            values[i] - low + (-errors[0, i] if multiplier > 0 else errors[1, i])
        )
    for j in range(len(half)):
        slope = 0.0
        for i in range(n):
            slope += spare[i] * jacobian[j, i]
        lower -= abs(slope) * half[j]
        width += 8 * half[j]
    # Each of the sums has n terms, and the multipliers add up to at most 1 in size.
    return lower - 4 * (n + 8) * EPS * width, upper


@subroutine
def _multipliers(
    values: Floats, weights: Floats, level: float, power: float, out: Floats
) -> tuple[float, float]:
    """Fill the norm's gradient at values − level. Return the norm and the gradient's sum."""
    cost, balance = 0.0, 0.0
    if power == 1:
        for i in range(len(values)):
            out[i] = weights[i] if values[i] > level else -weights[i]
    elif power == 2:
        for i in range(len(values)):
            out[i] = weights[i] * (values[i] - level)
    else:
        for i in range(len(values)):
            size = weights[i] * raised(abs(values[i] - level), power - 1)
            out[i] = size if values[i] > level else -size
    for i in range(len(values)):
        cost += out[i] * (values[i] - level)
    norm = cost ** (1 / power)
    factor = norm / cost if LEAST_COST < cost < np.inf else 0.0
    for i in range(len(values)):
        out[i] *= factor
        balance += out[i]
    return norm, balance


@helper
def _range(values: Floats) -> tuple[float, float]:
    low = high = values[0]
    for i in range(len(values)):
        low = values[i] if values[i] < low else low
        high = values[i] if values[i] > high else high
    return low, high
