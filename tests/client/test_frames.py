"""One way in: a table gives the same answer as a frame or a file, here or over HTTP."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import corefit
from corefit import InvalidInput
from tests.parts import ring, turn


class ArrowTable:
    """Has nothing but the Arrow interface, as DuckDB's and pyarrow's tables do."""

    def __init__(self, frame):
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


@pytest.fixture(params=["in process", "over HTTP"])
def door(request, client):
    return corefit if request.param == "in process" else client


def drawn_table(rng):
    """Return columns of every usual kind, in any order, with gaps in some."""
    n, day = int(rng.integers(12, 200)), datetime.date(2024, 1, 1)
    columns = {
        "customer_id": list(range(100, 100 + n)),
        "name": [f"Zoë, no. {at}" for at in range(n)],
        "since": [day + datetime.timedelta(int(days)) for days in rng.integers(900, size=n)],
        "member": (rng.random(n) < 0.5).tolist(),
        "visits": rng.integers(50, size=n).tolist(),
        "notes": [None] * n,
    }
    columns = {name: cells for name, cells in columns.items() if rng.random() < 0.7}
    for name in rng.permutation(["x", "y", "Z [mm]", "spend", "größe"])[: rng.integers(2, 6)]:
        values = (rng.normal(size=n) * 10.0 ** rng.integers(-2, 5)).round(rng.integers(3, 9))
        gaps = rng.random(n) < rng.choice([0, 0, 0.1])
        columns[str(name)] = [
            None if gap else own for own, gap in zip(values.tolist(), gaps, strict=True)
        ]
    columns["score"] = rng.random(n).round(6).tolist()
    return {str(name): columns[name] for name in rng.permutation(list(columns))}


def outcome(door, points, options):
    """Rows count from 0 in a frame and from 1 in a file, so an error is cut after its row."""
    try:
        result = door.fit(points, include=["labels"], **options)
    except InvalidInput as error:
        return error.code, error.detail.partition(", ")[2]
    return {
        name: value
        for name, value in json.loads(result.to_json()).items()
        if name not in ("timings", "job_id")
    }


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(30))
def test_a_table_gives_one_answer_in_every_form(client, tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = drawn_table(rng)
    options = [{"k": 3}, {"j": 1}, {"k": 2, "objective": "max"}][seed % 3]
    options |= {"missing": "drop"} if seed % 4 else {}
    frame, polars_frame = pd.DataFrame(columns), pl.DataFrame(columns)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    polars_frame.write_parquet(tmp_path / "a.parquet")
    polars_frame.write_ipc(tmp_path / "a.feather")
    polars_frame.write_ipc_stream(tmp_path / "a.arrows")
    polars_frame.write_ndjson(tmp_path / "a.jsonl")
    frames = [frame, frame.convert_dtypes(), polars_frame, polars_frame.lazy(), columns]

    expected = outcome(corefit, frame, options)

    for points in [*frames, ArrowTable(polars_frame), polars_frame.to_dicts(), *tmp_path.iterdir()]:
        assert outcome(corefit, points, options) == expected, type(points)
    assert outcome(client, frame, options) == expected


VECTORS = np.random.default_rng(0).normal(size=(12, 5)).round(4)


@pytest.mark.quick_cases(1)
def test_a_column_of_vectors_is_read_from_any_source(door, tmp_path):
    frame = pd.DataFrame({"doc": list("abcdefghijkl"), "tokens": [9, 5] * 6})
    frame.assign(embedding=VECTORS.tolist()).to_csv(tmp_path / "lists.csv", index=False)
    frame = frame.assign(embedding=list(VECTORS), tags=[["a", "b"]] * 12)
    frame.to_csv(tmp_path / "printed.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)

    for points in (frame, *tmp_path.iterdir()):
        alone, mixed = door.fit(points, k=1, columns=["embedding"]), door.fit(points, k=1)

        assert alone.shape.centers[0] == pytest.approx(VECTORS.mean(axis=0))
        assert (mixed.input.d, mixed.warnings[0].code) == (6, "mixed_columns")
    assert door.fit(frame.embedding, k=1).input.d == 5


def test_a_csv_may_hold_nothing_but_labels_and_long_printed_vectors(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(30, 384)).round(6)
    frame = pd.DataFrame({"text": ["One line.\n\nAnd, after it, another"] * 30})
    for cells in (list(vectors), vectors.tolist()):
        frame.assign(embedding=cells).to_csv(tmp_path / "a.csv", index=False)

        result = corefit.fit(tmp_path / "a.csv", k=1)

        assert result.shape.centers[0] == pytest.approx(vectors.mean(axis=0))


def test_a_vector_may_be_quoted_or_a_batch_of_one():
    batches = [[row] for row in VECTORS.tolist()]
    quoted = [[f"{own:.4f}" for own in row] for row in VECTORS]

    for points in ({"e": quoted}, {"e": batches}, pl.DataFrame({"e": batches})):
        assert corefit.fit(points, k=1).shape.centers[0] == pytest.approx(VECTORS.mean(axis=0))


def test_spark_vectors_are_dense_or_sparse():
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [6.0]}
    empty = {"type": 0, "size": 3, "indices": [], "values": []}

    result = corefit.fit(pl.DataFrame({"features": [dense, sparse, empty]}), k=1)

    assert result.shape.centers[0] == pytest.approx([1 / 3, 2 / 3, 3])


def test_a_frame_takes_weights_and_names_its_bad_cell(door):
    frame = pd.DataFrame({"who": list("abc"), "u": [0.5, 2.5, 9.5], "v": ["1.5", "oops", "2"]})

    assert door.fit(frame, k=1, columns=["u"], weights=[1, 1, 0]).shape.centers[0] == [1.5]
    with pytest.raises(InvalidInput, match='row 1, column "v": "oops" is not a number'):
        door.fit(frame, k=1, missing="drop")


def test_the_levels_of_a_heading_and_the_labels_of_weights_count():
    levels = [("X", "inch"), ("Y", "inch")]
    frame = pd.DataFrame(ring(turn(36)), columns=pd.MultiIndex.from_tuples(levels))

    with pytest.raises(InvalidInput, match="`units` is mm"):
        corefit.inspect(frame)
    with pytest.raises(InvalidInput, match="another order"):
        corefit.fit(frame.iloc[::-1], k=1, weights=pd.Series(np.arange(36.0)))


def test_a_total_in_the_index_is_no_point():
    frame = pd.DataFrame(VECTORS, columns=list("abcde"))
    frame.loc["Total"] = frame.sum()

    with pytest.raises(InvalidInput, match='labelled "Total"'):
        corefit.fit(frame, k=1)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("objective", ["sum", "max"])
def test_dropped_rows_keep_their_numbers(door, tmp_path, objective):
    values = np.random.default_rng(1).normal(size=(3000, 2))
    mask = np.random.default_rng(2).random(values.shape) < 0.05
    points = np.ma.masked_array(np.where(mask, -9999, values), mask)
    kept = np.flatnonzero(~mask.any(axis=1))
    options = {"k": 3, "objective": objective, "include": ["labels", "distances"]}

    result = door.fit(points, missing="drop", save={"plot.svg": tmp_path / "a"}, **options)
    clean = door.fit(values[kept], **options)

    assert (result.input.n, result.input.dropped_rows) == (len(kept), 3000 - len(kept))
    assert result.bounds.upper == clean.bounds.upper
    assert np.array_equal(result.coreset.indices, kept[clean.coreset.indices])
    assert np.array_equal(result.labels[kept], clean.labels)
    assert set(np.delete(result.labels, kept)) == {-1}
    assert json.loads(result.to_json())["distances"].count(None) == 3000 - len(kept)
    if objective == "max":
        assert np.array_equal(result.bounds.witness, kept[clean.bounds.witness])
    with pytest.raises(InvalidInput, match='`missing` to "drop"'):
        door.fit(points, **options)


@pytest.mark.quick_cases(1)
def test_a_wholly_empty_row_keeps_its_place_when_rows_are_dropped(door, tmp_path):
    frame = pd.DataFrame(ring(turn(40)).round(6), columns=["x", "y"])
    frame.iloc[[0, 7, 8, 30]] = np.nan
    frame.iloc[12, 0] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    options = {"k": 2, "objective": "max", "missing": "drop", "include": ["labels"]}
    expected = door.fit(frame, **options)

    for path in list(tmp_path.iterdir()):
        result = door.fit(path, save={"plot.svg": tmp_path / "plot"}, **options)

        assert (result.input, result.labels.tolist()) == (expected.input, expected.labels.tolist())
        assert door.inspect(path, missing="drop").input.dropped_rows == 5


def test_a_dataset_and_a_stream_drop_rows_when_asked(client):
    frame = pd.DataFrame({"x": [1.5, None, 3.5, 7.5], "y": [1.0, 2.0, 4.0, None]})
    dataset, stream = client.upload(frame), client.create_stream(k=1)
    client.add_points(stream, frame, missing="drop")
    client.add_points(stream, dataset=dataset, missing="drop")

    streamed = client.fit(stream=stream)

    assert client.fit(dataset=dataset, k=1, missing="drop").input.dropped_rows == 2
    assert (streamed.input.n, streamed.input.dropped_rows) == (4, 4)
    assert set(streamed.coreset.indices) <= {0, 2, 4, 6}


def test_a_part_with_dropped_rows_passes_only_when_that_is_accepted(door, tmp_path):
    points = ring(turn(360), np.where(np.arange(360) == 200, 0.004, 0))
    points[:3] = np.nan
    options = {"tolerance": 0.01, "missing": "drop"}

    doubted = door.inspect(points, **options)
    report = {"report.html": tmp_path / "report"}
    accepted = door.inspect(points, accept=["dropped_rows"], save=report, **options)

    assert (doubted.verdict, doubted.checks[0].reasons[0].code) == ("indeterminate", "dropped_rows")
    assert (accepted.verdict, accepted.waived[0].code) == ("pass", "dropped_rows")
    assert 200 in accepted.references.min_zone.contacts
    assert "Waived" in (tmp_path / "report").read_text()
    assert (
        door.inspect(points, tolerance=0.001, missing="drop", accept=["dropped_rows"]).verdict
        == "fail"
    )


def test_a_warning_of_a_result_is_raised_at_the_call(door):
    with pytest.warns(corefit.CorefitWarning, match="variance") as caught:
        door.fit(VECTORS * [1e4, 1, 1, 1, 1], k=2)

    assert (caught[0].filename, caught[0].message.code) == (__file__, "dominant_column")


def test_a_folder_that_cannot_be_read_says_why(door, tmp_path):
    with pytest.raises(InvalidInput, match=r"no file of points|shards are not uploaded"):
        door.fit(tmp_path, k=1)


def test_dask_frame_is_rejected_with_a_remedy():
    class DataFrame(pd.DataFrame):
        """Stands in for Dask's, whose module needs pyarrow."""

        def __dask_graph__(self):
            return {}

    with pytest.raises(InvalidInput, match=r"Dask DataFrame.*\.compute\(\).*\.to_parquet"):
        corefit.fit(DataFrame({"x": [0, 1], "y": [2, 3]}), k=1)
