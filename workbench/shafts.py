"""Shafts whose every deviation is known in closed form, as a measuring machine exports them."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Journal:
    """Three sections about a tilted, offset axis. `offset` and `tilt` are towards +x."""

    height: float
    radius: float = 25.0
    length: float = 20.0
    offset: float = 0.0
    tilt: float = 0.0  # radians
    ovality: float = 0.0  # the amplitude of two lobes, with a peak towards +x
    taper: float = 0.0  # the radius's rise from the middle to the upper end

    @property
    def levels(self):
        return np.array([-0.5, 0.0, 0.5]) * self.length

    def section(self, level, angles):
        radii = (
            self.radius
            + self.taper * level / (self.length / 2 or 1)
            + self.ovality * np.cos(2 * angles)
        )
        own = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), level + 0 * angles])
        return Rotation.from_rotvec([0, self.tilt, 0]).apply(own) + np.array(
            [self.offset, 0, self.height]
        )

    def points(self, angles):
        return np.vstack([self.section(level, angles) for level in self.levels])


@dataclass(frozen=True)
class Flange:
    """Three circles on a face that rises towards +x."""

    height: float
    tilt: float = 0.0
    radii: tuple = (30.0, 38.0, 45.0)

    def points(self, angles):
        x, y = (np.outer(self.radii, side(angles)).ravel() for side in (np.cos, np.sin))
        return np.column_stack([x, y, self.height + math.tan(self.tilt) * x])


def export(features, count=360, rng=None, noise=0.0, is_posed=False):
    """Return the features' points under their names, in a random pose if `is_posed`."""
    rng, angles = rng or np.random.default_rng(0), np.arange(count) * (2 * np.pi / count)
    turn = Rotation.random(random_state=rng) if is_posed else Rotation.identity()
    shift, frames = rng.uniform(-500, 500, 3) * is_posed, []
    for name, feature in features.items():
        points = turn.apply(feature.points(angles)) + shift
        points += rng.normal(0, noise, points.shape)
        frames.append(
            pl.DataFrame(points, schema=list("XYZ")).insert_column(0, pl.lit(name).alias("Feature"))
        )
    return pl.concat(frames)


def plan_for(features, checks, datums=None, **more):
    """`checks` are (feature, characteristic, further fields)."""
    return {
        "name": "shaft",
        "features": {name: {"where": {"Feature": name}} for name in features},
        "datums": datums or {},
        "checks": [{"feature": name, "characteristic": kind, **own} for name, kind, own in checks],
    } | more
