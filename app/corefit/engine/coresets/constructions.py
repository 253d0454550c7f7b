"""What a family hands over so that coresets can be built for it."""

from abc import ABC, abstractmethod

import numpy as np

from corefit.engine.arrays import Labels, Matrix, Points
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.coreset import Target
from corefit.engine.coresets.leverage import estimated_leverage
from corefit.engine.coresets.maxima import Maxima
from corefit.engine.coresets.sensitivity import Projection
from corefit.engine.coresets.sums import Sums


class Constructions(ABC):
    """The defaults serve any shape. A family that can prove more returns its own."""

    def __init__(self, family: Family) -> None:
        self.family = family

    def sums(self, source: Source, fit: Fit, target: Target, rng: np.random.Generator) -> Sums:
        """Sample by sensitivity, and measure the error by an audit."""
        return Sums(source, self.family, fit, target, rng)

    def maxima(self) -> Maxima:
        """Keep the witnesses, which preserve only the optimum."""
        return Maxima(self.family)

    def projection(self, source: Source, fit: Fit, rng: np.random.Generator) -> Projection:
        """Estimate the sensitivities, from the leverage of the `lift` and by peeling."""
        leverage = estimated_leverage(source, self.family, fit, rng)
        return Projection(self.family, fit, leverage, needs_peeling=True)

    @abstractmethod
    def adversary(self, coreset: Sample) -> Adversary:
        """Return the ways in which an audit can vary a shape."""

    @abstractmethod
    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        """Return a few coordinates, 1 first unless the shapes pass through the origin.

        Distances to other shapes are nearly linear in them, so a point of high leverage among
        its part's lifts is an important one. They are centred on the part to keep their digits.
        """

    @abstractmethod
    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        """Return coordinates of one scale, in which close points of a part are interchangeable.

        Strata are cut in them, and a coreset's weights are calibrated to match their means.
        """

    def feature_sums(self, source: Source, fit: Fit) -> Matrix | None:
        """Return each part's Σ weight · features where one cheap pass gives it.

        Otherwise a large sample stands in for the input.
        """
        return None
