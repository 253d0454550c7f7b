"""Which columns are coordinates when the caller does not say, and what to tell them of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats import names
from corefit.formats.table import Note, Table, column_label, quoted

# Any numbers; a line or a plane, which may be a PCA; or places on a real surface.
Purpose = Literal["features", "flat", "surface"]

_SAMPLE = 256
_DAY_NUMBERS = (10_000, 80_000)  # a spreadsheet's dates from 1927 to 2119
_NEARLY_THE_SAME = 0.02  # of an axis's extent
_ASIDE_CAUSES = {
    "flag": "holds true and false",
    "member": "holds part of a nested record",
    "category": "holds numbers that are stored as categories",
    "quantity": "holds text that contains numbers",
    "wide_decimal": "holds decimals of more than 38 digits",
}


def default_columns(
    table: Table, free: list[int], purpose: Purpose, may_count: bool
) -> tuple[list[int], list[Note]]:
    """Choose among the `free` columns. Raises InvalidInput where the input does not settle it."""
    fields = table.fields
    free = [at for at in free if fields[at].aside != "index"]
    numeric = [
        at
        for at in free
        if (fields[at].slot is not None or fields[at].fault)
        and not names.is_identifier(fields[at].name, at)
    ]
    ordinary = [
        at
        for at in numeric
        if not (fields[at].aside or _holds_dates(table, at) or _holds_identifiers(table, at))
    ]
    chosen = [] if purpose == "features" else _coordinates(table, free, ordinary, purpose)
    if not chosen:
        chosen = ordinary or [at for at in numeric if fields[at].aside]
        if len(chosen) > 1 and not may_count:
            _refuse_row_numbers(table, chosen)
        if all(_key(table, at) in names.AXES for at in chosen):
            chosen = sorted(chosen, key=lambda at: _key(table, at))
    unread = [at for at in free if fields[at].aside in ("quantity", "wide_decimal")]
    left_out = sorted({*numeric, *unread} - set(chosen))
    return chosen, [*_on_left_out(table, left_out, purpose), *_on_chosen(table, chosen, purpose)]


def listed(table: Table, positions: Sequence[int] | None = None) -> str:
    """Name some columns, or all of them, with each vector once."""
    if positions is None and table.names is None:
        return f"the {len(table.fields)} unnamed columns, which count from 0"
    shown: dict[str, None] = {}
    for at in range(len(table.fields)) if positions is None else positions:
        name = table.fields[at].name
        shown[str(at) if name is None else quoted(names.vector_named(name) or name)] = None
    return ", ".join(list(shown)[:20]) + (", …" if len(shown) > 20 else "")


def _coordinates(table: Table, free: list[int], ordinary: list[int], purpose: Purpose) -> list[int]:
    """Return the columns that are x, y and z, or nothing if none stand out."""
    if table.names is None:
        return _before_attributes(table, ordinary, purpose)
    if axes := _named_axes(table, free, ordinary, purpose):
        return axes
    vectors = [own for own in _vectors(table, ordinary).values() if len(own) in (2, 3)]
    return vectors[0] if len(vectors) == 1 and purpose == "surface" else []


def axis_sets(table: Table, free: Sequence[int]) -> dict[str, list[tuple[str, int]]]:
    """Group the columns that name two or more axes: plain (""), "measured" and "designed"."""
    found: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    for at in free:
        if qualified := names.qualified_axis(table.fields[at].name):
            found[qualified[1]].append((qualified[0], at))
    return {word: sorted(own) for word, own in found.items() if len(dict(own)) > 1}


def _named_axes(table: Table, free: list[int], ordinary: list[int], purpose: Purpose) -> list[int]:
    """Prefer measured axes to plain ones, which beside them are the nominals."""
    sets = axis_sets(table, free)
    word = "measured" if "measured" in sets else ""
    if word in sets:
        axes = list(dict(sets[word]).values())
        known = {at for own in sets.values() for _, at in own}
        others = [] if word else [at for at in ordinary if at not in known]
        if len(axes) == len(sets[word]) and not _have_twins(table, axes, others):
            return axes
        cause = "several columns name the same axis, or hold nearly the same points"
    elif sets and purpose == "surface":
        cause = "the only axes are named as nominals or deviations"
    else:
        return []
    raise InvalidInput(
        f"{cause}, among {listed(table)}; choose the measured ones with `columns`",
        "ambiguous_columns",
    )


def _have_twins(table: Table, axes: list[int], others: list[int]) -> bool:
    """Whether other columns nearly repeat two of the axes, as actuals repeat nominals."""
    numeric = [at for at in axes if table.fields[at].slot is not None]
    sample = _sample(table, [*numeric, *others], only_complete=False)
    own, rest = sample[:, : len(numeric)], sample[:, len(numeric) :]
    twinned = 0
    with np.errstate(invalid="ignore", over="ignore"):
        for axis in own.T if rest.size else ():
            distances = np.abs(rest - axis[:, None])
            is_near = distances < _NEARLY_THE_SAME * (np.fmax.reduce(axis) - np.fmin.reduce(axis))
            twinned += bool(((is_near.mean(axis=0) > 0.7) & (distances > 0).any(axis=0)).any())
    return twinned > 1


def _before_attributes(table: Table, ordinary: list[int], purpose: Purpose) -> list[int]:
    """Without a header, unit vectors after three columns are normals: X, Y, Z, I, J, K."""
    if len(ordinary) <= 3 or table.fields[ordinary[0]].counts:
        return []
    if len(ordinary) == 6 and len(normals := _sample(table, ordinary[3:])) > 2:
        lengths = np.linalg.norm(np.clip(normals, -2, 2), axis=1)
        if np.abs(lengths - 1).max() < 2e-3:
            return ordinary[:3]
    if purpose == "surface" and (detail := _colours(table, ordinary)):
        raise InvalidInput(detail, "ambiguous_columns")
    return []


def _colours(table: Table, chosen: list[int]) -> str | None:
    if table.names is not None or not 3 < len(chosen) <= 10:
        return None
    sample = _sample(table, chosen)
    is_whole = (sample == np.floor(sample)).all(axis=0)
    if is_whole[:3].all() or not is_whole[3:].any():
        return None
    return (
        f"column {chosen[3 + int(is_whole[3:].argmax())]} holds whole numbers after three columns "
        "of coordinates, so it may be a colour or an intensity; choose with `columns`, such as "
        f"{chosen[:3]}"
    )


def _refuse_row_numbers(table: Table, chosen: list[int]) -> None:
    for at in chosen:
        if table.fields[at].counts and _key(table, at) not in names.AXES:
            raise InvalidInput(
                f"{column_label(at, table.fields[at].name)} counts 1, 2, 3, …, so it may be a row "
                "number; leave it out with `ignore_columns`, or use it by giving `columns`",
                "ambiguous_columns",
            )


def _on_left_out(table: Table, left_out: list[int], purpose: Purpose) -> Iterator[Note]:
    causes: defaultdict[str, list[int]] = defaultdict(list)
    for at in left_out:
        field = table.fields[at]
        if field.aside == "attribute":
            continue
        if names.vector_named(field.name):
            causes["holds vectors"].append(at)
        elif purpose == "surface":
            continue
        elif field.aside:
            causes[_ASIDE_CAUSES[field.aside]].append(at)
        elif _holds_identifiers(table, at):
            causes["seems to hold identifiers"].append(at)
        elif _holds_dates(table, at):
            causes["seems to hold dates as day numbers"].append(at)
        elif not names.names_an_attribute(field.name):
            causes["holds numbers beside x, y and z"].append(at)
    for cause, positions in causes.items():
        remedy = "say which columns to use with `columns`"
        if table.fields[positions[0]].slot is None:
            remedy = "convert them to plain numbers, or name them in `ignore_columns`"
        yield Note(
            "columns_left_out",
            f"left out, although each {cause}: {listed(table, positions)}; {remedy}",
        )


def _on_chosen(table: Table, chosen: list[int], purpose: Purpose) -> Iterator[Note]:
    vectors = _vectors(table, chosen)
    if vectors and max(map(len, vectors.values())) < len(chosen):
        yield Note(
            "mixed_columns",
            f"a vector was used together with other columns: {listed(table, chosen)}; "
            f"to use it alone, set `columns` to [{quoted(next(iter(vectors)))}]",
        )
    if purpose == "flat" and (detail := _colours(table, chosen)):
        yield Note("mixed_columns", detail)


def _holds_dates(table: Table, at: int) -> bool:
    slot = table.fields[at].slot
    if slot is None or not _DAY_NUMBERS[0] <= table.low[slot] <= table.high[slot] < _DAY_NUMBERS[1]:
        return False
    return names.names_a_date(table.fields[at].name)


def _holds_identifiers(table: Table, at: int) -> bool:
    """Whether its name allows that, and its values are integers that are mostly distinct."""
    if table.fields[at].slot is None or not names.may_be_identifier(table.fields[at].name):
        return False
    values = _sample(table, [at])
    return bool((values == np.floor(values)).all()) and 2 * len(np.unique(values)) > len(values)


def _vectors(table: Table, positions: list[int]) -> dict[str, list[int]]:
    vectors = defaultdict(list)
    for at in positions:
        if name := names.vector_named(table.fields[at].name):
            vectors[name].append(at)
    return vectors


def _key(table: Table, at: int) -> str:
    return names.split_heading(table.fields[at].name)[0]


def _sample(table: Table, positions: list[int], only_complete: bool = True) -> NDArray[np.float64]:
    """Return some rows of those columns that hold numbers."""
    slots = [slot for at in positions if (slot := table.fields[at].slot) is not None]
    rows = np.asarray(table.values[:: 1 + len(table.values) // _SAMPLE][:, slots], np.float64)
    return rows[np.isfinite(rows).all(axis=1)] if only_complete else rows
