"""How near a point can come to a shape when each of its coordinates may move a little.

Each function takes the points' offsets from the shape, and never understates what is left.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.rounding import SMALL_SQUARE, TINY


def outside_box(residuals: Matrix, leeways: Matrix) -> Floats:
    """Move towards the nearest place on the shape, column by column. This holds for any shape."""
    return np.asarray(np.linalg.norm(np.maximum(np.abs(residuals) - leeways, 0), axis=1))


def outside_plane(residuals: Matrix, leeways: Matrix) -> Floats:
    """A hyperplane can be reached along any one column, so the columns' moves add up."""
    distances = np.linalg.norm(residuals, axis=1)
    moves = np.einsum("ij,ij->i", np.abs(residuals), leeways) / np.where(distances, distances, 1)
    return np.asarray(np.maximum(distances - moves, 0))


def outside_flat(residuals: Matrix, leeways: Matrix, basis: Matrix) -> Floats:
    """Also try the place on the flat where most of the offset lies along the coarse columns."""
    finest = np.maximum(leeways.min(axis=0), TINY)
    weights = finest.min() / finest
    slides = np.linalg.lstsq((basis * weights).T, (residuals * weights).T, rcond=SMALL_SQUARE)[0]
    slid = np.nan_to_num(residuals - slides.T @ basis, nan=np.inf)
    with np.errstate(over="ignore"):
        return np.minimum(outside_box(residuals, leeways), outside_box(slid, leeways))
