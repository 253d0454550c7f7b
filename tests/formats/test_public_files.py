"""Files from other tools."""

import json

import numpy as np
import pytest

import corefit
from tests.formats.choosing import choose
from tests.shared_data import SHARED_DATA, needs_shared_data

pytestmark = needs_shared_data
FORMATS = SHARED_DATA / "formats"
LISTING = FORMATS / "expected.json"
FILES = json.loads(LISTING.read_text())["files"] if LISTING.exists() else []


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("file", FILES, ids=lambda file: file["path"])
def test_a_public_file_has_its_known_points(read, file):
    parts = file.get("scans") or file.get("features") or []
    wanted = [("all" if parts else None, file)]
    wanted += [(str(part.get("id", part.get("name", at))), part) for at, part in enumerate(parts)]
    for point_set, part in wanted:
        table = read(FORMATS / file["path"], point_set=point_set)
        points = table.values[:, choose(table, file.get("columns")).slots]

        assert points.shape == (part["points"], file["dimension"])
        assert table.flagged == file.get("non_returns", 0)
        for end in ("min", "max"):
            assert getattr(np, end)(points, 0) == pytest.approx(part[end], abs=file["tolerance"])


@pytest.mark.parametrize(
    ("name", "point_set"),
    [("metrology/qif/QIF_PTS_SAMPLE.QIF", "262"), ("formats/qif2/QIF_PTS_SAMPLE.QIF.gz", "261")],
)
def test_the_qif_sample_has_the_diameter_that_it_reports(name, point_set):
    result = corefit.inspect(SHARED_DATA / name, point_set=point_set, side="inner")

    assert result.references.least_squares.diameter == pytest.approx(12.096, abs=5e-4)
