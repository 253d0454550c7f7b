"""Shards give the same answer as the file that joins them."""

import json
import os

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from typer.testing import CliRunner

import corefit
from corefit.cli.app import app
from corefit.errors import Conflict, InvalidInput
from tests.shards.samples import LARGE, bits, frame, sharded

ROW = pl.int_range(pl.len())
QUICK = {"k": 2, "method": "none"}


def written(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("n", [5000, pytest.param(LARGE, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options",
    [
        {"k": 5, "include": ["labels", "distances", "sensitivities"], "ignore_columns": ["w"]},
        {"k": 3, "objective": "max", "weight_column": "w"},
        {"j": 2, "include": ["coordinates"], "weight_column": "w"},
        {"shape": "sphere", "size": 100},
    ],
)
def test_uneven_empty_and_reordered_shards_give_the_joined_files_bits(tmp_path, n, options):
    whole = frame(n, w=ROW % 3)
    whole.write_parquet(joined := tmp_path / "joined.parquet")

    found = corefit.fit(sharded(whole, tmp_path / "shards"), **options)

    assert bits(found) == bits(corefit.fit(joined, **options))
    assert found.input.n == n
    assert "<img" in found._repr_html_()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("n", [5000, pytest.param(LARGE, marks=pytest.mark.slow)])
def test_dropped_rows_keep_their_numbers_even_where_a_shard_has_a_blank_column(tmp_path, n):
    is_gap = (ROW % 97 == 0) | ROW.is_between(int(0.3 * n), int(0.301 * n))
    whole = frame(n, y=pl.when(~is_gap).then("y"), w=ROW % 3 / 7)
    options = {"k": 3, "missing": "drop", "weight_column": "w", "include": ["labels"]}
    folder = sharded(whole.rename({"z": "t"}), tmp_path / "shards")
    whole.rename({"z": "t"}).write_parquet(joined := tmp_path / "joined.parquet")

    found = corefit.fit(folder, **options, save={"plot.svg": tmp_path / "plot.svg"})

    assert bits(found) == bits(corefit.fit(joined, **options))
    assert np.array_equal(found.labels == -1, whole["y"].is_null().to_numpy())
    with pytest.raises(InvalidInput, match=r'part-00\.parquet: row 0, column "y"'):
        corefit.fit(folder, **QUICK)


@pytest.mark.slow
def test_a_pattern_a_list_a_url_and_the_command_line_name_the_same_shards(tmp_path):
    folder = sharded(frame(3000), tmp_path / "year=2026" / "shards")
    files = sorted(folder.glob("part*"))
    wanted = corefit.fit(folder, k=3).shape.centers

    for named in (f"{folder}/*", f"{tmp_path}/**/*.parquet", files[::-1] * 2, tmp_path.as_uri()):
        assert np.array_equal(corefit.fit(named, k=3).shape.centers, wanted)
    printed = CliRunner().invoke(app, ["fit", *map(str, files), "-k", "3", "--json"]).stdout
    assert np.array_equal(json.loads(printed)["shape"]["centers"], wanted)


def test_text_shards_may_be_empty_or_hold_one_row(tmp_path):
    written(tmp_path, a="x,y\n0,0\n0,2\n", b="x,y\n", c="", d="y;x\n1,5;9,5\n")

    found = corefit.fit(tmp_path, **QUICK, include=["labels"])

    assert np.array_equal(found.shape.centers, [[0, 1], [9.5, 1.5]])
    assert found.labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x,y,t\n1,2,3\n", r'a\.csv has no column "t", but .*b\.csv has one'),
        ("<html>503 Service Unavailable</html>", r"b\.csv has no rows, and not the header"),
        ("x,y\nNA,NA\nNA,NA\n", r"b\.csv: "),
        ("x;y\n1,5;2\n", r'b\.csv has the decimal mark ",", but .*a\.csv has'),
        ("x\n1\n", r'b\.csv has no column "y"'),
        ("1,2\n3,4\n", r"b\.csv has no header, but .*a\.csv has a header"),
        ("x,y\n1,2\n3,4\n5,oops\n", r'b\.csv: row 4, column "y": "oops" is not a number'),
        ("x,y\n1,left\n3,right\n", r'b\.csv: .*column "y"'),
        ("x,y\n1,2\n3,4\n5,6,7\n8,9\n", r"b\.csv: "),
    ],
)
def test_a_shard_that_does_not_fit_is_named(tmp_path, second, message):
    with pytest.raises(InvalidInput, match=message):
        corefit.fit(written(tmp_path, a="x,y\n0,0\n0.5,2\n", b=second), **QUICK)


def test_a_negative_weight_is_placed_in_its_shard(tmp_path):
    written(tmp_path, a="x,w\n0,1\n5,2\n", b="x,w\n1,1\n2,-3\n")

    with pytest.raises(InvalidInput, match=r'b\.csv: column "w", row 1: the weight -3'):
        corefit.fit(tmp_path, **QUICK, weight_column="w")


def test_row_numbers_that_run_through_the_shards_are_not_taken_for_a_coordinate(tmp_path):
    with pytest.raises(InvalidInput, match="may be a row number"):
        corefit.fit(sharded(frame(3000, t=ROW), tmp_path), **QUICK)


def test_sparse_shards_are_stacked_on_one_numbering_of_their_columns(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:2 3:1\n1 1:2 2:1\n")
    (tmp_path / "b.svm").write_text("0 0:5 4:1\n")
    whole = sparse.csr_array([[0, 2, 0, 1, 0], [0, 2, 1, 0, 0], [5, 0, 0, 0, 1]])

    found = corefit.fit(tmp_path, **QUICK)

    assert np.array_equal(found.shape.centers, corefit.fit(whole, **QUICK).shape.centers)


@pytest.mark.slow
def test_arrays_keep_their_own_weights(tmp_path):
    points, weights = frame(LARGE).to_numpy(), np.arange(LARGE) % 4.0
    for at, rows in enumerate(np.array_split(np.arange(LARGE), 3)):
        np.savez(tmp_path / f"{at}.npz", points=points[rows], weights=weights[rows])

    assert bits(corefit.fit(tmp_path, k=3)) == bits(corefit.fit(points, weights=weights, k=3))


def test_a_shard_that_changes_while_it_is_read_is_not_used(tmp_path):
    written(tmp_path, a="x,y\n0,0\n0,2\n", b="x,y\n1,1\n")

    with pytest.raises(Conflict, match=r"b\.csv has changed"):
        corefit.fit(tmp_path, **QUICK, progress=lambda *_: os.utime(tmp_path / "b.csv", (1, 1)))


def test_folders_without_plain_shards_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="no file of points"):
        corefit.fit(tmp_path, **QUICK)
    with pytest.raises(InvalidInput, match="every shard is empty"):
        corefit.fit(written(tmp_path, a="x,y\n"), **QUICK)


@pytest.mark.parametrize("name", ["README.md", "z-notes.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "# Export\n\nThe customers of March.\nOne file for each region, written every night.\n",
        "Exported every night\n",
        "# Files\n\nregion,rows\nnorth,2\nsouth,7\n",
    ],
)
def test_documentation_among_shards_is_named(tmp_path, name, text):
    (written(tmp_path, a="x,y\n0,0\n0,2\n") / name).write_text(text)

    with pytest.raises(InvalidInput, match=name):
        corefit.fit(tmp_path, **QUICK)


@pytest.mark.parametrize("name", ["*.csv", "**/a.csv", "~/*.csv", "../run[1]/?.csv", "."])
def test_wildcards_in_existing_directory_names_are_literal(tmp_path, monkeypatch, name):
    directory = tmp_path / "run[1]" / "_staging" / "run[1]"
    decoy_directory = tmp_path / "run1" / "_staging" / "run1"
    for path, text in ((directory, "x,y\n0,0\n0,2\n"), (decoy_directory, "x,y\n9,9\n")):
        path.mkdir(parents=True)
        written(path, a=text)
    monkeypatch.chdir(directory)
    monkeypatch.setenv("HOME", str(directory))

    assert corefit.fit(name, k=1).shape.centers.tolist() == [[0, 1]]


def test_a_folder_with_two_names_counts_once(tmp_path):
    (tmp_path / "latest").symlink_to(sharded(frame(100), tmp_path / "2026"))

    assert corefit.fit(tmp_path, **QUICK).input.n == 100
    assert corefit.fit(tmp_path.glob("*/part*"), **QUICK).input.n == 100


def test_blank_rows_at_the_end_of_a_shard_keep_their_numbers(tmp_path):
    written(tmp_path, a="x,y\n0,0\n0,2\n,\n,\n", b="x,y\n9,9\n")

    found = corefit.fit(tmp_path, **QUICK, missing="drop", include=["labels"])

    assert found.labels.tolist() == [0, 0, -1, -1, 1]


def test_a_shard_of_one_json_line_is_a_row(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "v": [1, 2]}\n{"id": 2, "v": [3, 4]}\n')
    (tmp_path / "b.jsonl").write_text('{"id": 3, "v": [5, 6]}\n')

    assert np.array_equal(corefit.fit(tmp_path, k=1).shape.centers, [[3, 4]])


def test_an_index_of_pandas_and_a_null_vector_are_no_other_columns(tmp_path):
    vectors = pl.DataFrame({"t": [0.0, 2.0], "v": [[1.0, 2.0], [3.0, 4.0]]})
    vectors.with_columns(__index_level_0__=ROW * 7).write_parquet(tmp_path / "a.parquet")
    vectors.with_columns(v=pl.when(False).then("v")).write_parquet(tmp_path / "b.parquet")

    found = corefit.fit(tmp_path, k=1, missing="drop")

    assert np.array_equal(found.shape.centers, [[1, 2, 3]])
    assert found.input.dropped_rows == 2
