"""What the models share: strictness, and the options for reading files and choosing columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializationInfo,
    StrictInt,
    ValidationError,
    WrapSerializer,
    model_validator,
)

from corefit.errors import InvalidInput, describe_faults

_Item = TypeVar("_Item")

# Checking stops at the first bad item, since a report on millions would exhaust memory.
Items = Annotated[list[_Item], Field(fail_fast=True)]
Vector = Items[float]


def _rows_out(rows: Any, write: Any, info: SerializationInfo) -> Any:
    if isinstance(rows, list):
        return write(rows)
    return rows.tolist() if info.mode_is_json() else rows


# A result may hold an array here, since millions of numbers are slow to list and to check.
Rows = Annotated[Items[Vector], WrapSerializer(_rows_out)]
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Column = Annotated[StrictInt, Field(ge=0)] | str
Missing = Literal["refuse", "drop"]


def is_unset(value: object) -> bool:
    """For an option that is written only when given, so that it changes no stored fingerprint."""
    return value is None


def is_false(value: object) -> bool:
    return not value


def _require_tags(schema: dict[str, Any]) -> None:
    """A union's tag has a default for Python's sake, but JSON must always carry it."""
    fields = schema.get("properties", {})
    tags = [name for name, field in fields.items() if isinstance(field.get("const"), str)]
    if tags:
        schema["required"] = list(dict.fromkeys([*tags, *schema.get("required", [])]))


class Result(BaseModel):
    """Something the service says. A reader ignores fields that it does not know."""

    model_config = ConfigDict(
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_extra=_require_tags,
        defer_build=True,
    )


class Model(Result):
    """Something a caller says. An unknown field is an error, and null is the same as absent."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class Notice(Result):
    """Something to know about a result that is still valid."""

    code: str
    detail: str


class ColumnOptions(Model):
    """Which columns are coordinates and weights, by name or by position from 0."""

    columns: Annotated[Items[Column], Field(min_length=1)] | None = None
    """The coordinates. By default x, y and z for a geometric shape, else every numeric column
    that is not an identifier."""
    ignore_columns: Items[Column] | None = None
    """Columns to leave out of the default choice."""
    weight_column: Column | None = None
    """The column that holds each row's weight."""
    missing: Missing | None = Field(default=None, exclude_if=is_unset)
    """`refuse`, the default, or `drop` the rows with an empty, NaN or masked value in a used
    column."""


class FileOptions(Model):
    """How to read a file. Needed only where a message says that the file is ambiguous."""

    delimiter: Literal[",", ";", "\t", " ", "|"] | None = None
    """What separates the cells of a text table."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a text table."""
    header: bool | None = None
    """Whether the table's first row names its columns."""
    skip_rows: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """How many lines come before the table."""
    skip_footer: Annotated[int, Field(ge=0, le=10_000)] | None = Field(
        default=None, exclude_if=is_unset
    )
    """How many lines come after the table, up to the last one that is not empty."""
    encoding: Annotated[str, Field(pattern=r"^(cp(125[0-8]|874|93[26]|949|950)|utf-8)$")] | None = (
        None
    )
    """For a text file in a code page other than Windows' Western one, such as cp1251."""
    sheet: Column | None = None
    """A workbook's sheet, by name or by position from 0."""
    point_set: Column | None = None
    """A QIF point set, an E57 or PTX scan or an .npz array, by name or by position from 0.
    `all` takes every set or scan as one cloud."""


class Query(Model):
    """A URL's parameters. FastAPI needs these built when it adds their route."""

    model_config = ConfigDict(defer_build=False)


class Paging(Query):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    cursor: Id | None = None
    """The `next` of the page before."""


class Standardization(Result):
    """A standardized value is (value − mean) / scale."""

    means: Vector
    scales: Items[Annotated[float, Field(gt=0)]]


class Input(Result):
    """What was read."""

    n: Annotated[int, Field(ge=0)]
    """The points that were used."""
    d: Annotated[int, Field(ge=1)]
    total_weight: Annotated[float, Field(ge=0)]
    columns: list[str] | None = None
    """The names of the coordinates, where the input has names."""
    ignored_columns: list[str] = []
    weight_column: str | None = None
    positions: list[int] | None = None
    """Where the input has no names and was not used as it stood, the coordinates' columns."""
    unit: str | None = None
    """The unit that the input states for all its coordinates."""
    missing: Missing = "refuse"
    dropped_rows: Annotated[int, Field(ge=0)] = 0
    """Rows that were left out for a missing value. They keep their numbers."""
    flagged_points: Annotated[int, Field(ge=0)] = 0
    """Points that the file itself marks as invalid. They are no rows."""
    standardization: Standardization | None = Field(default=None, exclude_if=is_unset)
    first_index: Annotated[int, Field(ge=0, le=1)] | None = Field(default=None, exclude_if=is_unset)
    """For a libsvm file, the index that was read as the first column."""


@contextmanager
def checking() -> Iterator[None]:
    """Turn a failed validation into InvalidInput."""
    try:
        yield
    except ValidationError as error:
        raise InvalidInput(describe_faults(error.errors()), "invalid_request") from error
