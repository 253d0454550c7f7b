"""What to fit, and the shape, bounds and coreset that come back."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from corefit.schemas.base import (
    ColumnOptions,
    Input,
    Items,
    Model,
    Notice,
    Result,
    Seed,
    Vector,
    is_false,
    is_unset,
)
from corefit.schemas.shapes import Problem, Shape, check_coordinates, metric_of

DEFAULT_EPSILON = 0.1
DEFAULT_TIME_LIMIT = 60.0
MOST_INLINE_ROWS, MOST_INLINE_VALUES = 100_000, 1_000_000
MOST_SWEPT = 256  # k

Effort = Literal["normal", "quick"]
Include = Literal["labels", "distances", "sensitivities", "coordinates"]
Method = Literal["auto", "sensitivity", "peeling", "uniform", "none"]


class CoresetOptions(Model):
    """Give `epsilon` or `size`. With neither, `epsilon` is 0.1 and `capped` is true."""

    epsilon: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The largest relative error in any shape's cost."""
    size: Annotated[int, Field(ge=1)] | None = None
    """The most points to keep. The error is then reported."""
    method: Method = "auto"
    """`none` returns only the shape and its bounds."""
    capped: bool = Field(default=False, exclude_if=is_false)
    """Stop short of `epsilon` at a size that is quick to check, for a sum over a large shape."""

    @model_validator(mode="after")
    def _settle_target(self) -> Self:
        targets = (self.epsilon is not None) + (self.size is not None)
        if targets == 2:
            raise ValueError("give epsilon or size, not both")
        if self.method == "none" and targets:
            raise ValueError('epsilon and size do not apply to the method "none"')
        if self.method != "none" and not targets:
            self.epsilon, self.capped = DEFAULT_EPSILON, True
        return self

    def check_applies(self, problem: Problem) -> None:
        if problem.objective == "max" and self.method in ("sensitivity", "peeling"):
            raise ValueError(f'the method "{self.method}" does not apply to the objective "max"')


class FitOptions(ColumnOptions):
    """The options of a fit that no stream has a default for."""

    effort: Effort = Field(default="normal", exclude_if=lambda effort: effort == "normal")
    """`quick` fits about as well as a sampling library, and proves less. The cost stays exact."""
    max_gap: Annotated[float, Field(ge=0, le=1)] | None = None
    """Keep improving the shape and the lower bound until `bounds.gap` is at most this."""
    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Seconds to keep improving for; 60 by default beside `max_gap`."""
    include: Items[Include] = []
    """Values to return for each input row."""
    standardize: bool = Field(default=False, exclude_if=is_false)
    """Centre each column and divide it by its standard deviation first. Costs are in that space."""
    init: Shape | None = Field(default=None, exclude_if=is_unset)
    """A shape to start from. The answer costs no more, and keeps the order of its parts."""
    sweep: bool = Field(default=False, exclude_if=is_false)
    """For centres: also give the cost, a bound and the silhouette for every smaller k."""


class FitSpec(FitOptions):
    """A fit without its points."""

    problem: Problem
    coreset: CoresetOptions = Field(default_factory=CoresetOptions)
    seed: Seed = 0

    @model_validator(mode="after")
    def _settle_options(self) -> Self:
        self.coreset.check_applies(self.problem)
        if self.problem.objective == "max" and "sensitivities" in self.include:
            raise ValueError('sensitivities do not apply to the objective "max"')
        if "coordinates" in self.include:
            check_coordinates(self.problem)
        if self.sweep and (self.problem.shape != "centers" or self.problem.k > MOST_SWEPT):
            raise ValueError(f"sweep is for centers, with a k of at most {MOST_SWEPT}")
        if self.init and self.init.type != self.problem.shape:
            raise ValueError(f'init is of type "{self.init.type}", not "{self.problem.shape}"')
        if self.standardize and self.problem.shape not in ("centers", "flats"):
            raise ValueError(f"standardize would stretch the {self.problem.shape} out of shape")
        if self.standardize and metric_of(self.problem) == "great_circle":
            raise ValueError("standardize does not apply to latitudes and longitudes")
        if self.max_gap is not None and self.time_limit is None:
            self.time_limit = DEFAULT_TIME_LIMIT
        return self


class Bounds(Result):
    """The best shape of the family costs between `lower` and `upper`."""

    lower: float
    upper: float
    """The returned shape's cost on all the input; for a stream or a merge, a bound on it."""
    gap: float
    """(upper − lower) / upper."""
    kind: Literal["proved", "estimated"]
    method: str
    witness: list[int] | None = None
    """For `max`, input rows whose own optimum is at least `lower`."""


class Sensitivity(Result):
    total: float
    """The sum over the points of the largest share of the cost that each can have."""
    kind: Literal["proved", "estimated"]


class CoresetError(Result):
    value: Annotated[float, Field(ge=0)]
    """A bound on |cost(coreset, F) / cost(input, F) − 1|."""
    kind: Literal["proved", "measured"]
    scope: Literal["every_shape", "optimum"]


class SparseMatrix(Result):
    """Compressed sparse rows, as in SciPy."""

    shape: list[int]
    indptr: Items[int]
    indices: Items[int]
    data: Vector


class Coreset(Result):
    """A weighted subset of the input. Post several back as `coresets` to merge them."""

    points: Annotated[
        Annotated[Items[Vector], Field(min_length=1)] | SparseMatrix,
        Field(union_mode="left_to_right"),
    ]
    """For sparse input, a sparse matrix."""
    weights: Vector
    indices: Items[int] | None = None
    """The points' input rows, from 0. A merged coreset has none."""
    method: str
    sensitivity: Sensitivity | None = None
    error: CoresetError
    problem: Problem
    input: Input
    format_version: Annotated[int, Field(ge=1, le=1)] = 1

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if isinstance(self.points, SparseMatrix):
            return self
        if len(self.weights) != len(self.points):
            raise ValueError(f"{len(self.points)} points have {len(self.weights)} weights")
        if set(map(len, self.points)) != {self.input.d}:
            raise ValueError(f"every point must have input.d = {self.input.d} coordinates")
        if min(self.weights) <= 0:
            raise ValueError("a coreset's weights must be positive")
        return self


class RowValues(Result):
    """The included values, for up to 100,000 rows. rows.csv and rows.npz hold any number."""

    labels: list[int] | None = None
    """−1 for a dropped row, whose distance and sensitivity are null."""
    distances: list[float | None] | None = None
    sensitivities: list[float | None] | None = None
    coordinates: list[list[float | None]] | None = None
    """Along each basis row of one flat, from its point."""


class SweepStep(Result):
    k: int
    upper: float
    """The cost on all the points of centres that were found."""
    lower: float
    silhouette: float | None
    """Estimated on the coreset. One cluster has none."""


class _Fit(Result):
    input: Input
    problem: Problem | None = None
    """With its defaults filled in. Results stored by 0.1.0 have none."""
    shape: Shape
    sizes: list[int] | None = None
    """How many points are nearest to each part of the shape."""
    outliers: int | None = None
    """How many points lie beyond the cutoff. `sizes` counts the others."""
    variances: list[float] | None = None
    """For one flat under power 2, the mean square of the coordinates along each basis row."""
    bounds: Bounds
    sweep: list[SweepStep] | None = None
    coreset: Coreset | None = None
    timings: dict[str, float] = {}
    """Seconds by stage, and their `total`."""
    warnings: list[Notice] = []


class FitResult(RowValues, _Fit):
    """A shape, how far from the best it can be, and a coreset."""
