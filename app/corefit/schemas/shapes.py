"""Problems, each a family of shapes with the cost to minimize, and the shapes themselves."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from corefit.schemas.base import Items, Model, Rows, Vector, is_unset

Metric = Literal["euclidean", "cosine", "great_circle"]
_Radius = Annotated[float, Field(ge=0)]


class _Problem(Model):
    shape: str
    objective: Literal["sum", "max"] = "sum"
    """`sum` costs Σ weight · distance^power; `max` costs the largest distance."""
    power: Annotated[float, Field(gt=0)] | None = None
    """For `sum` only, and then 2 by default."""
    cutoff: Annotated[float, Field(gt=0)] | None = Field(default=None, exclude_if=is_unset)
    """For `sum` only: a farther point costs as if it lay at this distance, and has the label −1."""

    @model_validator(mode="after")
    def _settle_power(self) -> Self:
        for name in ("power", "cutoff") if self.objective == "max" else ():
            if getattr(self, name) is not None:
                raise ValueError(f'{name} does not apply to the objective "max"')
        if self.objective == "sum" and self.power is None:
            self.power = 2.0
        return self

    @property
    def least_dimension(self) -> int:
        """The fewest columns in which the shape is worth fitting."""
        return 2


class CentersProblem(_Problem):
    """k points: k-means (sum, power 2), k-median (sum, power 1) or k-center (max)."""

    shape: Literal["centers"] = "centers"
    k: Annotated[int, Field(ge=1)]
    metric: Metric | None = Field(default=None, exclude_if=is_unset)
    """`cosine` is the chord between points scaled to length 1. `great_circle` is km between
    latitudes and longitudes in degrees, and the default for two columns so named."""


class FlatsProblem(_Problem):
    """k flats of dimension j: lines, planes, subspaces, projective clustering."""

    shape: Literal["flats"] = "flats"
    j: Annotated[int, Field(ge=0)]
    k: Annotated[int, Field(ge=1)] = 1
    through_origin: bool = False

    @property
    def least_dimension(self) -> int:
        return self.j + 1


class CircleProblem(_Problem):
    """A circle in the plane or in space. With `max`, the minimum-width annulus."""

    shape: Literal["circle"] = "circle"


class SphereProblem(_Problem):
    """A sphere's surface in two or more dimensions."""

    shape: Literal["sphere"] = "sphere"


class _InSpace(_Problem):
    @property
    def least_dimension(self) -> int:
        return 3


class CylinderProblem(_InSpace):
    """A cylinder's surface in three dimensions."""

    shape: Literal["cylinder"] = "cylinder"


class ConeProblem(_InSpace):
    """A cone's surface in three dimensions: one nappe, from its apex on."""

    shape: Literal["cone"] = "cone"


Problem = Annotated[
    CentersProblem | FlatsProblem | CircleProblem | SphereProblem | CylinderProblem | ConeProblem,
    Field(discriminator="shape"),
]


def metric_of(problem: Problem) -> Metric | None:
    return problem.metric if problem.shape == "centers" else "euclidean"


def is_principal(problem: Problem) -> bool:
    """Whether it asks for principal axes: one flat under power 2."""
    return problem.shape == "flats" and (problem.k, problem.power) == (1, 2) and problem.j > 0


def check_coordinates(problem: Problem) -> None:
    if not is_principal(problem):
        raise ValueError("coordinates are for one flat, with a j of 1 or more, under power 2")


def with_metric(problem: Problem, default: Metric | None) -> Problem:
    """Fill in a metric that is unset. Without a default it is that of results from 0.1.0."""
    if metric_of(problem) is not None:
        return problem
    return problem.model_copy(update={"metric": default or "euclidean"})


class _Shape(Model):
    type: str
    columns: Items[str] | None = None
    """The names of the coordinates that it was fitted on. An evaluation matches by them."""


class CentersShape(_Shape):
    type: Literal["centers"] = "centers"
    centers: Annotated[Rows, Field(min_length=1)]


class Flat(Model):
    point: Vector
    basis: Rows
    """j orthonormal rows."""


class FlatsShape(_Shape):
    type: Literal["flats"] = "flats"
    flats: Annotated[Items[Flat], Field(min_length=1)]


class CircleShape(_Shape):
    type: Literal["circle"] = "circle"
    center: Vector
    radius: _Radius
    normal: Vector | None = None
    """The unit normal of the circle's plane, in 3-D."""


class SphereShape(_Shape):
    type: Literal["sphere"] = "sphere"
    center: Vector
    radius: _Radius


class CylinderShape(_Shape):
    type: Literal["cylinder"] = "cylinder"
    point: Vector
    """A point on the axis."""
    axis: Vector
    radius: _Radius


class ConeShape(_Shape):
    type: Literal["cone"] = "cone"
    apex: Vector
    axis: Vector
    """Points into the opening."""
    half_angle_degrees: Annotated[float, Field(ge=1e-100, le=90)]
    """Between the axis and the surface."""


Shape = Annotated[
    CentersShape | FlatsShape | CircleShape | SphereShape | CylinderShape | ConeShape,
    Field(discriminator="type"),
]
