"""k flats of dimension j: subspaces, lines, planes and projective clustering."""

from corefit.engine.shapes.flats.family import Flats

__all__ = ["Flats"]
