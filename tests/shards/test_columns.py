"""Partition columns, and shards whose columns differ."""

import numpy as np
import polars as pl
import pytest

import corefit
from corefit.errors import InvalidInput
from tests.shards.samples import bits

QUICK = {"k": 1, "method": "none"}


def write_shards(directory, texts):
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


@pytest.fixture
def partitioned(tmp_path):
    return write_shards(
        tmp_path,
        {
            "day=20260101/_site%20id=north/z=1/a.csv": "x,y\n0,0\n0,2\n",
            "day=20260103/_site%20id=south/z=__HIVE_DEFAULT_PARTITION__/a.csv": "x,y\n3,4\n3,6\n",
        },
    )


@pytest.mark.parametrize("problem", [{"k": 1}, {"shape": "circle"}])
def test_partition_columns_are_ignored_by_default(partitioned, problem):
    result = corefit.fit(partitioned, **problem, method="none")

    assert result.input.columns == ["x", "y"]
    assert result.input.ignored_columns == ["day", "_site id", "z"]


def test_partition_columns_are_usable_by_name(partitioned):
    result = corefit.fit(partitioned, **QUICK, columns=["day", "y"])
    complete = corefit.fit(partitioned, **QUICK, columns=["z", "day"], missing="drop")

    assert result.shape.centers.tolist() == [[20260102, 3]]
    assert complete.shape.centers.tolist() == [[1, 20260101]]
    assert corefit.evaluate(sorted(partitioned.rglob("*.csv")), fit=result).cost == 24


@pytest.mark.parametrize(
    ("column", "message"), [("z", "20260103.*is missing"), ("_site id", '"north" is not a number')]
)
def test_unusable_partition_value_is_reported(partitioned, column, message):
    with pytest.raises(InvalidInput, match=message):
        corefit.fit(partitioned, **QUICK, columns=["x", column])


def test_stored_column_takes_precedence_over_a_partition_key(tmp_path):
    result = corefit.fit(write_shards(tmp_path, {"y=7/a.csv": "x,Y\n0,0\n0,2\n"}), **QUICK)

    assert result.shape.centers.tolist() == [[0, 1]]
    assert result.input.ignored_columns == []


def test_shards_without_a_header_have_partition_columns(tmp_path):
    write_shards(tmp_path, {"w=1/a.csv": "0,0\n", "w=3/a.csv": "4,8\n"})

    result = corefit.fit(tmp_path, **QUICK, weight_column="w")

    assert result.shape.centers.tolist() == [[3, 6]]
    assert result.input.columns is None


@pytest.mark.parametrize("missing", ["refuse", "drop"])
def test_column_that_a_shard_lacks_is_an_error_only_if_used(tmp_path, missing):
    texts = {"a.csv": "x,y,age,note\n0,0,5,new\n", "b.csv": "y,x\n2,4\n", "c.csv": "x,y\n"}
    write_shards(tmp_path, texts)

    result = corefit.fit(tmp_path, **QUICK, missing=missing, ignore_columns=["age"])

    assert result.shape.centers.tolist() == [[2, 1]]
    with pytest.raises(InvalidInput, match=r'b\.csv has no column "age"') as failure:
        corefit.fit(tmp_path, **QUICK, missing=missing)
    assert failure.value.code == "column_mismatch"


def create_table(rng, row_count):
    """Return clusters with weights, text, a null column and, at random, faults that warn."""
    points = rng.normal(size=(row_count, 3)) + 9 * rng.integers(3, size=(row_count, 1))
    points *= [1, rng.choice([1, 1e4]), 1]
    if rng.random() < 0.3:
        points[rng.integers(row_count), 0] = 9.97e36
    table = pl.DataFrame(points, schema=["a", "b", "c"]).with_columns(
        mass=rng.uniform(0.5, 2, row_count),
        note=rng.choice(["new", "used"], row_count),
        empty=pl.lit(None, [pl.Null, pl.String, pl.Float64][rng.integers(3)]),
    )
    if rng.random() < 0.3:
        table = table.with_columns(is_valid=rng.random(row_count) < 0.5)
    return table.with_columns(b=pl.when(pl.Series(rng.random(row_count) > 0.05)).then("b"))


def vary_note(rng, shard):
    """Keep the unused column, omit it, or blank it with a type that some writer infers."""
    blanks = [pl.lit(None), pl.lit(None, pl.Float64), pl.lit(np.nan)]
    variants = [shard, shard.drop("note"), *(shard.with_columns(note=each) for each in blanks)]
    return variants[rng.integers(len(variants))]


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("seed", range(60))
def test_shards_and_one_table_have_the_same_cost_and_warnings(tmp_path, seed):
    rng = np.random.default_rng(seed)
    row_count = 300
    table = create_table(rng, row_count)
    starts = [0, 100, *sorted(rng.integers(100, row_count + 1, size=3).tolist())]
    suffix = rng.choice(["csv", "parquet", "ipc"])
    for index, (start, stop) in enumerate(zip(starts, [*starts[1:], row_count], strict=True)):
        shard = table[start:stop]
        if index:
            shard = vary_note(rng, shard.select(rng.permutation(shard.columns).tolist()))
        getattr(shard, f"write_{suffix}")(tmp_path / f"part-{index}.{suffix}")
    choices = [{"k": 3}, {"k": 2, "power": 1}, {"k": 3, "standardize": True}, {"j": 1}]
    options = choices[seed % 4] | {"missing": "drop", "weight_column": "mass", "method": "none"}

    result = corefit.fit(tmp_path, **options)

    expected = corefit.fit(table, **options)
    assert result.bounds == expected.bounds
    assert bits(result.input) == bits(expected.input)
    assert [each.code for each in result.warnings] == [each.code for each in expected.warnings]
