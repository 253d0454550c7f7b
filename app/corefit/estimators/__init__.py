"""Estimators for scikit-learn, over `corefit.fit`. They need the extra `sklearn`.

A parameter, attribute or method that scikit-learn has means the same here, or raises.
"""

from corefit.estimators.centers import KCenter, KMeans, KMedians
from corefit.estimators.flats import ProjectiveClustering
from corefit.estimators.pca import PCA

__all__ = ["PCA", "KCenter", "KMeans", "KMedians", "ProjectiveClustering"]
