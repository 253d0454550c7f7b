import re
from datetime import UTC, datetime
from html.parser import HTMLParser

import numpy as np
import pytest
from defusedxml import ElementTree

from corefit.formats.table import Table, profile_table
from corefit.plots.drawing import Drawing
from corefit.plots.report import Record
from corefit.schemas.fits import FitSpec
from corefit.schemas.inspections import InspectionSpec
from corefit.tasks.context import Context, Outcome
from corefit.tasks.downloads import file_of
from corefit.tasks.fit import run_fit
from corefit.tasks.inspect import run_inspection
from corefit.tasks.pictures import fit_svg
from tests.parts import ball, placed, ring, tube, turn
from workbench.inputs import cone

MARKUP = '<script>alert("&")</script>\x01'
NOISE = np.random.default_rng(0).normal(size=(300, 6))
RING = ring(turn(300), 0.01 * NOISE[:, 0])
TUBE = placed(tube(lambda *_: 0.01 * NOISE[:, 0], range(0, 25, 5)))
BALL = ball(300) * (10 + 0.01 * NOISE[:, :1])


def texts(svg):
    """Parse a picture, which must be well-formed and finite, and return its words."""
    root = ElementTree.fromstring(svg)
    assert not any(
        re.search(r"\b(nan|inf)\b", value) for each in root.iter() for value in each.attrib.values()
    )
    assert not root.findall(".//{*}script")
    return " | ".join(each.text or "" for each in root.findall(".//{*}text"))


def fit_picture(table, problem, coreset=None):
    spec = FitSpec(problem=problem, coreset=coreset or {"method": "none"})
    return fit_svg(spec, run_fit(spec, table, Context()).result, table)


@pytest.mark.quick_cases(5)
@pytest.mark.parametrize("objective", ["sum", "max"])
@pytest.mark.parametrize(
    ("problem", "points", "words"),
    [
        ({"shape": "centers", "k": 3}, NOISE[:, :1], "column 0"),
        ({"shape": "centers", "k": 3}, NOISE[:, :2] * 1e-9 + 5, "column 1"),
        ({"shape": "centers", "k": 3}, NOISE, "principal axis 2"),
        ({"shape": "centers", "k": 1}, np.ones((4, 3)), "4 points in 3-D"),
        ({"shape": "flats", "j": 0}, NOISE, "1 point"),
        ({"shape": "flats", "j": 1, "k": 2}, NOISE[:, :2], "2 lines"),
        ({"shape": "flats", "j": 2}, NOISE[:, :3], "distance from the flat"),
        ({"shape": "flats", "j": 3}, NOISE, "3-flat"),
        ({"shape": "circle"}, RING, "radial deviation"),
        ({"shape": "circle"}, placed(RING), "across the axis"),
        ({"shape": "sphere"}, BALL, "Sphere"),
        ({"shape": "cylinder"}, TUBE, "along the axis"),
        ({"shape": "cone"}, cone(300, 30, np.random.default_rng(0))[0], "Cone"),
    ],
)
def test_every_shape_has_a_picture(problem, points, words, objective):
    assert words in texts(
        fit_picture(Table.from_array(points), {**problem, "objective": objective})
    )


def test_a_fits_picture_names_its_axes_and_draws_each_coreset_point():
    table = Table.from_array(NOISE[:, :2], names=["speed", MARKUP])
    svg = fit_picture(table, {"shape": "centers", "k": 2}, {"size": 40})
    assert "speed" in texts(svg)
    assert MARKUP[:-1] in texts(svg)
    size = int(re.search(r"coreset of (\d+)", texts(svg))[1])
    assert svg.count(b"<circle") == size + 1  # and one in the legend


def test_a_large_input_is_sampled_and_weightless_points_are_not_drawn():
    points = np.random.default_rng(0).normal(size=(200_000, 2))
    points[1::2] += 5000
    table = Table.from_array(points, np.arange(1, 200_001) % 2)
    svg = fit_picture(table, {"shape": "centers", "k": 2})
    assert len(svg) < 200_000
    assert "000 |" not in texts(svg)


RECORD = Record("job-7", "1.2.3", "ab" * 32, datetime(2026, 5, 4, 3, 2, 1, tzinfo=UTC), None)


def rendered(name, table, **spec):
    """As the service does: from the record alone, without the input."""
    spec = InspectionSpec(**spec)
    return file_of(name, spec, run_inspection(spec, table, Context()), None, RECORD).decode()


@pytest.mark.parametrize(
    ("points", "spec", "words"),
    [
        (RING, {"filter": {"max_upr": 15}, "tolerance": 1}, "undulations per revolution.*PASS"),
        (RING[:100], {"tolerance": 1}, "INDETERMINATE"),
        (RING, {"exclude": [{"from_degrees": 350, "to_degrees": 9}], "outliers": {}}, "330°"),
        (RING[::100], {"reference": "min_circumscribed"}, "minimum circumscribed"),
        (ring(turn(8)), {}, "Roundness 0 mm"),
        (TUBE, {"characteristic": "cylindricity", "form_units": "um"}, r"deviation \[µm\]"),
        (BALL, {"characteristic": "sphericity", "tolerance": 1e-4}, "FAIL"),
        (NOISE[:, :3] * (9, 9, 0.01), {"characteristic": "flatness"}, "Flatness"),
        (NOISE[:, :3] * (9, 0.01, 0.01), {"characteristic": "straightness"}, "Straightness"),
    ],
)
def test_every_inspection_has_a_picture(points, spec, words):
    assert re.search(words, texts(rendered("plot.svg", Table.from_array(points), **spec)))


def test_one_burr_shows_in_the_line_of_a_long_trace():
    deviations = np.random.default_rng(0).normal(0, 0.01, 200_000)
    deviations[50_000] = 1
    svg = rendered("plot.svg", profile_table(deviations, None), polar=True)
    longest = re.findall(r'd="M([^"]{5000,})"', svg)[0]
    radii = np.hypot(
        *(np.array([pair.split() for pair in longest.split("L")], float) - (300, 340)).T
    )
    assert len(svg) < 200_000
    assert radii.max() > np.median(radii) + 60


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_report_is_a_whole_record_in_which_text_stays_text():
    spec = {"tolerance": 0.001, "diameter": {"max": 21}, "filter": {"max_upr": 15}}
    part = {"serial": MARKUP, "<b>": "A-1042"}
    html = rendered("report.html", Table.from_array(RING), part=part, **spec)
    page = Page(html)
    assert "svg" in page.tags
    assert not page.tags & {"script", "b"}
    for words in (MARKUP, "A-1042", "job-7", "corefit 1.2.3", "ab" * 32, "2026-05-04 03:02:01 UTC"):
        assert words in page.text
    assert all(words in page.text for words in ("fail", "low-pass 15 UPR", "Maximum inscribed"))


def test_each_check_has_its_own_verdict_and_reason_in_the_chart_and_the_report():
    spec = {"tolerance": 1, "diameter": {"max": 20.01}}
    chart = texts(rendered("plot.svg", Table.from_array(RING), **spec))
    assert re.search(r"Part: FAIL \| PASS \| Roundness .* FAIL \| Diameter .* above 20.01", chart)
    report = Page(rendered("report.html", Table.from_array(RING), **spec)).text
    assert re.search(r"pass\s+within the limits.*fail\s+the largest two-point size", report, re.S)


@pytest.mark.parametrize("height", [60, 100])
def test_a_plate_is_mapped_in_its_own_coordinates(height):
    plate = np.mgrid[0:61:5, 0 : height + 1 : 5, 0:1].reshape(3, -1).T + np.array([2000.0, 0, 7])
    plate[:, 2] += 0.01 * (plate[:, :2] == (2050, 15)).all(axis=1)
    table, spec = Table.from_array(plate, names=["X", "Y", "Z"]), {"characteristic": "flatness"}
    drawing = Drawing.decoded(run_inspection(InspectionSpec(**spec), table, Context()).drawing)
    assert drawing.places[drawing.values.argmax()].tolist() == [2050, 15]
    assert re.search(r"2040.*X \[mm\].*Y \[mm\]", texts(rendered("plot.svg", table, **spec)))


def test_a_record_without_a_drawing_is_never_drawn_against_its_verdict():
    spec, table = InspectionSpec(tolerance=1, outliers={}), Table.from_array(RING)
    result = run_inspection(spec, table, Context()).result

    def chart(recorded):
        return texts(file_of("plot.svg", spec, Outcome(recorded), table, RECORD))

    assert "contact points" in chart(result)
    assert "kept no chart" in chart(result.model_copy(update={"value": result.value / 2}))
