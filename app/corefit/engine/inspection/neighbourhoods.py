"""Which points of a surface are neighbours, at the scale of a speck."""

from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix, Rows
from corefit.engine.inspection.robust import MEDIAN_TO_SIGMA

_NEIGHBOURS = 15  # cells, each half a speck wide, so a speck is never the most of them
_BESIDE = 5
_LINK = 1.6  # in spacings: diagonal neighbours on a grid are connected, and the next ones are not
_SKIRT = 0.2  # of its height, where a bump's width is taken
_LEAST_PATCH = 1.5  # cells' worth of points; fewer are specks that lie close by chance
_MOST_CELLS_ACROSS = 2**20


@dataclass(frozen=True)
class Groups:
    """For each of some points, its connected group, and what that group is like.

    A patch is wider than a speck. A layer has other points all through it.
    """

    labels: Rows
    is_patch: Flags
    is_a_layer: Flags


class Neighbourhoods:
    """Points in cells half a speck wide. One point speaks for each, so dense scans cost no more.

    The spacing is taken among the points `on_surface`, which are all by default.
    """

    def __init__(self, spots: Matrix, speck: float, on_surface: Flags | None = None) -> None:
        from scipy.spatial import KDTree

        self.spots, self.speck = spots, speck
        corner = spots.min(axis=0)
        side = max(speck / 2, float((spots.max(axis=0) - corner).max()) / (_MOST_CELLS_ACROSS - 1))
        grid = ((spots - corner) / side).astype(np.int64)
        _, self.speakers, self.cells, self.counts = np.unique(
            grid @ _MOST_CELLS_ACROSS ** np.arange(spots.shape[1]), True, True, True
        )
        chosen = spots[self.speakers]
        ranks = list(range(1, min(_NEIGHBOURS, len(chosen)) + 1))
        distances, self.neighbours = KDTree(chosen).query(chosen, ranks)
        second_nearest = distances[:, :3].max(axis=1)
        if on_surface is not None:
            second_nearest = second_nearest[np.unique(self.cells[on_surface])]
        self.spacing = float(np.median(second_nearest))

    def prominences(self, deviations: Floats) -> tuple[Floats, Floats]:
        """Return how far each point is from its neighbours' level, and their robust spread.

        The spread is the local one where that is wider, so a burst of chatter stays whole.
        """
        around = deviations[self.speakers][self.neighbours]
        levels = np.median(around, axis=1)
        spreads = MEDIAN_TO_SIGMA * np.median(np.abs(around - levels[:, None]), axis=1)
        # Near the edge of a step, a point may be on the level of either side.
        beside = levels[self.neighbours[:, :_BESIDE]]
        low, high = beside.min(axis=1)[self.cells], beside.max(axis=1)[self.cells]
        heights = np.abs(deviations - np.clip(deviations, low, high))
        return heights, np.maximum(spreads, np.median(spreads))[self.cells]

    def groups(self, rows: Rows, heights: Floats) -> Groups:
        """Join those of the rows that are adjacent. Each stands `heights` above the surface."""
        spots, cells = self.spots[rows], self.cells[rows]
        _, firsts, own_cells = np.unique(cells, return_index=True, return_inverse=True)
        labels = connected(spots[firsts], _LINK * self.spacing)[own_cells]
        peaks = np.zeros(count := labels.max(initial=-1) + 1)
        np.maximum.at(peaks, labels, heights)

        is_body = heights >= _SKIRT * peaks[labels]
        body, members = labels[is_body], np.bincount(labels[is_body], minlength=count)
        low, high = (np.full((count, spots.shape[1]), end) for end in (np.inf, -np.inf))
        np.minimum.at(low, body, spots[is_body])
        np.maximum.at(high, body, spots[is_body])
        # m points in a row span m − 1 steps, and stand for m.
        widths = np.linalg.norm(high - low, axis=1) * members / np.maximum(members - 1, 1)
        covered = np.bincount(body, 1 / self.counts[cells[is_body]], count)
        is_joined = 2 * np.bincount(body, self._touch_others(rows[is_body]), count) > members
        is_patch = (widths > self.speck) & (covered > _LEAST_PATCH) & is_joined

        is_among_others = ~np.isin(self.neighbours[cells[is_body], :2][:, -1], cells[is_body])
        is_a_layer = (2 * np.bincount(body, is_among_others, count) > members) & (members > 1)
        return Groups(labels, is_patch[labels], is_a_layer[labels])

    def _touch_others(self, rows: Rows) -> Flags:
        """Mark those of the rows that have another among their three nearest in the same cells."""
        from scipy.spatial import KDTree

        around = np.flatnonzero(np.isin(self.cells, self.cells[rows]))
        _, nearest = KDTree(self.spots[around]).query(self.spots[rows], [2, 3, 4])
        touches: Flags = np.append(np.isin(around, rows), False)[nearest].any(axis=1)
        return touches


def connected(spots: Matrix, reach: float) -> Rows:
    """Number the groups of spots that are joined by steps of at most `reach`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    pairs = KDTree(spots).query_pairs(reach, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), (len(spots),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.int64)
