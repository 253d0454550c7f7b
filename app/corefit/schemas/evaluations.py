"""The cost of a given shape on some points."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from corefit.schemas.base import (
    ColumnOptions,
    Input,
    Items,
    Notice,
    Result,
    Standardization,
    is_unset,
)
from corefit.schemas.fits import RowValues
from corefit.schemas.shapes import Problem, Shape, check_coordinates, with_metric

_KEPT = ("d", "unit", "standardization", "first_index")  # of a fit's input


class EvaluationOptions(ColumnOptions):
    include: Items[Literal["labels", "distances", "coordinates"]] = []
    """Values to return for each input row."""


class FittedColumns(ColumnOptions):
    """The columns that a fit used: by name where they had names."""

    d: int
    unit: str | None = None
    standardization: Standardization | None = Field(default=None, exclude_if=is_unset)
    first_index: int | None = Field(default=None, exclude_if=is_unset)


class EvaluationSpec(EvaluationOptions):
    """An evaluation without its points."""

    problem: Problem
    shape: Shape
    fit_columns: FittedColumns | None = None

    @model_validator(mode="after")
    def _check_included(self) -> Self:
        if "coordinates" in self.include:
            check_coordinates(self.problem)
        return self


class Fitted(Result):
    """A fit's result, or the finished job that holds it. Only these fields are needed."""

    input: Input
    problem: Problem
    shape: Shape
    job_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, fields: Any) -> Any:
        """Where a stored result lacks its problem and positions, its job or coreset has them."""
        if not isinstance(fields, dict):
            return fields
        spec = _object(fields.get("spec"))
        if "result" in fields:
            if not isinstance(fields["result"], dict):
                raise ValueError("the job has no result")
            fields = fields["result"] | {"job_id": fields.get("id")}
        known = (own.get("problem") for own in (fields, spec, _object(fields.get("coreset"))))
        fields = fields | {"problem": next(filter(None, known), None)}
        if (input := _object(fields.get("input"))) and not input.get("columns"):
            fields["input"] = {"positions": spec.get("columns")} | input
        return fields

    def evaluation_fields(self) -> dict[str, Any]:
        """Return the fields of an EvaluationSpec that treat new points as the fit's were."""
        input = self.input
        chosen: dict[str, Any] = {"columns": input.columns, "weight_column": input.weight_column}
        if input.columns is None:  # then the result holds positions, as text
            chosen = {
                "columns": input.positions,
                "ignore_columns": [int(at) for at in input.ignored_columns if at.isdecimal()],
                "weight_column": next(
                    map(int, filter(str.isdecimal, [input.weight_column or ""])), None
                ),
            }
        columns = chosen | {name: getattr(input, name) for name in _KEPT}
        fields = {
            "problem": with_metric(self.problem, None),
            "shape": self.shape,
            "fit_columns": columns,
        }
        return fields | {"fit": self.job_id, "missing": input.missing}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class _Evaluation(Result):
    input: Input
    cost: float
    sizes: list[int] | None = None
    """How many points are nearest to each part of the shape."""
    outliers: int | None = None
    """How many points lie beyond the cutoff. `sizes` counts the others."""
    timings: dict[str, float] = {}
    warnings: list[Notice] = []


class EvaluationResult(RowValues, _Evaluation):
    """What the shape costs on the points."""
