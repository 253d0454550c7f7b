"""GeoJSON positions have the longitude first."""

import json

import pytest

from tests.formats.choosing import choose

POSITIONS = [[24.5, 60.25], [10.75, 59.5], [18.0, 59.25]]
GEOMETRIES = [{"type": "Point", "coordinates": [*position, 12.5]} for position in POSITIONS]
FEATURES = [
    {"type": "Feature", "properties": {"depth": 3.5}, "geometry": own} for own in GEOMETRIES
]
COLLECTION = {"type": "FeatureCollection", "features": FEATURES}
TRACK = {"type": "LineString", "coordinates": POSITIONS}
DOCUMENTS = {
    "features": json.dumps(COLLECTION),
    "one feature on each line": "\n".join(map(json.dumps, FEATURES)),
    "geometries": json.dumps({"type": "GeometryCollection", "geometries": GEOMETRIES}),
    "multipoint": json.dumps({"type": "MultiPoint", "coordinates": POSITIONS}),
    "track": json.dumps({"type": "Feature", "properties": None, "geometry": TRACK}),
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_positions_are_named_longitude_and_latitude(read, form):
    table = read(DOCUMENTS[form], "upload")
    selection = choose(table)

    assert selection.names == ["longitude", "latitude"]
    assert table.values[:, selection.slots].tolist() == POSITIONS


def test_properties_and_altitude_are_reported_and_usable_by_name(read):
    table = read(DOCUMENTS["features"])
    names = ["properties.depth", "geometry.altitude"]

    assert all(name in choose(table).notes[0].detail for name in names)
    assert table.values[0, choose(table, names).slots].tolist() == [3.5, 12.5]


def test_projected_positions_are_named_x_and_y(read):
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3067"}}

    assert choose(read(json.dumps(COLLECTION | {"crs": crs}))).names == ["x", "y"]
