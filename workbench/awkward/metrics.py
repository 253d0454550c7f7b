"""How a problem turns straight distances into its own, and where it allows centers."""

from dataclasses import dataclass

import numpy as np

EARTH_RADIUS = 6371.0088  # km


@dataclass(frozen=True)
class Metric:
    """Under "cosine" and "great_circle", points and centers lie on a sphere about the origin."""

    name: str = "euclidean"
    cutoff: float = np.inf

    def transform_distances(self, chords):
        return np.minimum(self._compute_lengths(chords), self.cutoff)

    def compute_slopes(self, chords):
        """Return the derivative of `transform_distances`."""
        slopes = (self._compute_lengths(chords) < self.cutoff).astype(float)
        if self.name == "great_circle":
            slopes /= np.sqrt(np.maximum(1 - (chords / (2 * EARTH_RADIUS)) ** 2, 1e-4))
        return slopes

    def project_rows(self, rows):
        """Scale each row to the sphere, if there is one."""
        if self.name == "euclidean":
            return rows
        rows = np.where(rows.any(axis=1, keepdims=True), rows, 1.0)
        radius = EARTH_RADIUS if self.name == "great_circle" else 1.0
        return radius * (rows / np.sqrt(np.vecdot(rows, rows))[:, None])

    def _compute_lengths(self, chords):
        if self.name != "great_circle":
            return chords
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))


EUCLIDEAN = Metric()


def convert_to_cartesian(degrees):
    latitudes, longitudes = np.radians(np.asarray(degrees, float)).T
    across = np.cos(latitudes)
    unit = [across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)]
    return EARTH_RADIUS * np.column_stack(unit)


def convert_to_degrees(points):
    x, y, z = points.T
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T.copy()
