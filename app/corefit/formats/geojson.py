"""Turn GeoJSON into records whose field names state the order of the coordinates (RFC 7946)."""

from typing import Any

from corefit.errors import InvalidInput

_POSITION_LISTS = ("MultiPoint", "LineString")
_GEOGRAPHIC_SYSTEMS = ("CRS84", ":4326")


def convert_geojson(document: Any) -> list[dict[str, Any]] | None:
    """Return one record for each position, or None if the document is not GeoJSON.

    A list of features is accepted too, as in newline-delimited GeoJSON. A feature whose geometry
    is null or has no plain list of positions gives one record without coordinates.
    """
    features = _get_features(document)
    if not features:
        return None
    axis_names = ("longitude", "latitude") if _is_geographic(document) else ("x", "y")
    records = []
    for index, feature in enumerate(features):
        geometry = feature["geometry"] or {}
        for position in _get_positions(geometry):
            if not isinstance(position, list):
                raise InvalidInput(f"GeoJSON feature {index} has no list as a position", "bad_cell")
            first, second, altitude, *_ = *position, None, None, None
            coordinates = dict(zip(axis_names, (first, second), strict=True))
            remainder = {"type": geometry.get("type"), "altitude": altitude}
            records.append(feature | coordinates | {"geometry": remainder, "bbox": None})
    return records


def _get_features(document: Any) -> list[dict[str, Any]] | None:
    match document:
        case {"type": "FeatureCollection", "features": [*features]} | [*features]:
            pass
        case {"type": "Feature"}:
            features = [document]
        case {"type": "GeometryCollection", "geometries": [*geometries]}:
            features = [{"type": "Feature", "geometry": geometry} for geometry in geometries]
        case {"type": "Point" | "MultiPoint" | "LineString", "coordinates": list()}:
            features = [{"type": "Feature", "geometry": document}]
        case _:
            return None
    return features if all(map(_is_feature, features)) else None


def _is_feature(item: Any) -> bool:
    match item:
        case {"geometry": {"type": str(), "coordinates": list()} | {"geometries": list()} | None}:
            return bool(item.get("type") == "Feature")
    return False


def _get_positions(geometry: dict[str, Any]) -> list[Any]:
    if geometry.get("type") == "Point":
        return [geometry.get("coordinates")]
    if geometry.get("type") in _POSITION_LISTS:
        return geometry.get("coordinates") or [[]]
    return [[]]


def _is_geographic(document: Any) -> bool:
    """Before RFC 7946, a `crs` member could name a projected coordinate system."""
    match document:
        case {"crs": {"properties": {"name": str(name)}}}:
            return name.endswith(_GEOGRAPHIC_SYSTEMS)
    return True
