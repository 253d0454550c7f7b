"""The peers, each called as its own docs suggest. A peer returns a shape in corefit's fields.

They are timed in process. Those that need NumPy 1 run through `older_peers.py`.
"""

import numpy as np
from scipy.optimize import least_squares, linprog, minimize


def centers(found):
    return {"type": "centers", "centers": np.asarray(found, float).tolist()}


def circle(x, y, radius):
    return {"type": "circle", "center": [x, y], "radius": radius}


def flat(point, basis):
    return {"type": "flats", "flats": [{"point": point.tolist(), "basis": basis.tolist()}]}


def sklearn_kmeans(points, problem, seed):
    from sklearn.cluster import KMeans

    return centers(KMeans(problem["k"], n_init=1, random_state=seed).fit(points).cluster_centers_)


def faiss_kmeans(points, problem, seed):
    import faiss

    model = faiss.Kmeans(points.shape[1], problem["k"], seed=seed)
    model.train(points)
    model.assign(points)
    return centers(model.centroids)


def super_kmeans(points, problem, seed):
    """Above 100,000 points it clusters in two levels by default. It labels no points."""
    from superkmeans import SuperKMeans

    return centers(SuperKMeans(problem["k"], points.shape[1], seed=seed).train(points))


def faster_pam(points, problem, seed):
    import kmedoids
    from sklearn.metrics import pairwise_distances

    sample = points[np.random.default_rng(seed).choice(len(points), 5000, replace=False)]
    found = kmedoids.fasterpam(pairwise_distances(sample), problem["k"], random_state=seed)
    return centers(sample[found.medoids])


def fpsample_kd_line(points, problem, seed):
    import fpsample

    return centers(points[fpsample.bucket_fps_kdline_sampling(points, problem["k"], h=3)])


def algebraic_circle(points):
    """Kåsa's fit on a few thousand points, as a start."""
    some = points[:: max(len(points) // 4000, 1)]
    design = np.column_stack([2 * some, np.ones(len(some))])
    x, y, rest = np.linalg.lstsq(design, np.square(some).sum(axis=1))[0]
    return np.array([x, y, np.sqrt(rest + x * x + y * y)])


def radii(points, center):
    return np.sqrt((points[:, 0] - center[0]) ** 2 + (points[:, 1] - center[1]) ** 2)


def zone_around(points, center):
    own = radii(points, center)
    return circle(*center[:2], (own.max() + own.min()) / 2)


def slsqp_zone(points, problem, seed):
    start = algebraic_circle(points)[:2]
    found = minimize(lambda c: np.ptp(radii(points, c)), start, method="SLSQP", tol=1e-12)
    return zone_around(points, found.x)


def active_set_zone(points, problem, seed):
    """Linearize the radii on an active set, solve with HiGHS, and add the worst points."""
    center, active = algebraic_circle(points)[:2], np.arange(0, len(points), len(points) // 64)
    width = -np.inf
    for _ in range(50):
        own = radii(points, center)
        if np.ptp(own) <= width * (1 + 1e-9):
            break
        active = np.union1d(active, [own.argmin(), own.argmax()])
        toward = (center - points[active]) / own[active, None]
        ones, zeros = np.ones((len(active), 1)), np.zeros((len(active), 1))
        rows = np.block([[toward, -ones, zeros], [-toward, zeros, ones]])
        heights = own[active] - own[active].mean()
        found = linprog([0, 0, 1, -1], rows, np.r_[-heights, heights], bounds=(None, None))
        center, width = center + found.x[:2], found.fun
    return circle(*center, (own.max() + own.min()) / 2)


def scipy_circle(points, problem, seed):
    def residuals(guess):
        return radii(points, guess) - guess[2]

    def slopes(guess):
        toward = (guess[:2] - points) / radii(points, guess)[:, None]
        return np.column_stack([toward, -np.ones(len(points))])

    start = algebraic_circle(points)
    options = {"method": "lm"}
    if problem.get("power") == 1:
        options = {"loss": "soft_l1", "f_scale": np.abs(residuals(start)).mean() / 100}
    return circle(*least_squares(residuals, start, slopes, **options).x)


def sklearn_pca(points, problem, seed):
    from sklearn.decomposition import PCA

    model = PCA(problem["j"], svd_solver="covariance_eigh").fit(points)
    return flat(model.mean_, model.components_)


def numpy_plane(points, problem, seed):
    mean = points.mean(axis=0)
    centred = points - mean
    return flat(mean, np.linalg.eigh(centred.T @ centred)[1][:, 1:].T)


def scipy_cylinder(points, problem, seed):
    """Levenberg-Marquardt from the longest principal axis, with an exact Jacobian."""
    mean = points.mean(axis=0)
    frame = np.linalg.eigh(np.cov(points[::100].T))[1]
    x, y, z = frame.T @ (points - mean).T

    def offsets(guess):
        u, v, a, b = x - guess[0], y - guess[1], guess[2], guess[3]
        along = (a * u + b * v + z) / (1 + a * a + b * b)
        u, v = u - a * along, v - b * along
        return u, v, along, np.sqrt(u * u + v * v + (z - along) ** 2)

    def slopes(guess):
        u, v, along, own = offsets(guess)
        u, v = u / own, v / own
        return -np.column_stack([u, v, u * along, v * along, np.ones(len(u))])

    start = [0, 0, 0, 0, np.hypot(x[::100], y[::100]).mean()]
    found = least_squares(lambda g: offsets(g)[3] - g[4], start, slopes, method="lm").x
    point, axis = mean + frame @ [*found[:2], 0], frame @ [*found[2:4], 1]
    return {"type": "cylinder", "point": point, "axis": axis, "radius": found[4]}
