from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from corefit.engine.inspection.arcs import Ring
from corefit.engine.inspection.waves import filtered
from corefit.errors import InvalidInput
from corefit.formats.reader import read_table
from corefit.formats.table import Table
from corefit.schemas.inspections import InspectionSpec
from tests.parts import inspect, inspect_trace, placed, ring, tube, turn

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ["min_zone", "least_squares", "min_circumscribed", "max_inscribed"]


def lobed(angles, lobes=5, amplitude=0.004):
    return ring(angles, amplitude * np.cos(lobes * angles))


def uneven(n):
    return np.random.default_rng(0).uniform(0, 2 * np.pi, n)


def test_five_lobes_have_their_three_radii():
    result = inspect(lobed(turn(1000)))
    radii = [getattr(result.references, name).radius for name in NAMES]
    assert radii == pytest.approx([10, 10, 10.004, 9.996], abs=1e-9)
    for name, (peak, valley) in zip(NAMES, [(4, 4), (4, 4), (0, 8), (8, 0)], strict=True):
        each = getattr(result.references, name)
        assert each.center == pytest.approx([35, -12.5], abs=1e-9)
        assert [each.peak, each.valley, each.value] == pytest.approx(np.r_[peak, valley, 8] / 1000)
        assert all(row % 100 == 0 for row in each.contacts)
    assert result.references.least_squares.rms == pytest.approx(0.004 / np.sqrt(2))
    assert result.harmonics[:8] == pytest.approx([0, 0, 0, 0, 0, 0.004, 0, 0], abs=1e-9)
    assert (result.arc_degrees, result.largest_gap_degrees) == pytest.approx((360, 0.36))


@pytest.mark.parametrize("cutoffs", [None, {"max_upr": 50}])
def test_order_a_repeated_point_and_a_place_in_space_change_nothing(cutoffs):
    points = read_table(EXAMPLES / "bore.csv").values
    plain = inspect(points, filter=cutoffs)
    shuffled = np.random.default_rng(0).permutation(points)
    for other in (shuffled, points[::-1], np.vstack([points, points[:1]]), placed(points)):
        result = inspect(other, filter=cutoffs)
        assert result.value == pytest.approx(plain.value, rel=1e-4 if cutoffs else 1e-9)
        assert result.harmonics[2:5] == pytest.approx(plain.harmonics[2:5], abs=1e-6)


@pytest.mark.parametrize(("angles", "error"), [(turn(3600), 1e-9), (uneven(3600), 0.01)])
@pytest.mark.parametrize(
    ("lobes", "cutoffs", "gain"),
    [
        (50, {"max_upr": 50}, 1 / 2),
        (100, {"max_upr": 50}, 1 / 16),
        (15, {"min_upr": 15}, 1 / 2),
        (30, {"min_upr": 15, "max_upr": 60}, (1 - 1 / 16) * 2**-0.25),
    ],
)
def test_the_filter_passes_its_share_of_a_harmonic(angles, error, lobes, cutoffs, gain):
    trace = 0.004 * np.cos(lobes * angles) + 0.2 * np.sin(angles)
    for result in (
        inspect(lobed(angles, lobes), filter=cutoffs),
        inspect_trace(trace, angles, filter=cutoffs),
    ):
        assert result.harmonics[lobes] == pytest.approx(0.004 * gain, abs=0.004 * error)
        assert result.value == pytest.approx(0.008 * gain, abs=0.008 * 4 * error)


def test_a_band_pass_keeps_the_size_and_the_centre():
    fitted = inspect(lobed(turn(720)), filter={"min_upr": 15, "max_upr": 50}).references.min_zone
    assert [*fitted.center, fitted.radius] == pytest.approx([35, -12.5, 10], abs=1e-9)


@pytest.mark.slow
def test_a_narrow_burr_between_uneven_points_is_not_lost_in_resampling():
    angles = np.sort(uneven(200_000))
    values = [
        inspect_trace(
            np.where(np.arange(200_000) // 20 == at, 1.0, 0), angles, filter={"max_upr": 15}
        ).value
        / (angles[20 * at + 20] - angles[20 * at])
        for at in (1000, 5001)
    ]
    peak_of_kernel = 15 / np.sqrt(4 * np.pi * np.log(2))
    assert values == pytest.approx([peak_of_kernel] * 2, rel=0.15)


@pytest.mark.parametrize("is_excluded", [True, False])
def test_the_filter_never_bridges_a_gap(is_excluded):
    degrees = np.arange(3600) / 10
    angles = np.radians(degrees[(degrees <= 345) | is_excluded])
    keyway = [{"from_degrees": 345.05, "to_degrees": 359.95}] if is_excluded else None
    ramp = 0.01 * angles  # its two ends are far apart, and a filter leaves a line as it is
    plain = inspect_trace(ramp, angles, exclude=keyway)
    smooth = inspect_trace(ramp, angles, exclude=keyway, filter={"max_upr": 15})
    assert smooth.value == pytest.approx(plain.value, rel=2e-3)


def test_a_filter_on_an_arc_halves_its_cut_off_and_ignores_eccentricity():
    angles = turn(1501, 150)
    wave = 0.004 * np.sin(60 * angles)
    values = [
        inspect_trace(wave + eccentricity * np.cos(angles), angles, filter={"max_upr": 60}).value
        for eccentricity in (0, 0.3)
    ]
    assert values[1] == pytest.approx(values[0])
    inner = slice(60, -60)  # one wave from each end
    assert filtered(Ring(angles), wave, 60, None)[inner] == pytest.approx(wave[inner] / 2, abs=1e-5)


@pytest.mark.parametrize("start", [80, 350, -10])
def test_a_keyway_is_left_out_before_fitting(start):
    angles = turn(720)
    in_keyway = (np.degrees(angles) - start - 1) % 360 <= 18
    part = ring(angles, 0.002 * np.cos(3 * angles) + 2.0 * in_keyway)
    keyway = {"from_degrees": start - 0.25, "to_degrees": (start + 20.25) % 360}
    for points in (part, np.column_stack([part, np.full(720, 7.0)])):
        result = inspect(points, tolerance=0.005, exclude=[keyway])
        assert (result.verdict, result.excluded) == ("pass", 41)
        assert result.value == pytest.approx(0.004)
        assert result.arc_degrees == pytest.approx(339, abs=0.01)
        assert result.largest_gap_degrees == pytest.approx(0.5, abs=0.01)
        assert not in_keyway[result.references.min_zone.contacts].any()
        assert result.harmonics[3] == pytest.approx(0.002, rel=0.1)


@pytest.mark.parametrize(("degrees", "count"), [(90, 2), (180, 2), (185, 4)])
def test_touching_circles_need_more_than_half_a_turn(degrees, count):
    arc = lobed(turn(300, degrees), 9, 1e-4)
    result = inspect(arc)
    assert list(result.references.model_dump()) == NAMES[:count]
    assert result.arc_degrees == pytest.approx(degrees, abs=0.01)
    assert ("radius_poorly_determined" in {each.code for each in result.warnings}) == (
        degrees == 90
    )
    assert result.harmonics == []
    if count == 2:
        with pytest.raises(InvalidInput, match="180°"):
            inspect(arc, reference="max_inscribed")


@pytest.mark.parametrize(("side", "diameter"), [("inner", 23), ("outer", 17)])
def test_the_probe_changes_size_but_not_form(side, diameter):
    limits = {"min": diameter - 0.001, "max": diameter + 0.001}
    result = inspect(lobed(turn(100)), probe_radius=1.5, side=side, diameter=limits)
    assert (result.verdict, result.value) == ("pass", pytest.approx(0.008))
    fixed = inspect(lobed(turn(100)), probe_radius=1.5, side=side, fixed_radius=diameter / 2)
    assert (fixed.references.min_zone.diameter, fixed.value) == pytest.approx((diameter, 0.008))


def test_a_fixed_radius_shows_a_wrong_size_as_form():
    result = inspect(ring(turn(100)), fixed_radius=9.99)
    assert result.value == pytest.approx(0.02)
    assert result.references.least_squares.value == pytest.approx(0.01)


def test_outliers_are_found_when_two_in_five_points_are_strays():
    rng = np.random.default_rng(0)
    points = ring(turn(1000), rng.uniform(-0.001, 0.001, 1000))
    strays = np.sort(rng.permutation(1000)[:400])
    points[strays] = rng.normal((48, -12.5), 0.7, (400, 2))
    result = inspect(points, outliers={"sigma": 3})
    assert result.outliers == strays.tolist()
    assert result.references.least_squares.radius == pytest.approx(10, abs=1e-4)


def test_a_clean_or_a_perfect_part_loses_no_points():
    for points in (ring(turn(500)), lobed(turn(500)), lobed(turn(7), 2)):
        assert inspect(points, outliers={}).outliers == []


def test_form_and_size_have_their_own_units():
    result = inspect(lobed(turn(100)), units="in", form_units="uin", tolerance=8001)
    assert (result.value, result.harmonics[5]) == pytest.approx((8000, 4000))
    assert (result.verdict, result.references.min_zone.diameter) == ("pass", pytest.approx(20))


def test_a_trace_with_its_radius_is_fitted_by_exact_circles():
    angles, offset = turn(720), 0.5
    radii = offset * np.cos(angles) + np.sqrt(100 - (offset * np.sin(angles)) ** 2)
    microns = (radii - 10) * 1000
    limacon = inspect_trace(microns, form_units="um")
    assert limacon.value == pytest.approx(1000 * offset**2 / 20, rel=0.01)
    assert limacon.references.min_zone.diameter is None
    for cutoffs in (None, {"max_upr": 15}):
        exact = inspect_trace(microns, radius=10, form_units="um", filter=cutoffs)
        assert exact.value < 1e-8
        assert exact.references.min_zone.center == pytest.approx([offset, 0], abs=1e-9)


def test_a_traces_columns_are_known_by_their_headings():
    angles = turn(360)
    table = Table.from_array(
        np.column_stack([np.cos(2 * angles), angles]), names=["dr", "Phi [rad]"]
    )
    result = inspect(table, polar=True)
    assert (result.value, result.arc_degrees) == pytest.approx((2, 360))


def named(points, *names):
    return Table.from_array(points, names=list(names))


TRACE = np.column_stack([np.arange(360), np.cos(2 * turn(360))])


@pytest.mark.parametrize(
    ("points", "spec", "message"),
    [
        (TRACE, {}, "`polar`"),
        (TRACE * (np.pi / 180, 1), {}, "`polar`"),
        (TRACE[:, 1], {}, "`polar`"),
        (named(TRACE[::-1], "Angle", "r"), {}, "`polar`"),
        (named(ring(turn(9)), "x", "y"), {"polar": True}, "no angle"),
        (TRACE * (10, 1), {"polar": True}, "more than one turn"),
        (named(TRACE, "a", "d [µm]"), {"polar": True}, "in um, but `form_units` is mm"),
        (TRACE, {"polar": True, "radius": 0.5, "form_units": "mm"}, "past the axis"),
        (named(ring(turn(9)), "X [in]", "Y [in]"), {}, "in in, but `units` is mm"),
        (tube(lambda *_: 0, [0, 2]), {}, "not one section"),
        (tube(lambda *_: 0, [0, 2]), {"normal": [0, 0, 1]}, "not one section"),
        (ring(turn(9)), {"normal": [0, 0, 1]}, "needs 3 coordinates"),
        (ring(turn(9)), {"characteristic": "flatness"}, "needs 3 coordinates"),
        (ring(turn(9)), {"probe_radius": 11, "side": "outer"}, "`side`"),
        (ring(turn(9)), {"exclude": [{"from_degrees": 1, "to_degrees": 359}]}, "outside `exclude`"),
        (ring(turn(9)) * 1e200, {}, "sizes"),
        ([[0, 0], [1, 1]], {}, "at least 3"),
        ([[0, 0], [1, 1], [2, 2], [3, 3]], {}, "line"),
        ([[1, 2, 3]] * 5, {}, "point"),
        (Table.from_array(ring(turn(3)), [1, 1, 1]), {}, "weights"),
    ],
)
def test_input_that_cannot_be_inspected_says_why(points, spec, message):
    with pytest.raises(InvalidInput, match=message):
        inspect(points, **spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"filter": {"min_upr": 2, "max_upr": 50}}, "leave out"),
        ({"filter": {"min_upr": 50, "max_upr": 15}}, "below"),
        ({"polar": True, "radius": 10}, "form_units"),
        ({"polar": True, "diameter": {"max": 1}}, "measures no size"),
        ({"fixed_radius": 1, "diameter": {"max": 1}}, "not measured"),
        ({"probe_radius": 1}, "together"),
        ({"characteristic": "flatness", "filter": {"max_upr": 50}}, "does not apply"),
        ({"characteristic": "sphericity", "reference": "max_inscribed"}, "does not apply"),
        ({"exclude": [{"from_degrees": 0, "to_degrees": 360}]}, "less than 360"),
    ],
)
def test_options_that_contradict_each_other_are_refused(spec, message):
    with pytest.raises(ValidationError, match=message):
        InspectionSpec(**spec)


def test_a_spec_with_its_defaults_filled_in_can_be_sent_again():
    for characteristic in ("roundness", "flatness", "sphericity"):
        spec = InspectionSpec(characteristic=characteristic, outliers={})
        assert InspectionSpec(**spec.model_dump()) == spec
