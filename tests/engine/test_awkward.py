"""A short run of the search in benchmarks/awkward, and the audit on groups that lie on no shape."""

import numpy as np
import pytest

import corefit
from workbench.awkward.adversary import worst_error
from workbench.awkward.checks import DenseReference, check
from workbench.awkward.inputs import draw_case
from workbench.awkward.interfaces import fit_case
from workbench.awkward.paths import PATHS, draw_path_case

# A zone in a curved valley, a rare group that a boundary cuts, a flat with rival minima, many
# centres in high dimension, and a sphere through far points.
HARD_SEEDS = [20470, 20772, 20990, 21153, 50660]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(80), *HARD_SEEDS])
def test_an_awkward_input_gets_a_good_fit_and_true_claims(seed):
    case = draw_case(seed, most_points=150_000 if seed in HARD_SEEDS else 8000)

    assert check(case).faults == {}, case


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("path", [path for path in PATHS if path != "dense"])
def test_every_path_gives_a_good_fit_and_true_claims(path, seed):
    case = draw_path_case(path, seed, max_points=8000)

    assert check(case).faults == {}, case


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "seed", "max_points"),
    [
        pytest.param("cutoff", 110, 30_000, id="a cutoff that excludes no point"),
        pytest.param("cutoff", 217, 20_000, id="one point with half of the weight"),
        pytest.param("cutoff", 249, 20_000, id="a cutoff that excludes nearly every point"),
        pytest.param("sweep", 144, 30_000, id="a step in a poor basin"),
        pytest.param("great_circle", 145, 30_000, id="two wide caps"),
        pytest.param("great_circle", 202, 20_000, id="a rough fit that misses distant points"),
        pytest.param("cosine", 240, 20_000, id="centers on heavy points under power 0.1"),
    ],
)
def test_a_hard_case_of_a_path_gives_a_good_fit_and_true_claims(path, seed, max_points):
    case = draw_path_case(path, seed, max_points)

    assert check(case).faults == {}, case


@pytest.mark.slow
@pytest.mark.parametrize("seed", [12, 14])
def test_planes_that_pivot_about_a_far_point_stay_within_the_measured_error(seed):
    case = draw_case(60864)

    result = fit_case(case, seed=seed)

    rng = np.random.default_rng(0)
    error = DenseReference(case).find_worst_error(result.coreset, [result.shape], rng)
    assert error <= result.coreset.error.value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "d"),
    [
        ({"shape": "flats", "j": 1, "k": 2}, 2),
        ({"shape": "flats", "j": 1, "k": 3}, 3),
        ({"shape": "flats", "j": 2, "k": 2}, 3),
        ({"shape": "circle"}, 2),
        ({"shape": "sphere"}, 3),
        ({"shape": "cylinder"}, 3),
        ({"shape": "cylinder", "power": 4}, 3),
        ({"shape": "centers", "k": 3, "power": 0.1}, 2),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(2))
def test_rival_minima_of_far_groups_stay_within_the_measured_error(seed, problem, d):
    rng = np.random.default_rng(seed)
    groups = rng.uniform(20, 300) / 2 * rng.normal(size=(rng.integers(4, 9), d))
    points = groups[rng.integers(len(groups), size=6000)] + rng.normal(size=(6000, d))

    result = corefit.fit(points, problem)

    power = problem.get("power", 2)
    found = worst_error(points, np.ones(6000), result.coreset, [result.shape], power, rng)
    assert found <= result.coreset.error.value <= 0.1
