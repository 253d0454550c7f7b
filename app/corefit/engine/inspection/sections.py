"""Find a cylinder's sections from its points' heights, in any order."""

import numpy as np

from corefit.engine.arrays import Floats, Rows

_THICKEST = 0.2  # of the radius: a section that was scanned 6° off square
_THICKEST_BY_GAP = 3.0  # more is a turn of a helix, which a keyway has cut from the next
_SAME_HEIGHT = 1e-4  # of the length
_LEAST_CONTRAST = 3.0  # between the narrowest gap between sections and the widest inside one
_CANDIDATES = 3
_LEAST_POINTS = 5


def find_sections(heights: Floats, radius: float) -> list[Rows]:
    """Return the rows of each thin slab of points, from the lowest. A helix or a cloud has none.

    The gaps between sorted heights are of two kinds, so the cut is where their sizes jump.
    """
    order = np.argsort(heights, kind="stable")
    ordered = heights[order]
    gaps = np.diff(ordered)
    floor = _SAME_HEIGHT * (ordered[-1] - ordered[0])
    widest = np.append(np.sort(gaps[gaps > floor])[::-1], floor)
    contrasts = (widest[:-1] / widest[1:])[: len(heights) // 3]
    for at in np.argsort(-contrasts)[:_CANDIDATES]:
        if contrasts[at] < _LEAST_CONTRAST:
            break
        edges = np.concatenate([[0], np.flatnonzero(gaps >= widest[at]) + 1, [len(heights)]])
        thickest = (ordered[edges[1:] - 1] - ordered[edges[:-1]]).max()
        if thickest <= min(_THICKEST * radius, _THICKEST_BY_GAP * widest[at]):
            counts = np.diff(edges)
            is_section = counts >= min(_LEAST_POINTS, counts.max())
            # Many small slabs are the lines of a cage. Just one is a section that was broken off.
            is_section |= (~is_section).sum() == 1
            return [order[edges[slab] : edges[slab + 1]] for slab in np.flatnonzero(is_section)]
    return []
