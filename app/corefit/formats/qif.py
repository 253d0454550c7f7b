"""Read measured points from a QIF 2 or QIF 3 file, with their unit and their probe."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.arrays import array_table
from corefit.formats.names import AXES
from corefit.formats.qif_elements import QifDocument, get_text, read_compensations, read_numbers
from corefit.formats.qif_transforms import transform_points
from corefit.formats.reading import Reading, parsing, pick_scans
from corefit.formats.remarks import as_remarks
from corefit.formats.table import Note, Probe, Table, quoted
from corefit.formats.units import with_units

_OBJECT_BYTES = 4  # in memory, for each byte of XML
_POINT_BYTES = 24
_TO_DEFINITION = ("FeatureItemId", "FeatureNominalId", "FeatureDefinitionId")
_SIDES: dict[str, Literal["inner", "outer"]] = {"INTERNAL": "inner", "EXTERNAL": "outer"}
_LARGEST_PART = 10.0  # metres


@dataclass(frozen=True)
class _Segment:
    """Points of a `holder`, which is a set in QIF 3 and a single point in QIF 2.

    `index_range` has the first and the last index, from 1, as text. None takes all the points.
    """

    holder: Element
    index_range: str | None = None


@dataclass(frozen=True)
class _PointSet:
    """What `point_set` can choose: a MeasuredPointSet, or the points of a feature."""

    id: str
    segments: list[_Segment]
    features: list[Element]
    stated_count: int | None = None


@dataclass(frozen=True)
class _Measurements:
    """`compensations` and `radii` are empty, or have one value, or one for each point."""

    points: NDArray[np.float64]
    compensations: NDArray[np.bool_]
    radii: NDArray[np.float64]


def read_qif(reading: Reading) -> Table:
    """A set is named by its id. So is a feature in QIF 2, or one that is not one whole set."""
    reading.allow_options("a QIF file", "point_set")
    reading.limits.check_in_memory(_OBJECT_BYTES * reading.path.stat().st_size, "QIF")
    with parsing("QIF", reading):
        root = ElementTree.parse(reading.path).getroot()
        assert root is not None
        document = QifDocument(root)
        chosen, notes = _choose_point_sets(document, reading.options.point_set)
        parts = [part for own in chosen for part in _read_point_set(document, own, reading)]
        table = array_table(reading, np.concatenate([part.points for part in parts]), AXES)
        holders = {segment.holder for own in chosen for segment in own.segments}
        table = with_units(table, _get_units(document, holders, table))
    serials = (f"SerialNumber: {own.text}" for own in root.iterfind("{*}Results//{*}SerialNumber"))
    table = replace(table, remarks=as_remarks(serials), notes=(*table.notes, *notes))
    sides = {_get_side(document, feature) for own in chosen for feature in own.features}
    if not all(own.features for own in chosen):
        sides.add(None)
    return _with_probe(table, parts, sides)


def _choose_point_sets(
    document: QifDocument, choice: str | int | None
) -> tuple[list[_PointSet], list[Note]]:
    whole_sets = list(_find_whole_sets(document))
    subsets = list(_find_feature_subsets(document))
    # The only set of a file needs no choice, and its only feature says which points count.
    if choice is None and len(whole_sets) == len(subsets) == 1 == len(whole_sets[0].features):
        return subsets, []
    # A position counts among the whole sets only, so a feature is chosen by its id alone.
    is_position = isinstance(choice, int) and choice < len(whole_sets)
    if not is_position and (named := [own for own in subsets if own.id == str(choice)]):
        return named[:1], []
    candidates = whole_sets + subsets if choice is None else whole_sets
    indices = pick_scans([own.id for own in candidates], choice, "measured point sets")
    chosen = [candidates[index] for index in indices]
    holders = {own.segments[0].holder for own in chosen if own in whole_sets}
    feature_ids = [
        quoted(subset.id)
        for subset in subsets
        if any(own.index_range is not None and own.holder in holders for own in subset.segments)
    ]
    if not feature_ids:
        return chosen, []
    detail = (
        "the whole point set was read, but features refer to parts of it; to read such a part, "
        f"set `point_set` to the feature's id: {', '.join(feature_ids[:10])}"
    )
    return chosen, [Note("shared_point_set", detail)]


def _find_whole_sets(document: QifDocument) -> Iterator[_PointSet]:
    features_by_set_id: dict[str, dict[Element, None]] = {}
    set_count = 0
    for feature in document.root.iterfind(".//{*}PointList/.."):
        for point_list in feature.iterfind("{*}PointList"):
            for reference in point_list:
                features_by_set_id.setdefault((reference.text or "").strip(), {})[feature] = None
            if segments := list(map(_Segment, point_list.iterfind("{*}MeasurePoint"))):
                name = feature.get("id", str(set_count)).strip()
                yield _PointSet(name, segments, [feature], _get_count(point_list, "n"))
                set_count += 1
    for index, holder in enumerate(document.root.iterfind(".//{*}MeasuredPointSet"), set_count):
        name = holder.get("id", str(index)).strip()
        yield _PointSet(name, [_Segment(holder)], list(features_by_set_id.get(name, ())))


def _find_feature_subsets(document: QifDocument) -> Iterator[_PointSet]:
    """Yield the features that refer to ranges, to single points, or to several measured sets."""
    for feature in document.root.iterfind(".//{*}PointList/..[@id]"):
        segments = []
        for reference in feature.iterfind("{*}PointList/*"):
            holder = document.elements_by_id.get((reference.text or "").strip())
            if holder is None or not holder.tag.endswith("MeasuredPointSet"):
                break
            index_range = None
            if reference.tag.endswith("RangePointSetId"):
                index_range = reference.get("range", "")
            elif reference.tag.endswith("SinglePointSetId"):
                index_range = " ".join([reference.get("index", "")] * 2)
            segments.append(_Segment(holder, index_range))
        else:
            if len(segments) > 1 or any(own.index_range is not None for own in segments):
                yield _PointSet(feature.attrib["id"].strip(), segments, [feature])


def _get_count(element: Element, attribute: str) -> int | None:
    text = element.get(attribute) or element.get(attribute.upper())
    return int(text) if text else None


def _read_point_set(
    document: QifDocument, point_set: _PointSet, reading: Reading
) -> list[_Measurements]:
    holders = dict.fromkeys(segment.holder for segment in point_set.segments)
    by_holder = {holder: _read_holder(document, holder, point_set.id) for holder in holders}
    parts = [_select_range(by_holder[own.holder], own.index_range) for own in point_set.segments]
    point_count = sum(len(part.points) for part in parts)
    reading.limits.check_in_memory(_POINT_BYTES * point_count, "QIF")
    _check_coordinate_count(point_set.id, 3 * point_count, point_set.stated_count)
    return parts


def _read_holder(document: QifDocument, holder: Element, set_id: str) -> _Measurements:
    values = read_numbers(holder, "Points", "Point")
    _check_coordinate_count(set_id, len(values), _get_count(holder, "count"))
    points = transform_points(document, holder, values.reshape(-1, 3))
    compensations = read_compensations(holder, len(points))
    radii = read_numbers(holder, "ProbeRadii", "ProbeRadius")
    if not {len(compensations), len(radii)} <= {0, 1, len(points)}:
        raise InvalidInput(
            f"point set {quoted(set_id)} has {len(points)} points, but {len(compensations)} "
            f"compensation flags and {len(radii)} probe radii",
            "bad_file",
        )
    if not (np.isfinite(radii) & (radii >= 0)).all():
        detail = f"point set {quoted(set_id)} has a probe radius that is negative or not finite"
        raise InvalidInput(detail, "bad_file")
    return _Measurements(points, compensations, radii)


def _check_coordinate_count(set_id: str, count: int, stated_point_count: int | None) -> None:
    if count % 3 or stated_point_count not in (None, count // 3):
        raise InvalidInput(
            f"point set {quoted(set_id)} has {count} coordinates, "
            "which is not three for each of its points",
            "ragged_rows",
        )


def _select_range(whole: _Measurements, index_range: str | None) -> _Measurements:
    if index_range is None:
        return whole
    bounds = [int(word) if word.isdecimal() else 0 for word in index_range.split()]
    if len(bounds) != 2 or not 1 <= bounds[0] <= bounds[1] <= len(whole.points):
        raise InvalidInput(
            f"a feature refers to the index range {quoted(index_range)} of a point set whose "
            f"indices run from 1 to {len(whole.points)}",
            "bad_file",
        )
    rows = slice(bounds[0] - 1, bounds[1])
    return _Measurements(
        whole.points[rows],
        whole.compensations[rows] if len(whole.compensations) > 1 else whole.compensations,
        whole.radii[rows] if len(whole.radii) > 1 else whole.radii,
    )


def _get_units(document: QifDocument, holders: set[Element], table: Table) -> set[str]:
    """A document that names no unit is in metres."""
    units = {document.get_length_unit(holder) for holder in holders}
    # A fragment cut from a document has lost its units, so only its size can tell.
    is_small = bool((table.high <= table.low + _LARGEST_PART).all())
    default = "m" if document.root.get("versionQIF") or is_small else None
    return set(filter(None, (unit or default for unit in units)))


def _with_probe(
    table: Table, parts: list[_Measurements], sides: set[Literal["inner", "outer"] | None]
) -> Table:
    states = set(np.unique(np.concatenate([part.compensations for part in parts])).tolist())
    if states != {False} and len(states) < 2:
        return replace(table, probe=Probe(is_compensated=True)) if states else table
    radii = np.concatenate([part.radii for part in parts])
    side = sides.pop() if len(sides) == 1 else None
    if len(states) > 1:
        detail = "only some of the points are compensated for the probe's radius"
    elif len(radii) and np.ptp(radii) > 1e-9 * radii.max():
        detail = f"the points are the centres of probes of radius {radii.min()} to {radii.max()}"
    elif len(radii) and radii[0] == 0:
        return table
    else:
        return replace(table, probe=Probe(False, float(radii[0]) if len(radii) else None, side))
    note = Note("mixed_probes", f"{detail}, so they do not lie on one surface", is_doubt=True)
    return replace(table, probe=Probe(False, None, side), notes=(*table.notes, note))


def _get_side(document: QifDocument, feature: Element | None) -> Literal["inner", "outer"] | None:
    """Follow a measured feature to its item, its nominal and its definition."""
    for link in _TO_DEFINITION:
        if feature is not None and (target := get_text(feature, link)).isdecimal():
            feature = document.elements_by_id.get(target)
    return None if feature is None else _SIDES.get(get_text(feature, "InternalExternal"))
