"""Make the drawing that an inspection's record keeps."""

import math
from contextlib import suppress

import numpy as np

from corefit.engine.arrays import Matrix
from corefit.engine.inspection.directions import nearest_axis
from corefit.engine.inspection.geometry import Zone
from corefit.engine.inspection.measure import Measurement, measure, outside_sectors
from corefit.engine.inspection.round_forms import Turned
from corefit.errors import InvalidInput
from corefit.formats.table import Table
from corefit.plots.drawing import Drawing
from corefit.schemas.inspections import InspectionResult, InspectionSpec
from corefit.tasks.inspect_input import form_factor, selected_points
from corefit.tasks.inspect_plan import plan_for
from corefit.tasks.probes import compensation
from corefit.tasks.sources import recorded_selection

_MOST_DROPPED = 500


def drawing_of(spec: InspectionSpec, measured: Measurement, columns: list[str] | None) -> Drawing:
    zone = measured.zones[spec.reference]
    places, names = None, list[str]()
    if spec.characteristic != "roundness":
        places, names = _places(zone, measured.points, columns or ["x", "y", "z"])
    values = zone.deviations * form_factor(spec)
    return Drawing(values, zone.contacts, measured.layout.angles, places, names)


def dropped_drawing(
    spec: InspectionSpec, measured: Measurement, columns: list[str] | None, points: Matrix
) -> Drawing | None:
    """Place some of the outliers on the same chart."""
    if not len(points := points[:: 1 + len(points) // _MOST_DROPPED]):
        return None
    zone, geometry = measured.zones[spec.reference], plan_for(spec).geometry
    angles = geometry.angles(measured.unfiltered, points) if isinstance(geometry, Turned) else None
    places = None
    if spec.characteristic != "roundness":
        places = _places(zone, points, columns or ["x", "y", "z"])[0]
    return Drawing(
        zone.deviations_of(points) * form_factor(spec), zone.contacts[:0], angles, places
    )


def redrawn(spec: InspectionSpec, result: InspectionResult, table: Table) -> Drawing | None:
    """Draw a record of format 1, which kept no drawing, from its input and its dropped rows.

    Returns None unless that gives the recorded value, so no chart contradicts its verdict.
    """
    with suppress(InvalidInput):  # a record may be older than the reading of a file's probe
        spec = compensation(spec, table.probe).spec
    with suppress(InvalidInput):
        chosen = selected_points(spec, table, recorded_selection(table, result.input, spec))
        plan = plan_for(_with_recorded_zero(spec, result))
        rows = outside_sectors(chosen.points, plan)
        rows = rows[~np.isin(chosen.input_rows(rows), result.outliers)]
        measured = measure(chosen.points, rows, plan)
        width = measured.zones[spec.reference].width * form_factor(spec)
        rounding = 1e-12 * float(np.abs(chosen.points).max()) * form_factor(spec)
        if math.isclose(width, result.value, rel_tol=1e-4, abs_tol=rounding):
            return drawing_of(spec, measured, result.input.columns).thinned()
    return None


def _with_recorded_zero(spec: InspectionSpec, result: InspectionResult) -> InspectionSpec:
    """Those records took 0° from the strictly nearest coordinate axis."""
    fitted = result.references.least_squares
    axis = fitted and (fitted.axis or fitted.normal)
    if not axis or spec.characteristic not in ("roundness", "cylindricity"):
        return spec
    zero = np.eye(3)[(np.abs(axis).argmax() + 1) % 3].tolist()
    return spec.model_copy(update={"normal": axis, "zero_direction": zero})


def _places(zone: Zone, points: Matrix, names: list[str]) -> tuple[Matrix, list[str]]:
    """Keep the part's own coordinates: along an axis, around a ball, or from above a face."""
    if zone.axis is not None:
        at = nearest_axis(zone.axis)
        if abs(zone.axis[at]) > 0.999:
            return points[:, [at]], [names[at]]
        return points @ zone.axis[:, None], ["position along the axis"]
    if zone.normal is None:
        x, y, z = (points - zone.origin).T
        degrees = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).T
        return degrees, [f"longitude from {names[0].partition(' ')[0]} [°]", "latitude [°]"]
    up = nearest_axis(zone.normal)
    across = [(up + 1) % 3, (up + 2) % 3]
    return points[:, across], [names[at] for at in across]
