"""The one way from a file to a table, for uploads, datasets and the command line."""

import gzip
import importlib
import re
import tempfile
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

from corefit.errors import InvalidInput
from corefit.formats.foreign import refuse_foreign
from corefit.formats.limits import Limits
from corefit.formats.reading import SCRATCH_PREFIX, Reading, parsing
from corefit.formats.store import cleaned_on_failure, load_table, save_table
from corefit.formats.table import NoRows, Table
from corefit.formats.text import utf8_pieces
from corefit.schemas.base import FileOptions

# Readers are named, not imported, so that a .npy file does not wait for polars to load.
_BY_SIGNATURE = {
    b"\x93NUMPY": "arrays.read_npy",
    b"PAR1": "columnar.read_parquet",
    b"ARROW1": "columnar.read_arrow",
    b"\xff\xff\xff\xff": "columnar.read_arrow_stream",
    b"\xd0\xcf\x11\xe0": "workbook.read_workbook",
    b"LASF": "clouds.las.read_las",
    b"ASTM-E57": "clouds.e57.read_e57",
    b"# .PCD": "clouds.pcd.read_pcd",
}
_BY_HEADER = {
    re.compile(rb"(?i)(\xef\xbb\xbf)?ply\s+(format|comment)\s"): "clouds.ply.read_ply",
    re.compile(rb"(#.*\n)*+(VERSION\s+0?\.[5-7]\s|FIELDS\s.*\nSIZE\s)"): "clouds.pcd.read_pcd",
}
_BY_SUFFIX = {
    "stl": "clouds.meshes.read_stl",
    "obj": "clouds.meshes.read_obj",
    "pcd": "clouds.pcd.read_pcd",
    "ptx": "clouds.ptx.read_ptx",
    "json": "documents.read_json",
    "qif": "qif.read_qif",
    **dict.fromkeys(("libsvm", "svm", "svmlight"), "libsvm.read_libsvm"),
}
_PTX = rb"( *\d+ *\r?\n){2}( *(\S+ +){2}\S+ *\r?\n){4}( *(\S+ +){3}[01.]+ *\r?\n){4}"
# Within the first lines, a label and two entries. One alone could be a time of day.
_LIBSVM = (
    rb"(?:[-+.,:eE0-9 \t\r]*\n|#.*\n)*?[-+.,0-9]+(?::[.0-9]+)?[ \t]+"
    rb"(?:qid:\d+ +)?\d+:[-+.0-9eE]+[ \t]+\d+:"
)
_MATRIX_MARKET = (
    rb"(?i)(?:[ \t\r]*(?:[%#].*)?\n)*?[ \t]*(?:%%MatrixMarket|%* ?Matrix ?Market +matrix)"
)
_BY_OPENING = {
    re.compile(_MATRIX_MARKET): "matrix_market.read_matrix_market",
    re.compile(_LIBSVM): "libsvm.read_libsvm",
    re.compile(rb'\s*(\[\s*([\[{]|-?[0-9][^\s,\]]*\s*,)|\{\s*")'): "documents.read_json",
    re.compile(rb"\s*<(\?xml|QIF)"): "qif.read_qif",
    re.compile(rb"\s*solid[^\n]*\n\s*facet"): "clouds.meshes.read_stl",
    re.compile(_PTX): "clouds.ptx.read_ptx",
}
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_OPENING_BYTES, _TEXT_OPENING_BYTES = 1 << 16, 2048


def read_table(
    path: Path,
    filename: str | None = None,
    options: FileOptions | None = None,
    folder: Path | None = None,
    *,
    max_bytes: int = Limits.size,
    max_columns: int = Limits.columns,
    is_accepted: bool = False,
    labelled: Collection[str] | None = None,
) -> Table:
    """Read a file by its content, and by the ending of `filename` only where that says nothing.

    With a `folder`, the table is stored there as it is read, and may be larger than memory.
    """
    limits = Limits(max_bytes, max_columns).for_file(path.stat().st_size)
    with (
        cleaned_on_failure(folder) if folder else nullcontext(),
        tempfile.TemporaryDirectory(
            prefix=SCRATCH_PREFIX, dir=folder, ignore_cleanup_errors=True
        ) as scratch,
    ):
        reading = Reading(
            options or FileOptions(), path, "", limits, folder, Path(scratch), is_accepted, labelled
        )
        reading = replace(reading, filename=filename or path.name)
        table = _read(reading, reading.filename.lower(), packed=False)
        if folder is None:
            return table
        save_table(table, folder)
    return load_table(folder)


def load_readers() -> None:
    """Import what the usual files need, so that no request waits for it."""
    for name in ("delimited", "documents", "columnar", "qif", "workbook"):
        importlib.import_module(f"{__package__}.{name}")


def _read(reading: Reading, name: str, packed: bool) -> Table:
    with reading.path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    if not opening:
        raise NoRows("the file is empty")
    reading = replace(reading, suffix=name.rpartition(".")[2])
    if not reading.is_accepted:
        refuse_foreign(opening, reading.suffix)
    unpacked = reading.scratch / "unpacked"
    if opening.startswith(_GZIP) and not packed:
        with parsing("gzip", reading), gzip.open(reading.path) as stream:
            reading.limits.unpack(stream, unpacked)
        return _read(replace(reading, path=unpacked), name.removesuffix(".gz"), packed=True)
    if not opening.startswith(_ZIP):
        return _run(_reader_for(reading, opening), reading)
    with parsing("a zip archive", reading), ZipFile(reading.path) as archive:
        members = [each for each in archive.namelist() if not re.search("/$|^__MACOSX/", each)]
        if any(each.startswith("xl/") for each in members):
            return _run("workbook.read_workbook", reading)
        if all(each.endswith(".npy") for each in members):
            return _run("arrays.read_npz", reading)
        if len(members) > 1 or packed:
            raise InvalidInput("a zip archive must hold just one file of points", "bad_file")
        reading.limits.check_bytes(archive.getinfo(members[0]).file_size)
        with archive.open(members[0]) as member:
            reading.limits.unpack(member, unpacked)
    return _read(replace(reading, path=unpacked), members[0].lower(), packed=True)


def _reader_for(reading: Reading, opening: bytes) -> str:
    for signature, reader in _BY_SIGNATURE.items():
        if opening.startswith(signature):
            return reader
    for pattern, reader in _BY_HEADER.items():
        if pattern.match(opening):
            return reader
    if reader := _BY_SUFFIX.get(reading.suffix, ""):
        return reader
    text = next(utf8_pieces(reading.path, reading.options.encoding, _TEXT_OPENING_BYTES), b"")
    matching = (reader for pattern, reader in _BY_OPENING.items() if pattern.match(text))
    return next(matching, "delimited.read_delimited")


def _run(reader: str, reading: Reading) -> Table:
    module, function = reader.rsplit(".", 1)
    table: Table = getattr(importlib.import_module(f"{__package__}.{module}"), function)(reading)
    return table
