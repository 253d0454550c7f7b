"""What the points can show, and whether the measurement was whole and alive."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from corefit.errors import InvalidInput
from tests.parts import ball, inspect, inspect_trace, placed, probed, reasons, ring, tube, turn

BORE = {"characteristic": "cylindricity", "tolerance": 0.01}
FACE = {"characteristic": "flatness", "tolerance": 0.01}
SPAN = np.linspace(-50, 50, 41)


def good(*_):
    return 0.0


def helix(turns, n=1000):
    z = np.linspace(0, 40, n)
    return np.column_stack([ring(z / 40 * 2 * np.pi * turns, center=(0, 0)), z])


def grid(across, along):
    return np.array(np.meshgrid(across, along)).reshape(2, -1).T


def cage(heights):
    lines = [tube(good, np.linspace(0, 40, 100), n=4)]
    return np.vstack([tube(good, heights, n=360), *lines])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("points", "spec", "code", "hidden"),
    [
        (helix(1), BORE, "too_few_sections", "taper"),
        (tube(good, [0, 40]), BORE, "too_few_sections", "barrel"),
        (tube(good, [0, 0.5, 40]), BORE, "too_few_sections", "barrel"),
        (tube(good, [0, 20, 40], n=4), BORE, "gap_too_wide", "ovality"),
        (ring(turn(9)), {"tolerance": 0.01}, "gap_too_wide", "5 lobes"),
        (grid([-50, 50], [-30, 30]), FACE, "too_few_sections", "bow"),
        (grid(SPAN, [-30, 30]), FACE, "too_few_sections", "bow"),
        (ring(turn(100)), FACE, "too_few_sections", "bow"),
        (np.vstack([grid(SPAN, [0]), grid([0], SPAN / 2)]), FACE, "too_few_sections", "twist"),
        (
            grid([0, 0.2, 99.8, 100], [0]),
            FACE | {"characteristic": "straightness"},
            "gap_too_wide",
            "has no points",
        ),
    ],
)
def test_form_that_could_hide_is_named_and_can_be_waived(points, spec, code, hidden):
    points = probed(placed(points), 1e-4)
    result = inspect(points, **spec)
    assert (result.verdict, reasons(result)) == ("indeterminate", {code})
    detail = result.checks[0].reasons[0].detail
    assert all(words in detail for words in (hidden, "measure", f'"{code}" in `accept`'))

    waived = inspect(points, accept=[code], **spec)
    assert (waived.verdict, {doubt.code for doubt in waived.waived}) == ("pass", {code})
    assert inspect(points, accept=[code], **spec | {"tolerance": 1e-9}).verdict != "pass"


@pytest.mark.quick_cases(12)
@pytest.mark.parametrize(
    ("points", "spec"),
    [
        (ring(turn(11)), {"tolerance": 0.01}),
        (ring(turn(12)), {"tolerance": 0.01, "allowed_gap_degrees": 30}),
        (ring(np.repeat(turn(12), 3)), {"tolerance": 0.01}),
        (ring(turn(4)), {"tolerance": 0.01, "allowed_gap_degrees": 95}),
        (helix(2.5), BORE),
        (tube(good, [0, 20, 40], n=12), BORE),
        (cage([0, 40]), BORE),
        (tube(good, [0, 20, 40], degrees=90), BORE | {"allowed_gap_degrees": 275}),
        (10 * ball(25), {"characteristic": "sphericity", "tolerance": 0.01}),
        (10 * ball(25, 0), {"characteristic": "sphericity", "diameter": {"max": 20.01}}),
        (grid([-50, 0, 50], [-30, 0, 30]), FACE),
        (grid(10 * SPAN, [-5, 0, 5]), FACE),
        (np.vstack([ring(turn(100), radius=radius) for radius in (45, 50)]), FACE),
        (grid([0, 50, 100], [0]), FACE | {"characteristic": "straightness"}),
    ],
)
def test_a_good_part_passes_when_measured_in_a_usual_way(points, spec):
    assert inspect(probed(placed(points), 1e-4), **spec).verdict == "pass"


def test_form_that_peaks_between_the_points_is_allowed_for():
    lobed = ring(turn(12), 0.005 * np.cos(3 * turn(12) + np.pi / 4))
    result = inspect(lobed, tolerance=0.009)
    assert (result.verdict, result.value) == ("indeterminate", pytest.approx(0.00707, rel=0.01))
    assert inspect(lobed, tolerance=0.0101).verdict == "pass"


@pytest.mark.parametrize("left", [1, 2, 10, 40])
def test_a_section_that_was_broken_off_stops_a_pass(left):
    points = tube(good, [0, 10, 20, 30, 40])[: 240 + left]
    assert reasons(inspect(probed(placed(points)), **BORE)) == {"gap_too_wide"}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("points", "sections"), [(tube(good, [0, 5, 20, 40]), 4), (helix(6), 6), (cage([0, 20, 40]), 3)]
)
def test_less_than_is_expected_does_not_pass(points, sections):
    whole = {"points": len(points), "sections": sections, "length": 40}
    points = np.random.default_rng(0).permutation(probed(placed(points)))
    assert inspect(points, expect=whole, **BORE).verdict == "pass"
    for name, least in whole.items():
        result = inspect(points, expect={name: least + 1}, **BORE)
        assert (result.verdict, reasons(result)) == ("indeterminate", {"incomplete"})


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("decimals", [3, 4, 6, 17])
@pytest.mark.parametrize(
    ("characteristic", "points"),
    [
        ("roundness", ring(turn(90))),
        ("cylindricity", placed(tube(good, [0, 9, 18]))),
        ("sphericity", 10 * ball(90)),
        ("flatness", np.pad(grid(SPAN, SPAN), ((0, 0), (0, 1)), constant_values=7)),
    ],
)
def test_nominal_points_are_no_measurement(characteristic, points, decimals):
    spec = {"characteristic": characteristic, "tolerance": 0.01}
    assert reasons(inspect(points.round(decimals), **spec)) == {"no_signal"}
    assert inspect(probed(points, 5e-4).round(decimals), **spec).verdict == "pass"


def test_a_probe_out_of_its_range_is_told_from_a_coarse_gauge():
    lively = 0.004 * np.cos(2 * turn(720)) + np.random.default_rng(0).normal(0, 1e-4, 720)
    assert reasons(inspect_trace(np.minimum(lively, 0.001), tolerance=0.007)) == {"no_signal"}
    assert inspect_trace((lively / 4).round(3), tolerance=0.007).verdict == "pass"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "axis", [(0, 1, 1), (1, 0, -1), (1, 1, 0), (-1, 1, 0), (1, 1, 1), (1, -1, 1)]
)
@pytest.mark.parametrize("characteristic", ["roundness", "cylindricity"])
def test_equal_parts_on_a_diagonal_axis_get_equal_angles(axis, characteristic):
    heights = [0] if characteristic == "roundness" else [0, 10, 20]
    part = tube(lambda angles, _: 0.3 * (np.abs(angles - 1) < 0.1), heights, n=180)
    upright = Rotation.align_vectors([axis], [(0, 0, 1)])[0]
    spec = {"characteristic": characteristic, "interruptions": {"count": 1, "min_depth": 0.1}}
    wobbles = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.003, (6, 3)))
    results = [inspect(probed((each * upright).apply(part)), **spec) for each in wobbles]
    assert np.ptp([result.interruptions[0].from_degrees for result in results]) < 1


@pytest.mark.parametrize(
    ("d", "spec", "degrees"),
    [
        (2, {"zero_direction": [0, 1]}, 330),
        (3, {"zero_direction": [-1, 0, 5]}, 240),
        (3, {"zero_direction": [1, 0, 0], "normal": [0, 0, -1]}, 300),
    ],
)
def test_zero_direction_turns_the_angles(d, spec, degrees):
    part = tube(lambda angles, _: np.abs(angles - np.pi / 3) < 0.1, [0], n=360)[:, :d]
    keyway = [{"from_degrees": degrees - 8, "to_degrees": degrees + 8}]
    assert inspect(probed(part), exclude=keyway, tolerance=0.001, **spec).verdict == "pass"
    with pytest.raises(InvalidInput, match="along the axis"):
        inspect(part, zero_direction=[0, 0, 1])


def test_sections_that_were_scanned_off_square_still_count():
    points = tube(good, [0, 10, 20, 30, 40], n=360)
    points[:, 2] += 0.04 * points[:, 0]
    assert inspect(probed(points), expect={"sections": 5}, **BORE).verdict == "pass"


def test_a_rail_with_no_middle_does_not_pass():
    ends = probed(grid(np.r_[0:25, 475:500], [0]), 1e-4)
    assert reasons(inspect(ends, characteristic="straightness", tolerance=0.01)) == {"gap_too_wide"}
