"""Two-point sizes (ISO 14405-1): the distances between opposite points of a round surface.

To first order in the form error, the size through a point is the reference's diameter plus that
point's deviation plus the deviation opposite it. So ovality and taper change it, and eccentricity
and odd lobes do not. Where no point lies opposite, the fitted low-order modes stand in.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix, Rows
from corefit.engine.inspection.hidden_form import Survey, beyond
from corefit.engine.inspection.layouts.base import Layout

OPPOSED = math.radians(3)  # a point this near the opposite place speaks for it

_MOST_PAIRED, _EXTREMES = 100_000, 1000


@dataclass(frozen=True)
class Sizes:
    """The extreme two-point sizes, less the reference's diameter.

    `smallest` and `largest` are the best estimates. `least` and `most` are the farthest that
    the points leave possible.
    """

    smallest: float
    largest: float
    least: float
    most: float

    @staticmethod
    def join(several: Iterable["Sizes"]) -> "Sizes":
        smallest, largest, least, most = zip(*(vars(own).values() for own in several), strict=True)
        return Sizes(min(smallest), max(largest), min(least), max(most))


class Opposed(Layout):
    """A surface on which each place has an opposite."""

    @abstractmethod
    def opposite(self, places: Matrix) -> Matrix:
        """The places across the centre or the axis."""

    @abstractmethod
    def across(self, rows: Rows, values: Floats) -> tuple[Floats, Flags]:
        """Given values for some rows, return the value opposite each, and whether there is one."""

    def is_surface(self, places: Matrix) -> Flags:
        """Mark the places that belong to the feature, measured or not."""
        return np.ones(len(places), np.bool_)

    def sizes(self, deviations: Floats, survey: Survey) -> Sizes:
        rows = self.paired_rows(deviations)
        places, deviations = self.places[rows], deviations[rows]
        facing, shown = self.opposite(places), list(survey.coefficients)

        def through(modes: list[str]) -> tuple[Floats, Floats]:
            """The sizes that some modes give, and what they leave of the deviations."""
            here = self.model(survey, places, modes)
            return here + self.model(survey, facing, modes), deviations - here

        modelled, rest = through(shown)
        rest_across, is_opposed = self.across(rows, rest)
        estimates = modelled + rest + np.where(is_opposed, rest_across, 0.0)
        # With no point opposite, what the model does not explain may be the same there. Few
        # points cannot tell odd lobes, which keep the size, from even ones.
        trusted_sizes, unexplained = through(survey.trusted)
        possible = np.where(is_opposed, estimates, trusted_sizes + 2 * unexplained)
        has_size = self.is_surface(facing) | is_opposed
        if 2 * has_size.sum() >= len(rows):
            estimates, possible = estimates[has_size], possible[has_size]
        else:  # an arc has only local radii
            estimates = possible = np.where(has_size, estimates, 2 * deviations)
        below, above = self.between_points(survey, places[has_size], estimates)
        smallest, largest = float(estimates.min()), float(estimates.max())
        least = min(float(possible.min()), smallest - below) - survey.noise
        most = max(float(possible.max()), largest + above) + survey.noise
        return Sizes(smallest - below, largest + above, least, most)

    def paired_rows(self, deviations: Floats) -> Rows:
        """Of very many points, pair the extremes and a random share of the rest."""
        n = len(deviations)
        if n <= _MOST_PAIRED:
            return np.arange(n)
        order = np.argpartition(deviations, [_EXTREMES, n - _EXTREMES])
        some = np.random.default_rng(0).integers(n, size=_MOST_PAIRED)
        return np.unique(np.concatenate([order[:_EXTREMES], order[-_EXTREMES:], some]))

    def between_points(
        self, survey: Survey, places: Matrix, estimates: Floats
    ) -> tuple[float, float]:
        """Return how far the model's sizes reach below and above those at the points."""
        shown = list(survey.coefficients)
        if not shown:
            return 0.0, 0.0
        feature = self.feature()
        feature = feature[self.is_surface(self.opposite(feature))]
        if not len(feature):
            return 0.0, 0.0
        everywhere, at_points = (
            self.model(survey, each, shown) + self.model(survey, self.opposite(each), shown)
            for each in (feature, places)
        )
        return beyond(everywhere, np.concatenate([at_points, estimates]))


def nearest_values(
    spots: Matrix, values: Floats, wanted: Matrix, reach: float = OPPOSED
) -> tuple[Floats, Flags]:
    """Return the value at the spot nearest to each wanted one, and whether that is in reach."""
    from scipy.spatial import KDTree

    distances, nearest = KDTree(spots).query(wanted, distance_upper_bound=reach)
    return np.append(values, 0.0)[nearest], np.isfinite(distances)
