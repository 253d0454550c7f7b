"""Files on which other tools are known to fail. Each directory's `command` has the right value."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import corefit
from corefit import InvalidInput

CASES_DIRECTORY = Path(__file__).parent / "cases"


def approx(value):
    return pytest.approx(value, rel=1e-4)


def expect_centers(points, shape, cost=None, warning=None, k=3, **options):
    def check():
        result = corefit.fit(
            points() if callable(points) else points, k=k, method="none", **options
        )
        assert (result.input.n, result.input.d) == shape
        if cost is not None:
            assert result.bounds.upper == approx(cost)
        if warning is not None:
            code, text = warning
            assert any(text in own.detail for own in result.warnings if own.code == code)

    return check


def expect_warning(path, pattern):
    def check():
        assert any(re.search(pattern, own.detail) for own in corefit.fit(path, k=2).warnings)

    return check


def expect_sphere(path, point_count, radius, center=None, **options):
    def check():
        result = corefit.fit(path, shape="sphere", method="none", **options)
        assert (result.input.n, result.input.d) == (point_count, 3)
        assert result.shape.radius == pytest.approx(radius, rel=1e-3)
        if center is not None:
            assert result.shape.center == approx(center)

    return check


def expect_form(path, point_count, value, verdict, **options):
    def check():
        result = corefit.inspect(path, **options)
        assert (result.input.n, result.verdict) == (point_count, verdict)
        assert result.value == pytest.approx(value, abs=1e-4)

    return check


def expect_refusal(message, function, path, **options):
    def check():
        with pytest.raises(InvalidInput, match=message):
            function(path, **options)

    return check


def check_evaluation_by_column_name():
    fit = corefit.fit("train.csv", k=2)
    result = corefit.evaluate("new.csv", problem=fit.coreset.problem, shape=fit.shape)
    assert result.cost == approx(1085.829)


def check_masked_values():
    bands = np.ma.masked_equal(np.load("bands.npy"), -9999)
    with pytest.raises(InvalidInput, match="masked"):
        corefit.fit(bands, k=2)


def check_mislabelled_row():
    result = corefit.inspect_part("housing.csv", Path("plan.json"))
    assert [check.verdict for check in result.checks] == ["pass", "indeterminate"]


def check_probe_radius():
    limits = {"diameter": {"min": 19.98, "max": 20.02}}
    assert "side_unknown" in [own.code for own in corefit.inspect("bore.qif", **limits).warnings]
    result = corefit.inspect("bore.qif", side="inner", **limits)
    assert result.checks[0].value == pytest.approx(20, abs=1e-3)


def check_dask_frame():
    frame = pytest.importorskip("dask.dataframe", exc_type=ImportError).read_csv("customers.csv")
    with pytest.raises(InvalidInput, match="Dask"):
        corefit.fit(frame, k=3)


def check_unit_row():
    result = corefit.fit("buoys.csv", k=2)
    assert result.input.columns == ["latitude", "longitude"]
    assert result.bounds.upper == approx(189327.2)


FLATNESS = {"characteristic": "flatness", "tolerance": 0.02}
EMBEDDING = {"shape": (24, 6), "cost": 0.056256}
CHECKS = {
    "arff-class-column": [expect_refusal("ARFF", corefit.fit, "groups.arff", k=2)],
    "dask-frame": [check_dask_frame],
    "iceberg-data-folder": [
        expect_refusal("Iceberg", corefit.fit, path, k=3)
        for path in ("customers/data", "customers/**/*.parquet")
    ],
    "lateral-longitudinal": [expect_warning("laps.csv", "great_circle")],
    "null-island": [expect_warning("fixes.csv", "0, 0")],
    "places-with-elevation": [expect_warning("sites.csv", "(?=.*great_circle).*`columns`")],
    "readme-in-folder": [expect_refusal('"README.md" holds no table', corefit.fit, "export", k=3)],
    "standardize-near-constant": [
        expect_centers("customers.csv", (60, 3), 0.8823, standardize=True)
    ],
    "dask-index-column": [
        expect_centers(directory, (60, 2), 318.6108) for directory in ("filtered", "whole")
    ],
    "e57-quaternion-order": [expect_sphere("xyzw.e57", 80, 0.0725, [99, 203, 10.5])],
    "e57-two-scans": [expect_sphere("two.e57", 80, 0.0725, point_set="all")],
    "embedding-by-name": [expect_centers("docs.parquet", **EMBEDDING, columns=["embedding"])],
    "embedding-jsonl": [expect_centers("docs.jsonl", **EMBEDDING, columns=["embedding"])],
    "evaluate-column-order": [check_evaluation_by_column_name],
    "frame-with-text": [
        expect_centers(
            lambda: pd.read_csv("customers.csv"), (24, 3), k=2, columns=["age", "spend", "score"]
        )
    ],
    "geojson-order": [
        expect_centers("stops.geojson", (40, 2), 5846.54, k=2, metric="great_circle")
    ],
    "las-metres": [expect_refusal("is in m, but", corefit.inspect, "floor_m.las", **FLATNESS)],
    "las-withheld": [expect_form("floor.las", 97, 0.00882, "pass", **FLATNESS, units="m")],
    "libsvm-count-line": [expect_centers("train.txt", (24, 30), 80.7995)],
    "masked-array": [check_masked_values],
    "mtx-banner": [
        expect_centers("one_percent.mtx", (24, 30), 80.7995),
        expect_refusal("banner", corefit.fit, "no_banner.mtx", k=3),
    ],
    "mtx-fortran-exponent": [expect_centers("counts.mtx", (24, 30), 80.7995)],
    "parquet-tags-column": [expect_centers("docs.parquet", **EMBEDDING)],
    "pcd-version-5": [expect_sphere("ball.pcd", 30, 12.5)],
    "places-as-text": [
        expect_centers("events.csv", (40, 2), warning=("columns_left_out", '"lat", "lon"'), k=2)
    ],
    "plan-mislabelled-first-row": [check_mislabelled_row],
    "ply-nan": [expect_sphere("camera.ply", 51, 0.0725)],
    "pts-extra-columns": [expect_sphere("target.pts", 60, 0.0725)],
    "ptx": [expect_sphere("target.ptx", 40, 0.0725, [102, 201, 10.3])],
    "qif-probe-radius": [check_probe_radius],
    "qif2-point-list": [expect_form("bore.qif", 60, 0.004, None)],
    "repeated-header": [expect_centers("merged.csv", (60, 2), 318.6108)],
    "summary-rows": [expect_refusal("Min.*Max", corefit.inspect, "bore.csv", tolerance=0.01)],
    "text-footer": [expect_form("bore.csv", 60, 0.004, "pass", tolerance=0.01)],
    "units-row-as-header": [check_unit_row],
    "xlsx-comma-text-and-whole-number": [
        expect_centers("customers.xlsx", (24, 3), 3.540756e7, k=2)
    ],
}


@pytest.mark.parametrize("case", sorted(path.name for path in CASES_DIRECTORY.iterdir()))
def test_case_gives_its_right_value_or_an_allowed_refusal(case, monkeypatch):
    monkeypatch.chdir(CASES_DIRECTORY / case)
    for check in CHECKS[case]:
        check()
