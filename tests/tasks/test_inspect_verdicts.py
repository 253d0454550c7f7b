"""A bad part must never pass. Each rule has a part whose reading alone is within tolerance."""

import numpy as np
import pytest

from corefit.engine.inspection.verdict import Limits, judge
from tests.parts import ball, inspect, inspect_trace, placed, probed, reasons, ring, tube, turn


def oval(angles, roundness=0.01):
    return ring(angles, roundness / 2 * np.cos(2 * angles))


def held_back(result, code):
    assert result.value < result.checks[0].max
    assert (result.verdict, reasons(result)) == ("indeterminate", {code})
    assert code in {warning.code for warning in result.warnings}


@pytest.mark.parametrize(
    ("tolerance", "verdict"),
    [(0.0109, "pass"), (0.0108, "indeterminate"), (0.0092, "indeterminate"), (0.0091, "fail")],
)
def test_the_guard_band_lies_on_both_sides_of_the_limit(tolerance, verdict):
    result = inspect(oval(turn(360)), tolerance=tolerance, uncertainty={"value": 0.001, "k": 2})
    assert result.checks[0].guard_band == pytest.approx(0.000825)
    assert result.verdict == verdict
    assert reasons(result) == ({"in_guard_band"} if verdict == "indeterminate" else set())


@pytest.mark.parametrize(
    ("diameter", "verdict"),
    [
        (19.97, "fail"),
        (19.981, "indeterminate"),
        (20, "pass"),
        (20.021, "indeterminate"),
        (20.03, "fail"),
    ],
)
def test_the_worst_of_form_and_size_is_the_verdict(diameter, verdict):
    limits = {"min": 19.98, "max": 20.02, "uncertainty": {"value": 0.004}}
    result = inspect(probed(ring(turn(90), radius=diameter / 2)), tolerance=0.01, diameter=limits)
    assert [check.verdict for check in result.checks] == ["pass", verdict]
    assert result.verdict == verdict


def test_without_limits_there_is_no_verdict():
    result = inspect(oval(turn(90)))
    assert (result.verdict, result.checks) == (None, [])


@pytest.mark.parametrize(
    ("lower", "upper", "verdict"), [(8, 11, "indeterminate"), (11, 12, "fail")]
)
def test_a_value_that_is_only_bounded_is_judged_by_both_bounds(lower, upper, verdict):
    assert judge(Limits(most=10), lower, upper, [])[0] == verdict


def test_an_oval_seen_over_120_degrees():
    angles = turn(200, 120) - np.radians(60)
    assert inspect(oval(turn(200)), tolerance=0.005).verdict == "fail"
    result = inspect(oval(angles), tolerance=0.005, diameter={"min": 19, "max": 21})
    assert result.value < 0.001
    assert [check.verdict for check in result.checks] == ["indeterminate"] * 2
    held_back(result, "gap_too_wide")
    assert inspect(oval(angles), tolerance=0.005, allowed_gap_degrees=241).verdict == "pass"
    assert inspect(oval(angles), tolerance=0.0001).verdict == "fail"


def test_eight_even_points_on_seven_lobes():
    angles = turn(8)
    result = inspect(probed(ring(angles, 0.005 * np.cos(7 * angles))), tolerance=0.001)
    held_back(result, "gap_too_wide")
    held_back(inspect_trace(0.005 * np.cos(7 * angles), tolerance=0.001), "gap_too_wide")


def test_a_gap_beside_an_excluded_sector_still_counts():
    keyway = [{"from_degrees": 300, "to_degrees": 360}]
    result = inspect(ring(turn(260, 259)), tolerance=0.001, exclude=keyway, accept=["no_signal"])
    assert result.largest_gap_degrees == pytest.approx(41)
    held_back(result, "gap_too_wide")


def test_chatter_that_hides_between_too_few_points_for_the_filter():
    def chatter(n):
        angles = turn(n)
        return inspect(
            probed(ring(angles, 0.005 * np.sin(36 * angles))),
            tolerance=0.002,
            filter={"max_upr": 50},
        )

    assert chatter(360).verdict == "fail"
    held_back(chatter(72), "too_few_points_for_filter")


def test_many_points_on_one_side_do_not_make_up_for_few_on_the_other():
    angles = np.concatenate([turn(2000, 180), np.radians(np.arange(185, 360, 5))])
    part = probed(ring(angles, np.where(angles > np.pi, 0.005 * np.sin(36 * angles), 0)))
    held_back(inspect(part, tolerance=0.002, filter={"max_upr": 50}), "too_few_points_for_filter")


def test_one_burr_among_a_million_points():
    deviations = np.random.default_rng(0).uniform(-1e-4, 1e-4, 1_000_000)
    deviations[654_321] = 0.02
    result = inspect(ring(turn(1_000_000), deviations), tolerance=0.01)
    assert result.verdict == "fail"
    assert 654_321 in result.references.min_zone.contacts


@pytest.mark.parametrize(
    ("characteristic", "points"),
    [
        ("flatness", [[0, 0, 0], [9, 0, 1], [0, 9, 2]]),
        ("straightness", [[0, 0], [9, 1]]),
        ("roundness", [[0, 1], [1, -1], [-1, -1]]),
    ],
)
def test_points_that_fit_exactly_show_nothing(characteristic, points):
    gap = {"allowed_gap_degrees": 360} if characteristic == "roundness" else {}
    result = inspect(points * 5, characteristic=characteristic, tolerance=0.001, **gap)
    held_back(result, "too_few_points")


def test_a_bowed_line_is_no_flat_surface():
    x = np.linspace(-50, 50, 40)
    bow = probed(placed(np.column_stack([x, 0.1 * (x / 50) ** 2])))
    held_back(inspect(bow, characteristic="flatness", tolerance=0.01), "one_line")


@pytest.mark.slow
@pytest.mark.parametrize("characteristic", ["cylindricity", "sphericity"])
def test_one_section_is_no_surface(characteristic):
    section = placed(tube(lambda angles, _: 0.005 * np.cos(2 * angles), [0, 0.01]))
    result = inspect(
        section, characteristic=characteristic, tolerance=0.02, allowed_gap_degrees=270
    )
    held_back(result, "one_section")


def test_a_strip_of_a_cylinder_and_a_cap_of_a_sphere():
    strip = tube(lambda angles, _: 0.005 * np.cos(2 * angles), [0, 10, 20], degrees=100)
    held_back(
        inspect(placed(strip), characteristic="cylindricity", tolerance=0.005), "gap_too_wide"
    )
    cap = ball(200, lowest=0.9) * (10, 10, 10.02)
    held_back(inspect(placed(cap), characteristic="sphericity", tolerance=0.005), "gap_too_wide")


def test_small_gaps_do_not_cut_long_waves_out_of_a_band():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 5000)
    band = {"min_upr": 15, "max_upr": 500}
    result = inspect(ring(angles, 0.005 * np.cos(40 * angles)), filter=band, tolerance=0.008)
    assert result.value == pytest.approx(0.00988, rel=0.02)
    assert result.verdict == "fail"


def test_a_high_pass_cannot_pass_short_lands():
    angles = turn(3600)
    grooves = [{"from_degrees": at + 4, "to_degrees": at + 10} for at in range(0, 360, 10)]
    wavy = ring(angles, 0.005 * np.cos(25 * angles))
    result = inspect(wavy, filter={"min_upr": 15}, exclude=grooves, tolerance=0.005)
    held_back(result, "too_few_points_for_filter")


@pytest.mark.parametrize("cutoff", ["min_upr", "max_upr"])
def test_probing_a_spot_again_adds_no_point_for_the_filter(cutoff):
    angles = (turn(50)[:, None] + [0, 1e-5, 2e-5]).ravel()
    wavy = probed(ring(angles, 0.005 * np.cos(50 * angles)))
    held_back(inspect(wavy, filter={cutoff: 15}, tolerance=0.002), "too_few_points_for_filter")


@pytest.mark.parametrize(
    ("characteristic", "spots"),
    [("straightness", np.eye(2)), ("flatness", np.eye(3)), ("sphericity", ball(4))],
)
def test_spots_probed_again_still_fit_exactly(characteristic, spots):
    points = np.repeat(50 * spots, 3, axis=0)
    points += np.random.default_rng(0).normal(0, 0.001, points.shape)
    any_gap = {"allowed_gap_degrees": 270} if characteristic == "sphericity" else {}
    result = inspect(points, characteristic=characteristic, tolerance=0.01, **any_gap)
    held_back(result, "too_few_points")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("characteristic", "d"), [("roundness", 2), ("sphericity", 3), ("cylindricity", 3)]
)
def test_the_noise_around_one_spot_is_no_part(characteristic, d):
    points = np.random.default_rng(0).normal(5, 0.001, (200, d))
    result = inspect(points, characteristic=characteristic, tolerance=0.01, allowed_gap_degrees=270)
    held_back(result, "no_outline")


def test_half_a_sphere_passes_only_where_its_gap_is_allowed():
    half, spec = (
        probed(10 * ball(400, lowest=0)),
        {"characteristic": "sphericity", "tolerance": 0.01},
    )
    held_back(inspect(half, **spec), "gap_too_wide")
    assert inspect(half, allowed_gap_degrees=190, **spec).verdict == "pass"


def test_repeated_points_do_not_widen_a_cap():
    cap = probed(10 * ball(200, np.cos(np.radians(26))))
    points = np.vstack([cap, np.repeat(cap[:1], 3000, axis=0)])
    result = inspect(points, characteristic="sphericity", tolerance=0.01)
    held_back(result, "gap_too_wide")
    assert result.arc_degrees == pytest.approx(52, abs=0.5)


@pytest.mark.parametrize("n", [2000, 20_000])
def test_a_belt_leaves_the_poles_unseen(n):
    belt = probed(10 * ball(n)[np.abs(ball(n)[:, 2]) < 0.3])
    result = inspect(belt, characteristic="sphericity", allowed_gap_degrees=90, tolerance=0.01)
    held_back(result, "gap_too_wide")
    assert result.largest_gap_degrees == pytest.approx(2 * np.degrees(np.arccos(0.3)), abs=1)


def test_a_keyway_does_not_pull_a_burr_into_another_sector():
    deviations = np.zeros(18)
    deviations[[0, 5]] = 4, 0.05  # at 0° and 100°
    sectors = [{"from_degrees": -5, "to_degrees": 5}, {"from_degrees": 101.5, "to_degrees": 110}]
    result = inspect(ring(turn(18), deviations), exclude=sectors, tolerance=0.01)
    assert (result.verdict, result.excluded) == ("fail", 1)
