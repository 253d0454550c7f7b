"""No part passes that its export does not show to be good, and a plan's errors name their place."""

import numpy as np
import polars as pl
import pytest

import corefit
from corefit.formats.remarks import values_after
from workbench.shafts import Flange, Journal, export, plan_for

SHAFT = {"a": Journal(0), "m": Journal(90, offset=0.004), "b": Journal(180), "f": Flange(200)}
FRAME = export(SHAFT, noise=2e-4)
RUNOUT = ("m", "runout", {"datum": "A-B", "tolerance": 0.02})
ROUNDNESS = ("m", "roundness", {"tolerance": 0.005})
DATUMS = {"A-B": ["a", "b"]}
NAME, Z = pl.col("Feature"), pl.col("Z")


def judged(frame, *checks, datums=DATUMS, **options):
    plan = plan_for(SHAFT, checks, datums)
    for name, own in options.items():
        plan["features"][name] |= own
    return corefit.inspect_part(frame, plan)


def reasons(result):
    assert result.verdict == "indeterminate"
    return {reason.code for check in result.checks for reason in check.reasons}


def test_a_check_is_the_single_inspection_of_its_worst_section():
    frame = FRAME.with_columns(X=pl.col("X") * (1 + 1e-3 * Z.is_between(95, 105)))
    options = {"tolerance": 0.005, "filter": {"max_upr": 15}, "uncertainty": {"value": 0.001}}

    result = judged(frame, ("m", "roundness", options), RUNOUT)
    single = corefit.inspect(frame.filter(Z.is_between(95, 105)), **options).checks[0]

    check = result.checks[0]
    assert (result.verdict, check.section, check.guard_band) == ("fail", 3, single.guard_band)
    assert check.value == pytest.approx(single.value, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "code"),
    [
        (NAME != "m", "feature_missing"),
        (NAME != "b", "datum_undetermined"),
        ((NAME != "m") | (pl.col("Y") > 0) | (Z < 95), "gap_too_wide"),
        ((NAME != "b") | (pl.col("Y") > 0), "gap_too_wide"),
        ((NAME != "m") | (Z < 95), "incomplete"),
        ((NAME != "m") | (pl.int_range(pl.len()) % 1000 == 100), "too_few_points"),
    ],
)
def test_a_missing_or_incomplete_feature_or_datum_is_never_a_pass(kept, code):
    assert judged(FRAME, RUNOUT, m={"expect": {"sections": 3}}).verdict == "pass"

    assert code in reasons(judged(FRAME.filter(kept), RUNOUT, m={"expect": {"sections": 3}}))


def test_a_failure_stands_beside_a_missing_feature():
    result = judged(FRAME.filter(NAME != "b"), RUNOUT, ("m", "diameter", {"max": 49.9}))

    assert [check.verdict for check in result.checks] == ["indeterminate", "fail"]
    assert (result.verdict, result.checks[0].value) == ("fail", None)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("names", [["f"], ["a"]])
def test_a_face_or_one_section_is_no_axis(names):
    frame = FRAME.filter((NAME != "a") | Z.is_between(-1, 1))

    assert reasons(judged(frame, RUNOUT, datums={"A-B": names})) == {"datum_undetermined"}


def test_a_short_datum_cannot_judge_a_distant_feature():
    features = {"a": Journal(0, length=4), "m": Journal(400, offset=0.004)}
    frame = export(features, count=24, noise=3e-4)

    result = corefit.inspect_part(frame, plan_for(features, [RUNOUT], {"A-B": ["a"]}))

    assert "datum_too_short" in reasons(result)


@pytest.mark.slow
def test_one_ring_that_could_lie_on_a_wobbling_face_needs_its_type():
    frame = export(SHAFT | {"m": Flange(90, tilt=1e-3, radii=(30,))}, noise=2e-4)

    assert reasons(judged(frame, RUNOUT)) == {"type_unknown"}
    assert judged(frame, RUNOUT, m={"type": "flat"}).verdict == "fail"


@pytest.mark.slow
def test_a_helix_passes_runout_only_by_its_total():
    angles = np.linspace(0, 10 * np.pi, 2000)
    noise = np.random.default_rng(0).normal(0, 2e-4, 2000)

    def with_a_helix(taper):
        radii = 25 + noise + taper * angles
        helix = {"X": radii * np.cos(angles), "Y": radii * np.sin(angles), "Z": 80 + angles}
        own = pl.DataFrame({"Feature": "m", **helix})
        return pl.concat([FRAME.filter(NAME != "m"), own])

    assert judged(with_a_helix(0), RUNOUT).verdict == "pass"
    assert reasons(judged(with_a_helix(1e-3), RUNOUT)) == {"no_sections"}
    assert reasons(judged(with_a_helix(0), ROUNDNESS)) == {"no_sections"}


@pytest.mark.slow
def test_a_keyway_and_a_speck_are_left_out_of_runout_as_of_roundness():
    in_keyway = (NAME == "m") & (pl.col("Y") > 24.8)
    is_speck = pl.int_range(pl.len()) == 1080 + 180
    frame = FRAME.with_columns(pl.col("Y") - 3 * in_keyway, pl.col("X") - 0.05 * is_speck)
    keyway = {"exclude": [{"from_degrees": 80, "to_degrees": 100}]}

    assert judged(frame, RUNOUT, ROUNDNESS, m=keyway).verdict == "fail"
    assert judged(frame, RUNOUT, ROUNDNESS, m=keyway | {"outliers": {}}).verdict == "pass"


@pytest.mark.slow
def test_a_waiver_is_recorded():
    frame, total = FRAME.filter((NAME != "m") | (Z < 95)), {"datum": "A-B", "tolerance": 0.02}

    waived = judged(frame, ("m", "total_runout", total | {"accept": ["too_few_sections"]}))

    assert reasons(judged(frame, ("m", "total_runout", total))) == {"too_few_sections"}
    assert (waived.verdict, waived.waived[0].code) == ("pass", "too_few_sections")


def test_an_export_that_ends_before_a_features_rows_is_incomplete():
    plan = plan_for(["m"], [ROUNDNESS]) | {"features": {"m": {"rows": [1080, 2159]}}}

    assert reasons(corefit.inspect_part(FRAME.head(1800), plan)) == {"incomplete"}


def test_a_unit_or_a_bad_cell_is_refused_only_where_it_matters():
    gap = FRAME.with_columns(X=pl.when(pl.int_range(pl.len()) != 1500).then("X"))

    with pytest.raises(corefit.InvalidInput, match='m: row 1500, column "X"'):
        judged(gap, RUNOUT)
    assert reasons(judged(gap, RUNOUT, m={"missing": "drop"})) == {"dropped_rows"}
    with pytest.raises(corefit.InvalidInput, match="the file is in in"):
        judged(FRAME.rename({axis: f"{axis} [inch]" for axis in "XYZ"}), RUNOUT)


def test_the_identity_comes_from_the_file(tmp_path):
    frame = FRAME.with_columns(Lot=pl.lit("0042"), Feature=NAME.replace("a", "1"))
    (path := tmp_path / "cmm2_early.v1.csv").write_text(f"Serial: A-1042\n{frame.write_csv()}")
    part = {
        "serial": {"line": "Serial"},
        "lot": {"column": "Lot"},
        "station": {"filename": "{station}_*"},
        "shift": {"filename": "*_{shift}"},
        "operator": {"line": "Operator"},
    }
    plan = plan_for(SHAFT, [RUNOUT], DATUMS, part=part)
    plan["features"]["a"]["where"] = {"Feature": 1}

    result = corefit.inspect_part(path, plan, part={"line": "3"})

    said = {"serial": "A-1042", "lot": "0042", "station": "cmm2", "shift": "early.v1", "line": "3"}
    assert (result.verdict, result.part) == ("pass", said)
    assert [own.code for own in result.warnings] == ["part_field_missing"]
    with pytest.raises(corefit.InvalidInput, match='more than one lot: "1" and "2"'):
        corefit.inspect_part(pl.concat(frame.with_columns(Lot=lot) for lot in (1, 2)), plan)


@pytest.mark.parametrize(
    "line",
    [
        "Serial: A 1042",
        "# SERIAL = A 1042",
        "Serial;A 1042;;",
        "Serial:,A 1042,,",
        '"Serial: A 1042","",""',
        '"Serial","A 1042"',
        "Serial\tA 1042\tOperator\t7",
        "Date: 12:30, Serial: A 1042, Operator: 7",
        "Serial: A 1042  Operator: 7",
    ],
)
def test_a_line_is_read_as_stations_write_it(line):
    assert values_after("Serial", [line, "Probe serial: 9", "Serial number: 8"]) == ["A 1042"]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (("x", *RUNOUT[1:]), 'checks.1: there is no feature "x"; the plan has a, m, b, f'),
        (("m", "runout", {"tolerance": 1}), "checks.1: runout needs a `datum`"),
        (("m", "runout", {"datum": "C", "tolerance": 1}), 'checks.1: there is no datum "C"'),
        (("m", "roundness", {}), "checks.1: roundness needs a `tolerance`"),
        (("m", "roundnes", {"tolerance": 1}), "checks.1.characteristic: "),
        (("m", "diameter", {"min": 2, "max": 1}), "checks.1: diameter: `min` is above `max`"),
        (("m", "diameter", {"tolerance": 1}), "checks.1: `tolerance` does not apply to diameter"),
        (("m", "flatness", {"tolerance": 1}), "features.m: no type of feature suits"),
        (
            ("f", "flatness", {"tolerance": 1, "filter": {"max_upr": 9}}),
            "checks.1: `filter` does not",
        ),
        (
            ("m", "position", {"nominal": [0, 0], "tolerance": 1, "modifier": "mmc"}),
            "checks.1: `modifier` needs",
        ),
    ],
)
def test_a_plans_error_names_its_place(check, message):
    with pytest.raises(corefit.InvalidInput) as refusal:
        judged(FRAME, ROUNDNESS, check)

    assert message in refusal.value.detail


def test_a_datum_face_of_one_circle_is_not_taken_for_a_section():
    features = {"f": Flange(0, 2e-3, (30,)), "a": Journal(10, length=8), "m": Journal(60)}
    frame, plan = export(features, noise=2e-4), plan_for(features, [RUNOUT], {"A-B": ["f", "a"]})

    assert reasons(corefit.inspect_part(frame, plan)) == {"datum_undetermined"}
    plan["features"]["f"]["type"] = "flat"
    assert corefit.inspect_part(frame, plan).verdict == "fail"


def test_a_hole_that_leans_far_does_not_pass_on_its_own_axis():
    features = {"m": Journal(0, tilt=0.03)}
    plan = plan_for(features, [("m", "position", {"nominal": [0, 0, 0], "tolerance": 0.05})])

    assert reasons(corefit.inspect_part(export(features, noise=2e-4), plan)) == {"normal_unknown"}


def replacing_m(x, y, z):
    noise = np.random.default_rng(0).normal(0, 2e-4, (3, len(x)))
    own = pl.DataFrame({"Feature": "m", "X": x + noise[0], "Y": y + noise[1], "Z": z + noise[2]})
    return pl.concat([FRAME.filter(NAME != "m"), own])


def test_a_bend_shows_in_a_helix():
    angles, along = np.linspace(0, 16 * np.pi, 3000), np.linspace(-1, 1, 3000)
    bend = 0.03 * (along**2 - 1 / 3)
    frame = replacing_m(25 * np.cos(angles) + bend, 25 * np.sin(angles), 90 + 40 * along)

    check = judged(frame, ("m", "coaxiality", {"datum": "A-B", "tolerance": 0.01})).checks[0]

    assert (check.verdict, check.value > 0.02) == ("fail", True)


@pytest.mark.slow
def test_a_cones_runout_and_roundness_do_not_count_the_probes_height():
    angles = np.radians(np.arange(1080.0))
    heights = np.repeat([80, 90, 100], 360) + 0.05 * np.sin(2 * angles)
    radii = 25 + 0.15 * (heights - 90)
    frame = replacing_m(radii * np.cos(angles), radii * np.sin(angles), heights)
    total = ("m", "total_runout", RUNOUT[2])

    assert max(own.value for own in judged(frame, RUNOUT, ROUNDNESS).checks) < 0.003
    assert judged(frame, total).verdict == "fail"
    assert judged(frame, total, m={"type": "cone"}).verdict == "pass"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("radii", [(20, 30), (20, 30, 30), (49.5, 50)])
def test_two_circles_are_a_face(radii):
    frame = export(SHAFT | {"m": Flange(90, 1e-4, radii)}, count=720, noise=2e-4)

    result = judged(frame, RUNOUT)

    assert (result.verdict, result.features["m"].type) == ("pass", "flat")


def test_balloons_that_are_equal_as_numbers_are_two_features():
    frame = FRAME.with_columns(NAME.replace({"m": "1.1", "f": "1.10"}))
    chosen = {"m": {"where": {"Feature": "1.1"}}, "f": {"where": {"Feature": "1.10"}}}

    assert judged(frame, ROUNDNESS, **chosen).verdict == "pass"


@pytest.mark.slow
def test_a_keyway_need_not_reach_every_section():
    in_keyway = (NAME == "m") & (pl.col("Y") > 24.8) & (Z < 95)
    frame = FRAME.with_columns(pl.col("Y") - 3 * in_keyway)

    def with_keyways(count):
        return judged(frame, RUNOUT, m={"interruptions": {"count": count, "min_depth": 0.5}})

    assert with_keyways(1).verdict == "pass"
    assert with_keyways(2).verdict != "pass"


def test_a_row_that_lost_its_label_holds_its_feature():
    frame = FRAME.with_columns(Feature=pl.when(pl.int_range(pl.len()) != 1200).then(NAME))

    assert reasons(judged(frame, ROUNDNESS)) == {"dropped_rows"}
