"""Formats that are known but not read. Each is refused by name, since some look like tables."""

import re

from corefit.errors import InvalidInput

_AS_TABLE = "save the points as CSV, Parquet or .npy"
_AS_CLOUD = "export the points as PLY, XYZ or CSV"
_AS_GZIP = "unpack it, or pack it with gzip or zip"
_FORMATS = [
    (re.compile(pattern, re.DOTALL), name, advice)
    for pattern, name, advice in (
        (rb"\x80[\x02-\x05]", "a pickle", "pickles can run code, so save the points as .npy"),
        (rb"MATLAB [57]", "a MATLAB .mat file", _AS_TABLE),
        (rb"\x89HDF|\x0e\x03\x13\x01", "HDF5 or HDF4", _AS_TABLE),
        (rb"CDF[\x01\x02\x05]", "NetCDF", _AS_TABLE),
        (rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*\n)*+@relation\s", "ARFF", _AS_TABLE),
        (rb"SQLite format 3", "an SQLite database", _AS_TABLE),
        (rb"FEA1", "Feather version 1", "save it as Feather version 2, or as Parquet"),
        (rb"Obj\x01", "Avro", _AS_TABLE),
        (rb"ORC[\x00-\x1f]", "ORC", _AS_TABLE),
        (rb"\$FL[23]@|<stata_dta>|\x00{12}\xc2\xea", "an SPSS, Stata or SAS file", _AS_TABLE),
        (rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]", "an R data file", _AS_TABLE),
        (rb"SIMPLE  = ", "FITS", _AS_TABLE),
        (rb"%PDF-", "a PDF", _AS_TABLE),
        (
            rb"\x89PNG|\xff\xd8\xff|II\*\x00|MM\x00\*|GIF8[79]a",
            "an image",
            "save its pixels as .npy",
        ),
        (rb"\s*ISO-10303-21", "a STEP model", _AS_CLOUD),
        (rb"[^\n]{72}S[ 0]{6}1\r?\n", "an IGES model", _AS_CLOUD),
        (rb"\s*0\s+SECTION\s", "a DXF drawing", _AS_CLOUD),
        (rb"[CN]?OFF\s+(?:#[^\n]*\s+)*+\d+ +\d+ +\d+\s", "an OFF mesh", _AS_CLOUD),
        (rb"# vtk DataFile|(?:<\?xml[^>]*>)?\s*<VTKFile", "a VTK file", _AS_CLOUD),
        (rb"glTF[\x01\x02]", "a glTF model", _AS_CLOUD),
        (rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "packed with bzip2, xz or zstd", _AS_GZIP),
        (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", _AS_GZIP),
    )
]
_BY_SUFFIX = {"mat": "a MATLAB .mat file", "h5": "HDF5", "hdf5": "HDF5"}


def refuse_foreign(opening: bytes, suffix: str) -> None:
    for pattern, name, advice in _FORMATS:
        if pattern.match(opening):
            raise not_read(name, advice)
    if suffix in _BY_SUFFIX and b"\x00" in opening:  # these may begin with anything
        raise not_read(_BY_SUFFIX[suffix], _AS_TABLE)


def not_read(name: str, advice: str) -> InvalidInput:
    return InvalidInput(f"the file is {name}, which is not read; {advice}", "bad_file")
