"""Find the columns of an earlier fit, or of a stream's first batch, in new points."""

from collections.abc import Sequence

from corefit.errors import InvalidInput
from corefit.formats.columns import ColumnIndex, Selection
from corefit.formats.defaults import axis_sets, listed
from corefit.formats.names import split_heading
from corefit.formats.table import Note, Table, quoted
from corefit.formats.units import may_agree
from corefit.schemas.base import ColumnOptions, Input
from corefit.schemas.evaluations import EvaluationSpec
from corefit.tasks.sources import selection_for

_BY_POSITION = ("columns", "ignore_columns", "weight_column")


def match_columns(spec: EvaluationSpec, table: Table) -> EvaluationSpec:
    """Fill in the column options: by name where both sides have names, else by position.

    The caller's `columns` win, but if they are the fit's own they are put in its order.
    """
    names = _fitted_names(spec)
    choice = _by_name(spec, names, table) if names else _by_position(spec, table)
    if spec.weight_column is not None or spec.columns is not None or table.weights is not None:
        choice.pop("weight_column", None)
    return spec.model_copy(update=choice)


def select_matched_columns(spec: EvaluationSpec, options: ColumnOptions, table: Table) -> Selection:
    """Apply `options` from `match_columns`, and check the selection against the fit in `spec`."""
    selection = selection_for(table, options, spec.problem)
    check_same_units(_fitted_names(spec), _fitted_unit(spec), selection.units, "the fit")
    sets = axis_sets(table, range(len(table.fields))) if spec.columns is None else {}
    if "measured" in sets and set(selection.positions) <= {at for _, at in sets.get("", ())}:
        measured = listed(table, [at for _, at in sets["measured"]])
        detail = f"the fit's names match the plain axes, so {measured} were left out"
        selection.notes.append(Note("columns_left_out", f"{detail}; `columns` can choose them"))
    return selection


def _by_name(spec: EvaluationSpec, names: list[str], table: Table) -> dict[str, object]:
    if table.names is None:
        return {}
    index, choice = ColumnIndex(table), dict[str, object]()
    if spec.columns is None:
        _check_present(names, index)
    if spec.columns is None or _order(names, selection_for(table, spec, spec.problem).names):
        choice["columns"] = names
    weight = spec.fit_columns.weight_column if spec.fit_columns else None
    return choice | (
        {"weight_column": weight} if isinstance(weight, str) and weight in index else {}
    )


def _by_position(spec: EvaluationSpec, table: Table) -> dict[str, object]:
    fitted = spec.fit_columns
    width = sum(field.slot is not None and field.aside != "partition" for field in table.fields)
    if fitted is None or spec.columns is not None or spec.ignore_columns is not None:
        return {}
    if width != fitted.d:
        return {name: getattr(fitted, name) for name in _BY_POSITION}
    if fitted.ignore_columns or fitted.weight_column is not None:
        return {}  # the new points have only the coordinates
    numbers = [str(at) for at in fitted.columns or range(width)]  # as pandas labels them
    return {"columns": numbers if _order(numbers, table.names) else fitted.columns}


def matched_order(spec: EvaluationSpec, described: Input) -> list[int] | None:
    """For a stream or coresets, whose columns were chosen when they were made."""
    names, order = _fitted_names(spec), None
    if names and described.columns and not (order := _order(names, described.columns)):
        raise InvalidInput(
            f"the fit has the columns {names}, but these points have {described.columns}"
        )
    found = [described.columns[at] for at in order] if order and described.columns else None
    units = units_of(found, described.unit, described.d)
    check_same_units(names, _fitted_unit(spec), units, "the fit")
    return order


def units_of(names: Sequence[str] | None, unit: str | None, d: int) -> list[str | None]:
    return [split_heading(name)[1] or unit for name in names] if names else [unit] * d


def check_same_units(
    names: Sequence[str] | None, unit: str | None, found: Sequence[str | None], whose: str
) -> None:
    """`names` and `unit` are what the earlier input stated. Nothing is ever converted."""
    for earlier, own in zip(units_of(names, unit, len(found)), found, strict=False):
        if not may_agree(earlier, own):
            raise InvalidInput(
                f"{whose} is in {earlier}, but these points are in {own}; convert them",
                "unit_mismatch",
            )


def _fitted_names(spec: EvaluationSpec) -> list[str]:
    columns = (spec.fit_columns and spec.fit_columns.columns) or spec.shape.columns or []
    return [column for column in columns if isinstance(column, str)]


def _fitted_unit(spec: EvaluationSpec) -> str | None:
    return spec.fit_columns.unit if spec.fit_columns else None


def _check_present(names: list[str], index: ColumnIndex) -> None:
    if absent := [name for name in names if name not in index]:
        raise InvalidInput(
            f"the shape was fitted on the column {quoted(absent[0])}, which these points lack; if "
            "they name theirs otherwise, list them in `columns`, in the shape's order",
            "unknown_column",
        )


def _order(names: list[str], found: list[str] | None) -> list[int] | None:
    """Return where each name is among those found, if they are the same names."""
    for key in (str, lambda name: split_heading(name)[0]):
        places = {key(name): at for at, name in enumerate(found or ())}
        if len(places) == len(names) == len(found or ()) and places.keys() == set(map(key, names)):
            return [places[key(name)] for name in names]
    return None
