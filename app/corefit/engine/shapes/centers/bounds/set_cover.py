"""Decide whether k balls of one radius cover a few witnesses, as a set cover.

Local search finds most covers. The dual of the linear relaxation, a fractional packing of more
than k, refutes most of the rest, and an integer program settles what is left if it is small.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.set_cover import WIDENING, covering_centers, search_cover
from corefit.engine.rounding import LONG_SUM, round_down

_MOST_SETS = 60_000  # that one ball can cover
_MOST_ENTRIES = 1 << 23  # of the matrix of points by sets: 64 MB
_MOST_LISTING_WORK = 1_500_000_000  # coordinates compared, a second or so
_MOST_INTEGER_ENTRIES = 80_000  # larger integer programs seldom end in time
_MOST_NODES = 200  # of the integer program
_MOST_SECONDS = 3.0  # a last resort, as the integer program cannot be interrupted


@dataclass(frozen=True)
class Decision:
    """Centres that cover within the tolerance, or witnesses that no k balls cover, or neither."""

    centers: Matrix | None = None
    needed: Rows | None = None
    is_hopeless: bool = False


def decide(points: Matrix, start: Matrix, tolerance: float, rng: np.random.Generator) -> Decision:
    """Decide for balls of radius 1. `start` holds k centres to search from."""
    from scipy.spatial.distance import cdist

    centers, work_left = covering_centers(points, tolerance, _MOST_SETS, _MOST_LISTING_WORK)
    if work_left < 0 or len(centers) * len(points) > _MOST_ENTRIES:
        return Decision(is_hopeless=True)
    # A set must hold all that the kernel put in it, so take more than its rounding.
    members = (cdist(points, centers) <= 1 + tolerance + 2 * WIDENING).astype(np.float64)
    k, seed = len(start), int(rng.integers(1 << 30))
    chosen, covers = search_cover(members, cdist(start, centers).argmin(axis=1), 40 * k + 200, seed)
    if covers:
        return Decision(centers[chosen])
    shares = _packing(members)
    spare = k - round_down(shares.sum(), LONG_SUM)
    if spare < 0:
        return Decision(needed=np.flatnonzero(shares))
    # Every set in a cover wastes what it holds short of 1, and the wastes fit in `spare`.
    usable = np.flatnonzero(1 - shares @ members <= spare)
    chosen, covers = search_cover(members, chosen, 400 * k + 2000, seed)
    if covers:
        return Decision(centers[chosen])
    return _exactly(members[:, usable], centers[usable], k)


def _packing(members: Matrix) -> Floats:
    """Return shares of the points, of greatest sum, such that no set holds more than 1."""
    from scipy.optimize import linprog
    from scipy.sparse import csc_array

    m, count = members.shape
    rows: Any = -csc_array(members)  # SciPy's type stubs omit sparse constraints
    found = linprog(np.ones(count), rows, -np.ones(m), options={"presolve": False})
    if found.status != 0:
        return np.zeros(m)
    shares = np.where(found.ineqlin.marginals < -1e-9, -found.ineqlin.marginals, 0.0)
    return np.asarray(shares / max((shares @ members).max(), 1.0))


def _exactly(members: Matrix, centers: Matrix, k: int) -> Decision:
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import csc_array

    m, count = members.shape
    if not members.any(axis=1).all():
        return Decision(needed=np.arange(m))
    if members.sum() > _MOST_INTEGER_ENTRIES:
        return Decision()
    ones = np.ones(count)
    found = milp(
        ones,
        integrality=np.ones(count, np.int8),
        bounds=Bounds(0, 1),
        constraints=[LinearConstraint(csc_array(members), lb=1), LinearConstraint(ones, ub=k)],
        options={"node_limit": _MOST_NODES, "time_limit": _MOST_SECONDS, "mip_rel_gap": 1.0},
    )
    if found.x is not None:
        return Decision(np.resize(centers[found.x > 0.5], (k, centers.shape[1])))
    return Decision(needed=np.arange(m)) if found.status == 2 else Decision()
