"""The fuzzer's seed corpus: for each parser, small files that together use all its syntax."""

import base64
import json
import struct

import numpy as np

from workbench.fuzzing.mutations import pack_archive

POINTS = np.random.default_rng(0).normal(0, 20, (12, 3)).round(3)
_PROSE = (
    "Terms of use, version 2\n\n1. You may copy this file, and change it.\n"
    "2. Keep this notice; see section 4 (b), or write to us.\n\n"
    "Issued in 2004, and revised on 3 May 2019\n"
)


def _format_rows(template: str) -> str:
    return "".join(
        template.format(*point, index=index) + "\n" for index, point in enumerate(POINTS, 1)
    )


_XYZ = _format_rows("{} {} {}")
_CSV = _format_rows("{},{},{}")


def _build_delimited():
    german = _format_rows("P{index};{};{};{}").replace(".", ",")
    return [
        ("a.csv", _CSV),
        ("a.csv", "x,y,z\nmm,mm,mm\n" + _CSV + "\nEnd of report\nUnits: mm\n"),
        ("a.csv", "Bore 2;;\nSerial: 17\n\nName;X [mm];Y [mm];Z [mm]\n" + german),
        ("a.csv", "id,name,v,flag,z\n" + _format_rows('{index},"a, ""b""\nc","[{}, {}]",true,{}')),
        ("a.csv", ("a,b,c\r\n" + _CSV.replace("\n", "\r\n")) * 2),
        ("a.csv", "name,2022,2023,2024\n" + _format_rows("P{index},{},{},{}")),
        ("a.csv", "lat,lon,depth\ndegrees,degrees,m\n" + _format_rows("{}S,{}E,{}")),
        ("a.tsv", ("\t0\t1\t2\n" + _format_rows("{index}\t{}\t{}\t{}")).encode("utf-16")),
        ("a.txt", "# x y z\n" + _XYZ + "// 12 points\n"),
        ("a.txt", "deviation\n" + _format_rows("{}")),
        ("a.txt", '"a" "b"\n----- -----\n' + _format_rows('"{index}"  {}  {}')),
        ("a.pts", ("12\n" + _format_rows("{} {} {} 7 200 13 {index}")) * 2),
        ("a.txt", _PROSE * 3),
    ]


def _build_json():
    rows = POINTS[:5].tolist()
    records = [{"id": "P", "x": x, "v": [y, z], "more": {"z": z, "ok": True}} for x, y, z in rows]
    columns = dict(zip("xyz", POINTS[:5].T.tolist(), strict=True))
    features = [
        {
            "type": "Feature",
            "properties": {"depth": z},
            "geometry": {"type": "Point", "coordinates": [x, y]},
        }
        for x, y, z in rows
    ]
    sparse_vector = {"type": 0, "size": 4, "indices": [0, 2], "values": [1.5, 2.5]}
    documents = [
        rows,
        [["x", "y", "z"], *rows],
        records,
        columns,
        {"points": rows, "weights": [1, 2, 3, 4, 5], "meta": {"units": "mm"}},
        {"columns": list("xyz"), "index": [0, 1, 2, 3, 4], "data": rows},
        {name: dict(enumerate(column)) for name, column in columns.items()},
        {"type": "FeatureCollection", "features": features},
        {"type": "MultiPoint", "coordinates": rows},
        [{"features": sparse_vector}] * 3,
    ]
    files = [("a.json", json.dumps(document)) for document in documents]
    return [*files, ("a.jsonl", "\n".join(map(json.dumps, records)))]


def _build_libsvm():
    return [
        ("a.svm", _format_rows("1 1:{} 4:{} 9:{}")),
        ("a.txt", "# ranks\n" + _format_rows("2 qid:{index} 0:{} 4:{} 9:{} # note")),
        ("a.txt", "12 10 3\n" + _format_rows("0,2 0:{} 4:{} 9:{}")),
        ("a.libsvm", _format_rows("1:0.5 1:{} 4:{} 9:{}")),
    ]


def _build_matrix_market():
    banner = "%%MatrixMarket matrix {}\n% a comment\n"
    bodies = {
        "coordinate real general": "12 3 12\n" + _format_rows("{index} 2 {}D+00"),
        "coordinate integer symmetric": "12 12 12\n" + _format_rows("{index} 1 7"),
        "coordinate pattern general": "12 3 12\n" + _format_rows("{index} 3"),
        "array real general": "4 3\n" + _format_rows("{}"),
        "array real skew-symmetric": "3 3\n1.5\n2.5\n3.5\n",
    }
    return [("a.mtx", banner.format(kind) + body) for kind, body in bodies.items()]


def _build_ply():
    vertices = "element vertex 12\n" + "".join(f"property double {axis}\n" for axis in "xyz")
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    header = "ply\nformat {} 1.0\ncomment units mm\n{}{}end_header\n"
    face = struct.pack("<B3i", 3, 0, 1, 2)
    return [
        ("a.ply", header.format("ascii", vertices, faces) + _XYZ + "3 0 1 2\n"),
        ("a.ply", header.format("ascii", faces, vertices) + "3 0 1 2\n" + _XYZ),
        (
            "a.ply",
            header.format("binary_little_endian", faces, vertices).encode()
            + face
            + POINTS.astype("<f8").tobytes(),
        ),
        (
            "a.ply",
            header.format("binary_big_endian", vertices, "").encode()
            + POINTS.astype(">f8").tobytes(),
        ),
    ]


def _build_pcd():
    header = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z _\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 {}\n"
        "WIDTH 12\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 12\nDATA {}\n"
    )
    padded = np.column_stack([POINTS, np.zeros(12)]).astype("<f4")
    by_field = padded.T.tobytes()
    # An LZF control byte below 32 is followed by that many literal bytes, plus one.
    literals = b"".join(b"\x1f" + by_field[start : start + 32] for start in range(0, 192, 32))
    compressed = struct.pack("<II", len(literals), len(by_field)) + literals
    return [
        ("a.pcd", header.format(1, "ascii") + _format_rows("{} {} {} 0")),
        ("a.pcd", "COLUMNS x y z\nWIDTH 4\nHEIGHT 3\nDATA ascii\n" + _XYZ),
        ("a.pcd", header.format(4, "binary").encode() + padded.tobytes()),
        ("a.pcd", header.format(4, "binary_compressed").encode() + compressed),
    ]


def _build_ptx():
    header = "4\n3\n5 6 7\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n5 6 7 1\n"
    scan = header + _format_rows("{} {} {} 0.5")
    return [("a.ptx", scan), ("a.txt", scan * 2)]


def _build_meshes():
    facet = "facet normal 0 0 1\nouter loop\nvertex {0} 0 0\nvertex 0 {1} 0\nvertex 0 0 {2}\n"
    triangles = b"".join(
        bytes(12) + corners.astype("<f4").tobytes() + bytes(2) for corners in POINTS.reshape(4, 9)
    )
    return [
        ("a.stl", "solid a\n" + _format_rows(facet + "endloop\nendfacet") + "endsolid a\n"),
        ("a.stl", b"units: mm".ljust(80) + struct.pack("<I", 4) + triangles),
        ("a.obj", "# units: mm\no a\n" + _format_rows("v {} {} {}") + "vn 0 0 1\nf 1 2 3\n"),
        ("a.obj", _format_rows("v {} {} {} 1").strip()),
    ]


def _build_qif():
    document = (
        '<?xml version="1.0"?>\n<QIFDocument xmlns="urn:qif" versionQIF="3.0.0">\n'
        "<FileUnits><PrimaryUnits><LinearUnit><UnitName>mm</UnitName>\n"
        "<UnitConversion><Factor>0.001</Factor></UnitConversion>\n"
        "</LinearUnit></PrimaryUnits></FileUnits>\n"
        '<Transform id="7"><Rotation><XDirection>0 1 0</XDirection>\n'
        "<YDirection>-1 0 0</YDirection><ZDirection>0 0 1</ZDirection></Rotation>\n"
        "<Origin>1 2 3</Origin></Transform>\n"
        '<Definition id="1"><InternalExternal>INTERNAL</InternalExternal></Definition>\n'
        '<Nominal id="2"><FeatureDefinitionId>1</FeatureDefinitionId></Nominal>\n'
        '<Item id="3"><FeatureNominalId>2</FeatureNominalId></Item>\n'
        "<Results><SerialNumber>17</SerialNumber>\n"
        '<Measurement id="4"><FeatureItemId>3</FeatureItemId>\n<PointList>{}</PointList>\n'
        "</Measurement>\n{}\n</Results></QIFDocument>\n"
    )
    point_set = '<MeasuredPointSet id="5" count="12">\n{}\n</MeasuredPointSet>'
    text = f'<Points linearUnit="mm">{_XYZ}</Points>\n'
    binary = "<Binary{0}>{1}</Binary{0}>\n".format
    bodies = {
        "<WholePointSetId>5</WholePointSetId>": (
            f"{text}<Compensated>false</Compensated>\n<ProbeRadius>2.5</ProbeRadius>"
        ),
        '<RangePointSetId range="3 8">5</RangePointSetId>': (
            f"<TranformId>7</TranformId>\n{text}<Compensations>{'0 ' * 12}</Compensations>\n"
            f"<ProbeRadii>{'2.5 ' * 12}</ProbeRadii>"
        ),
        '<SinglePointSetId index="2">5</SinglePointSetId>': (
            binary("Points", base64.b64encode(POINTS.astype("<f8").tobytes()).decode())
            + binary("Compensated", base64.b64encode(bytes(12)).decode())
        ),
    }
    files = [document.format(link, point_set.format(body)) for link, body in bodies.items()]
    version_2 = _format_rows("<MeasurePoint><Point>{} {} {}</Point></MeasurePoint>")
    return [("a.qif", content) for content in (*files, document.format(version_2, ""))]


def _build_workbook():
    def pack_workbook(rows, settings=""):
        sheet = "".join(
            f'<row r="{number}">'
            + "".join(
                f'<c r="{column}{number}"{cell}</c>'
                for column, cell in zip("ABCD", row, strict=False)
            )
            + "</row>\n"
            for number, row in enumerate(rows, 1)
        )
        relationships = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        relationship = (
            '<Relationships><Relationship Id="r1" Type="{}" Target="{}"/></Relationships>'
        )
        members = {
            "_rels/.rels": relationship.format(
                f"{relationships}/officeDocument", "xl/workbook.xml"
            ),
            "xl/workbook.xml": f'<workbook xmlns:r="{relationships}"><sheets>'
            f'<sheet name="a" sheetId="1" r:id="r1"/></sheets>{settings}</workbook>',
            "xl/_rels/workbook.xml.rels": relationship.format(
                f"{relationships}/worksheet", "worksheets/sheet1.xml"
            ),
            "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{sheet}</sheetData></worksheet>",
        }
        return pack_archive({name: text.encode() for name, text in members.items()})

    text = ' t="inlineStr"><is><t>{}</t></is>'.format
    numbers = [[f"><v>{value}</v>" for value in point] for point in POINTS]
    header = [[text("Units:"), text("mm")], [], [*map(text, "xyz")]]
    special = [["><f>A1+1</f><v>0</v>", ' t="e"><v>#N/A</v>', ' t="b"><v>1</v>']]
    return [
        ("a.xlsx", pack_workbook(numbers)),
        ("a.xlsx", pack_workbook([*header, *numbers, [], [text("End")]])),
        ("a.xlsx", pack_workbook([*header, *numbers, *special], '<calcPr fullCalcOnLoad="1"/>')),
    ]


_BUILDERS = {
    "delimited": _build_delimited,
    "json": _build_json,
    "libsvm": _build_libsvm,
    "matrix_market": _build_matrix_market,
    "ply": _build_ply,
    "pcd": _build_pcd,
    "ptx": _build_ptx,
    "meshes": _build_meshes,
    "qif": _build_qif,
    "workbook": _build_workbook,
}
# By parser, the name and the content of each file.
CORPUS: dict[str, list[tuple[str, bytes]]] = {
    parser: [
        (filename, content.encode() if isinstance(content, str) else content)
        for filename, content in build()
    ]
    for parser, build in _BUILDERS.items()
}
