"""Score a tile in bytes, which is four times as fast, and measure the few centres that may win.

A point p and a centre c are each rounded to whole multiples of their own step, as p̂ and ĉ. Then

    |c·p − ĉ·p̂| ≤ |c| · |p − p̂| + |c − ĉ| · |p̂|,

so each score has a known floor. Only a centre whose floor is below the exact score of the
likeliest one can be nearer than that, and those are measured in float64.

One direction often holds most of the spread, as brightness does in images. The parts of p and c
along it are then multiplied in float32, and only what is left is rounded, in much finer steps.
"""

from typing import Any, NamedTuple

import numpy as np

from corefit.engine.arrays import (
    Floats,
    Floats32,
    Labels,
    Matrix,
    Matrix32,
    Out,
    Points,
    WordMatrix,
)
from corefit.engine.kernels.compiler import helper, subroutine
from corefit.engine.kernels.lanes import (
    HAS_BYTE_PRODUCTS,
    NARROW,
    as_narrow,
    byte_products,
    if_less,
    less_bits,
    load,
    lowest_bit,
    minus,
    narrow,
    over,
    root,
    rounded,
    store,
    times,
    times_plus,
    total,
    with_byte,
    words,
)
from corefit.engine.kernels.screen import aligned, ranked, square_to

_LEAST_DIMENSIONS, _LEAST_CENTERS = 24, 48  # with fewer, rounding a point costs more than it saves
_MOST_DIMENSIONS = 1 << 14  # sums fit a word, and float32 sums are right to 0.1%
_LEVELS = 127
_LEAST_SQUARE, _MOST_SQUARE = 1e-30, 1e30  # between them, nothing underflows or overflows
_LEAST_AXIS_SHARE, _AXIS_STEPS = 0.3, 3  # of the spread; steps of power iteration
_CENTERS_PER_RIVAL = 16  # measuring one costs about what bytes save on this many


class Bytes(NamedTuple):
    """The centres in bytes, with rows to spare as in `laid_out`, and room for a tile's work."""

    packed: WordMatrix  # −c over its step, four axes to a word
    offsets: Labels  # each cancels the 128 that is added to a point's bytes
    steps: Floats32
    lengths: Floats32
    looseness: float  # the largest |c − ĉ| / |c|
    axis: Floats32  # the direction that is taken out first: a unit vector, or zeros
    alongs: Floats32  # −c · axis
    tile: Labels
    floors: Floats32  # of each centre's score, in each lane
    ceilings: Floats32  # of each lane's least score


@helper
def suits_bytes(halves: Floats32, k: int, d: int) -> bool:
    if not (
        HAS_BYTE_PRODUCTS and k >= _LEAST_CENTERS and _LEAST_DIMENSIONS <= d <= _MOST_DIMENSIONS
    ):
        return False
    reach = 0.0
    for center in range(k):
        reach += halves[center]
    return reach < _MOST_SQUARE


@subroutine
def in_bytes(factors: Matrix32, count: int) -> Bytes:
    """Round the first `count` centres. With none, this costs next to nothing."""
    d = factors.shape[1] if count else 0
    quads, axis, rest = -(-d // 4), _main_axis(factors, count, d), np.zeros(d, np.float32)
    packed, offsets = np.zeros((count, quads), np.int32), np.zeros(count, np.int32)
    steps, lengths = np.zeros(count, np.float32), np.zeros(count, np.float32)
    alongs, whole, looseness = np.zeros(count, np.float32), packed.view(np.int8), 0.0
    for center in range(count):
        row, largest = factors[center], np.int32(0)
        along = alongs[center] = _product(row, axis)
        for at in range(d):
            rest[at] = row[at] - along * axis[at]
        for bits in rest.view(np.int32):  # floats order as their bits do, and this vectorizes
            largest = max(largest, np.int32(bits & 0x7FFFFFFF))
        step = np.float32((np.int32(largest).view(np.float32) + _LEAST_SQUARE) / _LEVELS)
        inverse, square, miss, level_sum = 1 / step, _LEAST_SQUARE, 0.0, 0
        for at in range(d):
            value = np.float64(rest[at])
            level = np.int32(np.rint(value * inverse))
            whole[center, at] = level
            square += value * value
            miss += (value - np.float64(step) * level) ** 2
            level_sum += int(level)
        offsets[center], steps[center], lengths[center] = -128 * level_sum, step, np.sqrt(square)
        looseness = max(looseness, np.sqrt(miss / square))
    tile, floors = aligned(quads * NARROW, np.int32), aligned(count * NARROW, np.float32)
    ceilings = np.zeros(NARROW, np.float32)
    return Bytes(packed, offsets, steps, lengths, looseness, axis, alongs, tile, floors, ceilings)


@helper
def _main_axis(factors: Matrix32, count: int, d: int) -> Floats32:
    """Estimate it from some of the centres. It has zeros up to a multiple of four axes."""
    axis, pulled = np.zeros(d + 3, np.float32), np.zeros(d)
    for step in range(_AXIS_STEPS if count else 0):
        held = spread = square = 0.0
        for center in range(0, count, 1 + count // 32):
            row = factors[center]
            along = _product(row, axis if step else factors[0])
            held, spread = held + along * along, spread + _product(row, row)
            for at in range(d):
                pulled[at] = along * row[at] + (pulled[at] if center else 0.0)
        for at in range(d):
            square += pulled[at] ** 2
        is_kept = square > 0 and (step < _AXIS_STEPS - 1 or held > _LEAST_AXIS_SHARE * spread)
        for at in range(d):
            axis[at] = pulled[at] / np.sqrt(square) if is_kept else 0.0
    return axis


@helper
def _product(row: Floats32, other: Floats32) -> float:
    product = 0.0
    for at in range(len(row)):
        product += np.float64(row[at]) * other[at]
    return product


@subroutine
def screen_bytes(
    tile: Floats32, d: int, centers: Bytes, halves: Floats32, found: Floats32, margins: Floats32
) -> bool:
    """Write the floors, each lane's likeliest centre, and about its margin over the next.

    The ceilings are left as −|p|²/2, with room for rounding. Returns False if a point is too far.
    """
    whole, largest, along = _sizes(tile, d, centers.axis, narrow(0.0))
    if not total(whole) < _MOST_SQUARE:
        return False
    square = whole
    if total(times(along, along)) > 0:
        square, largest, _ = _sizes(tile, d, centers.axis, along)
    step = times(root(minus(largest, narrow(-_LEAST_SQUARE))), narrow(1 / _LEVELS))
    length, miss = root(square), root(_round_tile(tile, d, centers, along, step))
    # The slack is per unit of |c|. The 1% covers its own rounding, and the 1e-12 underflow.
    slack = times_plus(miss, narrow(1.01 * (1 + centers.looseness)), narrow(1e-12))
    slack = times_plus(length, narrow(1.01 * centers.looseness), slack)
    # All else in float32 is off by under (d + 32) · 2^-24 of |c|²/2 + |p|². This is twice that.
    rounding = (d + 32) * 2.0**-23
    store(centers.ceilings, 0, times(whole, narrow(rounding - 0.5)))
    point = along, step, slack, np.float32(1 - rounding)
    best, second, label = narrow(np.inf), narrow(np.inf), narrow(0.0)
    packed, offsets = centers.packed, centers.offsets
    for j in range(0, len(halves), 4):
        a, b, c, e = (
            words(offsets[j]),
            words(offsets[j + 1]),
            words(offsets[j + 2]),
            words(offsets[j + 3]),
        )
        for quad in range(packed.shape[1]):
            levels = load(centers.tile, quad * NARROW)
            a = byte_products(levels, words(packed[j, quad]), a)
            b = byte_products(levels, words(packed[j + 1, quad]), b)
            c = byte_products(levels, words(packed[j + 2, quad]), c)
            e = byte_products(levels, words(packed[j + 3, quad]), e)
        best, second, label = ranked(_floor(a, j, point, centers, halves), j, best, second, label)
        best, second, label = ranked(
            _floor(b, j + 1, point, centers, halves), j + 1, best, second, label
        )
        best, second, label = ranked(
            _floor(c, j + 2, point, centers, halves), j + 2, best, second, label
        )
        best, second, label = ranked(
            _floor(e, j + 3, point, centers, halves), j + 3, best, second, label
        )
    store(found, 0, label)
    store(margins, 0, minus(second, best))
    return True


@helper
def measure_rivals(
    points: Points,
    start: int,
    count: int,
    padded: Matrix,
    centers: Bytes,
    labels: Out[Labels],
    squares: Out[Floats],
    margins: Floats32,
) -> bool:
    """Move points from their likeliest centre to any nearer one. Says if bytes were worth it."""
    k, width = padded.shape
    ceilings, rivals = centers.ceilings, 0
    for lane in range(NARROW):
        own = squares[start + lane] * (0.5 + 1e-6) + _LEAST_SQUARE if lane < count else -np.inf
        ceilings[lane] += own
    highest = load(ceilings, 0)
    for center in range(k):
        bits = less_bits(load(centers.floors, center * NARROW), highest)
        while bits:
            lane = lowest_bit(bits)
            bits &= bits - np.uint64(1)
            i = max(start + lane, 0)
            if center == labels[i]:
                continue
            square = square_to(points, i, padded, center, width)
            rivals += 1
            if square < squares[i] or (square == squares[i] and center < labels[i]):
                margins[lane] = (squares[i] - square) / 2
                labels[i], squares[i] = center, square
    return bool(rivals * _CENTERS_PER_RIVAL <= NARROW * k)


@helper
def _sizes(tile: Floats32, d: int, axis: Floats32, along: Any) -> tuple[Any, Any, Any]:
    """Return |q|², the largest square of a coordinate, and q · axis, for q = p − along · axis."""
    square = largest = product = narrow(0.0)
    for at in range(d):
        values = times_plus(along, narrow(-axis[at]), load(tile, at * NARROW))
        square, own = times_plus(values, values, square), times(values, values)
        largest = if_less(largest, own, own, largest)
        product = times_plus(values, narrow(axis[at]), product)
    return square, largest, product


@helper
def _round_tile(tile: Floats32, d: int, centers: Bytes, along: Any, step: Any) -> Any:
    """Return each lane's |p − p̂|². The tile has zeros up to a multiple of four axes."""
    inverse, back, miss = over(narrow(1.0), step), minus(narrow(0.0), step), narrow(0.0)
    for first in range(0, d, 4):
        packed = words(0)
        for byte in range(4):
            at = max(first + byte, 0)
            values = times_plus(along, narrow(-centers.axis[at]), load(tile, at * NARROW))
            levels = rounded(times(values, inverse))
            left = times_plus(levels, back, values)
            packed, miss = with_byte(packed, levels), times_plus(left, left, miss)
        store(centers.tile, first // 4 * NARROW, packed)
    return miss


@helper
def _floor(sums: Any, j: int, point: Any, centers: Bytes, halves: Floats32) -> Any:
    along, step, slack, kept = point
    floor = times_plus(slack, narrow(-centers.lengths[j]), narrow(halves[j] * kept))
    floor = times_plus(along, narrow(centers.alongs[j]), floor)
    floor = times_plus(times(as_narrow(sums), step), narrow(centers.steps[j]), floor)
    store(centers.floors, j * NARROW, floor)
    return floor
