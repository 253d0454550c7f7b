"""Turn Python's arguments into a request's fields, and tell what its points are."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corefit.client.record import plain
from corefit.errors import NESTED_FIELDS, InvalidInput
from corefit.formats.shards.places import WILDCARD, scheme_of
from corefit.schemas.base import FileOptions, checking
from corefit.schemas.evaluations import Fitted

Points = Any  # an array, a data frame of any library, a path, or shards
Progress = Callable[[float, str, float | None], None]  # the fraction done, the stage and the gap
Save = Mapping[str, os.PathLike[str] | str]  # from names such as "plot.svg" to paths
EarlierFit = Mapping[str, Any] | os.PathLike[str] | str
GivenPlan = Mapping[str, Any] | os.PathLike[str] | str  # a plan, its file, or a stored one's name

_BULK = (
    "labels",
    "distances",
    "sensitivities",
    "coordinates",
    "points",
    "weights",
    "indices",
    "bounds",
)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = plain(options)
    return {name: value for name, value in fields.items() if value is not None}


def fit_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Gather shorthands: k=3, size=500 is problem={"shape": "centers", "k": 3}, coreset={…}."""
    fields = given({**options, "init": _shape_of(options.get("init"))})
    for group, names in NESTED_FIELDS.items():
        if inner := {name: fields.pop(name) for name in names if name in fields}:
            fields[group] = fields.get(group, {}) | inner
    if isinstance(problem := fields.get("problem"), dict) and problem.keys() & {"k", "j"}:
        problem.setdefault("shape", "flats" if "j" in problem else "centers")
    return fields


def _shape_of(init: Any) -> Any:
    """Take a shape, the result that holds it, or centres as rows or a data frame."""
    if isinstance(init, Mapping):
        return init.get("shape", init)
    if init is None or hasattr(init, "model_dump"):
        return init
    if not is_frame(init):
        return {"type": "centers", "centers": np.asarray(init)}
    from corefit.formats.dataframes import frame_of, frame_table  # polars is slow to import

    table = frame_table(frame_of(init, None), FileOptions())
    slots = {
        field.name: field.slot
        for field in table.fields
        if field.slot is not None and not field.fault
    }
    centers = table.values[:, list(slots.values())]
    return {"type": "centers", "centers": centers, "columns": list(slots)}


def path_of(points: Points, weights: ArrayLike | None) -> Path | None:
    """Return the one file that `points` names, if it does."""
    if not _names_files(points, weights) or shards_named(points, weights):
        return None
    return Path(points).expanduser()


def shards_named(points: Points, weights: ArrayLike | None) -> list[str]:
    """Return the folders, patterns, URLs or list of files that `points` names, if it does."""
    if not _names_files(points, weights):
        return []
    if isinstance(points, list | tuple):
        return list(map(os.fspath, points))
    name, path = os.fspath(points), Path(points).expanduser()
    is_pattern = WILDCARD.search(name) and not path.exists()
    return [name] if scheme_of(name) or is_pattern or path.is_dir() else []


def _names_files(points: Points, weights: ArrayLike | None) -> bool:
    names = points if isinstance(points, list | tuple) and points else [points]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return False
    if weights is not None:
        raise InvalidInput("weights go with an array; for a file, give weight_column")
    return True


def reject_dask_frame(points: Any) -> None:
    """A Dask frame has the interface of pandas, but may not fit in memory."""
    if hasattr(points, "__dask_graph__") and hasattr(points, "iloc"):
        raise InvalidInput(
            "points is a Dask DataFrame, which is not read; pass its .compute() if that fits in "
            "memory, or write it with .to_parquet(directory) and pass the directory"
        )


def check_aligned(points: Any, weights: Any) -> None:
    """Weights go by position, while users of pandas expect them to go by label."""
    if hasattr(points, "iloc") and hasattr(weights, "iloc") and len(points) == len(weights):
        own, other = points.index, weights.index
        if not own.equals(other) and own.isin(other).all():
            raise InvalidInput(
                "the weights have the rows' labels in another order; pass "
                "weights.loc[frame.index] to go by label, or weights.to_numpy() by position",
                "bad_weights",
            )


def is_frame(points: Any) -> bool:
    """Whether the points have named columns, or cells that are not all plain numbers."""
    if hasattr(points, "tocsr"):
        return False
    if isinstance(points, np.ndarray):
        return points.dtype.names is not None
    if isinstance(points, list | tuple):
        return bool(points) and all(isinstance(each, Mapping) for each in (points[0], points[-1]))
    if hasattr(points, "iloc"):  # pandas numbers the columns that have no names
        kinds = {dtype.kind for dtype in (points.dtypes if points.ndim > 1 else [points.dtype])}
        is_named = points.ndim > 1 and list(points.columns) != list(range(points.shape[1]))
        return is_named or not kinds <= set("iuf")
    if hasattr(points, "dtype") and hasattr(points.dtype, "is_numeric"):  # a polars series
        return not points.dtype.is_numeric()
    return isinstance(points, Mapping) or any(
        hasattr(points, name) for name in ("__arrow_c_stream__", "collect_schema")
    )


def fitted_of(fit: EarlierFit) -> Fitted:
    """Take a fit's result or job, its JSON, or a file of that."""
    if not isinstance(fit, Mapping):
        is_text = isinstance(fit, str) and fit.lstrip().startswith("{")
        try:
            fit = json.loads(str(fit) if is_text else Path(fit).read_bytes())
        except (OSError, ValueError) as error:
            raise InvalidInput(
                f"fit must be a result, its JSON or a file of that: {error}"
            ) from error
    with checking():
        return Fitted.model_validate(plain(_without_bulk(fit)))


def plan_of(plan: GivenPlan) -> dict[str, Any] | str:
    """Return a plan's fields, or text that names no file as it is."""
    if isinstance(plan, Mapping):
        return dict(plain(plan))
    if isinstance(plan, str) and not (Path(plan).is_file() or plan.lower().endswith(".json")):
        return plan
    try:
        return dict(json.loads(Path(plan).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InvalidInput(f"the plan {plan} cannot be read: {error}", "invalid_request") from error


def _without_bulk(fields: Any) -> Any:
    """A result's rows and its coreset's points may be large, and are not needed."""
    if not isinstance(fields, Mapping):
        return fields
    return {name: _without_bulk(value) for name, value in fields.items() if name not in _BULK}
