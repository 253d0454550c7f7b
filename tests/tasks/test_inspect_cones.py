"""Conicity and angle, on a valve seat of 90° and 30 mm."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import corefit

TURN = Rotation.from_rotvec([0.4, -1.1, 0.3])
LIMITS = {"characteristic": "conicity", "tolerance": 0.005, "angle": {"min": 89.8, "max": 90.2}}


def seat(form=lambda angles, places: 0, degrees=90.0, sections=4, count=360, arc=360):
    angles, places = np.meshgrid(
        np.radians(np.arange(count) * arc / count), np.linspace(-1, 1, sections)
    )
    angles, places = angles.ravel(), places.ravel()
    out = form(angles, places) + 1e-4 * np.random.default_rng(0).normal(size=len(angles))
    sine, cosine = np.sin(np.radians(degrees / 2)), np.cos(np.radians(degrees / 2))
    radii, heights = 15 + places * sine + out * cosine, places * cosine - out * sine
    local = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    return TURN.apply(local) + np.array([100, -40, 7])


def verdicts(result):
    return {check.name: check.verdict for check in result.checks}


def test_a_good_seat_passes_with_its_form_and_angle():
    result = corefit.inspect(seat(lambda angles, _: 0.001 * np.cos(3 * angles)), **LIMITS)

    fitted = result.references.least_squares
    assert (result.verdict, result.sections, result.warnings) == ("pass", 4, [])
    assert 0.002 < result.value < 0.0027
    assert fitted.angle_degrees == result.checks[1].value == pytest.approx(90, abs=0.002)
    assert fitted.axis == pytest.approx(TURN.apply([0, 0, 1]), abs=1e-5)
    assert fitted.apex == pytest.approx(TURN.apply([0, 0, -15]) + np.array([100, -40, 7]), abs=1e-3)
    assert fitted.diameter is None
    assert result.length == pytest.approx(2, abs=1e-3)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "form",
    [
        lambda angles, _: 0.005 * np.cos(2 * angles),
        lambda angles, _: 0.05 * np.cos(2 * angles),
        lambda angles, _: 0.005 * np.cos(5 * angles),
        lambda _, places: 0.012 * places**2,
    ],
    ids=["oval", "very oval", "lobed", "barrelled"],
)
def test_twice_the_tolerance_fails_on_form_alone(form):
    assert verdicts(corefit.inspect(seat(form), **LIMITS)) == {"conicity": "fail", "angle": "pass"}


def test_a_wrong_angle_fails_on_angle_alone():
    result = corefit.inspect(seat(degrees=90.5), **LIMITS)

    assert verdicts(result) == {"conicity": "pass", "angle": "fail"}
    assert result.checks[1].explanation == "the angle is 0.301 degrees above 90.2"


def test_two_sections_give_the_angle_but_cannot_show_a_barrel():
    result = corefit.inspect(seat(sections=2), **LIMITS)

    assert verdicts(result) == {"conicity": "indeterminate", "angle": "pass"}
    assert [reason.code for reason in result.checks[0].reasons] == ["too_few_sections"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("short", [{"sections": 1}, {"arc": 60}])
def test_part_of_a_seat_does_not_pass(short):
    assert set(verdicts(corefit.inspect(seat(**short), **LIMITS)).values()) == {"indeterminate"}


def test_a_filter_and_dropped_specks_work_along_the_normal():
    chatter = seat(lambda angles, _: 0.004 * np.cos(150 * angles), count=1500)
    dusty = seat(lambda angles, _: 0.02 * (np.arange(len(angles)) % 701 == 5))

    assert corefit.inspect(chatter, **LIMITS).verdict == "fail"
    assert corefit.inspect(chatter, filter={"max_upr": 15}, **LIMITS).value < 2e-4
    cleaned = corefit.inspect(dusty, outliers={"sigma": 6}, **LIMITS)
    assert (cleaned.verdict, cleaned.outliers.tolist()) == ("pass", [5, 706, 1407])


def test_the_report_and_the_picture_show_the_angle(tmp_path):
    files = {name: tmp_path / name for name in ("report.html", "plot.svg")}

    corefit.inspect(seat(), save=files, **LIMITS)

    assert "Angle [°]" in files["report.html"].read_text("utf-8")
    assert "degrees (min 89.8, max 90.2)" in files["plot.svg"].read_text("utf-8")


@pytest.mark.parametrize(
    "options",
    [{"characteristic": "conicity", "diameter": {"min": 1}}, {"angle": {"min": 1}}],
)
def test_limits_of_another_feature_are_refused(options):
    with pytest.raises(corefit.InvalidInput, match="does not apply"):
        corefit.inspect(seat(), **options)


def helix(form=lambda places: 0, turns=5, count=3600):
    places = np.linspace(-1, 1, count)
    out = form(places) + 1e-4 * np.random.default_rng(0).normal(size=count)
    radii, heights = 15 + (places + out) / 2**0.5, (places - out) / 2**0.5
    angles = np.pi * turns * (places + 1)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


@pytest.mark.quick_cases(5)
@pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
@pytest.mark.parametrize("degrees", [90, 90.4])
@pytest.mark.parametrize("phase", range(6))
def test_an_angle_that_a_twist_can_move_on_an_arc_is_not_judged(degrees, phase):
    points = seat(
        lambda angles, places: 0.001 * np.cos(3 * angles + phase) * places, degrees, arc=120
    )

    angle = corefit.inspect(points, **LIMITS, allowed_gap_degrees=250).checks[1]

    assert angle.verdict == "indeterminate"
    assert [reason.code for reason in angle.reasons] == ["angle_poorly_determined"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
@pytest.mark.parametrize("count", [3, 4])
def test_a_few_touch_points_that_also_fit_another_cone_fail_no_angle(count):
    assert corefit.inspect(seat(sections=2, count=count), **LIMITS).verdict == "indeterminate"


def test_a_filter_on_a_helix_keeps_the_crown_of_a_narrow_seat():
    points = helix(lambda places: 0.012 * places**2)

    result = corefit.inspect(points, **LIMITS, filter={"max_upr": 15})

    assert (result.verdict, result.value) == ("fail", pytest.approx(0.012, rel=0.1))


def test_a_keyway_does_not_cut_a_helix_into_broken_sections():
    result = corefit.inspect(helix(), **LIMITS, exclude=[{"from_degrees": 105, "to_degrees": 125}])

    assert (result.verdict, result.sections) == ("pass", 5)


def test_a_nearly_flat_seat_is_more_than_one_section():
    result = corefit.inspect(seat(degrees=170), characteristic="conicity", tolerance=0.005)

    assert result.verdict == "pass"
