"""Tell specks and other objects from the surface.

A speck, such as dust, stands out from its neighbours and is narrow. A wider patch that does so
is a dent or a burr, and stays. Points far off the whole surface, as a target's stem is, or in a
second layer over it, belong to something else. They are dropped so that the fit is right, but a
patch of them stops a pass.
"""

from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Matrix, Rows
from corefit.engine.inspection.geometry import Geometry, Zone
from corefit.engine.inspection.layouts.base import Gaps
from corefit.engine.inspection.neighbourhoods import Neighbourhoods, connected
from corefit.engine.inspection.robust import far_points, is_deep
from corefit.engine.inspection.scratches import lined_up
from corefit.engine.rounding import EPS

_WIDEST_SPECK = 0.02  # of the feature's size
_ROUNDS = 5
_MOST_LINED_UP = 5000  # points
_CROWD = 0.02  # of the points: so many strays may mask others, which a next round finds


@dataclass(frozen=True)
class OutlierRule:
    """A speck is over `sigma` deviations from its neighbours, and at most `widest_speck` across."""

    sigma: float
    max_fraction: float
    widest_speck: float


@dataclass(frozen=True)
class Outliers:
    """The `rows` to drop, the farthest first, and how many of them are in connected patches."""

    rows: Rows
    in_patches: int = 0


def find_outliers(geometry: Geometry, points: Matrix, rule: OutlierRule) -> Outliers:
    # One step of a coarse gauge is no outlier, however seldom it takes one.
    least_scale = max(geometry.resolution(points) / 2, 64 * EPS * float(np.abs(points).max()))
    zone, is_far = far_points(geometry, points, rule.sigma, least_scale)
    deviations, spots = zone.deviations_of(points), geometry.spots(zone, points)
    size = geometry.size(zone, points[~is_far])
    speck = min(rule.widest_speck, _WIDEST_SPECK * size)
    is_dropped, is_in_patch = np.zeros((2, len(points)), np.bool_)

    if len(rows := np.flatnonzero(is_far)):
        groups = Neighbourhoods(spots, speck, ~is_far).groups(rows, np.ones(len(rows)))
        is_foreign = np.isin(groups.labels, groups.labels[is_deep(deviations[rows], size)])
        is_dropped[rows[is_foreign]] = True
        is_in_patch[rows[is_foreign & groups.is_patch]] = True

    for _ in range(_ROUNDS):
        rest = np.flatnonzero(~is_dropped)
        near = Neighbourhoods(spots[rest], speck)
        heights, scales = near.prominences(deviations[rest])
        thresholds = rule.sigma * np.maximum(scales, least_scale)
        raised = np.flatnonzero(heights > thresholds / 2)  # with the flanks, for a true width
        groups = near.groups(raised, heights[raised])
        is_stray = heights[raised] > thresholds[raised]
        is_stray &= ~groups.is_patch | groups.is_a_layer
        strays, in_layers = rest[raised[is_stray]], rest[raised[is_stray & groups.is_patch]]
        is_dropped[strays], is_in_patch[in_layers] = True, True
        if len(strays) < _CROWD * len(rest):
            break

    specks = np.flatnonzero(is_dropped & ~is_in_patch)
    is_dropped[_in_scratches(geometry, zone, points, specks, speck)] = False
    rows = np.flatnonzero(is_dropped)
    farthest_first = np.argsort(-np.abs(deviations[rows]), kind="stable")
    return Outliers(rows[farthest_first], int(is_in_patch[rows].sum()))


def _in_scratches(
    geometry: Geometry, zone: Zone, points: Matrix, specks: Rows, width: float
) -> Rows:
    if not 3 <= len(specks) <= _MOST_LINED_UP:
        return specks[:0]
    if (places := geometry.layout(zone, points, Gaps()).unrolled()) is None:
        return specks[:0]
    labels = connected(places[specks], width)
    centres = np.column_stack([np.bincount(labels, axis) for axis in places[specks].T])
    return specks[lined_up(centres / np.bincount(labels)[:, None], places, width)[labels]]
