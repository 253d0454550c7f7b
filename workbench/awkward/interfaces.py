"""Fit a case through the interface that it names."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import corefit
from corefit import Record
from corefit.client.conversion import record
from workbench.summaries import Stream


def fit_case(case, **options):
    """Return the result. Merges take the points in three pieces, and streams and shards in five."""
    points = case.points if case.given is None else case.given
    weights = case.weights
    if case.zero_weight_count:
        rows = np.linspace(0, len(weights), case.zero_weight_count).astype(int)
        points = np.insert(points, rows, 1e6 * points[0], axis=0)
        weights = np.insert(weights, rows, 0)
    count = max(min(3 if case.door == "merge" else 5, len(case.weights) // 10), 1)
    pieces = np.array_split(np.arange(len(weights)), count)
    options = case.options | {"problem": case.problem, "threads": 1} | options
    if options.get("method") == "none":
        options.pop("size", None)

    def get_weights(rows=slice(None)):
        return None if (weights == 1).all() else weights[rows]

    match case.door:
        case "fit":
            return corefit.fit(points, weights=get_weights(), **options)
        case "merge":
            parts = [
                corefit.fit(points[rows], weights=get_weights(rows), **options) for rows in pieces
            ]
            return corefit.fit(coresets=[part.coreset for part in parts], **options)
        case "stream":
            stream = Stream(case.problem)
            for rows in pieces:
                stream.send(points[rows], weights=get_weights(rows))
            return record(stream.fit().model_dump(), Record)
        case "shards":
            return _fit_shards(points, get_weights(), pieces, options)
        case "estimator":
            estimator = _make_estimator(case.problem)
            if "method" in options:
                estimator.set_params(coreset={"method": options["method"]})
            return estimator.fit(points, sample_weight=get_weights()).result_


def _fit_shards(points, weights, pieces, options):
    names = [f"v{index}" for index in range(points.shape[1])]
    frame = pl.from_numpy(points, names, orient="row")
    if weights is not None:
        frame = frame.with_columns(mass=weights)
        options = options | {"weight_column": "mass"}
    with tempfile.TemporaryDirectory() as directory:
        for index, rows in enumerate(pieces):
            frame[rows].write_parquet(Path(directory) / f"part-{index}.parquet")
        return corefit.fit(directory, columns=names, **options)


def _make_estimator(problem):
    from corefit import estimators

    if problem["shape"] == "centers":
        classes = {2: estimators.KMeans, 1: estimators.KMedians, None: estimators.KCenter}
        return classes[problem.get("power")](problem["k"])
    if problem["k"] == 1:
        return estimators.PCA(problem["j"])
    return estimators.ProjectiveClustering(problem["k"], n_components=problem["j"])
