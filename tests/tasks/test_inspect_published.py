"""Inspections against published and independently computed values."""

import json

import numpy as np
import pytest

from corefit.errors import InvalidInput
from corefit.formats.reader import read_table
from corefit.schemas.base import FileOptions
from tests.parts import inspect
from tests.shared_data import SHARED_DATA, needs_shared_data

pytestmark = needs_shared_data

FOLDER = SHARED_DATA / "metrology"
BORE = {"probe_radius": 2.49978271104, "side": "inner"}


def expected(path, quantity, criterion, **more):
    files = json.loads((FOLDER / "expected.json").read_text())["files"]
    (entry,) = (each for each in files if each["path"] == path)
    wanted = {"quantity": quantity, "criterion": criterion, **more}.items()
    (value,) = (each["value"] for each in entry["expected"] if wanted <= each.items())
    return value


def point_set(number):
    return read_table(FOLDER / "qif/QIF_PTS_SAMPLE.QIF", None, FileOptions(point_set=number))


@pytest.mark.parametrize("number", [29, 262, 510])
def test_qif_circles(number):
    path = f"qif/circle_{number}.csv"
    result = inspect(point_set(number), normal=[0, 0, -1], **BORE)
    fitted = result.references.least_squares
    assert result.value == pytest.approx(expected(path, "roundness", "min_zone"), abs=1e-9)
    assert result.references.min_zone.bounds.lower == pytest.approx(result.value, abs=1e-9)
    size = expected(path, "compensated_diameter", "least_squares")
    assert fitted.diameter == pytest.approx(size, abs=1e-7)
    assert fitted.center[:2] == pytest.approx(
        expected(path, "center_xy", "least_squares"), abs=1e-7
    )


@pytest.mark.parametrize("reference", ["min_zone", "least_squares"])
def test_qif_flatness(reference):
    result = inspect(point_set(12), characteristic="flatness", reference=reference)
    assert result.value == pytest.approx(
        expected("qif/plane_12.csv", "flatness", reference), abs=1e-9
    )


def test_qif_cylinder():
    fitted = inspect(point_set(797), characteristic="cylindricity", **BORE).references.least_squares
    size = expected("qif/cylinder_797.csv", "compensated_diameter", "least_squares")
    assert fitted.diameter == pytest.approx(size, abs=1e-7)


def test_nist_circle_in_space():
    path = "nist_l2/Circle3d/cir7.ds"
    fitted = inspect(read_table(FOLDER / path)).references.least_squares
    for quantity in ("center", "normal", "diameter"):
        value = expected(path, quantity, "least_squares")
        assert getattr(fitted, quantity) == pytest.approx(value, abs=1e-8)


@pytest.mark.slow
def test_nist_circles_in_any_coordinate_plane():
    for number in range(1, 31):
        path = f"nist_l2/Circle2d/cir2d{number}.ds"
        fitted = inspect(read_table(FOLDER / path)).references.least_squares
        assert fitted.diameter == pytest.approx(
            expected(path, "diameter", "least_squares"), abs=1e-9
        )


@pytest.mark.parametrize("cutoff", [None, 500, 150, 50, 15])
def test_the_polar_trace_with_each_filter(cutoff):
    path = "talyrond/profile.txt"
    cutoffs = cutoff and {"max_upr": cutoff}
    result = inspect(
        read_table(FOLDER / path), polar=True, units="um", filter=cutoffs, tolerance=30
    )
    for name in ("min_zone", "least_squares"):
        value = expected(path, "roundness", name, gaussian_upr=cutoff)
        assert getattr(result.references, name).value == pytest.approx(value, abs=1e-3)
    assert result.verdict == "pass"


def test_the_polar_trace_is_not_taken_for_coordinates():
    with pytest.raises(InvalidInput, match="`polar`"):
        inspect(read_table(FOLDER / "talyrond/profile.txt"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SPH101", "SPH102", "SPH110"])
def test_laser_scans_with_two_fifths_stray_points(name):
    table = read_table(FOLDER / f"nist_tls_spheres/{name}.xyz")
    result = inspect(table, characteristic="sphericity", units="m", outliers={})
    assert result.references.least_squares.radius == pytest.approx(0.05, abs=0.002)
    assert 0.2 < len(result.outliers) / result.input.n < 0.5
    assert np.isfinite(result.value_with_outliers)
