"""Time a peer that needs NumPy 1, in its own environment, and print the result as JSON.

python older_peers.py NAME POINTS.npy K BATCHES SEED
"""

import json
import sys
import time

import cyminiball
import numpy as np
from bico import BICO
from sklearn.cluster import KMeans


def main():
    name, path, *numbers = sys.argv[1:]
    points, (k, batches, seed) = np.load(path).astype(np.float64), map(int, numbers)
    start = time.perf_counter()
    if name == "cyminiball":
        centers = [cyminiball.Miniball(points).center()]
        seconds = time.perf_counter() - start
    else:
        model = BICO(k, summary_size=2000, random_state=seed)
        for batch in np.array_split(points, batches):
            model.partial_fit(batch)
        model.partial_fit()
        seconds = time.perf_counter() - start  # clustering the summary is not counted
        solver = KMeans(k, n_init=10, random_state=seed)
        solver.fit(model.coreset_points_, sample_weight=model.coreset_weights_)
        centers = solver.cluster_centers_
    print(json.dumps({"seconds": seconds, "centers": np.asarray(centers).tolist()}))


if __name__ == "__main__":
    main()
