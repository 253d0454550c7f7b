"""A data frame and its file give the same result, in which no index or code is a coordinate."""

import json
from pathlib import Path

import nanoarrow
import numpy as np
import pandas as pd
import polars as pl
import pytest

import corefit
from corefit import InvalidInput
from tests.formats.choosing import choose

PYARROW_FILES = Path(__file__).parent / "pyarrow_files"


def draw_frame(seed):
    """Return a polars frame of two coordinates and a random choice of other columns."""
    rng = np.random.default_rng(seed)
    row_count = 40
    optional_columns = {
        "count": rng.integers(0, 9, row_count),
        "single": pl.Series(rng.integers(0, 64, row_count) / 8, dtype=pl.Float32),
        "sparse": pl.Series([None, 1.5, None, 2.5] * 10),
        "name": [f"n{index}" for index in range(row_count)],
        "is_open": rng.random(row_count) < 0.5,
        "day": np.datetime64("2024-01-01") + rng.integers(0, 99, row_count),
        "Customer number": rng.permutation(row_count) * 37 + 10_000,
        "lat": [f"{value:.2f}S" for value in rng.uniform(0, 80, row_count)],
        "grade": pl.Series(rng.choice(list("abc"), row_count), dtype=pl.Categorical),
        "region": pl.Series(rng.choice(["10", "70"], row_count), dtype=pl.Categorical),
    }
    columns = {"a": rng.normal(size=row_count), "b": rng.normal(size=row_count)}
    columns |= {name: column for name, column in optional_columns.items() if rng.random() < 0.5}
    return pl.DataFrame(columns).select(rng.permutation(list(columns)).tolist())


def summarize_fit(points, **options):
    result = corefit.fit(points, k=2, method="none", missing="drop", **options)
    warnings = [(own.code, own.detail) for own in result.warnings]
    return result.input.columns, pytest.approx(result.bounds.upper, rel=1e-9), warnings


@pytest.mark.parametrize("seed", range(6))
def test_frames_and_their_files_give_the_same_columns_cost_and_warnings(seed, tmp_path):
    frame = draw_frame(seed)
    pandas_frame = pd.DataFrame(frame.to_dict(as_series=False))
    if "grade" in frame:
        pandas_frame["grade"] = pandas_frame["grade"].astype("category")
    stored = frame.with_columns(customer=pl.int_range(pl.len()).reverse() * 1000)
    if "region" in frame:
        pandas_frame["region"] = pandas_frame["region"].astype(int).astype("category")
        stored = stored.with_columns(pl.col("region").cast(pl.String).cast(pl.Int64))
    # As pandas stores a named index and integer categories.
    metadata = {
        "index_columns": ["customer"],
        "columns": [{"field_name": "region", "pandas_type": "categorical"}],
    }
    stored.write_parquet(tmp_path / "pandas.parquet", metadata={"pandas": json.dumps(metadata)})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ipc(tmp_path / "a.arrow")
    frame.write_ipc_stream(tmp_path / "a.arrows")
    typed_inputs = [pandas_frame.set_index(stored["customer"].to_numpy()), *tmp_path.iterdir()]
    # CSV has no categorical type.
    untyped = frame.drop("region", strict=False)
    untyped.write_csv(tmp_path / "polars.csv")
    pandas_frame[untyped.columns].to_csv(tmp_path / "pandas.csv")

    expected = summarize_fit(frame)
    expected_from_text = summarize_fit(untyped)

    assert set(expected[0]) == set(frame.columns) & {"a", "b", "count", "single", "sparse"}
    for points in [*typed_inputs, nanoarrow.Array(frame)]:
        assert summarize_fit(points) == expected
    for path in tmp_path.glob("*.csv"):
        assert summarize_fit(path) == expected_from_text


@pytest.mark.parametrize("name", ["frame.parquet", "frame.arrow", "frame.arrows"])
def test_pyarrow_file_has_no_index_category_period_or_wide_decimal_as_coordinate(read, name):
    table = read(PYARROW_FILES / name)
    selection = choose(table)

    assert selection.names == ["a", "b"]
    assert table.values[:, selection.slots].tolist() == [[1.5, 7], [2.5, 0.5], [4, 3]]
    assert ['"region"' in note.detail for note in selection.notes] == [True, False]
    assert '38 digits: "wide"' in selection.notes[1].detail
    assert table.values[0, choose(table, ["customer", "region"]).slots].tolist() == [5000, 10]


def test_arrow_table_in_memory_has_no_index_or_category_as_coordinate():
    with nanoarrow.ArrayStream.from_path(PYARROW_FILES / "frame.arrows") as stream:
        result = corefit.fit(stream.read_all(), k=1)

    assert result.input.columns == ["a", "b", "wide"]
    assert result.shape.centers[0] == pytest.approx([8 / 3, 3.5, 1.25])


def test_name_ending_in_number_is_an_identifier_only_for_distinct_integers():
    rng = np.random.default_rng(0)
    columns = {
        "Mach number": rng.random(40),
        "Cylinder number": rng.integers(4, 9, 40),
        "OrderNo": rng.permutation(40) + 500,
    }

    result = corefit.fit(columns, k=2)

    assert result.input.ignored_columns == ["OrderNo"]
    assert 'identifiers: "OrderNo"' in result.warnings[0].detail


@pytest.mark.parametrize("kept_fraction", [0.5, 0.06])
def test_row_numbers_with_gaps_are_refused_in_any_column(kept_fraction):
    rng = np.random.default_rng(0)
    row_numbers = np.flatnonzero(rng.random(5000) < kept_fraction)
    columns = {"a": rng.normal(size=len(row_numbers)), "seq": row_numbers}

    with pytest.raises(InvalidInput, match=r'"seq".*row number'):
        corefit.fit(columns, k=2)


def test_dropping_many_rows_names_the_columns_at_fault():
    values = np.random.default_rng(0).normal(size=(5000, 3))
    values[100:, 1] = np.nan
    frame = pl.DataFrame(values, ["age", "income", "spend"])

    (warning,) = corefit.fit(frame, k=1, missing="drop").warnings

    assert warning.code == "dropped_rows"
    assert '100 of 5,000 rows, mostly because of column "income" (about 98%' in warning.detail
    assert '"age"' not in warning.detail
    assert not corefit.fit(frame[:110], k=1, missing="drop").warnings


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        *((text, True) for text in ("17.2S", "N17.2", "17°12'36\"S", "POINT (1.5 2.5)", "4.5kg")),
        *((text, False) for text in ("P17", "A-1042", "2024-03-01 10:00:00.5", "v1.2.3")),
    ],
)
def test_text_that_contains_measurements_is_reported(text, is_reported):
    result = corefit.fit({"text": [text] * 3, "depth": [1.5, 2.5, 0.5]}, k=1)

    assert [own.code for own in result.warnings] == ["columns_left_out"] * is_reported
