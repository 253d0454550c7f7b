"""Sections of a cylinder or a cone whose points do not lie on level circles."""

import math

import numpy as np

from corefit.engine.arrays import Matrix
from corefit.engine.inspection.directions import plane_axes
from corefit.engine.inspection.geometry import Zone

_MOST_SLABS, _SLAB_POINTS = 16, 24


def median_line(zone: Zone, turns: int | None) -> Matrix:
    """Return the centres of slabs of a helix or a cloud, and the ends of its axis.

    In each slab, the first harmonic of the deviations is the centre's offset from the axis.
    """
    assert zone.axis is not None
    across, offsets = plane_axes(zone.axis), zone.points - zone.origin
    heights, angles = offsets @ zone.axis, np.arctan2(*(across @ offsets.T)[::-1])
    line = [zone.origin + height * zone.axis for height in (heights.min(), heights.max())]
    count = min(turns or _MOST_SLABS, _MOST_SLABS, len(heights) // _SLAB_POINTS)
    for rows in np.array_split(np.argsort(heights), count) if count > 2 else ():
        waves = [wave(upr * angles[rows]) for upr in (1, 2) for wave in (np.cos, np.sin)]
        level = heights[rows].mean()
        modes = np.column_stack([*waves, np.ones(len(rows)), heights[rows] - level])
        shift = np.linalg.lstsq(modes, zone.deviations[rows])[0][:2]
        line.insert(-1, zone.origin + level * zone.axis + shift @ across)
    return np.array(line)


def levelled(zone: Zone, section: Matrix) -> Matrix:
    """Slide a cone's section along the slant to one height, since a probe's path wanders."""
    if not zone.half_angle or zone.axis is None:
        return section
    heights = (section - zone.origin) @ zone.axis
    outward = section - zone.origin - np.outer(heights, zone.axis)
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    slant = zone.axis + math.tan(zone.half_angle) * outward
    return np.asarray(section - (heights - heights.mean())[:, None] * slant)
