"""The small steps of a search for flats, each of which NumPy would spend longer setting up."""

import math

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Out, Rows
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.kernels.residuals import dot
from corefit.engine.rounding import TINY

_POWER_STEPS = 3
_MOST_SWEEPS = 4


@kernel
def orthonormalize(flats: Out[Cube]) -> None:
    """Make each flat's basis orthonormal by Gram-Schmidt, which keeps its rows' signs.

    Unlike reflections, that rounds each entry by its own size, so a flat along a huge column keeps
    its slope in the others. A row that depends on earlier ones is replaced.
    """
    for flat in flats:
        for row in range(1, len(flat)):
            _orthonormalize_row(flat, row)


@kernel
def flats_through(points: Matrix, members: Rows, ends: Rows, j: int, through_origin: bool) -> Cube:
    """Fit a flat to each group of points, roughly by least squares.

    Group g is `members[ends[g - 1]:ends[g]]`. Each basis row starts toward the point that is
    farthest from the flat so far, and takes a few steps of the power method.
    """
    d = points.shape[1]
    flats = np.zeros((len(ends), j + 1, d))
    for group, flat in enumerate(flats):
        own = members[ends[group - 1] if group else 0 : ends[group]]
        offsets, along = np.empty((len(own), d)), np.empty(len(own))
        if not through_origin:
            for member in own:
                _add_scaled(flat[0], 1 / len(own), points[member])
        for i, member in enumerate(own):
            for axis in range(d):
                offsets[i, axis] = points[member, axis] - flat[0, axis]
        for row in range(1, j + 1):
            for i in range(len(own)):
                along[i] = dot(offsets[i], offsets[i])
            _add_scaled(flat[row], 1.0, offsets[along.argmax()])
            for step in range(_POWER_STEPS + 1):
                _orthonormalize_row(flat, row)
                for i in range(len(own)):
                    along[i] = dot(offsets[i], flat[row])
                if step < _POWER_STEPS:
                    flat[row].fill(0.0)
                    for i in range(len(own)):
                        _add_scaled(flat[row], along[i], offsets[i])
            for i in range(len(own)):
                _add_scaled(offsets[i], -along[i], flat[row])
    return flats


@kernel
def exchanged(offers: Matrix, start: Rows) -> tuple[Rows, float]:
    """Lower Σ over columns of the least chosen row, one exchange at a time, as k-medoids does.

    The slots take turns from the first. Returns the chosen rows and that sum.
    """
    chosen, others, least = start.copy(), np.empty(offers.shape[1]), np.inf
    settled = 0
    for turn in range(_MOST_SWEEPS * len(chosen)):
        slot = turn % len(chosen)
        others.fill(np.inf)
        for other in range(len(chosen)):
            if other != slot:
                own = offers[chosen[other]]
                for i in range(len(others)):
                    others[i] = own[i] if own[i] < others[i] else others[i]
        settled += 1
        for row, own in enumerate(offers):
            cost = 0.0
            for i in range(len(others)):
                cost += own[i] if own[i] < others[i] else others[i]
            if cost < least:
                chosen[slot], least, settled = row, cost, 1
        if settled == len(chosen):
            break
    return chosen, least


@subroutine
def _orthonormalize_row(flat: Matrix, row: int) -> None:
    own = flat[row]
    for spare in range(len(own) + 1):  # some coordinate axis is independent of the earlier rows
        largest = 0.0
        for value in own:
            largest = max(largest, abs(value))
        if TINY < largest < np.inf:
            for axis in range(len(own)):
                own[axis] /= largest
            for _ in range(2):  # the second sweep removes the first one's rounding
                for earlier in range(1, row):
                    _add_scaled(own, -dot(own, flat[earlier]), flat[earlier])
            length = math.sqrt(dot(own, own))
            if length > 1e-14:
                for axis in range(len(own)):
                    own[axis] /= length
                return
        own.fill(0.0)
        own[spare % len(own)] = 1.0


@helper
def _add_scaled(target: Floats, factor: float, values: Floats) -> None:
    for axis in range(len(target)):
        target[axis] += factor * values[axis]
