import csv
import io
import json

import numpy as np
import pytest

from corefit.errors import CorefitError, InvalidInput
from corefit.formats import arrays, builder, export
from corefit.formats.names import names_a_date
from corefit.formats.reader import read_table
from corefit.formats.store import load_table, save_table
from corefit.formats.table import Table
from tests.formats.choosing import choose

PEOPLE = "id,Name,Age (years),Y [mm],X [mm],mass\n1,a,30,2.5,1,2\n2,b,40,3.5,2,0\n3,c,35,1.5,3,1\n"


@pytest.mark.parametrize("shape", [(1, 1), (7, 2), (1000, 3), (5, 900)])
def test_the_box_is_each_columns_range(shape):
    points = np.random.default_rng(0).normal(size=shape)
    table = Table.from_array(points)
    assert np.shares_memory(table.values, points)
    assert np.array_equal([table.low, table.high], [points.min(axis=0), points.max(axis=0)])


@pytest.mark.parametrize(
    ("points", "weights", "message"),
    [
        ([[1, 2], [3]], None, "row 1 has 1 values, but row 0 has 2"),
        ([[1, 2], [3, np.inf]], None, 'row 1, column 1: "inf" is not a finite number'),
        ([[1, 2], [None, 4]], None, "row 1, column 0"),
        ([["1", "2"]], None, "real numbers"),
        ([], None, "no points"),
        ([[]], None, "no points"),
        ([[1], [2]], [1], "1 weights for 2 points"),
        ([[1], [2]], [1, -2], "row 1: the weight -2 is negative"),
        ([[1], [2]], [np.nan, 1], "row 0"),
        ([[1], [2]], [0, 0], "every weight is 0"),
    ],
)
def test_bad_arrays_are_refused(points, weights, message):
    with pytest.raises(InvalidInput, match=message):
        choose(Table.from_array(points, weights))


def test_columns_are_chosen_by_default_by_name_and_by_position(read):
    table = read(PEOPLE)
    assert choose(table).names == ["Age (years)", "Y [mm]", "X [mm]", "mass"]
    assert choose(table).ignored == ["id", "Name"]
    assert choose(table, geometric=True).names == ["X [mm]", "Y [mm]"]
    assert choose(table, ignore_columns=[2], weight_column="MASS").names == ["X [mm]", "Y [mm]"]
    chosen = choose(table, ["x", 0], weight_column=5)
    assert table.values[2, [*chosen.slots, chosen.weight_slot]].tolist() == [3, 3, 1]


@pytest.mark.parametrize(
    ("content", "choice", "message"),
    [
        (PEOPLE, {"columns": ["w"]}, 'no column "w" among "id", "Name"'),
        (PEOPLE, {"columns": [6]}, "no column 6"),
        (PEOPLE, {"columns": ["Name"]}, '"Name" holds no numbers'),
        (PEOPLE, {"columns": ["x", "mass"], "weight_column": "mass"}, "more than once"),
        ("1,5.5\n2,6.5\n3,1.5\n", {}, "column 0 counts 1, 2, 3.*`ignore_columns`"),
        ("t,a\n0,5.5\n1,6.5\n2,1.5\n", {}, 'column "t" counts'),
        ("x,y,x\n1,2,3\n", {"geometric": True}, "same axis"),
        ("a,a\n1,2\n", {"columns": ["a"]}, "2 columns are named"),
        ("x [mm],y [in]\n1,2\n", {"geometric": True}, "different units"),
        ("x,y,z\n1,2,\n3,4,\n", {}, 'row 2, column "z": the cell is empty'),
        ("x,w\n1,2\n3,-1\n", {"weight_column": "w"}, 'column "w", row 1: the weight -1'),
        ("id\n4\n5\n", {}, "no column of numbers"),
    ],
)
def test_a_choice_that_cannot_be_made_says_why(read, content, choice, message):
    with pytest.raises(InvalidInput, match=message):
        choose(read(content), **choice)


def test_a_stored_table_is_the_same_table_mapped(read, tmp_path):
    for table in (read(PEOPLE + "4,d,?,1,4,1\n"), Table.from_array([[0.1, 2]], [3])):
        save_table(table, tmp_path / "table")
        loaded = load_table(tmp_path / "table")
        assert isinstance(loaded.values.base, np.memmap)
        assert loaded.fields == table.fields
        for name in ("values", "low", "high", "weights"):
            np.testing.assert_array_equal(getattr(loaded, name), getattr(table, name))


def test_a_table_of_another_format_version_is_refused(tmp_path):
    save_table(Table.from_array([[1]]), tmp_path)
    (tmp_path / "table.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(CorefitError, match="format 4"):
        load_table(tmp_path)


@pytest.mark.parametrize(("last", "dtype"), [(0.5, np.float32), (0.1, np.float64)])
def test_a_streamed_table_widens_when_a_late_value_needs_it(tmp_path, monkeypatch, last, dtype):
    monkeypatch.setattr(arrays, "BLOCK_VALUES", 100)
    monkeypatch.setattr(builder, "BLOCK_VALUES", 64)
    points = np.arange(3000.0).reshape(-1, 3)
    points[-60, 1] = last
    np.save(tmp_path / "in.npy", points)
    table = read_table(tmp_path / "in.npy", folder=tmp_path / "table")
    assert table.values.dtype == dtype
    assert np.array_equal(np.load(table.path), points)
    assert sorted(path.name for path in table.path.parent.iterdir()) == ["table.json", "values.npy"]


def test_an_exported_coreset_reads_back_exactly(read):
    points, weights = np.random.default_rng(0).normal(size=(5, 2)), np.arange(1, 6) / 3
    table = read(export.coreset_csv(points, weights, [9, 3, 4, 1, 0], ["a", "b"]))
    chosen = choose(table, weight_column="weight")
    assert np.array_equal(table.values[:, chosen.slots], points)
    assert np.array_equal(table.values[:, chosen.weight_slot], weights)
    table = read(export.coreset_npz(points, weights, None, ["a", "b"]))
    assert (table.names, table.weights.tolist()) == (["a", "b"], weights.tolist())


def test_row_values_are_written_in_blocks(monkeypatch):
    monkeypatch.setattr(export, "_BLOCK_VALUES", 6)
    rows = {"labels": np.array([1, 0, 1], np.int32), "distances": np.array([0.1, 2, 3])}
    lines = b"".join(export.rows_csv(rows)).decode().splitlines()
    assert lines == ["index,labels,distances", "0,1,0.1", "1,0,2.0", "2,1,3.0"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@A1", " =1", "\t=1", "a;=1", 'a\n"=1'])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_text_never_becomes_a_formula(text, delimiter):
    written = export.csv_lines([[-1.5, text]]).decode()
    assert written.startswith("-1.5,")
    cells = [
        cell for row in csv.reader(io.StringIO(written[5:]), delimiter=delimiter) for cell in row
    ]
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


@pytest.mark.parametrize(
    ("heading", "is_date"),
    [
        *(
            (name, True)
            for name in ("Date", "OrderDate", "date of birth", "start_time", "created_at")
        ),
        *(
            (name, False)
            for name in ("candidates", "validated", "lap_time", "steps_per_day", "updates")
        ),
    ],
)
def test_only_a_dates_heading_makes_its_numbers_days(heading, is_date):
    assert names_a_date(heading) == is_date
