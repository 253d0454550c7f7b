"""Costs from distances."""

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.kernels.compiler import helper, kernel

COST, WEIGHT, COUNT = range(3)  # the rows of a tally


@helper
def raised(distance: float, power: float) -> float:
    """Return distance^power, without a call to pow for whole powers."""
    if power == 2.0:
        return distance * distance
    if power == 1.0:
        return distance
    whole = int(power)
    if whole != power:
        return float(distance**power)
    result = 1.0
    while whole:
        result *= distance if whole & 1 else 1.0
        distance *= distance
        whole >>= 1
    return result


@kernel
def tally(
    labels: Labels, distances: Floats, weights: Floats, parts: int, power: float, is_max: bool
) -> Matrix:
    """Return three rows, with a column for each part: its cost, weight and count of points."""
    totals = np.zeros((3, parts))
    for i in range(len(labels)):
        if weights[i] > 0:
            part = labels[i]
            if is_max:
                totals[COST, part] = max(totals[COST, part], distances[i])
            else:
                totals[COST, part] += weights[i] * raised(distances[i], power)
            totals[WEIGHT, part] += weights[i]
            totals[COUNT, part] += 1
    return totals
