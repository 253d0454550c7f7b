"""k centres: k-means, k-median, k-center and the smallest enclosing ball."""

from corefit.engine.shapes.centers.family import Centers

__all__ = ["Centers"]
