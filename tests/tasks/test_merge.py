import numpy as np
import pytest

from corefit.errors import InvalidInput
from tests.naive import costs as naive
from workbench.inputs import centers, fit, ring_with_burrs, uneven_clusters
from workbench.summaries import merge


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "power", "points"),
    [
        (centers(6), 2, uneven_clusters(50_000, 3, 6)),
        (centers(1, objective="max"), None, uneven_clusters(50_000, 3, 6)),
        ({"shape": "circle", "power": 1}, 1, ring_with_burrs(20_000)),
    ],
)
def test_five_merged_coresets_match_the_batch_fit(problem, power, points):
    parts = np.split(points[np.argsort(points[:, 0])], 5)
    coresets = [fit(part, problem, coreset={"size": 1000}).coreset for part in parts]

    result = merge(coresets, problem)

    best = fit(points, problem).bounds.upper
    cost = naive.cost(points, None, result.shape.model_dump(), power)
    assert result.bounds.lower <= best
    assert cost <= min(1.01 * best, result.bounds.upper)
    assert result.coreset.error.value >= max(part.error.value for part in coresets)
    assert result.bounds.kind == ("estimated" if power else "proved")
    assert (result.input.n, result.coreset.indices, result.bounds.witness) == (
        len(points),
        None,
        None,
    )


def test_columns_are_matched_by_name():
    first, second = (fit([point], centers(1)).coreset for point in ([1, 10], [30, 3]))
    first.input.columns, second.input.columns = ["a", "b"], ["b", "a"]

    assert merge([first, second], centers(1)).shape.centers == [[2, 20]]


@pytest.mark.parametrize(
    ("made_for", "d", "wanted", "cause"),
    [
        (centers(2, power=1), 2, centers(2), "its power is 1.0"),
        (centers(1), 2, centers(2), "k = 1"),
        ({"shape": "flats", "j": 1}, 2, centers(2), "its shape is flats"),
        (centers(2), 3, centers(2), "3 coordinates"),
        (centers(1, objective="max"), 30, centers(1, objective="max"), "its own optimum"),
    ],
)
def test_a_part_made_for_something_else_is_refused(made_for, d, wanted, cause):
    first = fit(uneven_clusters(99, 2, 2), wanted).coreset
    second = fit(uneven_clusters(99, d, 2), made_for).coreset

    with pytest.raises(InvalidInput, match=rf"coresets\[1\] .*{cause}"):
        merge([first, second], wanted)
