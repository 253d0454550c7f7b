"""What a table says of itself, and what in it is no coordinate or no point."""

import json

import numpy as np
import pytest

import corefit
from corefit import InvalidInput
from tests.formats.test_other_formats import workbook
from tests.parts import ring, turn

BORE = np.column_stack([ring(turn(60), 0.002 * np.cos(3 * turn(60))), np.full(60, -5.0)])
ROUNDNESS = pytest.approx(0.004, abs=2e-4)


def lines(rows, separator=","):
    cell = "{:.4f}".format
    texts = ([cell(own) if isinstance(own, float) else str(own) for own in row] for row in rows)
    return "".join(separator.join(row) + "\n" for row in texts)


TABLE = "Point,X,Y,Z\n" + lines([f"P{at}", *row] for at, row in enumerate(BORE))
ROWS = [["Point", "X", "Y", "Z"], *([f"P{at}", *row] for at, row in enumerate(BORE.tolist()))]


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="part.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return saved


def codes(result):
    return [warning.code for warning in result.warnings]


IN_INCHES = {
    "above": "Part: 12\nUnits: inch\n\n" + TABLE,
    "in cells": "Units,Inches,,\n" + TABLE,
    "quoted": '"Unit";"in"\n' + TABLE,
    "in a sentence": "Bore 7, all dimensions are in inches\n" + TABLE,
    "in a comment": "# length unit = INCH\n" + TABLE,
    "as DMIS": "UNITS/INCH,ANGDEC\n\n" + TABLE,
    "under a heading": "Part name,Units\nBig bore,inch\n\n" + TABLE,
    "in a title": "Bore 1 (inches)\n\n" + TABLE,
    "in other words": "Units: decimal inches\n" + TABLE,
    "before a qualifier": "X (inch) actual,Y (inch) actual\n" + lines(BORE[:, :2]),
    "as R writes it": "X..inch.,Y..inch.\n" + lines(BORE[:, :2]),
    "on another sheet": workbook(info=[["Units", "inch"]], a=ROWS),
    "below": TABLE + "\nUnits: inch\n",
    "in a column": "X,Y,Z,Unit\n" + lines([*row, "in"] for row in BORE),
    "in a workbook": workbook(a=[["Units:", "inch"], [], *ROWS]),
    "in JSON": json.dumps({"meta": {"units": "inch"}, "points": BORE.tolist()}),
    "in PLY": "ply\nformat ascii 1.0\ncomment units inches\nelement vertex 60\n"
    + "".join(f"property float {axis}\n" for axis in "xyz")
    + "end_header\n"
    + lines(BORE, " "),
}


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("where", IN_INCHES)
def test_a_stated_unit_must_be_the_unit_of_the_inspection(saved, where):
    path = saved(IN_INCHES[where])

    with pytest.raises(InvalidInput, match="the file is in in, but `units` is mm"):
        corefit.inspect(path, tolerance=0.01)
    assert corefit.inspect(path, tolerance=0.01, units="in").verdict == "pass"


def test_skipping_the_title_does_not_skip_its_unit(saved):
    with pytest.raises(InvalidInput, match="`units`"):
        corefit.inspect(saved(IN_INCHES["above"]), skip_rows=3)


@pytest.mark.parametrize(
    "title", ["Probe units: inch", "Unit 7 in hall B", "Units in stock: 4", "Angle units: deg"]
)
def test_other_talk_of_units_states_none(saved, title):
    assert corefit.inspect(saved(f"{title}\n\n{TABLE}"), tolerance=0.01).verdict == "pass"


def test_a_file_that_states_two_units_does_not_pass(saved):
    result = corefit.inspect(saved(f"Units: mm\nUnits: inch\n\n{TABLE}"), tolerance=0.01)

    assert (result.verdict, codes(result)) == ("indeterminate", ["mixed_units"])


NOMINAL = np.column_stack([ring(turn(60)), BORE[:, 2]])
NORMALS = np.column_stack([ring(turn(60), radius=1, center=(0, 0)), np.zeros(60)])


@pytest.mark.parametrize(
    "header",
    [
        "X,Y,Z,X_act,Y_act,Z_act",
        "X,Y,Z,Meas X,Meas Y,Meas Z",
        "X,Y,Z,Actual X Coord,Actual Y Coord,Actual Z Coord",
        "X nom,Y nom,Z nom,X,Y,Z",
        "NomX,NomY,NomZ,ActX,ActY,ActZ",
        "X (nominal),Y (nominal),Z (nominal),X (actual),Y (actual),Z (actual)",
    ],
)
def test_measured_columns_are_taken_before_nominal_ones(saved, header):
    result = corefit.inspect(saved(f"{header}\n{lines(np.hstack([NOMINAL, BORE]))}"))

    assert result.value == ROUNDNESS
    assert result.input.columns == header.split(",")[3:]


@pytest.mark.parametrize("header", ["X,Y,Z,X2,Y2,Z2", "X,Y,Z,MX,MY,MZ", "X nom,Y nom,a,b,c,d"])
def test_twin_columns_of_unknown_meaning_need_a_choice(saved, header):
    with pytest.raises(InvalidInput, match="`columns`"):
        corefit.inspect(saved(f"{header}\n" + lines(np.hstack([NOMINAL, BORE]))))


def test_normals_and_colours_are_no_coordinates(saved):
    colours = [[*row, at % 7, 200, 13] for at, row in enumerate(BORE)]
    two_scans = f"30\n{lines(colours[:30], ' ')}30\n{lines(colours[30:], ' ')}"

    assert corefit.inspect(saved(lines(np.hstack([BORE, NORMALS])))).value == ROUNDNESS
    assert corefit.inspect(saved(two_scans, "a.pts")).value == ROUNDNESS
    assert corefit.fit(saved(lines(colours, " "), "a.xyz"), k=2).input.d == 3
    with pytest.raises(InvalidInput, match=r"colour.*`columns`, such as \[0, 1, 2\]"):
        corefit.fit(saved(lines(colours)), shape="sphere")


def test_row_numbers_with_gaps_need_a_choice_and_years_do_not(saved):
    def table(first):
        return saved(
            "n,a,b\n" + lines([own, *row[:2]] for own, row in zip(first, BORE, strict=False))
        )

    with pytest.raises(InvalidInput, match="row number"):
        corefit.fit(table(at for at in range(2, 70) if at % 5), k=2)
    assert corefit.fit(table(range(1960, 2020)), k=2).input.d == 3


def test_what_is_left_out_is_named(saved):
    rows = ([45000 + at * 7 % 300, at % 9 / 4, at % 2 == 0, *row] for at, row in enumerate(BORE))
    path = saved("order_date,carat,sold,x,y,z\n" + lines(rows))

    clusters, plane = corefit.fit(path, k=2), corefit.fit(path, j=2)

    assert clusters.input.columns == ["carat", "x", "y", "z"]
    assert [
        own.detail
        for own in clusters.warnings
        if "order_date" in own.detail or "sold" in own.detail
    ]
    assert any('"carat"' in own.detail and own.code == "columns_left_out" for own in plane.warnings)
    assert corefit.fit(path, k=2, columns=["sold", "order_date"]).input.d == 2


SUMMARIES = {
    "text": TABLE + "Min,25.0,-22.5,-5.0\nMax,45.0,-2.5,-5.0\n",
    "under an index": TABLE.replace("Point", "No").replace("P", "") + "Mean,35,-12,-5\nStd,7,7,0\n",
    "results": TABLE + "Centre,35,-12.5,-5\nNote,20,,\n",
    "workbook": workbook(a=[*ROWS, ["Average", 35.0, -12.5, -5], ["Range", 20, 20, 0]]),
}


@pytest.mark.parametrize("kind", SUMMARIES)
def test_summary_rows_are_refused_until_they_are_skipped(saved, kind):
    path = saved(SUMMARIES[kind])

    with pytest.raises(InvalidInput, match=r"row 62 is labelled .*`skip_footer`"):
        corefit.inspect(path)
    assert corefit.inspect(path, skip_footer=2).value == ROUNDNESS
    assert corefit.fit(path, k=1, skip_footer=0, columns=["X"]).input.n == 62


def test_a_name_or_a_category_is_no_summary(saved):
    people = "name,a,b\nAnn,9.5,8\nBo,3.5,9\nCy,4.5,1\nMax,2.5,3\n"
    grades = "grade,a,b\naverage,9.5,8\ngood,3.5,9\ngood,4.5,1\naverage,2.5,3\n"

    assert [corefit.fit(saved(own), k=1).input.n for own in (people, grades)] == [4, 4]


@pytest.mark.parametrize(
    "content",
    [
        TABLE + "\nEnd of report\n",
        TABLE + "END\n",
        TABLE + ",,,\nChecked by,QA,,\nPoints:,60,,\n",
        lines(BORE, " ") + "\n-----\nPrinted on 3 May\n",
        workbook(a=[*ROWS, [], ["Checked by", "QA"]]),
    ],
    ids=range(5),
)
def test_a_footer_is_passed_over(saved, content):
    result = corefit.inspect(saved(content), tolerance=0.01)

    assert (result.input.n, result.verdict) == (60, "pass")


def test_a_last_line_that_may_be_a_damaged_point_is_refused(saved):
    with pytest.raises(InvalidInput, match=r"row 62.*`skip_footer`"):
        corefit.inspect(saved(TABLE + "P60,probe error\n"))
    with pytest.raises(InvalidInput, match="row 63"):
        corefit.inspect(saved(TABLE + "\nP60,45.0012\n"))


def test_a_number_too_wide_for_its_cell_is_no_comment(saved):
    with pytest.raises(InvalidInput, match='row 61, column 0: "########"'):
        corefit.inspect(saved(lines(BORE) + "########,7.0,-5\n"))


@pytest.mark.slow
def test_a_footer_is_found_after_several_blocks(saved):
    path = saved("x,y\n" + "10.25,20.75\n" * 900_000 + "\nEnd of report\nPage 1\n")

    assert corefit.fit(path, k=1).input.n == 900_000
    assert corefit.fit(path, k=1, skip_footer=4).input.n == 899_999


def test_a_file_cut_in_its_last_number_does_not_pass(saved):
    whole = lines(BORE[:, :2])

    cut = corefit.inspect(saved(whole[:-3]), tolerance=0.1)

    assert (cut.verdict, codes(cut)) == ("indeterminate", ["cut_short"])
    assert corefit.inspect(saved(whole[:-1]), tolerance=0.1).verdict == "pass"


@pytest.mark.parametrize(
    ("cell", "message"), [("#N/A", '"#N/A" is not a number'), ("=B2+1", "formula has no saved")]
)
def test_a_row_of_errors_or_of_unsaved_formulas_does_not_vanish(saved, cell, message):
    rows = [["X", "Y"], *BORE[:, :2].tolist()]
    for at in (30, 61):
        with pytest.raises(InvalidInput, match=f"row {at + 1}, .*{message}"):
            corefit.inspect(saved(workbook(notes=[["a"]], a=[*rows[:at], [cell] * 2, *rows[at:]])))


def test_true_numbers_among_text_with_decimal_commas(points):
    content = workbook(a=[["a", "b"], ["1,5", "2,25"], [3, 0.1], ["4,75", 1250.5]])

    assert points(content) == [[1.5, 2.25], [3, 0.1], [4.75, 1250.5]]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("% iris\n@RELATION a\n@attribute x numeric\n@data\n1,2\n3,4\n", "ARFF"),
        ("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n", "OFF"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
        (b"MATLAB 5.0 MAT-file" + bytes(199), "MATLAB"),
    ],
    ids=lambda value: value[:6],
)
def test_a_known_format_that_is_not_read_is_named(read, content, name):
    with pytest.raises(InvalidInput, match=name):
        read(content)
