"""Which rows and columns count: missing weights, empty rows, constant columns, a named start."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import corefit
from workbench.inputs import documents


def make_frame():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(60, 2)) + np.repeat([[0, 0], [20, 0], [0, 90]], 20, axis=0)
    return pd.DataFrame({"a": points[:, 0], "b": points[:, 1], "mass": rng.uniform(1, 2, 60)})


@pytest.mark.parametrize("weight", [0, np.nan])
@pytest.mark.parametrize("row_count", [5, 60])
def test_rows_without_a_weight_are_labelled_and_add_no_cost(row_count, weight):
    frame = make_frame()
    fit = corefit.fit(frame, k=3, weight_column="mass", include=["labels", "distances"])
    expected_cost = frame.mass[row_count:] @ fit.distances[row_count:] ** 2
    frame.loc[: row_count - 1, "mass"] = weight

    result = corefit.evaluate(frame, fit=fit, include=["labels"])

    np.testing.assert_array_equal(result.labels, fit.labels)
    assert result.cost == pytest.approx(expected_cost)
    assert sum(result.sizes) == 60 - row_count
    assert (result.input.weight_column, result.input.ignored_columns) == ("mass", [])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("column_count", [30, 600])
def test_cosine_drops_an_empty_row_when_asked(column_count, convert):
    rows = documents(120, column_count, 3).toarray()
    rows[7] = 0
    options = {"missing": "drop", "include": ["labels", "distances"]}

    fit = corefit.fit(convert(rows), k=3, metric="cosine", **options)

    for result in (fit, corefit.evaluate(convert(rows), fit=fit, **options)):
        assert (result.input.n, result.input.dropped_rows, sum(result.sizes)) == (119, 1, 119)
        assert np.flatnonzero(result.labels < 0).tolist() == [7]
        assert np.nansum(result.distances**2) == pytest.approx(fit.bounds.upper)
    assert 7 not in fit.coreset.indices
    with pytest.raises(corefit.InvalidInput, match=r"row 7 has length 0.*`missing`"):
        corefit.fit(convert(rows), k=3, metric="cosine")


def test_a_cosine_stream_drops_an_empty_row_and_keeps_the_numbering():
    stream = corefit.Stream(k=2, metric="cosine")

    stream.add([[1, 0], [0, 0], [0, 1]], missing="drop")
    result = stream.add([[1, 1]]).fit()

    assert (result.input.n, result.input.dropped_rows) == (3, 1)
    assert result.coreset.indices.tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    "values",
    [
        [1, 1 + 2**-52, 1 - 2**-53],
        [1, 0.999999999999999, 1.00000000000001],
        np.float32([1, 1.0000001, 0.99999994]),
        [0, 0.1 + 0.2 - 0.3, 1 - 1.1 + 0.1],
    ],
    ids=["float64", "15 digits", "float32", "residue"],
)
def test_a_column_that_varies_only_by_rounding_is_not_amplified(values):
    points = make_frame()[["a", "b"]].to_numpy()
    options = {"k": 3, "standardize": True, "method": "none"}

    result = corefit.fit(np.column_stack([points, np.resize(values, 60)]), **options)

    assert result.input.standardization.scales[2] == 1
    assert result.bounds.upper == pytest.approx(corefit.fit(points, **options).bounds.upper)


@pytest.mark.parametrize("values", [[1.6e-19, 3.2e-19], [20_150_000, 20_150_002], [1, 1 + 1e-9]])
def test_a_small_real_variation_is_standardized(values):
    result = corefit.fit(np.resize(values, (60, 1)), k=2, standardize=True, method="none")

    assert result.input.standardization.scales[0] == pytest.approx(
        np.ptp(values) / 2, rel=1e-9, abs=0
    )


def test_a_narrow_column_whose_bounds_happen_to_be_float32_is_standardized():
    values = np.linspace(1e6, 1e6 + 0.5, 300)

    result = corefit.fit(values[:, None], k=2, standardize=True, method="none")

    assert result.input.standardization.scales[0] == pytest.approx(values.std())


def test_a_frame_of_starting_centers_is_matched_by_name():
    frame = make_frame()[["a", "b"]]
    start = pd.DataFrame({"name": ["p", "q", "r"], "b": [90, 0, 0], "a": [0, 20, 0]})

    result = corefit.fit(frame, k=3, init=start, method="none")

    np.testing.assert_allclose(result.shape.centers, start[["a", "b"]], atol=1)
    with pytest.raises(corefit.InvalidInput, match="init has the columns"):
        corefit.fit(frame, k=3, init=start.rename(columns={"a": "c"}))
