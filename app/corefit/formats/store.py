"""A table in a folder: its values as .npy, mapped into memory, and a versioned description."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from corefit.disk import mapped, sync, sync_file, write_array
from corefit.errors import CorefitError
from corefit.formats.table import Field, Labels, Note, Probe, Table

FORMAT_VERSION, _SPARSE_VERSION = 2, 3  # the second adds the arrays of a sparse matrix
_SPARSE = ("data", "indices", "indptr")
_LABELS = "labels.npy"
VALUES, WEIGHTS, DESCRIPTION = "values.npy", "weights.npy", "table.json"


def save_table(table: Table, folder: Path, is_durable: bool = True) -> Table:
    """Store a table. Its description goes last, so a folder that has one is whole."""

    @contextmanager
    def written(name: str) -> Iterator[BinaryIO]:
        with (folder / name).open("wb") as file:
            yield file
            if is_durable:
                sync_file(file)

    with cleaned_on_failure(folder):
        if table.path != folder / VALUES:
            with written(VALUES) as file:
                write_array(file, table.values)
        if table.weights is not None:
            with written(WEIGHTS) as file:
                write_array(file, table.weights)
        for name in () if table.sparse is None else _SPARSE:
            with written(f"{name}.npy") as file:
                write_array(file, getattr(table.sparse, name))
        if table.labels:
            with written(_LABELS) as file:
                write_array(file, [own.codes for own in table.labels.values()])
        description = {
            "format_version": FORMAT_VERSION if table.sparse is None else _SPARSE_VERSION,
            "shape": table.shape,
            "first_index": table.first_index,
            "fields": [list(vars(field).values()) for field in table.fields],
            "low": table.low.tolist(),
            "high": table.high.tolist(),
            "weighted": table.weights is not None,
            "unit": table.unit,
            "notes": [vars(note) for note in table.notes],
            "flagged": table.flagged,
            "probe": table.probe and vars(table.probe),
            "blank_rows": table.blank_rows,
            "shards": table.shards,
            "decimal": table.decimal,
            "blank_rows_after": table.blank_rows_after,
            "remarks": table.remarks,
            "labels": {at: own.texts for at, own in table.labels.items()},
        }
        with written(DESCRIPTION) as file:
            file.write(json.dumps(description).encode())
        if is_durable:
            sync(folder)
    return replace(table, path=folder / VALUES)


def load_table(folder: Path) -> Table:
    """Map a stored table read-only, without reading its values."""
    description = json.loads((folder / DESCRIPTION).read_bytes())
    if description.get("format_version") == 1:
        description = _from_version_1(description)
    if (version := description.get("format_version")) not in (FORMAT_VERSION, _SPARSE_VERSION):
        raise CorefitError(
            f"the stored table has format {version}, and the latest known is {_SPARSE_VERSION}",
            "unsupported_version",
        )
    return Table(
        mapped(folder / VALUES),
        tuple(Field(*field) for field in description["fields"]),
        np.array(description["low"]),
        np.array(description["high"]),
        mapped(folder / WEIGHTS) if description["weighted"] else None,
        description["unit"],
        folder / VALUES,
        tuple(Note(**note) for note in description["notes"]),
        description["flagged"],
        description["probe"] and Probe(**description["probe"]),
        tuple(description["blank_rows"]),
        _mapped_sparse(folder, description["shape"]) if version == _SPARSE_VERSION else None,
        description.get("first_index"),
        tuple(map(tuple, description.get("shards", ()))),
        description.get("decimal"),
        description.get("blank_rows_after", 0),
        tuple(description.get("remarks", ())),
        {
            int(at): Labels(mapped(folder / _LABELS)[row], texts)
            for row, (at, texts) in enumerate(description.get("labels", {}).items())
        },
    )


def _mapped_sparse(folder: Path, shape: list[int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array(tuple(mapped(folder / f"{name}.npy") for name in _SPARSE), shape)


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """It holds 0 for a missing cell, so its rows cannot be dropped."""
    advice = "; upload the file again to drop rows with missing cells"
    fields = [[*field, field[2] and field[2] + advice] for field in description["fields"]]
    added = {"notes": [], "flagged": 0, "probe": None, "blank_rows": []}
    return description | added | {"format_version": 2, "fields": fields}


@contextmanager
def cleaned_on_failure(folder: Path) -> Iterator[None]:
    """Make the folder, and remove a table's files from it if writing them fails."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for name in (DESCRIPTION, VALUES, WEIGHTS, _LABELS, *(f"{own}.npy" for own in _SPARSE)):
            (folder / name).unlink(missing_ok=True)
        raise
