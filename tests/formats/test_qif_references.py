"""The fields of a QIF point set that change its points: transforms, ranges and probe flags."""

import base64

import pytest

from corefit import InvalidInput
from corefit.formats.table import Probe

POINTS = [[1, 0, 0], [0, 2, 0], [0, 0, 3], [4, 4, 4]]
TRANSFORMED = [[10, 21, 30], [8, 20, 30], [10, 20, 33], [6, 24, 34]]
MATRIX = (
    "<Rotation><XDirection>0 1 0</XDirection><YDirection>-1 0 0</YDirection>"
    "<ZDirection>0 0 1</ZDirection></Rotation><Origin>10 20 30</Origin>"
)
TRANSFORM = f'<Transform id="7">{MATRIX}</Transform>'
IN_TRANSFORM = "<TranformId>7</TranformId>"
IN_SYSTEM = "<CoordinateSystemId>8</CoordinateSystemId>"
SYSTEM = '<CoordinateSystem id="8"><NominalTransform>{}</NominalTransform>{}</CoordinateSystem>'
ACTUAL = f"<Transform><ActualTransformId>7</ActualTransformId>{IN_SYSTEM}</Transform>"
COMMON = "<CommonCoordinateSystemId>8</CommonCoordinateSystemId>"
RANGE = '<RangePointSetId range="{}">5</RangePointSetId>'


def format_qif(fields="", elements="", point_lists=()):
    features = "".join(
        f'<Feature id="{20 + index}"><PointList>{references}</PointList></Feature>'
        for index, references in enumerate(point_lists)
    )
    coordinates = " ".join(str(value) for point in POINTS for value in point)
    return (
        '<QIFDocument xmlns="urn:qif"><FileUnits><PrimaryUnits><LinearUnit><UnitName>mm</UnitName>'
        f"</LinearUnit></PrimaryUnits></FileUnits>{elements}{features}"
        f'<MeasuredPointSet id="5" count="4">{fields}<Points>{coordinates}</Points>'
        "</MeasuredPointSet></QIFDocument>"
    )


@pytest.mark.parametrize(
    ("fields", "elements", "expected"),
    [
        (IN_TRANSFORM, TRANSFORM, TRANSFORMED),
        (
            IN_TRANSFORM,
            TRANSFORM.replace("10 20 30", "1 2 3").replace('"7"', '"7" linearUnit="cm"'),
            TRANSFORMED,
        ),
        (IN_SYSTEM, SYSTEM.format(MATRIX, ""), TRANSFORMED),
        (IN_SYSTEM, SYSTEM.format("", "<AlignmentOperations/>") + TRANSFORM + ACTUAL, TRANSFORMED),
        (IN_SYSTEM, SYSTEM.format(MATRIX, "") + COMMON, POINTS),
    ],
    ids=["transform", "other unit", "nominal", "actual", "common"],
)
def test_points_are_brought_into_the_common_coordinate_system(points, fields, elements, expected):
    assert points(format_qif(fields, elements)) == expected


REFUSED = {
    "no Transform with that id": format_qif(IN_TRANSFORM),
    "no CoordinateSystem with that id": format_qif(IN_SYSTEM),
    "0 actual transforms": format_qif(IN_SYSTEM, SYSTEM.format(MATRIX, "<AlignmentOperations/>")),
    "not orthonormal": format_qif(IN_TRANSFORM, TRANSFORM.replace("0 0 1", "0 0 2")),
    'index range "2 5"': format_qif(point_lists=[RANGE.format("2 5")]),
    "3 compensation flags": format_qif("<Compensations>0 0 0</Compensations>"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_reference_that_cannot_be_applied_is_refused(read, message):
    with pytest.raises(InvalidInput, match=message):
        read(REFUSED[message])


@pytest.mark.parametrize("flag_bytes", [1, 4])
def test_binary_compensation_flags_are_read(read, flag_bytes):
    def read_flags(*flags):
        data = b"".join(flag.to_bytes(flag_bytes, "little") for flag in flags)
        element = f"<BinaryCompensated>{base64.b64encode(data).decode()}</BinaryCompensated>"
        return read(format_qif(f"{element}<ProbeRadius>2.5</ProbeRadius>"))

    assert read_flags(0, 0, 0, 0).probe == Probe(False, 2.5)
    assert read_flags(1, 1, 2, 1).probe == Probe(True)
    assert [note.code for note in read_flags(0, 1, 0, 0).notes] == ["mixed_probes"]


def test_range_of_the_only_feature_is_applied(points):
    assert points(format_qif(point_lists=[RANGE.format("2 4")])) == POINTS[1:]


def test_features_that_share_a_set_are_chosen_by_id(read):
    single = '<SinglePointSetId index="4">5</SinglePointSetId>'
    content = format_qif(
        "<Compensated>false</Compensated><ProbeRadii>1 2 2 1</ProbeRadii>",
        point_lists=[RANGE.format("2 3"), RANGE.format("1 1") + single],
    )

    with pytest.raises(InvalidInput, match='"5", "20", "21"'):
        read(content)
    first, second, whole = (read(content, point_set=name) for name in ("20", "21", "5"))
    assert (first.values.tolist(), first.probe.radius) == (POINTS[1:3], 2)
    assert (second.values.tolist(), second.probe.radius) == (POINTS[::3], 1)
    assert whole.values.tolist() == POINTS
    assert "shared_point_set" in [note.code for note in whole.notes]
