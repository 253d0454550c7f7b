"""Request bodies: a spec together with the source of its points."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Discriminator, Field, Tag, WithJsonSchema, field_validator, model_validator

from corefit.schemas.base import ColumnOptions, FileOptions, Id, Items, Model, Query, Seed
from corefit.schemas.evaluations import EvaluationOptions, Fitted
from corefit.schemas.fits import Coreset, CoresetOptions, FitOptions, FitSpec
from corefit.schemas.inspections import InspectionSpec, Profile
from corefit.schemas.parts import PartOptions
from corefit.schemas.plans import Name, Plan
from corefit.schemas.shapes import Problem, Shape

# These two reach a model as NumPy arrays, decoded by something faster than pydantic.
_Points = Annotated[
    Any,
    WithJsonSchema(
        {
            "type": "array",
            "minItems": 1,
            "items": {"type": "array", "items": {"type": ["number", "null"]}},
        }
    ),
]
_Weights = Annotated[
    Any, WithJsonSchema({"type": "array", "items": {"type": "number", "minimum": 0}})
]


class PointSource(Model):
    sources: ClassVar[tuple[str, ...]] = ("points", "dataset")

    points: _Points | None = None
    """Rows of numbers, with null for a missing one."""
    weights: _Weights | None = None
    """One weight ≥ 0 for each of `points`."""
    dataset: Id | None = None
    """The id of an uploaded dataset."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        given = [name for name in self.sources if getattr(self, name) is not None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"give exactly one source of {', '.join(self.sources)}{found}")
        if self.weights is not None and self.points is None:
            raise ValueError("weights go with points; for a dataset, give weight_column")
        return self


class AnySource(PointSource):
    sources: ClassVar[tuple[str, ...]] = ("points", "dataset", "stream", "coresets")

    stream: Id | None = None
    """The id of a stream."""
    coresets: Annotated[Items[Coreset], Field(min_length=1)] | None = None
    """The `coreset` objects of earlier results, to be merged."""


class FitRequest(FitOptions, AnySource):
    """Exactly one of `points`, `dataset`, `stream` and `coresets`, and what to fit."""

    problem: Problem | None = None
    """Required, except that a stream or the first of the coresets supplies its own."""
    coreset: CoresetOptions | None = None
    seed: Seed | None = None
    """0 by default. The same request gives the same result."""


class InspectionRequest(InspectionSpec, PointSource):
    """Exactly one of `points`, `dataset` and `profile`, and what to check."""

    sources: ClassVar[tuple[str, ...]] = ("points", "dataset", "profile")

    profile: Profile | None = None

    @model_validator(mode="before")
    @classmethod
    def _adopt_profile(cls, fields: Any) -> Any:
        """A profile is a polar trace, and the spec keeps its radius."""
        if not isinstance(fields, dict) or not isinstance(fields.get("profile"), dict):
            return fields
        inner, outer = fields["profile"].get("radius"), fields.get("radius")
        if None not in (inner, outer) and inner != outer:
            raise ValueError("radius and profile.radius differ")
        return fields | {"polar": True, "radius": outer if inner is None else inner}


_Plan = Annotated[
    Annotated[Name, Tag("stored")] | Annotated[Plan, Tag("given")],
    Discriminator(lambda value: "stored" if isinstance(value, str) else "given"),
]


class PartTarget(PartOptions):
    plan: _Plan
    """A stored plan's id, its name for its latest revision, or the plan itself."""


class PartRequest(PartTarget, PointSource):
    """Either `points` or `dataset`, and the plan to judge them by."""


_Fit = Annotated[
    Annotated[Id, Tag("id")] | Annotated[Fitted, Tag("result")],
    Discriminator(lambda value: "id" if isinstance(value, str) else "result"),
]


class EvaluationTarget(EvaluationOptions):
    fit: _Fit | None = None
    """A finished fit: its job's id, or its result, which outlives the job. The new points are
    treated as its input was, and columns are matched by name."""
    problem: Problem | None = None
    shape: Shape | None = None

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.problem is None, self.shape is None) != (self.fit is not None,) * 2:
            raise ValueError("give either fit, or both problem and shape")
        return self


class EvaluationRequest(EvaluationTarget, AnySource):
    """A source, and either `fit` or both `problem` and `shape`."""


class Batch(ColumnOptions, PointSource):
    """Points for a stream: either `points` or `dataset`."""


class BatchFileOptions(ColumnOptions, FileOptions, Query):
    """How to read a batch that is sent as a file."""

    model_config = Query.model_config

    filename: str | None = None
    """The file's name, whose ending tells a few formats apart."""

    @field_validator("columns", "ignore_columns", "weight_column", mode="before")
    @classmethod
    def _take_positions(cls, value: Any) -> Any:
        """In a URL everything is text, so digits stand for a position."""
        if isinstance(value, list):
            return [cls._take_positions(each) for each in value]
        return int(value) if isinstance(value, str) and value.isdecimal() else value


class FitUpload(FitSpec, FileOptions):
    """What to fit to an uploaded file."""


class InspectionUpload(InspectionSpec, FileOptions):
    """What to check in an uploaded file."""


class PartUpload(PartTarget, FileOptions):
    """The plan to judge an uploaded export by."""


class EvaluationUpload(EvaluationTarget, FileOptions):
    """The shape to cost on an uploaded file."""
