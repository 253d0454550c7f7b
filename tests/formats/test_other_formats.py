import base64
import gzip
import io
import json
import pickle
import sys
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

from corefit.errors import InvalidInput, TooLarge
from corefit.formats.reader import read_table
from tests.formats.choosing import choose
from tests.shared_data import SHARED_DATA, needs_shared_data

CLEAN = [[1.5, -20.25, 3.0], [0.125, 4.0, 8.5], [-7.75, 12.5, 0.25], [9.5, 0.5, -1.0]]
ARRAY = np.array(CLEAN)
COLUMNS = dict(zip("xyz", ARRAY.T.tolist(), strict=True))
RECORDS = [{"name": "P", "z": z, "x": x, "y": y} for x, y, z in CLEAN]


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def qif(*sets, unit="mm"):
    units = f"<PrimaryUnits><LinearUnit><UnitName>{unit}</UnitName></LinearUnit></PrimaryUnits>"
    listed = "".join(
        f'<MeasuredPointSet id="{10 + at}" count="4">{body}</MeasuredPointSet>'
        for at, body in enumerate(sets)
    )
    return f'<QIFDocument xmlns="urn:qif"><FileUnits>{units}</FileUnits>{listed}</QIFDocument>'


QIF_POINTS = "<Points><!-- a bore -->" + " ".join(map(str, ARRAY.ravel())) + "</Points>"
QIF_BINARY = f"<BinaryPoints>{base64.b64encode(ARRAY.tobytes()).decode()}</BinaryPoints>"

SAME = {
    "npy": saved(np.save, ARRAY),
    "npy in Fortran order, big-endian": saved(np.save, np.asfortranarray(ARRAY, ">f4")),
    "npy of records": saved(np.save, np.rec.fromarrays(ARRAY.T[::-1], names="z,y,x")),
    "npy in gzip": gzip.compress(saved(np.save, ARRAY)),
    "npz": saved(np.savez_compressed, ARRAY),
    "npz with labels": saved(np.savez, X=ARRAY, y=np.arange(4)),
    "npz of columns": saved(np.savez, **COLUMNS),
    "parquet": saved(pl.DataFrame(RECORDS).with_row_index("id").write_parquet),
    "parquet of lists": saved(pl.DataFrame({"embedding": CLEAN}).write_parquet),
    "parquet of decimals": saved(pl.DataFrame(COLUMNS).cast(pl.Decimal(9, 3)).write_parquet),
    "xlsx": workbook(a=CLEAN),
    "xlsx with titles": workbook(
        notes=[["Made on", "Monday"]],
        data=[["Bore 2"], [], ["No", "X [mm]", "Y [mm]", "Z [mm]"]]
        + [[at + 1, *row] for at, row in enumerate(CLEAN)],
    ),
    "xlsx of text": workbook(a=[[str(cell).replace(".", ",") for cell in row] for row in CLEAN]),
    "JSON rows": json.dumps(CLEAN),
    "JSON rows in UTF-16": json.dumps(CLEAN, indent=1).encode("utf-16"),
    "JSON rows with a header": json.dumps([["x", "y", "z"], *CLEAN]),
    "JSON records": json.dumps(RECORDS),
    "JSON lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON columns": json.dumps(COLUMNS),
    "JSON request": json.dumps({"points": CLEAN, "problem": {"k": 2}}),
    "JSON wrapped": json.dumps({"count": 4, "items": RECORDS}),
    "JSON split": json.dumps({"columns": list("xyz"), "index": [0, 1, 2, 3], "data": CLEAN}),
    "JSON from pandas": json.dumps({name: dict(enumerate(each)) for name, each in COLUMNS.items()}),
    "JSON of named records": json.dumps({f"P{at}": each for at, each in enumerate(RECORDS)}),
    "QIF": qif(QIF_POINTS),
    "QIF in binary": qif(QIF_BINARY),
}


@pytest.mark.parametrize("form", SAME)
def test_each_format_is_known_by_its_content(points, form):
    assert points(SAME[form], "misnamed.csv") == CLEAN


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8", "f2", "f4", "f8", "longdouble", "?"])
def test_any_numeric_dtype_becomes_float32_where_that_is_exact(read, dtype):
    values = read(saved(np.save, np.array([[1, 0], [0, 1], [1, 1]], dtype))).values
    assert (values.dtype, values.tolist()) == (np.float32, [[1, 0], [0, 1], [1, 1]])


def test_large_integers_keep_their_digits(read):
    assert read(saved(np.save, np.array([[2**24 + 1, 5]], "i4"))).values[0, 0] == 2**24 + 1


def test_weights_come_with_the_points(read):
    npz = saved(np.savez, points=ARRAY, weights=[1, 2, 0, 4], columns=["a", "b", "c"])
    assert read(npz).names == ["a", "b", "c"]
    for content in (npz, json.dumps({"points": CLEAN, "weights": [1, 2, 0, 4]})):
        assert read(content).weights.tolist() == [1, 2, 0, 4]


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        (workbook(first=[[0, 0]] * 4, second=CLEAN), "sheet", "second"),
        (workbook(first=[[0, 0]] * 4, second=CLEAN), "sheet", "1"),
        (saved(np.savez, a=-ARRAY, b=ARRAY), "point_set", "b"),
        (qif("<Points/>", QIF_POINTS), "point_set", 11),
        (qif("<Points/>", QIF_POINTS), "point_set", 1),
    ],
    ids=range(5),
)
def test_a_file_of_several_tables_needs_a_choice(points, content, option, value):
    with pytest.raises(InvalidInput, match=f"choose one with `{option}`"):
        points(content)
    assert points(content, **{option: value}) == CLEAN


REFUSED = {
    'row 3, column "y": "1.2.3"': workbook(a=[["x", "y"], [1.5, 2], [3, "1.2.3"], [4, 5]]),
    'row 2, column "x": the cell is empty': workbook(a=[["x", "y"], [None, 2], [3, 4], [4, 5]]),
    "row 1, column 0: .nan.": saved(np.save, [[1, 2], [np.nan, 3]]),
    'row 1, column "x"': saved(pl.DataFrame({"x": [1.5, None]}).write_parquet),
    "the list has 1 values, but the first has 2": saved(
        pl.DataFrame({"e": [[1, 2], [1]]}).write_parquet
    ),
    "complex": saved(np.save, ARRAY * 1j),
    "shape": saved(np.save, np.ones((2, 2, 2))),
    "no points": saved(np.save, np.ones((0, 2))),
    "array of numbers": saved(np.save, ARRAY)[:-8],
    "Parquet": SAME["parquet"][:-20],
    "gzip": gzip.compress(b"1,2\n" * 99)[:-9],
    "zip archive": SAME["xlsx"][:-30],
    "row 1 has 1 values": "[[1, 2], [3]]",
    'row 1, column "y": the cell is empty': '[{"x": 1, "y": 2}, {"x": 3}]',
    "row 1, column 1": "[[1, 2], [3, true]]",
    "rows or for columns": json.dumps({f"P{at}": row for at, row in enumerate(CLEAN)}),
    "list of rows": json.dumps({at: dict(enumerate(row)) for at, row in enumerate(CLEAN)}),
    "differ in length": '{"x": [1, 2], "y": [3]}',
    "JSON": "[" * 100_000,
    "not three for each": qif("<Points>1 2 3</Points>"),
    "QIF": '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_damaged_file_is_refused_with_the_cause(points, message, tmp_path):
    with pytest.raises(InvalidInput, match=message) as caught:
        points(REFUSED[message])
    assert str(tmp_path) not in caught.value.detail


def test_an_option_that_does_not_apply_is_refused(read):
    with pytest.raises(InvalidInput, match="`sheet` does not apply to a text table"):
        read("1,2\n", sheet="a")


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, array: pickle.dump(array, file)])
def test_nothing_is_ever_unpickled(read, save, tmp_path):
    with pytest.raises(InvalidInput):
        read(saved(save, np.array([Toucher(tmp_path / "touched")])))
    assert not (tmp_path / "touched").exists()


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    return file.getvalue()


SWELLING = {
    "gzip": gzip.compress(b"1,2\n" * 300_000),
    "zip": zipped(b"1,2\n" * 300_000),
    "npz": saved(np.savez_compressed, np.zeros((100_000, 2))),
    "parquet": saved(pl.DataFrame({"x": np.zeros(200_000)}).write_parquet),
    "xlsx with a far cell": workbook(a=[[1, 2], *[[]] * 9999, {"XFD": 1}]),
}


@pytest.mark.parametrize("form", SWELLING)
def test_a_file_that_unpacks_past_the_limit_leaves_nothing_behind(form, tmp_path):
    (tmp_path / "upload").write_bytes(SWELLING[form])
    with pytest.raises(TooLarge, match="1,000,000 bytes"):
        read_table(tmp_path / "upload", folder=tmp_path / "table", max_bytes=1_000_000)
    assert not list((tmp_path / "table").iterdir())


@pytest.mark.parametrize("form", ["npy", "parquet", "xlsx", "JSON records"])
def test_too_many_columns_are_refused(form, tmp_path):
    content = SAME[form]
    (tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InvalidInput, match="the limit is 2"):
        read_table(tmp_path / "upload", max_columns=2)


def write_mesh(path, **options):
    trimesh = pytest.importorskip("trimesh")
    faces = [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]
    trimesh.Trimesh(ARRAY, faces, process=False).export(path, **options)


def write_las(path):
    laspy = pytest.importorskip("laspy")
    header = laspy.LasHeader(point_format=3, version="1.2")
    header.scales = np.full(3, 1 / 1024)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = ARRAY.T
    cloud.write(path)


def write_pcd(path, encoding):
    pypcd4 = pytest.importorskip("pypcd4")
    pypcd4.PointCloud.from_xyz_points(ARRAY).save(path, pypcd4.Encoding(encoding))


def write_e57(path):
    pye57 = pytest.importorskip("pye57")
    shifted = {f"cartesian{axis}": each - 1 for axis, each in zip("XYZ", ARRAY.T, strict=True)}
    with pye57.E57(str(path), mode="w") as file:
        file.write_scan_raw(shifted, rotation=np.array([1.0, 0, 0, 0]), translation=np.ones(3))


SCANS = [
    ("a.ply", write_mesh, {}),
    ("a.ply", write_mesh, {"encoding": "ascii"}),
    ("a.stl", write_mesh, {}),
    ("a.stl", write_mesh, {"file_type": "stl_ascii"}),
    ("a.obj", write_mesh, {}),
    ("a.las", write_las, {}),
    ("a.laz", write_las, {}),
    ("a.pcd", write_pcd, {"encoding": "ascii"}),
    ("a.pcd", write_pcd, {"encoding": "binary"}),
    ("a.pcd", write_pcd, {"encoding": "binary_compressed"}),
    ("a.e57", write_e57, {}),
]


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize(("name", "write", "options"), SCANS)
def test_a_scan_gives_each_point_once_and_a_cut_one_is_refused(
    points, tmp_path, name, write, options
):
    write(tmp_path / name, **options)
    content = (tmp_path / name).read_bytes()
    assert points(content, name) == CLEAN
    cut = content.index(b"9.5") if name == "a.obj" or b"ascii" in content else len(content) - 25
    cut = min(cut, content.index(b"end_header") + 40) if name == "a.ply" else cut
    with pytest.raises(InvalidInput):
        points(content[:cut], name)


def test_a_cloud_has_no_points_where_it_saw_nothing(points):
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    header += "WIDTH {}\nHEIGHT {}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2\nDATA ascii\n"
    body = "1 2 3\nnan nan nan\n"
    assert points(header.format(1, 2) + body) == [[1, 2, 3]]
    assert points(header.format(2, 1) + body) == [[1, 2, 3]]
    with pytest.raises(InvalidInput, match="row 1"):
        points(header.format(2, 1) + "1 2 3\n4 5 nan\n")


def test_a_damaged_laz_chunk_table_does_not_abort_the_process(read, tmp_path):
    write_las(tmp_path / "a.laz")
    content = bytearray((tmp_path / "a.laz").read_bytes())
    points_at = int.from_bytes(content[96:100], "little")
    table_at = int.from_bytes(content[points_at : points_at + 8], "little")
    content[table_at + 7] = 0xFF
    with pytest.raises(InvalidInput, match="chunk table"):
        read(bytes(content))


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(InvalidInput, match=r"corefit\[scans\]"):
        read(b"LASF" + bytes(400))


@needs_shared_data
def test_real_files_agree_with_their_csv_copies(read):
    folder = SHARED_DATA / "metrology"
    table = read(folder / "qif" / "QIF_PTS_SAMPLE.QIF", point_set="262")
    assert np.array_equal(table.values, read(folder / "qif" / "circle_262.csv").values)
    assert choose(table).units == ["mm"] * 3
    sheet, text = (read(folder / "emu_axle" / name) for name in ("Dataset3.xlsx", "dataset3.csv"))
    assert np.array_equal(sheet.values, text.values)
