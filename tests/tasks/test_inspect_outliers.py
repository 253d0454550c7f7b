"""A speck goes, and the surface stays."""

import numpy as np
import pytest

from tests.parts import ball, inspect, inspect_trace, placed, probed, reasons, ring, tube, turn

PLATE = np.pad(np.mgrid[0:30:0.2, 0:30:0.2].reshape(2, -1).T, ((0, 0), (0, 1)))


def noisy(n, seed=0):
    return np.random.default_rng(seed).uniform(-1e-4, 1e-4, n)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("ovality", [0, 0.004])
@pytest.mark.parametrize(("n", "count"), [(360, 1), (1000, 5), (3600, 2), (100_000, 300)])
def test_a_speck_goes_even_where_it_lies_within_the_form(n, count, ovality):
    deviations = ovality * np.cos(2 * turn(n)) + noisy(n)
    deviations[n // 4 : n // 4 + count] += 0.007
    for result in (
        inspect(ring(turn(n), deviations), outliers={}, tolerance=0.0085),
        inspect_trace(deviations, radius=10, form_units="mm", outliers={}, tolerance=0.0085),
    ):
        assert (result.verdict, result.outliers) == ("pass", list(range(n // 4, n // 4 + count)))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("n", [360, 3600, 100_000])
@pytest.mark.parametrize("width", [1, 2, 3, 10])
@pytest.mark.parametrize("depth", [0.02, 1.0])
@pytest.mark.parametrize("shape", [lambda x: np.abs(x) < 1, lambda x: np.exp(-2 * x**2)])
def test_a_dent_never_passes(n, width, depth, shape):
    dent = ring(turn(n), noisy(n) - depth * shape((turn(n) - 2) * 20 / width))
    generous = {"outliers": {"max_fraction": 0.5}, "accept": ["too_many_outliers"]}
    result = inspect(dent, tolerance=0.005, **generous)
    assert result.verdict == "fail" or (depth == 1 and "patch_dropped" in reasons(result))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("characteristic", "surface", "outward"),
    [
        ("flatness", PLATE, np.array([0, 0, 1])),
        ("sphericity", 5 * ball(10_000), ball(10_000)),
        ("straightness", np.outer(np.arange(500) / 10, [1, 0]), np.array([0, 1])),
    ],
)
def test_surfaces_lose_their_dust_and_keep_their_dents(characteristic, surface, outward):
    spec = {"characteristic": characteristic, "tolerance": 0.005, "outliers": {}}
    distances = np.linalg.norm(surface - surface[len(surface) // 2 + 75], axis=1)[:, None]
    rough = surface + outward * noisy((len(surface), 1))
    assert inspect(rough + outward * 0.02 * (distances < 0.01), **spec).verdict == "pass"
    assert inspect(rough - outward * 0.02 * (distances < 0.6), **spec).verdict != "pass"


def marked_bore(spots, depth, sections=5):
    heights = 10 * np.arange(sections)
    bore = tube(lambda *_: depth * np.isin(np.arange(sections * 720), spots), heights, n=720)
    return inspect(
        probed(placed(bore)), characteristic="cylindricity", tolerance=0.005, outliers={}
    )


@pytest.mark.slow
@pytest.mark.parametrize("depth", [0.02, 1.0])
@pytest.mark.parametrize(("sections", "slant"), [(3, 0), (5, 0), (5, 12)])
def test_a_scratch_along_a_bore_is_no_row_of_specks(depth, sections, slant):
    assert marked_bore(100 + (720 + slant) * np.arange(sections), depth, sections).verdict == "fail"


def test_a_scratch_across_a_plates_scan_lines_stays():
    x, y = np.mgrid[0:100:0.1, 0:50:10].reshape(2, -1)
    plate = np.column_stack([x, y, noisy(len(x)) - 0.02 * (np.abs(x - 20 - 0.7 * y) < 0.12)])
    assert inspect(plate, characteristic="flatness", tolerance=0.005, outliers={}).verdict == "fail"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(8))
def test_scattered_dust_is_no_scratch(seed):
    spots = np.random.default_rng(seed).choice(21 * 720, 30, replace=False)
    assert marked_bore(spots, 0.02, 21).verdict == "pass"


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize(("count", "verdict"), [(30, "pass"), (150, "indeterminate")])
@pytest.mark.parametrize("seed", range(5))
def test_specks_that_lie_close_by_chance_go_up_to_the_allowed_share(count, verdict, seed):
    rows = np.sort(np.random.default_rng(seed).choice(3600, count, replace=False))
    deviations = noisy(3600) + 0.02 * np.isin(np.arange(3600), rows)
    result = inspect(ring(turn(3600), deviations), tolerance=0.005, outliers={})
    assert (result.verdict, result.outliers) == (verdict, rows.tolist())
    assert result.value < 0.0003 < 0.019 < result.value_with_outliers
    assert reasons(result) <= {"too_many_outliers"}


def test_a_burst_of_chatter_and_a_gauges_rare_steps_stay():
    angles = turn(3600)
    chatter = noisy(3600) + 0.004 * np.sin(200 * angles) * (np.abs(angles - 2) < 0.3)
    assert inspect(ring(angles, chatter), outliers={}).value > 0.0078
    steps = 0.001 * (np.arange(3600) % 500 == 0)
    assert inspect_trace(steps, outliers={}).outliers == []
