"""One flat under power 2 gets its exact coreset wherever sampling would do worse."""

import numpy as np
import pytest

import corefit


@pytest.mark.parametrize(
    "options", [{"j": 20}, {"j": 20, "epsilon": 1e-6}, {"j": 3, "epsilon": 1e-6}], ids=str
)
def test_the_exact_coreset_has_the_second_moments_of_the_input(options):
    points = np.random.default_rng(0).normal(size=(20_000, 21))

    coreset = corefit.fit(points, **options).coreset

    assert len(coreset.weights) <= 253
    assert coreset.error.value < 1e-6
    moments = coreset.points.T * coreset.weights @ coreset.points
    np.testing.assert_allclose(moments, points.T @ points, atol=1e-4)
