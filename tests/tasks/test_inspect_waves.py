"""Filters on surfaces, limits on harmonics, and interruptions."""

import numpy as np
import pytest
from pydantic import ValidationError

from corefit.engine.inspection.smoothing import low_pass
from corefit.errors import InvalidInput
from corefit.schemas.inspections import InspectionSpec
from tests.parts import inspect, inspect_trace, placed, probed, reasons, ring, tube, turn

RNG = np.random.default_rng(0)
ALONG = np.arange(0, 40, 0.05)
LAYOUTS = {
    "a line": ALONG[:, None],
    "a dense line": np.arange(0, 40, 0.001)[:, None],
    "a grid": np.mgrid[0:40:0.1, 0:10:0.1].reshape(2, -1).T,
    "scan lines": np.array(np.meshgrid(ALONG, [0, 5, 10])).reshape(2, -1).T,
}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("wavelength", [1.25, 2.5, 10])
def test_a_wave_is_passed_as_the_gaussian_filter_says(layout, wavelength):
    places = LAYOUTS[layout]
    wave = np.sin(2 * np.pi * places[:, 0] / wavelength)
    smooth, is_dense = low_pass(places, wave, 2.5)
    inner = np.abs(places[:, 0] - 20) < 17
    assert is_dense
    assert smooth[inner] == pytest.approx(wave[inner] * 2 ** -((2.5 / wavelength) ** 2), abs=0.015)


@pytest.mark.parametrize(
    ("characteristic", "layout", "d"),
    [("straightness", "a line", 2), ("straightness", "a line", 3), ("flatness", "scan lines", 3)],
)
def test_a_filter_takes_roughness_from_a_flat_and_leaves_its_bow(characteristic, layout, d):
    places = LAYOUTS[layout]
    heights = 0.004 * (places[:, 0] / 20 - 1) ** 2 + 0.003 * np.sin(20 * places[:, 0])
    points = np.column_stack([places, heights])
    points, spec = placed(points) if d == 3 else points, {"characteristic": characteristic}
    assert inspect(points, tolerance=0.006, **spec).verdict == "fail"
    result = inspect(points, tolerance=0.006, filter={"cutoff": 2.5}, **spec)
    assert (result.verdict, result.value) == ("pass", pytest.approx(0.004, rel=0.2))
    held = inspect(points, tolerance=0.1, filter={"cutoff": 0.08}, **spec)
    assert reasons(held) == {"too_few_points_for_filter"}
    with pytest.raises(InvalidInput, match="would flatten"):
        inspect(points, filter={"cutoff": 800}, **spec)


def spiral(form, n=8000):
    angles, z = np.linspace(0, 16 * np.pi, n), np.linspace(0, 20, n)
    return np.column_stack([ring(angles, form(angles, z), center=(0, 0)), z])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("measured", [lambda form: tube(form, [0, 10, 20], n=1000), spiral])
def test_a_cylinder_is_filtered_around_and_keeps_its_taper(measured):
    spec = {"characteristic": "cylindricity", "filter": {"max_upr": 50}, "tolerance": 1}
    waves = inspect(placed(measured(lambda angles, _: 0.004 * np.sin(50 * angles))), **spec)
    assert (waves.verdict, waves.value) == ("pass", pytest.approx(0.004, rel=0.15))
    taper = inspect(placed(measured(lambda _, z: 0.0005 * z)), **spec)
    assert taper.value == pytest.approx(0.01, rel=0.1)
    sparse = inspect(probed(measured(lambda *_: 0)[::9]), **spec)
    assert reasons(sparse) == {"too_few_points_for_filter"}


def test_each_band_of_harmonics_is_a_check_that_no_filter_softens():
    bands = [{"from_upr": 2, "to_upr": 15, "max": 3}, {"from_upr": 100, "to_upr": 900, "max": 0.5}]
    spec = {"harmonic_limits": bands, "form_units": "um", "filter": {"max_upr": 50}}

    def form(angles, z=1):
        return 0.002 * np.cos(3 * angles) + 0.0006 * np.cos(720 * angles) * (z > 0)

    bore = tube(form, [-9, 0, 9], n=3600)
    for result in (
        inspect(ring(turn(3600), form(turn(3600))), **spec),
        inspect(bore, characteristic="cylindricity", **spec),
    ):
        low, high = result.checks
        assert (low.name, low.verdict, low.value) == ("harmonics_2_15", "pass", pytest.approx(2))
        assert (high.verdict, high.value) == ("fail", pytest.approx(0.6))
        assert "720 UPR" in high.explanation


@pytest.mark.parametrize("angles", [turn(180), RNG.uniform(0, 2 * np.pi, 600)])
def test_a_band_beyond_the_points_does_not_pass(angles):
    band = [{"from_upr": 20, "to_upr": 100, "max": 1}]
    result = inspect(probed(ring(angles)), harmonic_limits=band)
    assert reasons(result) == {"too_few_points_for_harmonics"}


def toothed(angles, count, share, flank=1e-9):
    """0 on the lands and 1 in the spaces, which take a `share` of the turn."""
    inside = share / 2 - np.abs((angles * count / (2 * np.pi) + 0.2) % 1 - 0.5)
    return np.clip(inside / flank, 0, 1)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("outward", [1, -1])
@pytest.mark.parametrize(
    ("count", "share", "flank", "is_side_needed"),
    [(1, 0.07, 1e-9, False), (1, 0.3, 0.02, False), (6, 0.4, 0.08, False), (24, 0.7, 0.1, True)],
)
def test_interruptions_are_found_with_their_flanks(outward, count, share, flank, is_side_needed):
    angles = turn(3600)
    part = probed(
        ring(angles, 0.002 * np.cos(3 * angles) + outward * toothed(angles, count, share, flank))
    )
    spec = {"tolerance": 0.005, "diameter": {"min": 19.999, "max": 20.001}}
    spec |= {"side": "inner" if outward > 0 else "outer"} if is_side_needed else {}
    result = inspect(placed(part), interruptions={"count": count, "min_depth": 0.2}, **spec)
    assert (result.verdict, len(result.interruptions)) == ("pass", count)
    assert result.value == pytest.approx(0.004, rel=0.05)
    assert result.excluded == pytest.approx(3600 * share, abs=3 * count)
    other = inspect(part, interruptions={"count": count + 1, "min_depth": 0.2}, **spec)
    assert other.verdict != "pass"
    assert "interruption_count" in {each.code for each in other.warnings}


def test_a_dent_beside_a_keyway_is_not_taken_for_one():
    angles, spec = turn(3600), {"interruptions": {"count": 1, "min_depth": 200}, "form_units": "um"}
    keyed = 1000 * toothed(angles, 1, 0.05) + RNG.normal(0, 0.1, 3600)
    for depth, verdict in ((0, "pass"), (30, "fail"), (300, "indeterminate")):
        trace = keyed + depth * (np.abs(angles - 4) < 0.05)
        assert inspect_trace(trace, tolerance=5, **spec).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "verdict"), [(1, "pass"), (0, "indeterminate")])
@pytest.mark.parametrize("measured", [lambda form: tube(form, [0, 10, 20], n=360), spiral])
def test_a_keyway_is_found_along_a_shaft_and_so_is_its_absence(measured, depth, verdict):
    spec = {"characteristic": "cylindricity", "interruptions": {"count": 1, "min_depth": 0.2}}
    shaft = measured(lambda angles, z: -depth * toothed(angles, 1, 0.08) * (z < 15))
    assert inspect(probed(placed(shaft)), tolerance=0.005, **spec).verdict == verdict


@pytest.mark.parametrize(
    "spec",
    [
        {"filter": {"cutoff": 2.5}},
        {"characteristic": "cylindricity", "filter": {"min_upr": 5}},
        {"characteristic": "sphericity", "interruptions": {"count": 1, "min_depth": 1}},
        {"characteristic": "flatness", "expect": {"sections": 3}},
        {"harmonic_limits": [{"from_upr": 9, "to_upr": 3, "max": 1}]},
        {"accept": ["patch_dropped"]},
        {"accept": ["interruption_count"]},
    ],
)
def test_an_option_that_would_do_nothing_or_harm_is_refused(spec):
    with pytest.raises(ValidationError):
        InspectionSpec(**spec)


def test_a_band_that_was_not_measured_at_all_cannot_be_waived():
    spec = {"characteristic": "cylindricity", "accept": ["too_few_points_for_harmonics"]}
    band = [{"from_upr": 20, "to_upr": 100, "max": 1}]
    result = inspect(probed(spiral(lambda *_: 0)), harmonic_limits=band, **spec)
    assert reasons(result) == {"no_harmonics"}


@pytest.mark.parametrize("side", [None, "outer"])
def test_a_low_tooth_or_a_low_stretch_beside_a_keyway_is_no_flank(side):
    angles, spec = turn(3600), {"tolerance": 0.008, "side": side}
    spline = -toothed(angles, 12, 0.4, 0.05) - 0.05 * (np.abs(angles - 0.95) < 0.26)
    keyed = -2 * toothed(angles, 1, 0.1) - 0.05 * (np.abs(angles - 0.6 * np.pi) < 0.5)
    for count, deviations in ((12, spline), (1, keyed)):
        wanted = {"count": count, "min_depth": 0.2}
        result = inspect(probed(ring(angles, deviations), 3e-4), interruptions=wanted, **spec)
        assert (result.verdict, len(result.interruptions)) == ("fail", count)


@pytest.mark.slow
@pytest.mark.parametrize("hole", [0, 1])
def test_a_lump_on_a_shaft_is_no_interruption_even_in_line_with_one(hole):
    def form(angles, z):
        return toothed(angles, 1, 0.06) * (0.5 * (z == 20) - hole * (z == 0))

    spec = {"characteristic": "cylindricity", "interruptions": {"count": 1, "min_depth": 0.2}}
    size = {"max": 20.01, "envelope": True}
    result = inspect(probed(tube(form, [0, 10, 20], 360)), diameter=size, side="outer", **spec)
    assert result.checks[1].verdict == "fail"
