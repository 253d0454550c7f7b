"""Restart a local search until its best result has been found several times over.

A search whose best minimum keeps recurring is unlikely to have missed a better one, so easy
inputs take few restarts and hard ones many, whatever their size.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from corefit.engine.core.source import Source

_Found = TypeVar("_Found")

_BATCH = 4  # fixed, so that the thread count cannot change the result
_REPEATS = 3  # times that the best minimum must be found
_SAME_COST = 1.005  # costs within this factor are one minimum


def best_of_restarts(
    source: Source,
    search: Callable[[np.random.Generator], tuple[_Found, float]],
    most: int,
    negligible: float,
    rng: np.random.Generator,
) -> _Found:
    """`search` returns a result and its cost. A cost below `negligible` needs no second opinion."""
    found: list[tuple[_Found, float]] = []
    while len(found) < most:
        found += source.each(search, rng.spawn(min(_BATCH, most - len(found))))
        costs = np.array([cost for _, cost in found])
        if costs.min() <= negligible or np.sum(costs <= _SAME_COST * costs.min()) >= _REPEATS:
            break
    return min(found, key=lambda own: own[1])[0]
