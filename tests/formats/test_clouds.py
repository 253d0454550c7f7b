"""Scans and QIF: what their headers and flags say."""

import struct

import numpy as np
import pytest

import corefit
from corefit import InvalidInput
from corefit.errors import TooLarge
from tests.parts import ring, turn

POINTS = [[2500.123456, -20.25, 3.0], [0.125, 4.0, 8.5], [-7.75, 12.5, 0.25]]
TEXT = "".join(" ".join(map(str, point)) + "\n" for point in POINTS)


def ply(format, body, before="", after="", count=3, kind="double"):
    axes = "".join(f"property {kind} {axis}\n" for axis in "xyz")
    header = (
        f"ply\nformat {format} 1.0\ncomment Grüße\n{before}element vertex {count}\n{axes}{after}"
    )
    return f"{header}end_header\n".encode("cp1252") + body


FACES = "element face 2\nproperty list uchar int vertex_indices\n"
MIXED_FACES = struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 0)
BINARY = np.array(POINTS, "<f8").tobytes()
PCD = "FIELDS {}\nSIZE 8 8 8\nTYPE F F F\n{}WIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA {}\n"
SAME = {
    "PLY with all its digits": ply("ascii", TEXT.encode(), kind="float"),
    "PLY with mixed faces": ply("binary_little_endian", BINARY + MIXED_FACES, after=FACES),
    "PLY with faces first": ply("binary_little_endian", MIXED_FACES + BINARY, before=FACES),
    "PLY big-endian": ply("binary_big_endian", np.array(POINTS, ">f8").tobytes()),
    "PLY with NaN": ply("ascii", f"nan nan nan\n{TEXT}".encode(), count=4),
    "PCD .5": "VERSION .5\n" + PCD.format("X Y Z", "", "ascii") + TEXT.replace(" ", "\t"),
    "PCD with spaces": PCD.format("x y z ", "COUNT 0 0 0\n", "ascii ") + TEXT.replace("\n", " \n"),
    "PCD binary": PCD.format("x y z", "COUNT 1 1 1\n", "binary").encode() + BINARY,
}


@pytest.mark.parametrize("kind", SAME)
def test_ordinary_scans_are_read(points, kind):
    assert points(SAME[kind], "upload") == POINTS


FACET = "facet normal 0 0 1\nouter loop\n" + "".join(f"vertex {own}\n" for own in TEXT.splitlines())
SOLID = f"solid a\n{FACET}endloop\nendfacet\nendsolid a\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.stl", SOLID + SOLID[:-11], "cut short"),
        ("a.stl", bytes(80) + struct.pack("<I", 2) + bytes(60), "states 2 triangles, but holds 1"),
        ("a.pcd", "FIELDS x y z\nDATA ascii\n1 2 3\n", "needs a WIDTH line"),
        ("a.pcd", PCD.format("a b c", "", "ascii") + TEXT, "its fields are a b c"),
        (
            "a.ply",
            ply("ascii", f"{TEXT}3 0 1 2\n3 0 1 2\n".encode(), after=FACES, count=4),
            "lines",
        ),
    ],
    ids=range(5),
)
def test_a_damaged_scan_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, name)


def test_ptx_places_each_scan_and_leaves_out_what_did_not_return(read):
    header = "2\n1\n5 6 7\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n5 6 7 1\n"
    content = f"{header}0 0 0 0.5\n1 2 3 0.5\n{header}1 0 0 0.5 1 2 3\n0 1 0 0.5 1 2 3\n"

    table = read(content, "upload", point_set="all")

    assert table.values.tolist() == [[3, 7, 10], [5, 7, 7], [4, 6, 7]]
    assert (table.flagged, table.unit) == (1, "m")
    with pytest.raises(InvalidInput, match='all of them with "all"'):
        read(content, "a.ptx")


@pytest.mark.parametrize(
    ("wkt", "unit"),
    [
        ('PROJCS["a",GEOGCS["b",UNIT["degree",0.01745]],UNIT["metre",1]]', "m"),
        ('PROJCS["a",GEOGCS["b",UNIT["degree",0.01745]],UNIT["US foot",0.3048006096]]', "ft"),
    ],
)
@pytest.mark.parametrize("place", ["vlrs", "evlrs"])
def test_las_has_a_unit_and_withheld_points(read, tmp_path, wkt, unit, place):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.LasData(laspy.LasHeader(point_format=6, version="1.4"))
    cloud.x, cloud.y, cloud.z = np.arange(9).reshape(3, 3).T
    cloud.withheld = [0, 1, 0]
    cloud.evlrs = laspy.vlrs.vlrlist.VLRList()
    getattr(cloud, place).append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    cloud.write(tmp_path / "a.las")

    table = read(tmp_path / "a.las")

    assert (table.values.tolist(), table.flagged, table.unit) == ([[0, 1, 2], [6, 7, 8]], 1, unit)


PATH = np.column_stack([ring(turn(60), 1e-3 * np.cos(3 * turn(60)), 7.5), np.zeros(60)])
MILLIMETRES = "<LinearUnit><UnitName>mm</UnitName></LinearUnit>"
LIMITS = {"diameter": {"min": 19.98, "max": 20.02}}
UNCOMPENSATED = "<Compensated>false</Compensated><ProbeRadius>2.5</ProbeRadius>"


@pytest.fixture
def qif(tmp_path):
    def qif(probe="", unit=MILLIMETRES, side="NOT_APPLICABLE", attribute="", version=3):
        if version == 3:
            points = f"<Points {attribute}>{' '.join(map(str, PATH.ravel()))}</Points>{probe}"
            listed = "<WholePointSetId>5</WholePointSetId>"
        else:
            rows = (" ".join(map(str, point)) for point in PATH)
            points = ""
            listed = "".join(
                f"<MeasurePoint><Point>{own}</Point>{probe}</MeasurePoint>" for own in rows
            )
        (tmp_path / "a.qif").write_text(
            f'<QIFDocument xmlns="urn:qif" versionQIF="{version}.0.0">'
            f"<FileUnits><PrimaryUnits>{unit}</PrimaryUnits></FileUnits>"
            f'<D id="1"><InternalExternal>{side}</InternalExternal></D>'
            '<N id="2"><FeatureDefinitionId>1</FeatureDefinitionId></N>'
            '<I id="3"><FeatureNominalId>2</FeatureNominalId></I>'
            f'<M id="4"><FeatureItemId>3</FeatureItemId><PointList>{listed}</PointList></M>'
            + (points and f'<MeasuredPointSet id="5" count="60">{points}</MeasuredPointSet>')
            + "</QIFDocument>"
        )
        return tmp_path / "a.qif"

    return qif


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"unit": ""}, "m"),
        ({"attribute": 'linearUnit="inch"'}, "in"),
        (
            {
                "unit": "<LinearUnit><UnitName>Zoll</UnitName>"
                "<UnitConversion><Factor>0.0254</Factor></UnitConversion></LinearUnit>"
            },
            "in",
        ),
    ],
)
def test_qif_states_its_unit_in_several_ways(qif, options, unit):
    with pytest.raises(InvalidInput, match=f"the file is in {unit}, but"):
        corefit.inspect(qif(**options))


@pytest.mark.parametrize("version", [2, 3])
def test_the_probe_and_the_side_come_from_the_file(qif, version):
    bore = corefit.inspect(qif(UNCOMPENSATED, side="INTERNAL", version=version), **LIMITS)
    shaft = corefit.inspect(qif(UNCOMPENSATED, side="EXTERNAL", version=version), **LIMITS)

    assert (bore.verdict, bore.checks[0].value) == ("pass", pytest.approx(20))
    assert (shaft.verdict, shaft.checks[0].value) == ("fail", pytest.approx(10))


def test_the_side_is_asked_for_where_the_file_does_not_tell(qif):
    unsure = corefit.inspect(qif(UNCOMPENSATED), **LIMITS)

    assert unsure.verdict == "indeterminate"
    assert "`side`" in unsure.checks[0].reasons[0].detail
    assert corefit.inspect(qif(UNCOMPENSATED), side="inner", **LIMITS).verdict == "pass"
    assert corefit.inspect(qif(UNCOMPENSATED), tolerance=0.01).verdict == "pass"


def test_compensated_points_are_not_compensated_again(qif):
    path = qif(UNCOMPENSATED.replace("false", "true"), side="INTERNAL")

    assert corefit.inspect(path).references.least_squares.diameter == pytest.approx(15)
    with pytest.raises(InvalidInput, match="already compensated"):
        corefit.inspect(path, probe_radius=2.5, side="inner")


def test_points_from_probes_of_two_sizes_do_not_pass(qif):
    radii = f"<Compensated>false</Compensated><ProbeRadii>{'2.5 2 ' * 30}</ProbeRadii>"

    assert corefit.inspect(qif(radii), tolerance=0.01).verdict == "indeterminate"


def test_a_compressed_pcd_that_would_not_fit_in_memory_is_refused(read):
    header = "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nPOINTS 100000000\nDATA binary_compressed\n"

    with pytest.raises(TooLarge, match="read in memory"):
        read(header.encode() + bytes(3_000_000), "a.pcd")


@pytest.mark.parametrize("padding_bytes", [0, 1])
@pytest.mark.parametrize("kind", ["ascii", "binary"])
def test_pcd_padding_with_a_count_of_0_has_the_size_that_the_data_shows(
    points, kind, padding_bytes
):
    header = f"FIELDS x y _ z\nSIZE 8 8 1 8\nTYPE F F U F\nCOUNT 1 1 0 1\nPOINTS 3\nDATA {kind}\n"
    if kind == "ascii":
        rows = [f"{x} {y} {'0 ' * padding_bytes}{z}\n".encode() for x, y, z in POINTS]
    else:
        rows = [struct.pack(f"<2d{padding_bytes}xd", *point) for point in POINTS]

    assert points(header.encode() + b"".join(rows), "a.pcd") == POINTS


def test_points_that_the_sensor_missed_prevent_a_pass(tmp_path):
    path = tmp_path / "a.ply"
    body = np.vstack([PATH, np.full(3, np.nan)]).astype("<f8").tobytes()
    path.write_bytes(ply("binary_little_endian", body, count=61))

    (check,) = corefit.inspect(path, tolerance=0.01).checks

    assert (check.verdict, check.reasons[0].code) == ("indeterminate", "flagged_points")
    assert corefit.inspect(path, tolerance=0.01, accept=["flagged_points"]).verdict == "pass"
