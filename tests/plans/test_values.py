"""Each characteristic of a whole part against its truth."""

import math

import numpy as np
import polars as pl
import pytest

import corefit
from tests.shared_data import needs_shared_data
from workbench.inputs import SHARED_DATA
from workbench.shafts import Flange, Journal, export, plan_for

ON_AXIS = {"datum": "A-B", "tolerance": 1}
ANGLES = np.arange(360) * (2 * np.pi / 360)


def values(frame, features, checks, datums=None):
    result = corefit.inspect_part(frame, plan_for(features, checks, datums))
    return [check.value for check in result.checks]


def near(truth):
    return pytest.approx(truth, rel=1e-3, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_known_eccentricity_tilt_ovality_and_taper_are_found_in_any_pose(seed):
    rng = np.random.default_rng(seed)

    def journal(height, **placed):
        form = {"ovality": rng.uniform(0, 0.004), "taper": rng.uniform(-0.003, 0.003)}
        return Journal(height, rng.uniform(5, 40), rng.uniform(10, 60), **form, **placed)

    middle = journal(90, offset=rng.uniform(0, 0.05), tilt=rng.uniform(-1e-3, 1e-3))
    flange = Flange(230, rng.uniform(0, 1e-3))
    features = {"a": journal(0), "m": middle, "b": journal(180), "f": flange}
    radii = np.hypot(*middle.points(ANGLES)[:, :2].T).reshape(3, -1)
    wobble = 2 * max(flange.radii) * math.tan(flange.tilt)
    truths = [
        ("m", "roundness", {"tolerance": 1}, 2 * middle.ovality),
        ("m", "cylindricity", {"tolerance": 1}, 2 * middle.ovality + 2 * abs(middle.taper)),
        ("m", "diameter", {"min": 1}, 2 * middle.radius),
        ("m", "runout", ON_AXIS, np.ptp(radii, axis=1).max()),
        ("m", "total_runout", ON_AXIS, np.ptp(radii)),
        ("m", "coaxiality", ON_AXIS, 2 * middle.offset + middle.length * abs(middle.tilt)),
        ("m", "parallelism", ON_AXIS, middle.length * abs(middle.tilt)),
        ("a", "runout", ON_AXIS, 2 * features["a"].ovality),
        ("f", "runout", ON_AXIS, wobble),
        ("f", "total_runout", ON_AXIS, wobble),
        ("f", "perpendicularity", ON_AXIS, wobble),
        ("f", "flatness", {"tolerance": 1}, 0),
        (
            "a",
            "perpendicularity",
            {"datum": "F", "tolerance": 1},
            features["a"].length * flange.tilt,
        ),
    ]
    frame = export(features, rng=rng, is_posed=True).sample(fraction=1, shuffle=True, seed=seed)

    found = values(frame, features, [own[:3] for own in truths], {"A-B": ["a", "b"], "F": ["f"]})

    assert found == [near(own[3]) for own in truths]


@pytest.mark.slow
def test_zones_that_may_turn_about_their_datum():
    """A wall is square to the floor in one direction only, and so is a cross bore to a shaft."""
    u, v = np.mgrid[0:41:5, 0:21:5].reshape(2, -1).astype(float)
    bore = Journal(0, radius=5, length=30).points(ANGLES)
    turned = math.cos(0.7), math.sin(0.7)
    points = {
        "floor": np.column_stack([u, v, 0 * u]),
        "roof": np.column_stack([u, v, 30 + 0.001 * u]),
        "wall": np.column_stack(
            [u * turned[0] - 0.002 * v * turned[1], u * turned[1] + 0.002 * v * turned[0], v]
        ),
        "shaft": Journal(50).points(ANGLES),
        "cross": bore[:, [2, 0, 1]] + np.outer(bore[:, 2], [0, 0, 0.003]),
    }
    frame = pl.concat(
        pl.DataFrame(own, schema=list("xyz")).with_columns(Feature=pl.lit(name))
        for name, own in points.items()
    )
    asked = [
        ("roof", "parallelism", "floor", 0.04),
        ("wall", "perpendicularity", "floor", 0.04),
        ("wall", "parallelism", "shaft", 0.04),
        ("cross", "perpendicularity", "shaft", 0.09),
        ("cross", "parallelism", "floor", 0.09),
    ]
    checks = [(name, kind, {"datum": datum, "tolerance": 1}) for name, kind, datum, _ in asked]

    found = values(frame, points, checks, {"floor": ["floor"], "shaft": ["shaft"]})

    assert found == [near(own[3]) for own in asked]


def test_a_face_and_one_section_make_a_datum_axis():
    features = {"f": Flange(0), "a": Journal(10, length=0), "m": Journal(60, offset=0.01)}
    frame, datums = export(features, is_posed=True), {"A-B": ["f", "a"]}

    assert values(frame, features, [("m", "runout", ON_AXIS)], datums) == [near(0.02)]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
@pytest.mark.parametrize(
    ("association", "shift"),
    [("least_squares", 0), ("min_zone", 0.001), ("min_circumscribed", 0.001)],
)
def test_a_ridge_moves_only_the_associations_that_touch_it(names, association, shift):
    features = {"a": Journal(0, length=60), "b": Journal(180), "m": Journal(20)}
    is_ridge = (pl.col("Feature") != "m") & (pl.col("X") > 25 - 1e-9)
    frame = export(features, 3600).with_columns(pl.col("X") + 0.002 * is_ridge)
    datums = {"A-B": {"features": names, "association": association}}

    found = values(frame, features, [("m", "coaxiality", ON_AXIS)], datums)

    assert found == [pytest.approx(2 * shift, abs=5e-5)]


def test_position_holds_the_whole_axis_and_gains_its_bonus():
    features = {"hole": Journal(0, radius=5.02, offset=0.03, tilt=1e-3)}
    frame = export(features, noise=1e-6)
    sized = ("hole", "diameter", {"min": 10, "max": 10.1})
    placed = {"nominal": [0, 0, 0], "tolerance": 0.05}

    def position(**more):
        plan = plan_for(features, [("hole", "position", placed | more), sized])
        return corefit.inspect_part(frame, plan).checks[0]

    assert (position().value, position().verdict) == (near(0.08), "fail")
    bore, shaft = (position(modifier="mmc", side=side) for side in ("inner", "outer"))
    assert (bore.bonus, bore.max, bore.verdict) == (near(0.04), near(0.09), "pass")
    assert shaft.bonus == near(0.06)
    unknown = position(modifier="mmc")
    assert (unknown.verdict, unknown.reasons[0].code) == ("indeterminate", "side_unknown")


def test_a_ball_is_told_from_its_points_and_placed_in_space():
    directions = np.random.default_rng(0).normal(size=(500, 3))
    ball = 8 * directions / np.linalg.norm(directions, axis=1, keepdims=True) + (1, 2, 3.01)
    checks = [
        {"feature": "ball", "characteristic": "diameter", "max": 20},
        {"feature": "ball", "characteristic": "position", "nominal": [1, 2, 3], "tolerance": 1},
    ]

    result = corefit.inspect_part(ball, {"name": "p", "features": {"ball": {}}, "checks": checks})

    assert [check.value for check in result.checks] == [near(16), near(0.02)]


@pytest.mark.slow
def test_stacked_traces_make_a_cylinder(tmp_path):
    degrees, heights = np.tile(np.arange(360.0), 6), np.repeat([0, 10, 20, 50, 60, 70], 360)
    angles = np.radians(degrees)
    spindle = (5 + 0.1 * heights) * np.sin(angles)  # the part stands askew on the table
    deviations = spindle + np.cos(2 * angles) + 4 * np.cos(angles) * (heights > 30)
    columns = {"Z [mm]": heights, "Angle [deg]": degrees, "Deviation [um]": deviations}
    pl.DataFrame(columns).write_csv(path := tmp_path / "traces.csv")
    trace = {"polar": True, "radius": 20}
    plan = {
        "name": "traces",
        "form_units": "um",
        "features": {"a": {"rows": [0, 1079], **trace}, "b": {"rows": [1080, 2159], **trace}},
        "datums": {"A": ["a"]},
        "checks": [
            {"feature": "a", "characteristic": "cylindricity", "tolerance": 3},
            {"feature": "b", "characteristic": "coaxiality", "datum": "A", "tolerance": 10},
        ],
    }
    pl.DataFrame(columns).head(1080).write_csv(alone := tmp_path / "one.csv")

    result = corefit.inspect_part(path, plan)
    single = corefit.inspect(alone, characteristic="cylindricity", form_units="um", **trace)

    assert [(own.value, own.unit) for own in result.checks] == [
        (pytest.approx(truth, rel=3e-3), "um") for truth in (2, 8)
    ]
    assert result.verdict == "pass"
    assert single.value == pytest.approx(result.checks[0].value)


@needs_shared_data
@pytest.mark.parametrize("z", [[], [0]])
def test_the_qif_samples_published_positions(z):
    published = {
        262: ([-33.05, -4.35], 0.305735910302614),
        510: ([-33.05, 43.05], 0.500918966209208),
    }
    plan = {
        "name": "sample",
        "features": {str(name): {"point_set": str(name)} for name in published},
        "checks": [
            {
                "feature": str(name),
                "characteristic": "position",
                "nominal": at + z,
                "tolerance": 0.01,
            }
            for name, (at, _) in published.items()
        ],
    }

    result = corefit.inspect_part(SHARED_DATA / "metrology/qif/QIF_PTS_SAMPLE.QIF", plan)

    assert [check.value for check in result.checks] == [
        pytest.approx(value, abs=1e-7) for _, value in published.values()
    ]
    assert result.verdict == "fail"
