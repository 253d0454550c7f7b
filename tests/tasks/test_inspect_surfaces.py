"""Straightness, flatness, sphericity and cylindricity, on forms whose zones are known."""

import numpy as np
import pytest

from corefit.errors import InvalidInput
from tests.parts import ball, inspect, placed, tube

X = np.linspace(-50, 50, 41)
BOW = np.column_stack([X, 0.01 * (X / 50) ** 2])
GRID = np.mgrid[-50:51:5, -50:51:5].reshape(2, -1).T
SADDLE = np.column_stack([GRID, 0.005 * GRID.prod(axis=1) / 2500])
HELIX = np.column_stack([X, 0.005 * np.cos(X * np.pi / 10), 0.005 * np.sin(X * np.pi / 10)])
POLES = np.vstack([np.eye(3), -np.eye(3), ball(400)])
OBLATE = POLES * (10 + 0.01 * POLES[:, 2:] ** 2)
WAISTED = tube(lambda _, z: 0.01 * (z / 20) ** 2, np.linspace(-20, 20, 5))

FORMS = {
    "a bowed line": ("straightness", BOW),
    "a bowed line in space": ("straightness", placed(BOW)),
    "a helix": ("straightness", placed(HELIX)),
    "a saddle": ("flatness", placed(SADDLE)),
    "an oblate ball": ("sphericity", placed(OBLATE)),
    "a waisted shaft": ("cylindricity", placed(WAISTED)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("tolerance", "verdict"), [(0.0101, "pass"), (0.0099, "fail")])
def test_a_form_error_of_ten_microns(form, tolerance, verdict):
    characteristic, points = FORMS[form]
    result = inspect(points, characteristic=characteristic, tolerance=tolerance)
    zone = result.references.min_zone
    assert zone.bounds.lower <= 0.01 + 1e-12
    assert result.value == zone.bounds.upper == pytest.approx(0.01, rel=1e-6)
    assert result.references.least_squares.value >= result.value - 1e-12
    assert result.verdict == verdict


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("form", FORMS)
def test_strays_are_dropped_from_every_kind_of_surface(form):
    characteristic, points = FORMS[form]
    rng = np.random.default_rng(0)
    strays = points[rng.integers(len(points), size=len(points) // 2)] + rng.normal(
        3, 1, points.shape[1]
    )
    result = inspect(
        np.vstack([points, strays]), characteristic=characteristic, outliers={"sigma": 5}
    )
    assert min(result.outliers) >= len(points)
    assert len(result.outliers) >= 0.95 * len(strays)
    assert result.value < 0.05 < result.value_with_outliers


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_flatness_scales_with_the_part(scale):
    result = inspect(placed(SADDLE) * scale, characteristic="flatness")
    assert result.value == pytest.approx(0.01 * scale, rel=1e-6)


def test_a_normal_keeps_sideways_wander_out_of_straightness():
    scan = np.column_stack([X, np.random.default_rng(0).normal(size=41), BOW[:, 1]])
    result = inspect(scan, characteristic="straightness", normal=[0, 2, 0])
    assert result.value == pytest.approx(0.01)
    assert result.references.min_zone.normal == pytest.approx([0, 0, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("characteristic", "points"), [("sphericity", OBLATE), ("cylindricity", WAISTED)]
)
def test_a_fixed_radius_holds_for_surfaces(characteristic, points):
    result = inspect(placed(points), characteristic=characteristic, fixed_radius=10)
    assert result.references.least_squares.radius == 10
    assert result.value == pytest.approx(0.02, rel=1e-4)


def test_a_keyway_along_a_shaft_is_excluded():
    shaft = tube(lambda angles, _: -1.0 * (abs(angles - np.pi / 2) < 0.15), [0, 10, 20])
    keyway = [{"from_degrees": 75, "to_degrees": 105}]
    result = inspect(
        shaft, characteristic="cylindricity", exclude=keyway, tolerance=1e-6, accept=["no_signal"]
    )
    assert (result.verdict, result.excluded) == ("pass", 15)


@pytest.mark.parametrize(
    ("characteristic", "points", "message"),
    [("flatness", np.outer(X, [1, 2, 3]), "collinear"), ("straightness", [[1, 2]] * 4, "coincide")],
)
def test_points_that_define_no_flat_are_refused(characteristic, points, message):
    with pytest.raises(InvalidInput, match=message):
        inspect(points, characteristic=characteristic)
