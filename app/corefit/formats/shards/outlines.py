"""What is known of each shard without its rows, and whether the shards belong together."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corefit.errors import InvalidInput
from corefit.formats.names import vector_named
from corefit.formats.shards.listing import HEADING
from corefit.formats.store import DESCRIPTION, load_table
from corefit.formats.table import Table, quoted


@dataclass(frozen=True)
class Outline:
    """A shard's table without its rows, unless they are sparse."""

    table: Table
    n: int
    is_weighted: bool
    name: str = ""


def outline_of(entry: Path) -> Outline | str:
    """Of a shard without rows there is only a heading."""
    if not (entry / DESCRIPTION).exists():
        return (entry / HEADING).read_text(encoding="utf-8") if any(entry.iterdir()) else ""
    table = load_table(entry)
    is_sparse, is_weighted = table.sparse is not None, table.weights is not None
    bare = replace(
        table,
        values=np.array(table.values[:0]),
        weights=np.array(table.weights) if is_sparse and is_weighted else None,
        sparse=table.sparse.copy() if is_sparse else None,
    )
    return Outline(bare, table.shape[0], is_weighted)


def with_the_same_vectors(outlines: list[Outline]) -> list[Outline]:
    """A column of vectors that are all null in a shard has no width there."""
    elements = defaultdict[str | None, list[str | None]](list)
    for name in dict.fromkeys(field.name for each in outlines for field in each.table.fields):
        if vector := vector_named(name):
            elements[vector].append(name)

    def widened(table: Table) -> Table:
        fields = (
            replace(field, name=name) if field.is_blank else field
            for field in table.fields
            for name in (field.is_blank and elements.get(field.name)) or [field.name]
        )
        return replace(table, fields=tuple(fields))

    return [replace(outline, table=widened(outline.table)) for outline in outlines]


def check_headings(headings: dict[str, str], first: Outline) -> None:
    """One line of anything else, such as a failed download's, must not pass for an empty shard."""
    names = [name.partition(" [")[0] for name in first.table.names or []]
    for name, heading in headings.items():
        matches = [re.search(rf"(?<!\w){re.escape(own)}(?!\w)", heading) for own in names]
        if heading and 2 * sum(map(bool, matches)) <= len(names):
            detail = f"{name} has no rows, and not the header of {first.name}: {quoted(heading)}"
            raise InvalidInput(detail, "bad_file")


def check_alike(outlines: list[Outline]) -> None:
    def traits(outline: Outline) -> list[str]:
        table = outline.table
        is_libsvm = table.first_index is not None  # which does not state its width
        kind = "a dense table" if table.sparse is None else f"{table.shape[1]} sparse columns"
        return [
            "libsvm rows" if is_libsvm else kind,
            "no header" if table.names is None else "a header",
            "weights" if outline.is_weighted else "no weights",
            f"the unit {table.unit}" if table.unit else "no unit",
            "another probe" if table.probe != first.table.probe else "its probe",
        ]

    first = outlines[0]
    marked = [outline for outline in outlines if outline.table.decimal]
    for outline in marked:
        if (mark := outline.table.decimal) != (usual := marked[0].table.decimal):
            raise InvalidInput(
                f'{outline.name} has the decimal mark "{mark}", but {marked[0].name} has '
                f'"{usual}"; set `decimal` if that is a misreading',
                "ambiguous_file",
            )
    for outline in outlines[1:]:
        for own, other in zip(traits(outline), traits(first), strict=True):
            if own != other:
                raise InvalidInput(
                    f"{outline.name} has {own}, but {first.name} has {other}", "column_mismatch"
                )
