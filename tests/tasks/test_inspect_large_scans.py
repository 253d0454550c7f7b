"""Scans of so many points that their coverage is judged from an overview."""

import numpy as np
import pytest

import corefit
from corefit.engine.inspection import measure
from tests.parts import ball, placed, ring
from workbench.inputs import cone

COUNT = 300_000  # several chunks


def scan(characteristic, arc=2 * np.pi):
    """A feature with one pit of 20 µm, which a sample of the points would miss."""
    rng = np.random.default_rng(3)
    out, angles = 0.001 * rng.normal(size=COUNT), rng.uniform(0, arc, COUNT)
    out[123_456] = -0.02
    along = rng.uniform(0, 30, COUNT)
    match characteristic:
        case "roundness":
            return ring(angles, out)
        case "cylindricity":
            return placed(np.column_stack([ring(angles, out), along]))
        case "sphericity":
            return ball(COUNT) * (10 + out[:, None])
        case "flatness":
            return placed(np.column_stack([10 * angles, along, out]))
        case "straightness":
            return placed(np.column_stack([along, out, 0.001 * rng.normal(size=COUNT)]))
    points = cone(COUNT, 30, rng)[0]
    points[123_456] += 0.02
    return points


KINDS = ["roundness", "cylindricity", "sphericity", "flatness", "straightness", "conicity"]


@pytest.mark.slow
@pytest.mark.parametrize("characteristic", KINDS)
def test_an_overview_changes_no_reference_and_no_verdict(characteristic, monkeypatch):
    points, options = scan(characteristic), {"characteristic": characteristic, "tolerance": 0.1}
    quick = corefit.inspect(points, **options, threads=2)
    monkeypatch.setattr(measure, "_OVERVIEW", COUNT)
    whole = corefit.inspect(points, **options, threads=1)

    assert quick.verdict == whole.verdict == "pass"
    np.testing.assert_equal([quick.references, quick.checks], [whole.references, whole.checks])
    assert 123_456 in quick.references.min_zone.contacts
    assert quick.excluded == 0


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("j", [1, 2])
def test_a_flats_zone_from_generated_constraints_is_that_of_all_the_points(j):
    characteristic = ("straightness", "flatness")[j - 1]
    points = scan(characteristic)
    fitted = corefit.fit(points, j=j, objective="max", coreset={"method": "none"})

    assert corefit.inspect(points, characteristic=characteristic).value == pytest.approx(
        2 * fitted.bounds.upper, rel=1e-6
    )


@pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
def test_a_large_scan_that_was_cut_short_does_not_pass():
    result = corefit.inspect(scan("roundness", arc=2), tolerance=0.1)

    assert result.verdict == "indeterminate"
    assert result.arc_degrees == pytest.approx(np.degrees(2), abs=0.05)


def test_an_inspection_reports_its_progress():
    seen = []
    corefit.inspect(scan("roundness"), progress=lambda fraction, *_: seen.append(fraction))

    assert len(seen) >= 3
    assert seen == sorted(seen)
