"""Bring a QIF point set into the document's common coordinate system."""

from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.qif_elements import QifDocument, get_text, read_numbers
from corefit.formats.table import quoted
from corefit.formats.units import METRES

# The schema has the first spelling.
_TRANSFORM_TAGS = ("TranformId", "TransformId")
_ORTHONORMALITY_TOLERANCE = 1e-5


def transform_points(
    document: QifDocument, holder: Element, points: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Apply the transform or the coordinate system that `holder` refers to, if any."""
    transform = _find_transform(document, holder)
    if transform is None:
        return points
    rotation = np.eye(3)
    if (basis := transform.find("{*}Rotation")) is not None:
        rotation = np.array([_read_vector(basis, f"{axis}Direction") for axis in "XYZ"])
    origin = np.zeros(3)
    if transform.find("{*}Origin") is not None:
        origin = _read_vector(transform, "Origin")
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.allclose(rotation @ rotation.T, np.eye(3), 0, _ORTHONORMALITY_TOLERANCE):
            detail = "the Rotation of the point set's transform is not orthonormal"
            raise InvalidInput(detail, "bad_file")
        return points @ rotation + origin * _compute_unit_ratio(document, transform, holder)


def _find_transform(document: QifDocument, holder: Element) -> Element | None:
    for tag in _TRANSFORM_TAGS:
        if holder.find(f"{{*}}{tag}") is not None:
            return _resolve_reference(document, holder, tag, "Transform")
    if holder.find("{*}CoordinateSystemId") is None:
        return None
    system_id = get_text(holder, "CoordinateSystemId")
    if system_id == document.root.findtext(".//{*}CommonCoordinateSystemId", "").strip():
        return None
    system = _resolve_reference(document, holder, "CoordinateSystemId", "CoordinateSystem")
    actual_transforms = {
        _resolve_reference(document, association, "ActualTransformId", "Transform")
        for association in document.root.iterfind(".//{*}ActualTransformId/..")
        if get_text(association, "CoordinateSystemId") == system_id
    }
    if len(actual_transforms) == 1:
        return actual_transforms.pop()
    # A system that is aligned on the measured part differs from its nominal transform.
    nominal = system.find("{*}NominalTransform")
    if actual_transforms or nominal is None or system.find("{*}AlignmentOperations") is not None:
        raise InvalidInput(
            f"the point set has the CoordinateSystemId {quoted(system_id)}, for which the file has "
            f"{len(actual_transforms)} actual transforms instead of one; export the points in the "
            "common coordinate system",
            "bad_file",
        )
    return nominal


def _resolve_reference(
    document: QifDocument, holder: Element, tag: str, target_tag: str
) -> Element:
    target_id = get_text(holder, tag)
    target = document.elements_by_id.get(target_id)
    if target is None or not target.tag.endswith(target_tag):
        raise InvalidInput(
            f"{tag} is {quoted(target_id)}, but the file has no {target_tag} with that id; export "
            "the points in the common coordinate system",
            "bad_file",
        )
    return target


def _read_vector(parent: Element, tag: str) -> NDArray[np.float64]:
    vector = read_numbers(parent, tag)
    if len(vector) != 3 or not np.isfinite(vector).all():
        detail = f"the {tag} of the point set's transform is not three finite numbers"
        raise InvalidInput(detail, "bad_file")
    return vector


def _compute_unit_ratio(document: QifDocument, transform: Element, holder: Element) -> float:
    """Return the length of the transform's unit, in the unit of the points."""
    origin_unit = document.get_length_unit(transform) or "m"
    point_unit = document.get_length_unit(holder) or "m"
    if origin_unit == point_unit:
        return 1.0
    if not {origin_unit, point_unit} <= METRES.keys():
        detail = f"the points are in {point_unit}, but their transform is in {origin_unit}"
        raise InvalidInput(detail, "unit_mismatch")
    return METRES[origin_unit] / METRES[point_unit]
